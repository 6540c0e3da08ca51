"""ncnn, through pnnx, which converts for one shape of each input and leaves out the batch."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, misreads, only_folds, refuses, slows
from graphfold.targets.target import Target

LIMITS = [
    *lacks(
        "Attention CastLike Det DynamicQuantizeLinear Hardmax If Loop LpNormalization LpPool MatMulInteger Mean "
        "QuantizeLinear ReverseSequence RotaryEmbedding SequenceAt SequenceConstruct Size Softsign "
        "SplitToSequence ThresholdedRelu"
    ),
    *only_folds(
        "And ArgMax ArgMin Cast Compress CumSum Equal GatherElements GatherND Greater GreaterOrEqual IsInf "
        "IsNaN Less LessOrEqual NonZero Not OneHot Or ScatterElements ScatterND Tile TopK Trilu Where Xor"
    ),
    *refuses(
        forms.blocks_before_depth,
        forms.broadcast_gemm_bias,
        forms.broadcast_norm_scale,
        forms.cropping_pad,
        forms.dilated_pool,
        forms.einsum_with_ellipsis,
        forms.extreme_of_axes,
        forms.gather_without_axis,
        forms.instance_norm_off_image,
        forms.layer_norm_without_shift,
        forms.many_axes,
        forms.pad_with_axes,
        forms.pad_without_mode,
        forms.parts_before_batch,
        forms.resize_off_image,
        forms.resize_with_axes,
        forms.resize_without_modes,
        forms.same_lower,
        forms.slice_without_axes,
        forms.strided_slice,
        forms.uneven_pool,
        forms.uneven_transposed_conv,
    ),
    *misreads(
        forms.backward_slice,
        forms.constant_stack,
        forms.gather_of_many,
        forms.gemm_of_data,
        forms.gemm_unlike_layer,
        forms.infinite_pad,
        forms.linear_from_corner,
        forms.many_extremes,
        forms.nearest_from_centres,
        forms.norm_of_axes,
        forms.one_axis_as_input,
        forms.slopes_off_channels,
        forms.softmax_over_axes,
        forms.space_to_depth,
        forms.uneven_split,
        forms.wrapping_pad,
    ),
    *slows(forms.pool_for_convolution),
]

TARGET = Target("ncnn", LIMITS, probed="20261020", traits=CHANNELS_FIRST)
