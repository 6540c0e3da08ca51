"""TensorFlow's element types, and the attributes that are no plain numbers, strings or tensors."""

from collections.abc import Sequence

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ops.families.calls import Mention

_HANDLE_BITS = {"resource": 64, "variant": 64, "qint8": 8, "quint8": 8, "qint16": 16, "quint16": 16, "qint32": 32}
for _name, _bits in _HANDLE_BITS.items():
    DType(_name, "handle", _bits, native=False)
for _name in ("int4", "uint4", "int2", "uint2", "float4"):  # TensorFlow does not pack these as ONNX does.
    DType(f"unpacked_{_name}", "handle", 8, native=False)

_NAMES = """
    float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16 qint16 quint16
    uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2 float8_e4m3fn float8_e4m3fnuz
    float8_e4m3b11fnuz float8_e5m2fnuz unpacked_int4 unpacked_uint4 unpacked_int2 unpacked_uint2 unpacked_float4
"""
DTYPES = {code: dtypes.BY_NAME[name] for code, name in enumerate(_NAMES.split(), start=1)}
CODES = {dtype: code for code, dtype in DTYPES.items()}


class ShapeAttr(tuple[int, ...]):
    """A shape with -1 for unknown sizes, which a file keeps apart from a list of integers. None has no known rank."""

    __slots__ = ()


class Undecoded(Mention):
    """An attribute that is passed on as its bytes."""

    def __init__(self, data: bytes, functions: Sequence[str] = ()) -> None:
        self.data = data
        self.functions = functions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Undecoded) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return ", ".join(self.functions) or f"<{len(self.data)} bytes>"


class Callees(Undecoded):
    """A function, or a list of functions, that a node runs."""

    def __init__(self, data: bytes, functions: Sequence[str], names: Sequence[str]) -> None:
        super().__init__(data, functions)
        self.names = names
