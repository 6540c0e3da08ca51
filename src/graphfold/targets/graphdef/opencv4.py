"""OpenCV 4's importer of TensorFlow graphs.

It is made for convolutional networks. It holds every tensor of four axes with its channels first, takes constants only
as a layer's parameters, and merges a layer with the next by their op types alone.
"""

from collections.abc import Callable

from graphfold.ir import dtypes
from graphfold.ir.graph import Input, Node, Sink, Value
from graphfold.ops.families.elementwise import Add, BiasAdd, Div, Elementwise, Identity, Mul, Sub
from graphfold.ops.families.linear import Conv, Convolution
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.families.reshaping import Reshaping, Squeeze, Transpose
from graphfold.ops.families.selecting import Pad, Stack
from graphfold.ops.graphdef.aligned import ChannelsFirstBiasAdd
from graphfold.ops.graphdef.images import BatchToSpace, SpaceToBatch
from graphfold.ops.graphdef.slicing import StridedSlice
from graphfold.ops.op import Op
from graphfold.targets.graphdef.patterns import CLIP, DECONVOLUTION, L2_NORM, LEAKY_RELU, PRELU, UPSAMPLING
from graphfold.targets.target import Limit, Target

OPS = frozenset(
    """
    Abs Acos Acosh Add AddN AddV2 ArgMax ArgMin Asin Asinh Atan Atanh AvgPool AvgPool3D BatchToSpaceND BiasAdd Ceil
    ClipByValue Concat ConcatV2 Const Conv2D Conv2DBackpropInput Conv3D Cos Cosh DepthwiseConv2dNative Elu Erf Exp
    ExpandDims Floor FusedBatchNorm FusedBatchNormV3 Identity LRN LeakyRelu Log MatMul Max MaxPool MaxPool3D Mean
    MirrorPad Mul Pack Pad Placeholder RealDiv Reciprocal Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor Round
    Selu Sigmoid Sign Sin Sinh Slice Softmax Softplus Softsign SpaceToBatchND Split Sqrt Square Squeeze StridedSlice Sub
    Sum Tan Tanh Transpose
    """.split()
)
_UNPROBED = "BlockLSTM CropAndResize Dequantize FusedResizeAndPadConv2D MaxPoolGrad PlaceholderWithDefault".split()
"""The importer has code for these, so they are no reason to give a model up."""
_SIZES_AND_SWITCHES = "Merge NoOp Shape Switch"
_KNOWN = OPS | {*_UNPROBED, *_SIZES_AND_SWITCHES.split(), "Sink", "_Arg"}
_PATTERNS = [CLIP, DECONVOLUTION, L2_NORM, LEAKY_RELU, PRELU, UPSAMPLING]
_LOOK_BACK = 8
_ARITHMETIC = "Add AddV2 BiasAdd Sub Mul RealDiv"
_CONVOLUTIONS = "Conv2D Conv3D DepthwiseConv2dNative"
_WITH_INDICES = """
    ArgMax ArgMin ConcatV2 Conv2DBackpropInput ExpandDims Max Mean MirrorPad Pad Reshape ResizeBilinear
    ResizeNearestNeighbor Slice SpaceToBatchND Split StridedSlice Sum Transpose
"""
_WITH_PARAMETERS = f"{_WITH_INDICES} {_CONVOLUTIONS} ClipByValue FusedBatchNorm FusedBatchNormV3 MatMul"
_NEEDED_ATTRIBUTES = {"LeakyRelu": "alpha", "Pack": "axis", "StridedSlice": "end_mask"}


def _of[N: Node](family: type[N], applies: Callable[[N], object]) -> Callable[[Node], object]:
    """A node that is kept or malformed is of no family."""
    return lambda node: isinstance(node, family) and applies(node)


def _is_missing(node: Node) -> bool:
    return node.op_type not in _KNOWN and not _is_in_pattern(node)


def _is_left_over(node: Node) -> bool:
    readers = [reader for value in node.outputs for reader in value.uses]
    is_read_as_sizes = all(reader.op_type == "Reshape" or _is_in_pattern(reader) for reader in readers)
    return node.op_type != "Shape" or not is_read_as_sizes


