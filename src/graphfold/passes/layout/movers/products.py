"""Matrix products, which can take many a Transpose into their flags, their operands or their weights."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from graphfold.ir import dims
from graphfold.ir.graph import Value
from graphfold.ops.axes import Order, permute
from graphfold.ops.builder import Builder
from graphfold.ops.families.elementwise import Add
from graphfold.ops.families.linear import Conv
from graphfold.ops.families.matmul import Einsum, Gemm, MatMul, product_axes, swaps_operands
from graphfold.ops.families.quantizing import Dequantize
from graphfold.passes.layout.movers.charges import NODE, Charges
from graphfold.passes.layout.movers.choices import Choice, Mover, Port
from graphfold.passes.layout.movers.mapped import aligned
from graphfold.rewrite.rewriter import Rewriter

_SHORT_ROW = 16
"""With fewer columns than this, a product is faster with its weights on the right."""


def for_product(node: MatMul, build: Builder) -> Mover | None:
    a, b = (value.rank or 0 for value in node.data)
    if min(a, b) < 2:
        return None
    is_quantized = any(isinstance(value.producer, Dequantize) for value in node.data)
    if node.has_flags or (node.can_take_flags(build) and not is_quantized):
        return Flagged(node)
    if a == b:
        return Batched(node, a)
    return Dense(node, build, slot=int(a == 2)) if 2 in (a, b) else None


def for_convolution(node: Conv, build: Builder) -> Mover | None:
    """One that looks at single pixels is a matrix product."""
    shape, weights, sliding = node.x.shape, node.weights.static_shape, node.sliding
    if shape is None or weights is None or sliding is None or not is_own_constant(node.weights):
        return None
    if not all(axis.is_pointwise for axis in sliding):
        return None
    return Dense(node, build, slot=0) if shape[1] == weights[1] and build.supports(MatMul, node.x.dtype) else None


def is_own_constant(value: Value) -> bool:
    """Whether its reader can have it repacked without a second large copy."""
    return value.tensor is not None and (len(value.uses) == 1 or value.is_small_constant)


def _last_two_swapped(rank: int) -> Order:
    return (*range(rank - 2), rank - 1, rank - 2)


def _on_its_own(mover: Mover, port: Port, accepts: Callable[[Order], bool]) -> Choice:
    """A choice for one tensor, whatever the layouts of the node's others."""
    return Choice(mover, len(port.labels), [port], accepts)


class Flagged(Mover):
    """An operand may come transposed, and the result is transposed by swapping the two."""

    node: MatMul
    only_builds = True

    def __init__(self, node: MatMul) -> None:
        super().__init__(node)
        self.bias = node.bias if isinstance(node, Gemm) else None
        ports = [self.reads(0), self.reads(1)]
        if self.bias is None or is_own_constant(self.bias):
            ports.append(self.writes())
        self.choices = [_on_its_own(self, port, _last_two_swapped(len(port.labels)).__eq__) for port in ports]

    def charge(self, choice: Choice, state: Order, charges: Charges) -> int:
        return 0 if choice.ports[0].reader else _lost_packing(self.node)

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        node = self.node
        moved_a, moved_b, *moved_result = (choice.has_moved for choice in self.choices)
        flag_a, flag_b = bool(node.transpose_a) != moved_a, bool(node.transpose_b) != moved_b
        if any(moved_result):
            inputs[:2], flag_a, flag_b = (inputs[1], inputs[0]), not flag_b, not flag_a
            if self.bias is not None and (bias := inputs[2]).rank:
                inputs[2] = rw.transpose(bias, (1, 0)) if bias.rank == 2 else aligned(rw, bias, (1,), (1, 0))
        return [node.with_flags(rw, inputs, flag_a, flag_b)]


def _lost_packing(node: MatMul) -> int:
    """Runtimes pack constant weights once, but only on the right."""
    weights = node.inputs[1]
    return 0 if weights.tensor is None or weights.is_small_constant else weights.tensor.nbytes


