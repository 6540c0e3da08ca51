"""OpenCV 4's dnn module, which works out every shape as it reads a model."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, misreads, refuses
from graphfold.targets.target import Target

LIMITS = [
    *lacks(
        "And Attention BitwiseAnd CastLike Compress Det DynamicQuantizeLinear EyeLike GatherND GridSample "
        "Hardmax If IsInf IsNaN Loop LpNormalization LpPool MatMulInteger NonZero OneHot Or RMSNormalization "
        "ReverseSequence RotaryEmbedding SequenceAt SequenceConstruct Size SplitToSequence Trilu Xor"
    ),
    *refuses(
        forms.backward_slice,
        forms.bool_constant,
        forms.broadcast_norm_scale,
        forms.cropping_pad,
        forms.cubic_resize,
        forms.dynamic_shape,
        forms.mirroring_off_image,
        forms.odd_norm_parameters,
        forms.pad_with_axes,
        forms.pool_of_volume,
        forms.regrouped_gelu,
        forms.resize_with_axes,
        forms.resize_without_modes,
        forms.shared_bias,
        forms.transposed_volume,
        forms.uneven_split,
        forms.uneven_transposed_conv,
        forms.unread_input,
        forms.unsqueeze_of_many,
        forms.wrapping_pad,
    ),
    *misreads(
        forms.broadcast_stack,
        forms.cast_to_bool,
        forms.counted_padding,
        forms.depthwise_overhang,
        forms.dilated_pool,
        forms.integer_division,
        forms.nearest_from_centres,
        forms.partial_shape,
        forms.resize_off_image,
        forms.same_lower,
        forms.slopes_off_channels,
        forms.softmax_over_axes,
        forms.truncating_cast,
        forms.uneven_line,
    ),
]

TARGET = Target("opencv4", LIMITS, probed="4.14", traits=CHANNELS_FIRST)
