"""How a demand on a node's result becomes demands on its inputs.

Most ops carry an axis from their inputs to their result, as their axis maps say, and are then the same op on
narrowed inputs. The others here work along the axis in a way that can be followed.
"""

import itertools
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from graphfold.ir import dims
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Value
from graphfold.ops.families import fused, linear
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.generating import Fill
from graphfold.ops.families.matmul import Einsum, Gemm, MatMul, PackedMatMul
from graphfold.ops.families.quantizing import MatMulInteger
from graphfold.ops.families.reducing import Reduce, Softmax
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.families.resizing import Resize
from graphfold.ops.families.selecting import Concat, Gather, Pad, Split, Stack, Unstack
from graphfold.ops.families.slicing import Cut, Slice
from graphfold.ops.op import Op
from graphfold.passes.demand.parts import Demand, Positions, along
from graphfold.passes.demand.taking import Workshop, built

type Names = Sequence[Hashable]
"""One for each axis of a tensor. Axes of one name correspond."""
type Build = Callable[[Workshop, list[Value]], Sequence[Value]]

_MAPPED = Reduce, Softmax, fused.LogSoftmax, fused.TrailingNormalization, Concat, Split, Stack, Unstack, Slice
"""Their axis maps name every axis that they work along."""


class Route(NamedTuple):
    wants: dict[int, Demand]
    """By the position of the input. The other inputs are read whole."""
    build: Build
    """Makes the narrowed results from all inputs, narrowed as they are wanted."""
    otherwise: Route | None = None
    """A better one for where no input is narrowed for its own sake."""


class Carriage(NamedTuple):
    """The axes that an op hands on, which are those of its result that are not `worked`."""

    inputs: Sequence[Names | None]
    result: Names
    worked: Collection[Hashable] = ()


def route(node: Op, result: Value, demand: Demand) -> Route | None:
    """None if the node needs all that it reads. `result` stands for all of its outputs that are read."""
    shape = result.shape or ()
    if isinstance(node, Reshaping):
        return _through_reshape(node, shape, demand)
    if isinstance(node, fused.InstanceNorm) and demand.axis + demand.width == 2 and _is_uniform(node, shape, demand):
        return _through_uniform_norm(node, shape, demand)
    carriage = carriage_of(node, result)
    if carriage is not None and (wants := _carried(node, carriage, shape, demand)) is not None:
        return Route(wants, lambda shop, inputs: _on(node, shop, inputs))
    if not demand.is_plain(shape):
        return None
    if isinstance(node, (linear.Conv, linear.Pool)):
        return _through_window(node, demand)
    if isinstance(demand.part, Positions) and isinstance(demand.size, int):
        if isinstance(node, Concat):
            return _along_concat(node, demand.axis, demand.part.items)
        if isinstance(node, Slice):
            return _along_slice(node, demand.axis, demand.part.items)
        if isinstance(node, Resize) and node.averages_pixels(demand.axis) and demand.axis in (1, len(shape) - 1):
            added = len(demand.part.items) - demand.size
            return Route({0: demand}, lambda shop, inputs: [node.on_channels(shop.rw, inputs[0], demand.axis, added)])
    return None


def _on(node: Op, shop: Workshop, inputs: list[Value]) -> Sequence[Value]:
    if isinstance(node, linear.Conv):
        return node.on_channels(shop.rw, inputs).outputs
    return shop.rw.clone(node, inputs).outputs


# Axes that are carried


def _carried(node: Op, carriage: Carriage, shape: Shape, demand: Demand) -> dict[int, Demand] | None:
    block = slice(demand.axis, demand.axis + demand.width)
    names, wants = list(carriage.result[block]), {}
    if any(name in carriage.worked for name in names):
        return None
    for slot, (value, own) in enumerate(zip(node.inputs, carriage.inputs, strict=False)):
        if value.name == "":
            continue
        if own is not None and (value.shape is None or len(own) != len(value.shape)):
            return None
        axes = [axis for axis, name in enumerate(own or ()) if name in names]
        sizes = tuple((value.shape or ())[axis] for axis in axes)
        if all(size == 1 for size in sizes):
            continue
        if list((own or ())[axes[0] : axes[-1] + 1]) != names:
            return None
        want: Demand | None = demand._replace(axis=axes[0])
        if sizes != shape[block]:
            # The two are equal at run time, or one of them is 1. A Concat does not check an empty part.
            is_safe = demand.is_plain(shape) and demand.survives_broadcast and not isinstance(node, Concat)
            want = along(value.shape or (), axes[0], demand.part) if is_safe else None
        # Runtimes prepare the constants of an image's ops in advance.
        if want is None or (slot and isinstance(node, linear.Spatial) and not isinstance(demand.part, Positions)):
            return None
        wants[slot] = want
    return wants or None