class Batched(Mover):
    """A product of operands of one rank, which has no flags."""

    node: MatMul
    is_last_resort = True

    def __init__(self, node: MatMul, rank: int) -> None:
        super().__init__(node)
        axes = product_axes(rank)
        ports = [*map(self.reads, (0, 1), axes.inputs), self.writes(0, axes.outputs[0])]
        self.choices = [Choice(self, axes.rank, ports, axes.accepts)]

    def charge(self, choice: Choice, state: Order, charges: Charges) -> int:
        return _lost_packing(self.node) if swaps_operands(state) and self.node.x.rank == 2 else 0

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        return rw.clone(self.node, inputs[::-1] if swaps_operands(self.choices[0].state) else inputs).outputs


class Dense(Mover):
    """One matrix applied along one axis: x @ W on the last, W @ x on the one before, a convolution on axis 1."""

    node: MatMul | Conv

    def __init__(self, node: MatMul | Conv, build: Builder, *, slot: int) -> None:
        super().__init__(node)
        self.slot = slot
        """Which input is the data. The other is the matrix."""
        self.shape = node.inputs[slot].shape or ()
        self.bias = node.operand(2)
        self.rank = rank = len(self.shape)
        self.axis = 1 if isinstance(node, Conv) else rank - 1 - slot
        self.can_convolve = rank <= 5 and build.supports(Conv, node.x.dtype)
        ports = [self.reads(slot), self.writes()]
        self.choices = [Choice(self, rank, ports, lambda order: self._form(order) is not None)]

    def _form(self, order: Order) -> Literal["same", "right", "left", "convolution"] | None:
        """Where the matrix goes in this order."""
        place = order.index(self.axis)
        # A convolution fails on an image with no pixels, where a product gives an empty result.
        is_image = place == 1 and all(dims.at_least(self.shape[axis], 1) for axis in order[2:])
        if place == self.axis and (is_image or not isinstance(self.node, Conv)):
            return "same"
        if not is_own_constant(self.node.inputs[1 - self.slot]):
            return None
        if place == self.rank - 1:
            return "right"
        return "convolution" if is_image and self.can_convolve else "left" if place == self.rank - 2 else None

    def charge(self, choice: Choice, state: Order, charges: Charges) -> int:
        form, sizes = self._form(state), permute(charges.sizes.shape(self.node.output), state)
        splits_off_bias = form != "same" and self.bias is not None
        total = NODE + charges.sizes.nbytes(self.node.output) if splits_off_bias else 0
        place, weights = state.index(self.axis), self.node.inputs[1 - self.slot]
        if form != "right" and place < self.rank - 1 and math.prod(sizes[place + 1 :]) < _SHORT_ROW:
            total += 0 if weights.is_small_constant else math.prod(sizes[:place]) * charges.sizes.nbytes(weights)
        return total

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        order = self.choices[0].state
        form, x, weights = self._form(order), inputs[self.slot], inputs[1 - self.slot].tensor
        if form == "same" or weights is None:
            return rw.clone(self.node, inputs).outputs
        ones = (1,) * (self.rank - 2) if form == "convolution" else ()
        weights = weights.reshaped(weights.shape[:2] + ones)
        if (form == "right") != (self.axis == self.rank - 1):
            weights = weights.transposed((1, 0, *range(2, 2 + len(ones))))
        operands = (rw.constant(weights), x) if form == "left" else (x, rw.constant(weights))
        y = rw.make(Conv if ones else MatMul, *operands)
        return [rw.make(Add, y, aligned(rw, inputs[2], (self.axis,), order)) if self.bias is not None else y]


class Contracting(Mover):
    """An Einsum's equation can name the axes of each tensor in any order."""

    node: Einsum

    def __init__(self, node: Einsum, terms: list[list[str]]) -> None:
        super().__init__(node)
        self.terms = terms
        ports = [*map(self.reads, range(len(node.inputs))), self.writes()]
        self.choices = [
            _on_its_own(self, port, partial(_can_spell, term)) for port, term in zip(ports, terms, strict=True)
        ]

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        *given, result = (_spell(term, choice.state) for term, choice in zip(self.terms, self.choices, strict=True))
        return rw.clone(self.node, inputs, equation=f"{','.join(given)}->{result}").outputs


def _spell(term: list[str], order: Order) -> str:
    hidden = "".join(filter(str.isdigit, term))
    names = "".join(permute(term, order))
    return names.replace(hidden, "...") if hidden else names


def _can_spell(term: list[str], order: Order) -> bool:
    """The axes of an ellipsis must stay together."""
    return not any(map(str.isdigit, _spell(term, order)))