def _gives_its_index(node: Node) -> bool:
    return any(value.uses for value in node.outputs[1:])


def _is_in_pattern(node: Node) -> bool:
    return any(pattern.around(node) for pattern in _PATTERNS)


def _computes_constant(node: Node) -> bool:
    is_copy = isinstance(node, (Identity, Input, Sink))
    return bool(node.inputs) and not is_copy and all(value.tensor is not None for value in node.inputs)


def _parameters(node: Op) -> list[Value]:
    return [value for value in node.inputs if value not in (node.data[:1] if isinstance(node, MatMul) else node.data)]


def _has_computed_parameter(node: Op) -> bool:
    computed = [value.producer for value in _parameters(node) if value.tensor is None]
    is_like_another = node.op_type == "Reshape" and all(source.op_type == "Shape" for source in computed)
    return bool(computed) and not is_like_another and not _is_in_pattern(node)


def _gives_a_copy(node: Node) -> bool:
    """A writer names such an output by an Identity, which the importer drops."""
    is_end = isinstance(node, Sink) or node.output.is_output
    return is_end and (len({*node.inputs}) < len(node.inputs) or any(value.made_by(Input) for value in node.inputs))


def _is_repeated(value: Value) -> bool:
    return value.tensor is not None and value.tensor.stored_bytes < value.tensor.nbytes


# Arithmetic


def _vector_operand(node: Node) -> tuple[Value, Value] | None:
    """What varies, and a constant that is more than one number."""
    pairs = ((x, other) for x, other in node.either_order() if _will_be_constant(other) and not _will_be_constant(x))
    pair = node.split_constant() or next(pairs, None)
    return pair if pair is not None and pair[1].size != 1 else None


def _will_be_constant(value: Value, depth: int = _LOOK_BACK) -> bool:
    """A batch norm's scale may move into the layer before its shift has been folded."""
    node = value.producer
    if value.tensor is not None or not depth or not isinstance(node, Elementwise):
        return value.tensor is not None
    return all(_will_be_constant(operand, depth - 1) for operand in node.inputs)


def _is_per_channel(x: Value, constant: Value) -> bool:
    """Whether it runs along what is axis 1 to OpenCV."""
    shape, own = x.shape, constant.shape
    if shape is None or own is None or not 1 < len(shape) >= len(own):
        return False
    axis = -1 if len(shape) > 3 and not _has_channels_first(x) else 1 - len(shape)
    return len(own) >= -axis and own[axis] == shape[axis] == constant.size


def _has_channels_first(image: Value) -> bool:
    """As the nearest op before it says."""
    node = image.producer
    for _ in range(_LOOK_BACK):
        if isinstance(node, Elementwise):
            node = max(node.data, key=lambda value: value.tensor is None).producer
    is_turned = isinstance(node, Transpose) and node.perm == (0, 3, 1, 2)
    return is_turned or node.attrs.get("data_format") == "NCHW"


def _broadcasts(node: Elementwise) -> bool:
    if (pair := _vector_operand(node)) is not None:
        is_whole = isinstance(node, (Add, Sub)) and pair[0].shape == pair[1].shape and pair[0].rank != 4
        return not is_whole and not _is_per_channel(*pair) and not _is_in_pattern(node)
    a, b = (value.shape for value in node.inputs)
    if a is None or b is None or node.split_constant() is not None:
        return False
    spread = [axis for axis, sizes in enumerate(zip(a, b, strict=False)) if sizes.count(1) == 1]
    return len(a) != len(b) or (bool(spread) and not (len(a) == 4 and set(spread) <= {1, 2} and _is_pooled(node)))


def _is_pooled(node: Node) -> bool:
    return any(value.shape and value.shape[1:3] == (1, 1) for value in node.inputs)


def _takes_bias(layer: Node, adder: Node) -> bool:
    """Whether the importer reads the second node as the first one's bias."""
    if isinstance(adder, BiasAdd):
        return isinstance(layer, (Convolution, MatMul))
    is_scale = isinstance(layer, (Mul, Div)) and _vector_operand(layer) is not None
    return isinstance(adder, Add) and (is_scale or isinstance(layer, MatMul))


