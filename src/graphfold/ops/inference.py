"""Derives the types, shapes and known elements of a node's outputs from those of its inputs.

Rewrites keep every value the same, so a fact stays true once it is proved: inference only adds to
what a value has. A size that can't be derived gets a symbol of its own.
"""

import math
from collections.abc import Hashable, Sequence

from graphfold.ir import dims, order
from graphfold.ir.dims import Dim, Shape, Space
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import ENTRY_TYPES, MAX_ENTRIES, Graph, Node, Value
from graphfold.ops.families.control import Control
from graphfold.ops.families.elementwise import fitted
from graphfold.ops.op import Op, PartialShape

MAX_RANK = 64
_CANNOT_RUN = (ValueError, LookupError, ArithmeticError)
"""What inference raises on wrong ranks or axes, which a dead branch may have. A TypeError is the class's fault."""


class Inference:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.rejected: list[tuple[Node, str]] = []
        """Nodes that could not run as they stand, and why. They are opaque from then on."""
        self._answers: dict[Hashable, tuple[DType | None, Shape | None, Shape | None]] = {}
        """A model's layers repeat, and so do the questions."""

    def infer_graph(self, graph: Graph, *, always_runs: bool = False) -> bool:
        """Infer every node, and say if anything was learnt. With `always_runs`, each runs whenever the model does."""
        order.sort(graph)
        learnt = False
        for node in graph.nodes:
            for body in node.bodies:
                learnt |= self.infer_graph(body)
            learnt |= self.update(node, always_runs=always_runs)
        return learnt

    def update(self, node: Node, *, always_runs: bool = False) -> bool:
        """Infer the node's outputs, and say whether anything new was learnt about them."""
        if not isinstance(node, Op):
            return False
        question = _question(node) if node.follows_types and not node.keep else None
        is_first = question is not None and node.output.dtype is None and node.output.shape is None
        if (answer := self._answers.get(question)) is not None:
            value = node.output
            if is_first:
                value.dtype, value.shape, value.entries = answer
            if answer == (value.dtype, value.shape, value.entries) and not (always_runs and self._proves_more(node)):
                return is_first
        before = self.space.symbols, type(node)
        try:
            if isinstance(node, Control):
                node.infer_inside(self)
            learnt = self._update_types(node)
            if always_runs and self._proves_more(node):
                self._update_types(node)
            if not node.keep:
                learnt |= self._update_elements(node) | node.has_news
        except _CANNOT_RUN as error:
            self.rejected.append((node, str(error)))
            _make_opaque(node)
            return False
        if node.keep and node.pure:
            _make_opaque(node)
        elif (
            question is not None
            and is_first
            and (self.space.symbols, type(node)) == before
            and node.output.tensor is None
        ):
            self._answers[question] = node.output.dtype, node.output.shape, node.output.entries
        return learnt

    def _proves_more(self, node: Op) -> bool:
        """Take the sizes that the node would fail on to be positive, and say whether that is news."""
        is_news = False
        for size in node.nonzero_sizes():
            is_news |= dims.assume_positive(size)
        if is_news:
            self._answers.clear()
        return is_news

    def _update_types(self, node: Op) -> bool:
        learnt = False
        for value, (dtype, shape) in zip(node.outputs, node.infer(), strict=False):
            if dtype is not None and value.dtype is None:
                value.dtype, learnt = dtype, True
            if shape is not None and shape != value.shape:
                learnt |= self.refine_shape(value, shape)
        return learnt

    def refine_shape(self, value: Value, shape: PartialShape) -> bool:
        if shape is None:
            return False
        if len(shape) > MAX_RANK or [dim for dim in shape if type(dim) is int and dim < 0]:
            raise ValueError(f"its result would have the shape {list(shape)}")
        merged = self._merge(value.shape, shape, signed=False)
        learnt, value.shape = merged != value.shape, merged
        return learnt

    def _update_elements(self, node: Op) -> bool:
        learnt, small = False, []
        for value in node.outputs:
            source = node.forwarded(value.index)
            if source is not None and (source.tensor is not None or source.entries is not None):
                learnt |= value.tensor is not source.tensor or value.entries != source.entries
                value.tensor, value.entries = source.tensor, source.entries
            elif value.dtype in ENTRY_TYPES and (count := _static_size(value)) is not None and count <= MAX_ENTRIES:
                small.append((value, count))
        if small:
            inferred = node.infer_entries() if node.pure else None
            for value, count in small:
                entries = inferred[value.index] if inferred is not None else [None] * count
                if len(entries) != count:
                    raise ValueError("its elements do not fill its shape")
                # The product of sizes, or in a GraphDef a single one, may be too large for its type.
                entries = [fitted(entry, value.dtype) if type(entry) is int else entry for entry in entries]
                merged = self._merge(value.entries, entries, signed=True)
                learnt |= merged != value.entries
                value.entries = merged
        return learnt

    def _merge(self, old: Shape | None, new: Sequence[Dim | None], *, signed: bool) -> Shape:
        fresh = self.space.datum if signed else self.space.dim
        if old is None or len(old) != len(new):
            return tuple([fresh() if item is None else item for item in new])
        return tuple(
            [known if item is None or type(known) is int else item for known, item in zip(old, new, strict=True)]
        )


def _question(node: Op) -> Hashable:
    """All that the answer depends on, for a node with one output."""
    if len(node.outputs) != 1:
        return None
    question: list[object] = [type(node), node.op_type, node.version, *node.attrs.items()]
    for value in node.inputs:
        tensor = value.tensor
        if tensor is not None and value.entries is None and not tensor.dtype.is_float:
            return None
        question += (value.dtype, value.shape, value.entries)
    return tuple(question)


def _static_size(value: Value) -> int | None:
    shape = value.static_shape
    return None if shape is None else math.prod(shape)


def _make_opaque(node: Node) -> None:
    """No rule matches a plain Node, at its root or further in."""
    node.__class__ = Node
