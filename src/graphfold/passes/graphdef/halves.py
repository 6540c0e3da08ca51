"""Which TensorFlow ops compute in float16, and the attributes that say so."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.graph import Node
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.flow import Enter, Merge, Switch
from graphfold.ops.op import Op

GROWING = """
    Cosh Cumprod Cumsum Expm1 L2Loss LinSpace MatrixDeterminant Range SegmentProd SegmentSum Sinh SparseSegmentSum
    UnsortedSegmentProd UnsortedSegmentSum
""".split()
OPS = set(
    """
    Abs Add AddN AddV2 ArgMax ArgMin AvgPool BatchMatMul BatchMatMulV2 BatchToSpaceND BiasAdd BroadcastTo Cast
    ClipByValue Concat ConcatV2 Conv2D Conv2DBackpropInput Conv3D Conv3DBackpropInputV2 DepthToSpace
    DepthwiseConv2dNative Div Einsum Elu EnsureShape Enter Equal Erf Erfc Exp ExpandDims Fill FusedBatchNormV2
    FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual Identity LeakyRelu Less LessEqual Log LogSoftmax
    MatMul MatrixBandPart Max Maximum MaxPool Mean Merge Min Minimum MirrorPad Mul Neg NotEqual OnesLike Pack Pad PadV2
    Pow Rank RealDiv Relu Relu6 Reshape ResizeNearestNeighbor ReverseSequence ReverseV2 Roll Select SelectV2 Selu Shape
    ShapeN Sigmoid Size Slice Softmax Softplus Softsign SpaceToBatchND SpaceToDepth Split SplitV Sqrt Square
    SquaredDifference Squeeze StopGradient StridedSlice Sub Sum Switch Tanh Tile TopKV2 Transpose Unpack ZerosLike
    """.split()
)
"""Those that have a CPU kernel for it, and neither square nor add up inside without saying so."""
_COMPUTED_IN = ("T", "Tparams", "SrcT", "DstT")


def slots(node: Op) -> tuple[Sequence[int], Sequence[int]] | None:
    if node.op_type not in OPS or _is_loop_variable(node) or node.attrs.get("is_training"):
        return None
    halved = {name: dtypes.FLOAT16 for name in _COMPUTED_IN if node.attrs.get(name) is dtypes.FLOAT32}
    inputs, outputs = (
        [
            place
            for place, dtype in enumerate(find(node.op_type, {**node.attrs, **halved}) or ())
            if dtype is dtypes.FLOAT16
        ]
        for find in (signatures.input_dtypes, signatures.output_dtypes)
    )
    return inputs, outputs


def restated(node: Node) -> Mapping[str, Any]:
    return {**node.attrs, **signatures.implied_attrs(node)}


def _is_loop_variable(node: Op) -> bool:
    """No Cast may come between the nodes that make one."""
    return (
        node.is_in_loop_header
        if isinstance(node, (Merge, Switch))
        else isinstance(node, Enter) and not node.is_constant
    )
