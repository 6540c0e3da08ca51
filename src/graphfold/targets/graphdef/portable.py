"""The default: nothing new that any consumer refuses."""

from graphfold.targets.graphdef import NAMES
from graphfold.targets.target import Target

TARGET = Target("portable", like=NAMES[:-1])
