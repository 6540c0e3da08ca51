"""The default: nothing new that any consumer refuses."""

from graphfold.targets.onnx import NAMES
from graphfold.targets.onnx.tables import CHANNELS_FIRST
from graphfold.targets.target import Target

TARGET = Target("portable", like=NAMES[:-1], traits=CHANNELS_FIRST)
