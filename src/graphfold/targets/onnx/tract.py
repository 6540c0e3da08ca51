"""tract, which proves shapes symbolically as it reads a model."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, refuses
from graphfold.targets.target import Target

LIMITS = [
    *lacks("Compress Det Loop LpPool ReverseSequence SequenceAt SequenceConstruct SplitToSequence"),
    *refuses(
        forms.cropping_pad, forms.dynamic_flatten, forms.dynamic_space_to_depth, forms.equal_bools, forms.wrapping_pad
    ),
]

TARGET = Target("tract", LIMITS, probed="0.23", traits=CHANNELS_FIRST)
