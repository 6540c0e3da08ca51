"""Element types, named as NumPy and ml_dtypes name them."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

type Array = np.ndarray[Any, Any]
type Kind = Literal["bool", "int", "uint", "float", "complex", "string", "handle"]


class DType:
    """One element type. Instances are unique, so they compare by identity."""

    def __init__(self, name: str, kind: Kind, bits: int, *, native: bool = True) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.native = native
        """NumPy computes in this type without help, and runtimes move it with every op."""
        self.is_float = kind == "float"
        self.is_integer = kind in ("int", "uint")
        BY_NAME[name] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.kind in ("string", "handle"):
            return np.dtype(object)
        if self.native:
            return np.dtype(self.name)
        import ml_dtypes  # Slow to import, and few models need it.

        scalar_type: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar_type)

    def bytes_for(self, count: int) -> int:
        return (count * self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name


BY_NAME: dict[str, DType] = {}

BOOL = DType("bool", "bool", 8)
INT8, INT16, INT32, INT64 = (DType(f"int{bits}", "int", bits) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (DType(f"uint{bits}", "uint", bits) for bits in (8, 16, 32, 64))
FLOAT16, FLOAT32, FLOAT64 = (DType(f"float{bits}", "float", bits) for bits in (16, 32, 64))
COMPLEX64, COMPLEX128 = (DType(f"complex{bits}", "complex", bits) for bits in (64, 128))
BFLOAT16 = DType("bfloat16", "float", 16, native=False)
STRING = DType("string", "string", 64, native=False)
"""Elements are `bytes` objects. The width is nominal."""

for _bits in (2, 4):
    DType(f"int{_bits}", "int", _bits, native=False)
    DType(f"uint{_bits}", "uint", _bits, native=False)
for _bits, _encodings in {
    4: ["e2m1fn"],
    6: ["e2m3fn", "e3m2fn"],
    8: ["e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"],
}.items():
    for _encoding in _encodings:
        DType(f"float{_bits}_{_encoding}", "float", _bits, native=False)

_BY_NUMPY = {dtype.numpy: dtype for dtype in BY_NAME.values() if dtype.native}


def of(array: Array) -> DType:
    dtype = array.dtype
    return _BY_NUMPY.get(dtype) or (STRING if dtype.kind in "OSU" else BY_NAME[dtype.name])


def holds_all(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is exactly a value of `wide`."""
    if wide is narrow:
        return True
    if narrow is BOOL:
        return wide.native or wide is BFLOAT16
    if narrow is BFLOAT16:
        return wide in (FLOAT32, FLOAT64)
    if not (wide.native and narrow.native) or "complex" in (wide.kind, narrow.kind):
        return False
    if narrow.is_integer and wide.is_float:  # NumPy calls int64 to float64 safe.
        return narrow.bits <= int(np.finfo(wide.numpy).nmant) + 1
    return bool(np.can_cast(narrow.numpy, wide.numpy))
