"""The default: nothing new that any consumer refuses."""

from graphfold.targets.onnx import NAMES, forms
from graphfold.targets.onnx.tables import CHANNELS_FIRST
from graphfold.targets.target import Target

_HIDDEN_LAYER_NORM = forms.instance_norm_off_image._replace(
    why="does not know it for a layer norm", consumer="onnxruntime.transformers", is_certain=False
)

TARGET = Target("portable", [_HIDDEN_LAYER_NORM], like=NAMES[:-1], traits=CHANNELS_FIRST)
