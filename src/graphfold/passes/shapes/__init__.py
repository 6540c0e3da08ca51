"""Shape arithmetic, rebuilt from its symbolic value."""

from graphfold.passes.shapes.rebuild import shape_arithmetic
from graphfold.passes.shapes.targets import constant_target, reshape_by_constants

__all__ = ["RULES", "reshape_by_constants"]

RULES = [constant_target, shape_arithmetic]
