"""Ops of TensorFlow's own that are proved to return an input."""

from graphfold.ops.graphdef.aligned import AddN, Select
from graphfold.ops.graphdef.elementwise import EnsureShape
from graphfold.ops.graphdef.images import Resize
from graphfold.ops.graphdef.selecting import Tile
from graphfold.ops.graphdef.slicing import Reverse
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(AddN, EnsureShape, Resize, Reverse, Select, Tile)
def proved_copy(node: Op, rw: Rewriter) -> Replacement:
    """A check of a known shape, a Resize to the same size, a Select that is decided, and the like, are their input."""
    return node.forwarded(0)


RULES = [proved_copy]
