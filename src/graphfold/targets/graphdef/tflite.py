"""TensorFlow Lite's converter with its built-in ops only, and LiteRT to run what it writes."""

from collections.abc import Callable

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Sink
from graphfold.ops.graphdef.slicing import Reverse
from graphfold.targets.graphdef.patterns import GELU, HARD_SWISH, L2_NORM
from graphfold.targets.target import Limit, Target

_MISSING = """
    Acos Acosh Asin Asinh Atan Atanh AvgPool3D ClipByValue Cosh Cumprod EuclideanNorm FusedBatchNormV2 MaxPool3D
    Mod ResizeArea ResizeBicubic ShapeN Sinh Tan
"""
_NOT_FOR_HALVES = """
    Abs BroadcastTo Equal FloorDiv GatherV2 Greater GreaterEqual LeakyRelu Less LessEqual Log LogSoftmax MatMul Min
    Minimum NotEqual Pad Prod Relu Relu6 Rsqrt Sigmoid Softplus Softsign SplitV Sqrt Tile
"""
_NOT_FOR_DOUBLES = f"""
    {_NOT_FOR_HALVES} Add ConcatV2 Div Exp Max Maximum Mean Mul Neg Pack RealDiv Reciprocal Softmax Square
    SquaredDifference StridedSlice Sub Sum Tanh Transpose Unpack
"""
_ARRAYS = "TensorArrayV3 TensorArrayReadV3 TensorArrayWriteV3 TensorArrayGatherV3 TensorArrayScatterV3"


def _on(dtype: DType) -> Callable[[Node], bool]:
    return lambda node: any(value.dtype is dtype for value in node.inputs[:1])


def _above_rank(most: int) -> Callable[[Node], bool]:
    return lambda node: any((value.rank or 0) > most for value in (*node.inputs, *node.outputs))


def _skips_an_axis(node: Node) -> bool:
    if not isinstance(node, Reverse) or not node.axes or not node.x.rank:
        return False
    axes = [axis % node.x.rank for axis in node.axes]
    return max(axes) - min(axes) >= len(axes)


def _has_open_items(node: Node) -> bool:
    return bool(node.inputs) and min(node.inputs[0].ints or [-1 if node.inputs[0].size else 0]) < 0


def _has_open_channels(node: Node) -> bool:
    """Behind an input, that is. Further on, the converter may know more than is proved here."""
    fed = [image for image in node.inputs[:1] if image.producer.op_type == "Placeholder"]
    return any(not isinstance((image.shape or [""])[-1], int) for image in fed)


def _reads(op_type: str) -> Callable[[Node], bool]:
    return lambda node: any(value.producer.op_type == op_type for value in node.inputs)


def _gives_an_exit(node: Node) -> bool:
    return _reads("Exit")(node) if isinstance(node, Sink) else node.output.is_output


LIMITS = [
    Limit("missing-op", _MISSING, "has no such op"),
    Limit("lone-erf", "Erf Erfc", "has it only within a Gelu of its own spelling", lambda node: not GELU.around(node)),
    Limit("int64", "Abs Div FloorDiv Unpack", "does not have it for int64", _on(dtypes.INT64)),
    Limit("bool", "SplitV", "does not have it for bool", _on(dtypes.BOOL)),
    Limit("int8", "Equal NotEqual Pad Tile", "does not have it for int8", _on(dtypes.INT8)),
    Limit("uint8", "Equal NotEqual Pad", "does not have it for uint8", _on(dtypes.UINT8)),
    Limit("int16", "NotEqual Pad Tile Transpose", "does not have it for int16", _on(dtypes.INT16)),
    Limit("float16", _NOT_FOR_HALVES, "does not have it for float16", _on(dtypes.FLOAT16)),
    Limit("float64", _NOT_FOR_DOUBLES, "does not have it for float64", _on(dtypes.FLOAT64)),
    Limit("six-axes", "BatchMatMulV2 Pad", "has it for five axes at most", _above_rank(5)),
    Limit("seven-axes", "ConcatV2 Slice Split StridedSlice Sum", "has it for six axes at most", _above_rank(6)),
    Limit("explicit-pool", "MaxPool", "has no explicit padding", lambda node: node.attrs.get("padding") == "EXPLICIT"),
    Limit("reverse-apart", "ReverseV2", "reverses only neighbouring axes", _skips_an_axis),
    Limit("bias-in-dilation", "BatchToSpaceND", "loses it behind a BiasAdd", _reads("BiasAdd")),
    Limit("tensor-array", _ARRAYS, "has no TensorArray", is_fatal=True),
    Limit("open-list", "TensorListReserve", "needs the items' shape", _has_open_items, "--input-shape"),
    Limit("fetched-exit", "Exit Sink", "does not find an output that is a loop's Exit", _gives_an_exit),
    Limit("open-channels", "Conv2D", "needs the number of channels", _has_open_channels, "--input-shape"),
    Limit("unknown-rank", "Placeholder", "needs its rank", lambda node: node.output.shape is None, "--input-shape"),
]

TARGET = Target("tflite", LIMITS, probed="2.22", fuses=["loop"], patterns=[GELU, HARD_SWISH, L2_NORM])