def _is_false_bias(node: Node) -> bool:
    for value, other in node.either_order():
        if _takes_bias(value.producer, node):
            is_bias = _will_be_constant(other) and _is_per_channel(value, other) and len(value.uses) == 1
            return not is_bias and not _is_in_pattern(node)
    return False


def _is_lone_shift(node: Node) -> bool:
    pair = _vector_operand(node)
    if pair is None or (pair[0].shape or ())[:1] == (1,):
        return False
    if not isinstance(node, ChannelsFirstBiasAdd) and not _is_per_channel(*pair):
        return False
    x = pair[0]
    if _takes_bias(x.producer, node):
        return False
    while len(x.uses) == 1 and isinstance(x.producer, (Add, Sub, Mul)) and (step := x.producer.split_constant()):
        x = step[0]
    return x.made_by(Convolution, alone=True) is None


# Images


def _misreads_padding(node: Conv) -> bool:
    """It takes a Pad that is even on both sides for all the padding that the convolution has."""
    pad = node.x.made_by(Pad)
    amounts = pad.amounts if pad is not None and pad.op_type == "Pad" else None
    if amounts is None or len(amounts) != 4 or any(before != after for before, after in amounts[1:3]):
        return False
    pads_itself = any(axis.padding != (0, 0) and axis.kernel != 1 for axis in node.sliding or ())
    return pads_itself or len(node.x.uses) > 1 or amounts[0] != (0, 0) or amounts[3] != (0, 0)


def _is_no_even_dilation(node: BatchToSpace) -> bool:
    bias = node.x.made_by(BiasAdd)
    conv = (bias or node).x.made_by(Conv, alone=True)
    spread = None if conv is None else conv.x.made_by(SpaceToBatch, alone=True)
    if spread is None or spread.margins is None or node.margins is None or len(spread.margins) != 2:
        return True
    pairs = zip(spread.margins, node.margins, strict=True)
    return any(first != 0 or after - last != before for (before, after), (first, last) in pairs)


def _reduces_otherwise(node: Reduce) -> bool:
    axes, is_image = node.axes, node.x.rank == 4
    if axes == (0,):
        return is_image and not node.keep_dims
    return not (is_image and axes is not None and (len(axes) == 1 or axes == (1, 2))) and not _is_in_pattern(node)


def _slices_otherwise(node: StridedSlice) -> bool:
    count = node.inputs[1].size
    has_masks = node.ellipsis_mask or node.new_axis_mask or node.shrink_axis_mask
    is_misread = has_masks or min(node.strides or [1]) < 0 or (node.x.rank == 4 and count not in (1, 4))
    return bool(is_misread) and not _is_in_pattern(node)


def _makes_image(node: Reshaping) -> bool:
    shape = node.output.shape
    if shape is None or len(shape) != 4:
        return False
    if shape[1:3] == (1, 1):
        return False
    is_read = any(not isinstance(reader, (Sink, Identity, Reshaping)) for reader in node.output.uses)
    return shape[:2] == (1, 1) or (node.x.rank != 4 and is_read)


def _stacks_otherwise(node: Stack) -> bool:
    return (node.axis != 0 or node.x.rank != 2) and not _is_in_pattern(node)


def _marks_rows_as_image(node: Node) -> bool:
    """A data format is handed upstream, and a Reshape there then moves the channels of what has no four axes."""
    near = node.inputs[:1] if "data_format" in node.attrs and node.output.rank != 4 else []
    for value in near:
        source = value.producer
        if isinstance(source, Reshaping) and source.x.rank != 4 and not isinstance(source.x.producer, MatMul):
            return True
        if isinstance(source, Op) and value.rank != 4 and len(near) < _LOOK_BACK:
            near += [operand for operand in source.data if operand.tensor is None]
    return False


def _squeezes_apart(node: Squeeze) -> bool:
    axes = sorted(node.axes or ())
    return not axes or axes[-1] - axes[0] >= len(axes)


