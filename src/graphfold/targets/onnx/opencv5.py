"""OpenCV 5's dnn module."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, misreads, refuses
from graphfold.targets.target import Target

LIMITS = [
    *lacks("ReverseSequence RotaryEmbedding SequenceAt SequenceConstruct SplitToSequence"),
    *refuses(
        forms.bias_of_many_axes,
        forms.broadcast_norm_scale,
        forms.equal_bools,
        forms.loop_at_end,
        forms.odd_norm_parameters,
        forms.regrouped_gelu,
        forms.resize_with_axes,
        forms.resize_without_modes,
        forms.split_without_axis,
    ),
    *misreads(forms.image_from_branch, forms.resize_off_image),
]

TARGET = Target("opencv5", LIMITS, probed="5.1", traits=CHANNELS_FIRST)
