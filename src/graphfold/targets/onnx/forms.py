"""Ways to use ONNX's ops that some consumer does not take. Each consumer's file says which."""

import math
from itertools import islice

from graphfold.ir import dims, dtypes
from graphfold.ir.graph import Constant, Input, Node, Value
from graphfold.ops.families.control import Conditional
from graphfold.ops.families.elementwise import Elementwise, Mul, Unary, Where
from graphfold.ops.families.fused import PRelu, TrailingNormalization
from graphfold.ops.families.linear import Conv, Windowed
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.onnx.elementwise import Cast
from graphfold.ops.onnx.fused import HardSigmoid
from graphfold.ops.onnx.linear import AveragePool
from graphfold.ops.onnx.matmul import Einsum, Gemm
from graphfold.ops.onnx.movement import Gather, Pad, Reshape, ShapeOf, Slice, Split, Unsqueeze
from graphfold.ops.onnx.reducing import Normalizing, Reduce
from graphfold.ops.onnx.resizing import DepthToSpace, Resize
from graphfold.ops.op import Op
from graphfold.targets.onnx.patterns import is_gelu_gate, is_standardized
from graphfold.targets.onnx.tables import form, reads_data

_MOST_READERS = 16
_POOLS = "AveragePool MaxPool"
_NORMS = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare"
_TRAILING = "LayerNormalization RMSNormalization"


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


