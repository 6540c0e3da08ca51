"""OpenVINO on a CPU."""

from graphfold.targets.onnx import forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST, lacks, misreads, refuses, slows
from graphfold.targets.target import Target

LIMITS = [
    *lacks("Det"),
    *refuses(forms.wrapping_pad),
    *misreads(forms.hard_sigmoid_without_offset),
    *slows(forms.half_fused_hard_swish),
]

TARGET = Target("openvino", LIMITS, probed="2026.5", traits=CHANNELS_FIRST)
