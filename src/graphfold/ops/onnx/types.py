"""ONNX's numbers for element types, and the types of its attributes."""

from typing import TYPE_CHECKING

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.params import Param

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_NAMES = """
    float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128
    bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu
    uint2 int2 float6_e2m3fn float6_e3m2fn
"""
DTYPES = {code: dtypes.BY_NAME[name] for code, name in enumerate(_NAMES.split(), start=1)}
CODES = {dtype: code for code, dtype in DTYPES.items()}


class TypeAttr(Param[DType | None]):
    """An attribute that holds a type's number."""

    def __init__(self, name: str, default: DType | None = None) -> None:
        self.name = name
        self.default = default

    def read(self, node: Node) -> DType | None:
        return DTYPES.get(node.attrs[self.name]) if self.name in node.attrs else self.default

    def write(self, build: Builder, node: Node, setting: DType) -> None:
        node.attrs = {**node.attrs, self.name: CODES[setting]}