def _is_integer(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer


@form("Input", option="--inputs")
def unread_input(node: Input) -> bool:
    """an input that nothing reads"""
    return not node.is_used and node.default is None and node.graph.parent is None and node.source is not None


# Elementwise ops


@form("Constant")
def bool_constant(node: Constant) -> bool:
    """a constant of bools"""
    tensor = node.tensor
    if tensor.dtype is not dtypes.BOOL or all(reader.outputs and reader.output.entries for reader in node.output.uses):
        return False
    # One that is the same throughout decides its readers, which then go.
    return tensor.is_vast or bool((array := tensor.array()).any() != array.all())


@form("Cast")
def cast_to_bool(node: Cast) -> bool:
    """a Cast to bool of other numbers than 0 and 1"""
    return node.to is dtypes.BOOL and node.x.dtype is not dtypes.BOOL and reads_data(node)


@form("Cast")
def truncating_cast(node: Cast) -> bool:
    """a Cast of fractions to integers"""
    return _is_float(node.x) and _is_integer(node.output) and reads_data(node)


@form("Div")
def integer_division(node: Elementwise) -> bool:
    """a Div of integers that are not sizes"""
    return _is_integer(node.x) and reads_data(node)


@form("Mod")
def float_remainder(node: Elementwise) -> bool:
    """a Mod of floats"""
    return _is_float(node.x)


@form("Equal")
def equal_bools(node: Elementwise) -> bool:
    """an Equal of bools"""
    return node.x.dtype is dtypes.BOOL


@form("Equal")
def equal_to_itself(node: Elementwise) -> bool:
    """an Equal of a tensor with itself, as a test for NaN"""
    return node.x is node.inputs[1] and _is_float(node.x)


@form("Max Min")
def many_extremes(node: Elementwise) -> bool:
    """a Max or Min of more than two tensors"""
    return len(node.inputs) > 2


@form("Where")
def where_broadcasting_else(node: Where) -> bool:
    """a Where that broadcasts its last input but not its second"""
    _, then, otherwise = node.inputs
    return then.shape == node.output.shape != otherwise.shape and otherwise.size != 1 and reads_data(node)


@form("Mul")
def regrouped_gelu(node: Mul) -> bool:
    """a product of three factors, like a Gelu's, whose last is not a constant"""
    products = [value.producer for value in node.inputs if value.made_by(Mul)] if node.inputs[1].tensor is None else []
    return any(is_gelu_gate(factor) for product in products for factor in product.inputs)


@form("HardSigmoid")
def hard_sigmoid_without_offset(node: HardSigmoid) -> bool:
    """a HardSigmoid whose beta is 0"""
    return node.beta == 0


@form("GlobalAveragePool")
def pool_for_convolution(node: Op) -> bool:
    """a global pool in front of a convolution, than with a ReduceMean"""
    return any(reader.op_type == "Conv" for reader in node.output.uses)


@form("HardSigmoid")
def half_fused_hard_swish(node: HardSigmoid) -> bool:
    """a hard-swish that is a HardSigmoid and a Mul, than with the whole formula"""
    reader = node.output.sole_reader
    return node.version < 14 and isinstance(reader, Mul) and node.x in reader.inputs


@form("PRelu")
def slopes_off_channels(node: PRelu) -> bool:
    """a PRelu whose slopes vary along another axis than 1"""
    rank, slopes = node.x.rank or 0, node.inputs[1].shape or ()
    return any(size != 1 and axis != 1 for axis, size in enumerate(slopes, rank - len(slopes)))


# Moving data


@form("Shape")
def partial_shape(node: ShapeOf) -> bool:
    """a Shape with a start or an end"""
    return node.start != 0 or (node.end is not None and node.axes != range(node.x.rank or 0))


@form("Shape", option="--input-shape")
def dynamic_shape(node: ShapeOf) -> bool:
    """the Shape of a tensor with dynamic sizes, other than the first of three or more"""
    shape = node.x.shape or ()
    return not all(isinstance(size, int) for size in shape[len(shape) > 2 :])


@form("Reshape Transpose")
def many_axes(node: Op) -> bool:
    """tensors of more than five axes"""
    return (node.output.rank or 0) > 5 and node.x.tensor is None


@form("Gather Split", is_local=False)
def parts_before_batch(node: Gather | Split) -> bool:
    """parts of an axis that a Reshape has put before a batch of one"""
    reshape = node.x.made_by(Reshape) if node.position == 0 else None
    return reshape is not None and (reshape.x.shape or ())[:1] == (1,) == (node.x.shape or ())[1:2] and reads_data(node)


@form("Flatten", option="--input-shape")
def dynamic_flatten(node: Op) -> bool:
    """a Flatten of a tensor with several dynamic sizes"""
    return sum(not isinstance(size, int) for size in node.x.shape or ()) > 1


@form("Flatten Reshape Squeeze Transpose Unsqueeze")
def image_from_branch(node: Op) -> bool:
    """an image that is reshaped behind an If whose branch ends in a convolution or a pool"""
    x = _before_activations(node.x)
    choice = x.made_by(Conditional)
    # A limit is also asked halfway through a change, when a branch may have lost an output that its node still has.
    ends = [end for branch in choice.branches for end in branch.outputs[x.index :][:1]] if choice else []
    return any(_before_activations(end).made_by(Windowed) for end in ends)


@form("Loop")
def loop_at_end(node: Node) -> bool:
    """a Loop whose result is an output"""
    return any(value.is_output for value in node.outputs)


@form("Unsqueeze")
def unsqueeze_of_many(node: Unsqueeze) -> bool:
    """an Unsqueeze that adds several axes"""
    return len(node.axes or ()) > 1 and node.x.tensor is None


@form("Slice")
def backward_slice(node: Slice) -> bool:
    """a Slice that steps backward"""
    return any(step < 0 for step in node.steps or ()) and reads_data(node)


@form("Slice")
def strided_slice(node: Slice) -> bool:
    """a Slice that skips elements"""
    return any(abs(step) > 1 for step in node.steps or ()) and reads_data(node)


@form("Slice")
def slice_without_axes(node: Slice) -> bool:
    """a Slice that leaves out its axes"""
    return node.axes == () and reads_data(node)


@form("Split")
def split_without_axis(node: Split) -> bool:
    """a Split that leaves out its axis"""
    return "axis" not in node.attrs


@form("Split")
def uneven_split(node: Split) -> bool:
    """a Split by `num_outputs` whose last part is shorter"""
    return "num_outputs" in node.attrs and node.output.shape != node.outputs[-1].shape


@form("Gather")
def gather_without_axis(node: Gather) -> bool:
    """a Gather that leaves out its axis"""
    return "axis" not in node.attrs and node.x.rank != 1 and reads_data(node)


@form("Gather")
def gather_of_many(node: Gather) -> bool:
    """a Gather of several positions"""
    return node.indices.size != 1 and reads_data(node)


@form("Pad")
def pad_without_mode(node: Pad) -> bool:
    """a Pad that leaves out its mode"""
    return "mode" not in node.attrs


@form("Pad")
def pad_with_axes(node: Pad) -> bool:
    """a Pad that lists its axes"""
    return node.axes != ()


@form("Pad")
def cropping_pad(node: Pad) -> bool:
    """a Pad by a negative amount"""
    return any(isinstance(amount, int) and amount < 0 for pair in node.amounts or () for amount in pair)


@form("Pad")
def infinite_pad(node: Pad) -> bool:
    """a Pad with an infinity"""
    return node.fill in (math.inf, -math.inf)


@form("Pad")
def wrapping_pad(node: Pad) -> bool:
    """a Pad that wraps around"""
    return node.mode == "wrap"


@form("Pad")
def mirroring_off_image(node: Pad) -> bool:
    """a Pad that mirrors or repeats edges, but not of an image with its channels first"""
    amounts = node.amounts or ()
    return node.mode != "constant" and (node.x.rank != 4 or any(pair != (0, 0) for pair in amounts[:2]))


@form("DepthToSpace")
def blocks_before_depth(node: DepthToSpace) -> bool:
    """a DepthToSpace in the mode DCR"""
    return node.blocks_first


@form("SpaceToDepth")
def space_to_depth(node: Op) -> bool:
    """a SpaceToDepth of several channels"""
    return node.x.shape is None or node.x.shape[1] != 1


@form("SpaceToDepth", option="--input-shape")
def dynamic_space_to_depth(node: Op) -> bool:
    """a SpaceToDepth of an image of dynamic size"""
    return not all(isinstance(size, int) for size in (node.x.shape or ())[2:])


@form("Resize Upsample")
def resize_off_image(node: Resize) -> bool:
    """a Resize, but not of an image with its channels first"""
    return node.x.rank not in (4, None) or bool({0, 1} & {*(node.worked_axes or ())})


@form("Resize")
def resize_with_axes(node: Resize) -> bool:
    """a Resize that lists its axes"""
    return bool(node.axes)


@form("Resize")
def resize_without_modes(node: Resize) -> bool:
    """a Resize that leaves out its mode or its coordinate transformation"""
    return node.version >= 11 and not {"mode", "coordinate_transformation_mode"} <= {*node.attrs}


@form("Resize")
def cubic_resize(node: Resize) -> bool:
    """a cubic Resize"""
    return node.attrs.get("mode") == "cubic"


@form("Resize")
def nearest_from_centres(node: Resize) -> bool:
    """a nearest Resize that rounds down from other coordinates than the asymmetric ones"""
    rounds_down = not node.interpolates and node.attrs.get("nearest_mode") == "floor"
    return rounds_down and node.attrs.get("coordinate_transformation_mode") != "asymmetric"


@form("Resize")
def linear_from_corner(node: Resize) -> bool:
    """a linear Resize with asymmetric coordinates"""
    return node.interpolates and node.attrs.get("coordinate_transformation_mode") == "asymmetric"


# Reductions and normalizations


@form(_NORMS)
def norm_with_axes_input(node: Reduce) -> bool:
    """a norm or a logarithm of a sum whose axes are an input"""
    return node.operand(1) is not None


@form(f"ReduceMean ReduceSum {_NORMS}")
def one_axis_as_input(node: Reduce) -> bool:
    """a reduction whose axes are an input with one entry"""
    return node.operand(1) is not None and len(node.axes or ()) == 1 and reads_data(node)


@form("ReduceMax ReduceMin")
def extreme_of_axes(node: Reduce) -> bool:
    """a ReduceMax or ReduceMin over several axes, or whose axes are an input"""
    return (node.operand(1) is not None or len(node.axes or ()) > 1) and reads_data(node)


@form("LogSoftmax Softmax")
def softmax_over_axes(node: Normalizing) -> bool:
    """a Softmax or LogSoftmax over several axes, as before opset 13"""
    return node.version < 13 and any(size != 1 for size in (node.x.shape or ())[(node.position or 0) + 1 :])


@form("Softmax")
def softmax_without_axis(node: Normalizing) -> bool:
    """a Softmax over several axes that leaves out the first, as before opset 13"""
    return "axis" not in node.attrs and bool(softmax_over_axes.applies(node))


@form("LogSoftmax")
def log_softmax_without_axis(node: Normalizing) -> bool:
    """a LogSoftmax that leaves out its axis"""
    return "axis" not in node.attrs


@form("InstanceNormalization")
def instance_norm_off_image(node: Op) -> bool:
    """an InstanceNormalization of other than four axes"""
    return node.x.rank not in (4, None)


@form("BatchNormalization InstanceNormalization")
def norm_without_epsilon(node: Op) -> bool:
    """a batch or instance norm that leaves out its epsilon"""
    return "epsilon" not in node.attrs


@form("Mul HardSigmoid", is_local=False)
def odd_norm_scale(node: Op) -> bool:
    """a spelt-out layer norm that is scaled by other constants than one for each feature"""
    if isinstance(node, HardSigmoid):
        return is_standardized(node.x)
    pair = node.split_constant()
    return pair is not None and is_standardized(pair[0]) and (pair[1].shape or ())[-1:] != (pair[0].shape or ())[-1:]


@form("Add", is_local=False)
def odd_norm_parameters(node: Elementwise) -> bool:
    """a spelt-out layer norm whose scale and shift are not both vectors"""
    return any(
        is_standardized(x) and not scale.shape == shift.shape == (x.shape or ())[-1:]
        for product, shift in node.either_order()
        if product.made_by(Mul)
        for x, scale in product.producer.either_order()
    )


@form("LayerNormalization")
def layer_norm_without_shift(node: TrailingNormalization) -> bool:
    """a LayerNormalization without a bias"""
    return node.operand(2) is None


@form(_TRAILING)
def broadcast_norm_scale(node: TrailingNormalization) -> bool:
    """a layer or RMS norm that broadcasts its scale"""
    shape, scale = node.x.static_shape or node.x.shape, node.inputs[1].static_shape
    return shape is not None and scale is not None and node.inputs[1].size == 1 and shape[node.axis :] != scale


@form(_TRAILING)
def norm_of_axes(node: TrailingNormalization) -> bool:
    """a layer or RMS norm over several axes"""
    return len(node.parameter_axes or ()) > 1


# Layers


@form("MatMul")
def product_with_vector(node: Op) -> bool:
    """a MatMul with a vector on the right"""
    return node.inputs[1].rank == 1


@form("MatMul")
def constant_stack(node: Op) -> bool:
    """a MatMul with a constant stack of matrices on its right, unless a layer shows which axis is the batch"""
    stack = node.inputs[1].tensor
    return stack is not None and dims.product(stack.shape[:-2]) != 1


@form("MatMul")
def broadcast_stack(node: Op) -> bool:
    """a MatMul that broadcasts a constant stack of several matrices on its right"""
    stack, result = node.inputs[1].tensor, node.output.shape
    return bool(stack and result and dims.product(stack.shape[:-2]) not in (1, dims.product(result[:-2])))


@form("Add")
def bias_of_many_axes(node: Elementwise) -> bool:
    """a bias of more than two axes behind a MatMul with constant weights"""
    bias = _bias(node)
    return bias is not None and bias.shape is not None and len(bias.shape) > 2 and bias.size == bias.shape[-1]


@form("Add Mul")
def shared_bias(node: Elementwise) -> bool:
    """a constant that is the bias of a MatMul and something else too"""
    pair = node.split_constant()
    if pair is None or len(pair[1].uses) < 2:
        return False
    return len({_bias(reader) is None for reader in islice(pair[1].uses, _MOST_READERS)}) > 1


@form("Gemm")
def gemm_unlike_layer(node: Gemm) -> bool:
    """a Gemm that scales, transposes its data, or has neither a bias nor transposed weights"""
    return (node.alpha, node.beta, node.transpose_a) != (1, 1, 0) or (node.bias is None and not node.transpose_b)


@form("Gemm")
def transposed_data(node: Gemm) -> bool:
    """a Gemm of transposed data with constant weights"""
    return bool(node.transpose_a) and node.inputs[1].tensor is not None


@form("Gemm")
def gemm_of_data(node: Gemm) -> bool:
    """a Gemm with a batch on its right"""
    return node.inputs[1].tensor is None and reads_data(node)


@form("Gemm")
def broadcast_gemm_bias(node: Gemm) -> bool:
    """a Gemm whose bias is not a constant with one entry for each column"""
    bias = node.bias
    return bias is not None and (bias.tensor is None or bias.shape != (node.output.shape or ())[1:])


@form("Einsum")
def einsum_with_ellipsis(node: Einsum) -> bool:
    """an Einsum with an ellipsis"""
    return "..." in node.equation


@form(f"Conv {_POOLS}")
def same_lower(node: Windowed) -> bool:
    """a window with the padding SAME_LOWER"""
    return node.attrs.get("auto_pad") == "SAME_LOWER"


@form(f"Conv {_POOLS}")
def uneven_line(node: Windowed) -> bool:
    """a window on one axis that pads its ends differently"""
    return node.x.rank == 3 and _pads_unevenly(node)


@form("Conv")
def depthwise_overhang(node: Conv) -> bool:
    """a depthwise 3x3 Conv that pads by more than 1, but only behind"""
    pads, weights = node.attrs.get("pads", ()), node.weights.shape or ()
    return weights[1:] == (1, 3, 3) and len(pads) == 4 and max(pads[:2]) <= 1 < max(pads[2:])


@form("ConvTranspose")
def uneven_transposed_conv(node: Windowed) -> bool:
    """a ConvTranspose that pads its sides differently"""
    return _pads_unevenly(node)


@form(_POOLS)
def uneven_pool(node: Windowed) -> bool:
    """a pool that pads its sides differently, or automatically"""
    return _pads_unevenly(node) or node.attrs.get("auto_pad", "").startswith("SAME")


@form(_POOLS)
def pool_without_strides(node: Windowed) -> bool:
    """a pool that leaves out its strides"""
    return "strides" not in node.attrs


@form(_POOLS)
def dilated_pool(node: Windowed) -> bool:
    """a dilated pool"""
    return any(dilation > 1 for dilation in node.attrs.get("dilations", ()))


@form("AveragePool")
def counted_padding(node: AveragePool) -> bool:
    """an AveragePool that counts its padding"""
    return bool(node.counts_padding) and any(axis.padding != (0, 0) for axis in node.sliding or ())


@form("AveragePool")
def counted_uneven_padding(node: AveragePool) -> bool:
    """an AveragePool that counts its padding, and pads its sides differently"""
    return bool(node.counts_padding) and _pads_unevenly(node)


@form("ConvTranspose")
def transposed_volume(node: Op) -> bool:
    """a ConvTranspose of more than four axes"""
    return (node.x.rank or 0) > 4


@form("GlobalAveragePool GlobalMaxPool")
def pool_of_volume(node: Op) -> bool:
    """a global pool of more than four axes"""
    return (node.x.rank or 0) > 4


@form("QuantizeLinear")
def quantized_unsigned(node: Node) -> bool:
    """data that is quantized to uint8"""
    return node.output.dtype is dtypes.UINT8 and reads_data(node)


@form("DequantizeLinear QuantizeLinear")
def quantized_by_axis(node: Node) -> bool:
    """data that is quantized with a scale for each channel"""
    return node.inputs[1].size != 1 and node.inputs[0].tensor is None


def _bias(node: Node) -> Value | None:
    """The constant that it adds to a product with constant weights."""
    pair = node.split_constant() if node.op_type == "Add" else None
    product = pair[0].made_by(MatMul) if pair else None
    return pair[1] if pair and product and product.inputs[1].tensor is not None else None


def _before_activations(x: Value) -> Value:
    for _ in range(3):
        x = x.producer.x if isinstance(x.producer, Unary) else x
    return x


def _pads_unevenly(node: Windowed) -> bool:
    return any(axis.padding is not None and axis.padding[0] != axis.padding[1] for axis in node.sliding or ())