def carriage_of(node: Op, result: Value) -> Carriage | None:
    axes = range(result.rank or 0)
    if isinstance(node, _MAPPED):
        return _from_axis_map(node, result)
    if result is not node.output:
        return None
    if isinstance(node, Elementwise):
        return Carriage([_trailing(axes, value) for value in node.data], axes)
    if isinstance(node, Transpose) and node.perm is not None:
        return Carriage([axes], node.perm)
    if isinstance(node, (MatMul, MatMulInteger)):
        return _of_product(node, len(axes))
    if isinstance(node, PackedMatMul):
        return Carriage([axes], axes, axes[-1:])
    if isinstance(node, Einsum) and (terms := node.terms) is not None:
        return Carriage(terms[:-1], terms[-1])
    if isinstance(node, Gather) and (axis := node.position) is not None and (count := node.indices.rank) is not None:
        return Carriage([[*axes[:axis], "indexed", *axes[axis + count :]], axes[axis : axis + count]], axes)
    if isinstance(node, Pad) and (amounts := node.amounts) is not None:
        return Carriage([axes], axes, [axis for axis in axes if amounts[axis] != (0, 0)])
    if isinstance(node, fused.InstanceNorm):
        return Carriage([axes, [1], [1]], axes, axes[2:])
    if isinstance(node, fused.Attention) and node.treats_queries_alike:
        mask = node.operand(3)
        queries = [axis if axis == len(axes) - 2 else "other" for axis in axes]
        scores = ["other", "other", len(axes) - 2, "other"]
        return Carriage([queries, None, None, _trailing(scores, mask)], queries, ["other"])
    return _of_image_op(node, axes) if isinstance(node, linear.Spatial) else None


def _trailing(names: Names, value: Value | None) -> Names | None:
    """The names of an operand that broadcasts."""
    return names[max(len(names) - (value.rank or 0), 0) :] if value else None


def _from_axis_map(node: Op, result: Value) -> Carriage | None:
    axis_map = node.axis_map()
    if axis_map is None or result.index >= len(axis_map.outputs) or not (labels := axis_map.outputs[result.index]):
        return None
    worked = {*axis_map.worked}
    if isinstance(node, Slice):  # A bound that takes the whole axis may not fit a shorter one.
        worked |= {*(node.cuts or ())}
    return Carriage(axis_map.inputs, labels, worked)


def _of_product(node: MatMul | MatMulInteger, rank: int) -> Carriage | None:
    a, b = node.inputs[:2]
    if (a.rank or 0) < 2 or (b.rank or 0) < 2:
        return None
    batch, left, right = range(rank - 2), ["rows", "inner"], ["inner", "columns"]
    if isinstance(node, MatMul):
        left, right = left[:: -1 if node.transpose_a else 1], right[:: -1 if node.transpose_b else 1]
    result: Names = [*batch, "rows", "columns"]
    operands: list[Names | None] = [_trailing([*batch, *left], a), _trailing([*batch, *right], b)]
    if isinstance(node, Gemm):
        operands.append(_trailing(result, node.bias))
    elif isinstance(node, MatMulInteger):  # A vector of zero points runs along its matrix's own axis.
        for slot, name in (2, "rows"), (3, "columns"):
            zeros = node.operand(slot)
            operands.append([name] if zeros is not None and zeros.rank != 0 else None)
    return Carriage(operands, result)


def _of_image_op(node: linear.Spatial, axes: range) -> Carriage | None:
    channels = node.channel_axis
    spatial = [axis for axis in axes[1:] if axis != channels]
    if isinstance(node, linear.BatchNorm):
        return Carriage([axes, *[[channels]] * 4], axes) if node.is_inference else None
    if isinstance(node, (linear.Pool, linear.GlobalPool)):  # The indices of maxima count over the whole tensor.
        return Carriage([axes], axes, spatial) if len(node.outputs) == 1 else None
    if not isinstance(node, linear.Conv) or not node.x.shape or not (weights := node.weights.shape) or channels is None:
        return None
    filters = [channels if axis == node.output_axis % len(weights) else "other" for axis in range(len(weights))]
    inputs, outputs = node.x.shape[channels], node.channels
    per_group = 1 if node.input_axis is None else weights[node.input_axis]
    if per_group == 1 and inputs == outputs and isinstance(inputs, int):
        return Carriage([axes, filters, [channels]], axes, spatial)
    if per_group == inputs and node.input_axis is not None:
        summed = [axis if axis != channels else "summed" for axis in axes]
        return Carriage([summed, filters, [channels]], axes, spatial)
    return Carriage([axes], axes, axes[1:])


# Axes that are followed


def _through_reshape(node: Reshaping, shape: Shape, demand: Demand) -> Route | None:
    want = node.x.shape and demand.reshaped(shape, node.x.shape)
    if not want:
        return None
    return Route({0: want}, lambda shop, inputs: [shop.reshape(inputs[0], demand.narrowed(shape))])


def _element(value: Value) -> Array | None:
    fill = value.made_by(Fill)
    return fill.element if fill else None


