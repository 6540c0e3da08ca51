"""The table of ONNX ops, and which of them a model may be given."""

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.dialect import Dialect
from graphfold.ops.onnx import (
    control,
    elementwise,
    fused,
    indexing,
    linear,
    long_tail,
    matmul,
    movement,
    quantizing,
    reducing,
    resizing,
    sequences,
)
from graphfold.ops.op import Op

OLDEST_OPSET = 7
NEWEST_OPSET = 29

_MODULES = [
    elementwise,
    movement,
    reducing,
    matmul,
    linear,
    fused,
    resizing,
    indexing,
    quantizing,
    control,
    sequences,
    long_tail,
]

_SINCE = {
    "Expand": 8,
    **dict.fromkeys(["ConstantOfShape", "Erf", "IsNaN", "Sign", "Where"], 9),
    "Mod": 10,
    **dict.fromkeys(["CumSum", "Range", "Round"], 11),
    **dict.fromkeys(["Einsum", "GreaterOrEqual", "LessOrEqual"], 12),
    "HardSwish": 14,
    "LayerNormalization": 17,
    "Mish": 18,
    "Gelu": 20,
    "GroupNormalization": 21,
    **dict.fromkeys(["Attention", "RMSNormalization", "RotaryEmbedding"], 23),
    "BitCast": 26,
}
"""The first opset of each op that a rule may build, if that is after the oldest."""

_ANY_NATIVE_TYPE = set(
    "Cast Concat Expand Flatten Gather Identity Reshape Shape Slice Squeeze Transpose Unsqueeze".split()
)
_ON_SIZES = set("Add Div Mul Split Sub Tile".split())
_ON_FLAGS = {"And", "Not", "Or"}
_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_COMPARED = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64)
_ON_SIZES_SINCE_12 = {"Max", "Min"}


class OnnxDialect(Dialect):
    name = "onnx"
    constant_op = "Constant"
    index_dtype = dtypes.INT64
    runs_every_node = True
    matmul_takes_any_rank = True
    table = {op_type: kind for module in _MODULES for op_type, kind in module.TABLE.items()}

    def classify(self, op_type: str, domain: str = "") -> type[Node]:
        kind = super().classify(op_type, "" if domain == "ai.onnx" else domain)
        # Before opset 7, broadcasting had other rules.
        return Node if self.version < OLDEST_OPSET and issubclass(kind, Op) else kind

    def runs(self, op_type: str, dtype: DType) -> bool:
        """Only pairings that every release of ONNX Runtime with this opset has a CPU kernel for."""
        if self.version < _SINCE.get(op_type, OLDEST_OPSET):
            return False
        if op_type in _ANY_NATIVE_TYPE:
            return dtype.native and dtype.kind != "complex" and (op_type != "Flatten" or dtype.is_float)
        if op_type in _ON_SIZES or (op_type in _ON_SIZES_SINCE_12 and self.version >= 12):
            return dtype in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT32, dtypes.INT64)
        if op_type in _ON_FLAGS or op_type in _COMPARISONS:
            return dtype is dtypes.BOOL if op_type in _ON_FLAGS else dtype in _COMPARED and self.version >= 9
        return dtype is dtypes.FLOAT32