LIMITS = [
    Limit("missing-op", "", "has no such op", _is_missing, is_fatal=True),
    Limit("sizes-and-switches", _SIZES_AND_SWITCHES, "has it only within some of Keras' layers", _is_left_over),
    Limit("merge-index", "Merge", "does not say which input was live", _gives_its_index, is_fatal=True),
    Limit("on-constants", "", "does not compute on constants", _computes_constant, is_fatal=True),
    Limit("computed-parameter", _WITH_PARAMETERS, "needs constants", _of(Op, _has_computed_parameter), "--input-shape"),
    Limit(
        "int64", _WITH_INDICES, "reads no int64", lambda node: any(value.dtype is dtypes.INT64 for value in node.inputs)
    ),
    Limit("copied-output", "Identity Sink", "has no output that is an input or another output", _gives_a_copy),
    Limit(
        "repeated-constant",
        f"{_WITH_PARAMETERS} BiasAdd",
        "can't read a constant that is stored as one repeated value",
        lambda node: any(map(_is_repeated, node.inputs)),
    ),
    Limit(
        "omitted-default",
        " ".join(_NEEDED_ATTRIBUTES),
        "needs an attribute that is left at its default",
        lambda node: _NEEDED_ATTRIBUTES[node.op_type] not in node.attrs,
    ),
    Limit(
        "constant-first",
        "Sub RealDiv MatMul",
        "takes a constant only as the second operand",
        _of(Op, lambda node: node.x.tensor is not None),
    ),
    Limit(
        "broadcast",
        _ARITHMETIC,
        "broadcasts only one number for each channel",
        _of(Elementwise, _broadcasts),
        is_local=False,
    ),
    Limit(
        "false-bias", "Add AddV2 BiasAdd", "takes it for the bias of the layer before", _is_false_bias, is_local=False
    ),
    Limit(
        "lone-shift", "Add AddV2 BiasAdd Sub", "shifts channels only in a batch of one", _is_lone_shift, is_local=False
    ),
    Limit(
        "transposed-product",
        "MatMul",
        "ignores its transpose flags",
        lambda node: node.attrs.get("transpose_a") or node.attrs.get("transpose_b"),
    ),
    Limit(
        "dilations", _CONVOLUTIONS, "ignores its dilations", lambda node: max(node.attrs.get("dilations") or [1]) > 1
    ),
    Limit(
        "uneven-dilation", "BatchToSpaceND", "has it only for an even dilation", _of(BatchToSpace, _is_no_even_dilation)
    ),
    Limit("padded-twice", _CONVOLUTIONS, "misreads the Pad before it", _of(Conv, _misreads_padding)),
    Limit("symmetric-pad", "MirrorPad", "always reflects", lambda node: node.attrs.get("mode") == "SYMMETRIC"),
    Limit(
        "reduction", "Max Mean Sum", "reduces only one axis or both sides of an image", _of(Reduce, _reduces_otherwise)
    ),
    Limit(
        "image-axis",
        "ArgMax ArgMin Softmax",
        "takes another axis of an image",
        _of(Op, lambda node: node.x.rank == 4),
    ),
    Limit(
        "subscript", "StridedSlice", "cuts only forward, and each axis in turn", _of(StridedSlice, _slices_otherwise)
    ),
    Limit(
        "image-transpose",
        "Transpose",
        "only moves the channels of an image",
        _of(Transpose, lambda node: node.x.rank == 4 and node.perm not in ((0, 3, 1, 2), (0, 2, 3, 1), (0, 3, 2, 1))),
    ),
    Limit("reshape-to-image", "Reshape", "loses track of the channels", _of(Reshaping, _makes_image)),
    Limit(
        "expand-dims",
        "ExpandDims",
        "adds an axis only to three or fewer of fixed size",
        _of(Op, lambda node: node.x.static_shape is None or len(node.x.static_shape) > 3),
    ),
    Limit("format-of-rows", "BiasAdd", "takes its data format for that of an image", _marks_rows_as_image),
    Limit("squeeze", "Squeeze", "drops only stated neighbouring axes", _of(Squeeze, _squeezes_apart)),
    Limit("stack", "Pack", "stacks only matrices, in front", _of(Stack, _stacks_otherwise)),
]

TARGET = Target("opencv4", LIMITS, probed="4.14", patterns=_PATTERNS)