def _is_uniform(node: fused.InstanceNorm, shape: Shape, demand: Demand) -> bool:
    """Whether it stands for a LayerNorm, with one scale and shift for all rows, and a fixed number is left."""
    return isinstance(demand.narrowed(shape)[1], int) and all(_element(value) is not None for value in node.inputs[1:])


def _through_uniform_norm(node: fused.InstanceNorm, shape: Shape, demand: Demand) -> Route:
    def build(shop: Workshop, inputs: list[Value]) -> Sequence[Value]:
        rows = demand.narrowed(shape)[1]
        vectors = [shop.rw.constant(np.full(rows, built(_element(value)))) for value in inputs[1:]]
        return shop.rw.clone(node, [inputs[0], *vectors]).outputs

    return Route({0: demand}, build)


def _along_concat(node: Concat, axis: int, items: Sequence[int]) -> Route | None:
    """Each part gives its own positions. One that gives none is left out."""
    shapes = [value.shape or () for value in node.data]
    sizes = [size for shape in shapes if shape and isinstance(size := shape[axis], int)]
    if axis != node.position or len(sizes) < len(shapes):
        return None
    wants, kept = {}, []
    for place, (start, stop) in enumerate(itertools.pairwise(itertools.accumulate(sizes, initial=0))):
        own, slot = items[bisect_left(items, start) : bisect_left(items, stop)], node.data_slots.start + place
        kept += [slot] * bool(own)
        if own and (want := along(shapes[place], axis, Positions.of(item - start for item in own))):
            wants[slot] = want

    def build(shop: Workshop, inputs: list[Value]) -> Sequence[Value]:
        return [shop.rw.with_data(node, *(inputs[slot] for slot in kept)) if len(kept) > 1 else inputs[kept[0]]]

    return Route(wants, build)


def _along_slice(node: Slice, axis: int, items: Sequence[int]) -> Route | None:
    """A part of a part."""
    cuts, shape = node.cuts or {}, node.x.shape or ()
    forward = {own: cut for own, cut in cuts.items() if cut is not None and cut.is_constant and cut.step > 0}
    if axis not in forward or len(forward) < len(cuts) or not isinstance(size := shape[axis], int):
        return None
    taken = range(size)[forward.pop(axis).as_slice()]
    want = along(shape, axis, Positions.of(taken[item] for item in items))

    def build(shop: Workshop, inputs: list[Value]) -> Sequence[Value]:
        return [shop.rw.native(Slice).build(shop.rw, inputs[0], forward) if forward else inputs[0]]

    return want and Route({0: want}, build)


def _through_window(node: linear.Conv | linear.Pool, demand: Demand) -> Route | None:
    """Evenly spaced results need the stretch of the input that their windows cover, and a longer stride."""
    sliding, shape, axis, part = node.stated_sliding, node.x.shape, demand.axis, demand.part
    place = axis - node.first_spatial_axis
    if sliding is None or shape is None or not 0 <= place < len(sliding) or len(node.outputs) > 1:
        return None
    own, size = sliding[place], shape[axis]

    def sliding_so(read: Cut, **changes: object) -> Route:
        changed = [*sliding[:place], own._replace(**changes), *sliding[place + 1 :]]  # type: ignore[arg-type]
        want = None if read == Cut() else along(shape, axis, read)
        return Route(
            {0: want} if want else {}, lambda shop, inputs: [built(node.with_sliding(shop.rw, inputs[0], changed))]
        )

    if isinstance(part, Cut) and part == Cut(step=part.step):
        # Runtimes differ on a pool whose window does not fit.
        if isinstance(node, linear.Pool) and not dims.at_least(own._replace(stride=1).positions(size), 1):
            return None
        read, stride, padding = Cut(), own.stride * part.step, own.padding
    elif isinstance(part, Positions) and isinstance(part.items, range) and isinstance(size, int):
        if (covered := _covered(own, size, part.items)) is None:
            return None
        read, stride, padding = covered
    else:
        return None
    strided = sliding_so(read, stride=stride, padding=padding)
    if own.kernel == 1 and padding == (0, 0) and stride > 1:
        return sliding_so(read._replace(step=stride), stride=1, padding=padding)._replace(otherwise=strided)
    return strided


def _covered(own: linear.Sliding, size: int, wanted: range) -> tuple[Cut, int, tuple[int, int]] | None:
    """The stretch of the input, the stride and the padding that give just these results."""
    if own.padding is None or not isinstance(extent := own.extent, int):
        return None
    (before, after), stride = own.padding, own.stride * wanted.step
    start, stop = wanted[0] * own.stride - before, wanted[-1] * own.stride - before + extent
    if stop <= 0 or start >= size or stop > size + after:
        return None
    if size + after - stop < stride:  # No further window fits, so the end can stay as it is.
        return Cut(max(start, 0)), stride, (max(-start, 0), after)
    return Cut(max(start, 0), stop), stride, (max(-start, 0), max(stop - size, 0))
