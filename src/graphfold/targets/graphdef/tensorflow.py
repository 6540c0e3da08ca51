"""TensorFlow on a CPU."""

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.graphdef import flow
from graphfold.targets.target import Limit, Target, Traits

_FLOATS = (dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
_NUMBERS = (*_FLOATS, dtypes.INT32, dtypes.INT64)
_MOVABLE = (*_NUMBERS, dtypes.BOOL, dtypes.INT8, dtypes.INT16, dtypes.UINT8, dtypes.UINT16, dtypes.BFLOAT16)
_KERNELS = {
    op_type: types
    for types, op_types in {
        (*_MOVABLE, dtypes.COMPLEX64, dtypes.COMPLEX128, dtypes.STRING): """
            ConcatV2 ExpandDims Fill GatherV2 Identity Pack Reshape Shape Size SplitV Squeeze StridedSlice
            Transpose Unpack
        """,
        _MOVABLE: "Bitcast BroadcastTo Cast",
        _NUMBERS: """
            Abs Add BiasAdd Equal FloorDiv Greater GreaterEqual Less LessEqual Max Maximum Mean Min Minimum Mul Neg
            NotEqual Pad Prod RealDiv Square Sub Sum Tile
        """,
        _FLOATS: """
            ClipByValue Erf Exp LeakyRelu Log LogSoftmax MatMul Reciprocal Relu Relu6 Rsqrt Sigmoid Softmax Softplus
            Softsign Sqrt SquaredDifference Tanh
        """,
        (dtypes.FLOAT32,): "DepthToSpace SpaceToDepth",
        (dtypes.BOOL,): "LogicalAnd LogicalNot LogicalOr",
    }.items()
    for op_type in op_types.split()
}
"""The ops that a rule may build: those that TensorFlow 1 has too, on the types that it has CPU kernels for."""


def runs(op_type: str, dtype: DType, version: int = 0) -> bool:
    return op_type in flow.TABLE or dtype in _KERNELS.get(op_type, ())


def _is_unusual(node: Node) -> bool:
    """Identity takes every type, and an op that is not listed is only ever copied."""
    dtype = node.attrs.get("T") or node.attrs.get("Tparams")
    return node.op_type != "Identity" and dtype is not None and dtype not in _KERNELS.get(node.op_type, [dtype])


TARGET = Target(
    "tensorflow",
    [Limit("no-kernel", "", "may have no kernel for that op on this type", _is_unusual, is_certain=False)],
    probed="2.22",
    runs=runs,
    traits=Traits(transpose_ns_per_byte=0.4, most_broadcast_axes=5),
)
