"""MNN on a CPU, through its converter."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, misreads, refuses
from graphfold.targets.target import Target

LIMITS = [
    *lacks(
        "Attention BitwiseAnd DynamicQuantizeLinear GroupNormalization Hardmax IsInf IsNaN MatMulInteger Mish "
        "RMSNormalization RotaryEmbedding Swish"
    ),
    *refuses(
        forms.log_softmax_without_axis,
        forms.pad_with_axes,
        forms.pool_without_strides,
        forms.quantized_unsigned,
        forms.resize_off_image,
        forms.wrapping_pad,
    ),
    *misreads(
        forms.broadcast_norm_scale,
        forms.cast_to_bool,
        forms.counted_uneven_padding,
        forms.cropping_pad,
        forms.cubic_resize,
        forms.dilated_pool,
        forms.equal_to_itself,
        forms.float_remainder,
        forms.norm_with_axes_input,
        forms.norm_without_epsilon,
        forms.odd_norm_scale,
        forms.product_with_vector,
        forms.quantized_by_axis,
        forms.resize_with_axes,
        forms.resize_without_modes,
        forms.same_lower,
        forms.slopes_off_channels,
        forms.softmax_without_axis,
        forms.transposed_data,
        forms.transposed_volume,
        forms.uneven_split,
        forms.where_broadcasting_else,
    ),
]

TARGET = Target("mnn", LIMITS, probed="3.6", traits=CHANNELS_FIRST)
