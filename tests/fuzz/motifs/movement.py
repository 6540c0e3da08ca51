"""Ops that move elements about."""

from itertools import pairwise

import numpy as np

from fuzz.motifs import arithmetic
from fuzz.sketch import F32, ONE, Size, add_motif, broadcast, motif, need, product, replaced

END = 2**31 - 1


def ranked(g, least=1):
    return g.pick(lambda x: x.rank >= least)


def permutation(g, rank):
    usual = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    return g.one_of(*usual) if rank > 2 and g.chance(0.5) else g.dice.sample(range(rank), rank)


@motif(6)
def transpose(g):
    x = ranked(g, 2)
    g.transpose(x, permutation(g, x.rank))


@motif(6)
def sandwich(g):
    """Ops between a Transpose and its inverse, with a second operand that comes the same way."""
    x = g.pick(lambda x: x.rank >= 2, dtype=F32)
    perm = permutation(g, x.rank)
    others = [g.transpose(g.peer(x), perm)] if g.chance(0.4) else []
    y = g.transpose(x, perm)
    for other in others:
        y = g.binary(g.one_of("Add", "Mul"), y, other) if g.chance(0.6) else g.concat([y, other], g.axis(y))
    inside = [arithmetic.unary, arithmetic.constant_chain, arithmetic.reduction, arithmetic.along_an_axis]
    for _ in range(g.one_of(0, 1, 1, 2, 3)):
        add_motif(g, [*inside, arithmetic.selection, slices, concat, split, pad, gather, repeat, reshape, unit_axes])
    last = g.scopes[-1][-1]
    g.transpose(last, np.argsort(perm).tolist() if last.rank == x.rank else permutation(g, last.rank))


@motif(6)
def reshape(g):
    x = ranked(g)
    for _ in range(g.one_of(1, 1, 2)):
        need(x.rank)
        way, axis = g.dice.randrange(6), g.axis(x)
        if way < 2:
            stop = g.dice.randint(axis + 1, x.rank)
            shape = [*x.shape[:axis], product(x.shape[axis:stop]), *x.shape[stop:]]
            target = list(shape)
            if stop == axis + 2 and g.chance(0.4):
                target[axis] = g.binary("Mul", *map(g.size_of, x.shape[axis:stop]))
            x = g.reshape(x, shape, target)
        elif way < 4:
            factor = g.one_of(2, 2, 3)
            axis = g.axis(x, lambda size, factor=factor: not any(length % factor for length in size))
            parts = [factor, x.shape[axis].map(lambda length, factor=factor: length // factor)]
            x = g.reshape(x, replaced(x.shape, axis, *parts[:: g.one_of(1, -1)]))
        elif way == 4:
            x = g.reshape(x, g.one_of(x.shape, replaced(x.shape, axis, 1, x.shape[axis]), x.shape[::-1]))
        else:
            model = g.dice.choice([other for other in g.visible if product(other.shape) == product(x.shape)])
            x = g.op("Reshape", x, g.shape_of(model), shape=model.shape)


@motif(2)
def reshape_and_back(g):
    x = g.pick(lambda x: x.rank >= 2, dtype=F32)
    g.reshape(x, g.one_of([product(x.shape[:-1]), x.shape[-1]], [x.shape[0], product(x.shape[1:])], [1, *x.shape]))
    add_motif(g, [arithmetic.unary, arithmetic.constant_chain, arithmetic.along_an_axis, arithmetic.casts])
    last = g.scopes[-1][-1]
    need(product(last.shape) == product(x.shape))
    g.reshape(last, x.shape)


@motif(4)
def unit_axes(g):
    x = g.pick()
    for _ in range(g.one_of(1, 2, 2, 3)):
        ones = [axis for axis, size in enumerate(x.shape) if size == ONE]
        if ones and g.chance(0.55):
            x = g.squeeze(x, *g.dice.sample(ones, g.dice.randint(1, len(ones))))
        else:
            count = g.one_of(1, 1, 2)
            x = g.unsqueeze(x, *g.dice.sample(range(x.rank + count), count))


@motif(only="onnx")
def flatten(g):
    x = g.pick(lambda x: x.rank, dtype=F32)
    axis = g.dice.randint(0, x.rank)
    g.op("Flatten", x, shape=[product(x.shape[:axis]), product(x.shape[axis:])], axis=axis)


@motif(4)
def slices(g):
    x = ranked(g)
    for _ in range(g.one_of(1, 1, 2, 3)):
        cuts = []
        for axis in g.dice.sample(range(x.rank), min(x.rank, g.one_of(1, 1, 2))):
            if g.chance(0.15):
                cuts.append((axis, g.one_of(-1, -1, END, 2), g.one_of(-END, -END, 0), g.one_of(-1, -1, -2)))
            else:
                cuts.append(
                    (axis, g.one_of(0, 0, 0, 1, 1, -1, -2), g.one_of(END, END, END, 2, 4, -1), g.one_of(1, 1, 1, 2))
                )
        x = g.slice(x, *cuts)


@motif(3)
def concat(g):
    x = ranked(g)
    axis = g.axis(x)
    for _ in range(g.one_of(1, 1, 2)):
        parts = [x]
        for _ in range(g.one_of(0, 1, 1, 2, 3)):
            sizes = [size.fixed for size in replaced(x.shape, axis, g.one_of(0, 1, 2))]
            is_constant = None not in sizes and g.chance(0.5)
            parts.append(g.constant(g.array(x.dtype, sizes)) if is_constant else g.one_of(x, g.peer(x)))
        g.dice.shuffle(parts)
        x = g.concat(parts, axis)
    if g.chance(0.4):
        first = parts[0].shape[axis].fixed or 1
        way = g.dice.randrange(3)
        if way == 0:
            g.slice(x, g.one_of((axis, 0, first, 1), (axis, first, END, 1)))
        elif way == 1 and min(x.shape[axis]):
            g.gather(x, g.dice.randrange(min(x.shape[axis])), axis)
        else:
            pieces(g, x, axis, [part.shape[axis].fixed for part in parts])


def pieces(g, x, axis, lengths):
    need(all(lengths))
    shapes = [replaced(x.shape, axis, length) for length in lengths]
    return g.ops("Split", [x], shapes, None, {"axis": g.spelt(axis, x.rank), "split": lengths})


@motif(3)
def split(g):
    """Parts made by a Split, by Slices or by Gathers, and perhaps joined again."""
    x = ranked(g)
    axis = g.axis(x, lambda size: size.fixed)
    total, way = x.shape[axis].fixed, g.dice.randrange(4)
    edges = [0, *sorted(g.dice.sample(range(1, total), min(total - 1, g.one_of(0, 1, 1, 2)))), total]
    if way == 0 and total <= 4:
        parts = [g.unsqueeze(g.gather(x, index, axis), axis) for index in range(total)]
    elif way == 1:
        parts = [g.slice(x, (axis, start, stop, 1)) for start, stop in pairwise(edges)]
    else:
        parts = pieces(g, x, axis, np.diff(edges).tolist())
    if x.dtype == F32 and g.chance(0.3):
        name = g.one_of("Relu", "Neg")
        parts = [g.op(name, part) for part in parts]
    if g.chance(0.2):
        g.dice.shuffle(parts)
    if g.chance(0.6):
        g.concat(parts[: g.one_of(2, 9, 9)], axis)
    elif g.chance(0.5):
        parts[-1].is_read = len(parts) > 1


@motif(1.5)
def parts_of_parts(g):
    x = ranked(g)
    axis = g.axis(x, lambda size: (size.fixed or 0) > 2)
    total = x.shape[axis].fixed
    first, rest = pieces(g, x, axis, [1, total - 1])
    if g.chance(0.5):
        g.concat([*pieces(g, rest, axis, [1, total - 2])[::-1], first], axis)
    else:
        g.slice(rest, (axis, g.one_of(0, 1, -1), g.one_of(1, 2, END), 1))


@motif()
def scaled_between_reshapes(g):
    x = g.source(F32, [*g.some_shape(1), 6, g.one_of(1, 2)])
    batch, _, last = x.shape
    y = g.op("Reshape", x, g.sizes([-1, 2, 3, last]), shape=[batch, 2, 3, last])
    y = g.binary(g.one_of("Mul", "Sub"), y, g.array(F32, g.one_of([2, 3, 1], [3, 1], [1, 2, 3, last.fixed])))
    g.op("Reshape", y, g.sizes([-1, 6, last]), shape=x.shape)


@motif(3)
def gather(g):
    x = ranked(g)
    for _ in range(g.one_of(1, 1, 2)):
        axis = g.axis(x, lambda size: size[0])
        count = min(length for length in x.shape[axis] if length)
        lowest = -count if g.format == "onnx" else 0
        some = [g.dice.randrange(lowest, count) for _ in range(4)]
        x = g.gather(x, g.one_of(some[0], some[0], some[:1], some[:3], [*range(count)], [some[:2], some[2:]]), axis)


@motif(0.7)
def lookup(g):
    ids = g.pick(lambda x: x.rank < 4, dtype=g.index)
    rows = g.gather(g.constant(g.array(F32, [3, 4])), g.binary("Mod", g.op("Abs", ids), 3), 0)
    g.binary(g.one_of("Mul", "Add"), rows, g.array(F32, g.one_of([], [4])))


@motif(3)
def repeat(g):
    x = g.pick(lambda x: x.dtype in arithmetic.NUMBERS)
    for _ in range(g.one_of(1, 1, 2)):
        if x.rank and g.chance(0.35):
            times = [g.one_of(1, 1, 1, 2) for _ in x.shape]
            x = g.op("Tile", x, g.sizes(times), shape=[size * n for size, n in zip(x.shape, times, strict=True)])
            continue
        known = [size for value in g.visible for size in value.shape] or [ONE]
        shape = [g.dice.choice(known) if size == ONE else size for size in [*[ONE] * g.chance(0.3), *x.shape]]
        target = [ONE if g.format == "onnx" and g.chance(0.2) else size for size in shape]
        x = g.op("Expand", x, g.sizes(target), shape=broadcast(x.shape, target))
    if g.chance(0.5):
        g.binary(g.one_of("Add", "Mul"), x, g.peer(x))


@motif(2)
def pad(g):
    x = g.pick(lambda x: x.rank, dtype=F32)
    mode, fill = g.one_of("constant", "constant", "constant", "reflect"), g.one_of(0, 0, 0, 1.5)
    for _ in range(g.one_of(1, 1, 2)):
        room = [mode == "constant" or min(size) > 1 for size in x.shape]
        pads = [(g.one_of(0, 0, 1) * fits, g.one_of(0, 0, 1) * fits) for fits in room]
        shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
        x = g.op("Pad", x, shape=shape, pads=pads, mode=mode, fill=fill if g.chance(0.9) else 2)
    if g.chance(0.3):
        g.slice(x, *((axis, before, -after or END, 1) for axis, (before, after) in enumerate(pads)))


@motif(1.5)
def shuffle(g):
    """Pixel and channel shuffles, spelt with Reshapes."""
    n, h, w = g.some_shape(3)
    c = g.one_of(1, 2)
    x, h, w = g.source(F32, [n, 4 * c, h, w]), Size.of(h), Size.of(w)
    way = g.dice.randrange(4)
    if way == 0:
        g.reshape(g.transpose(g.reshape(x, [n, 2, 2 * c, h, w]), [0, 2, 1, 3, 4]), x.shape)
        return
    parts, perm = ([2, 2, c], [0, 3, 4, 1, 5, 2]) if way == 1 else ([c, 2, 2], [0, 1, 4, 2, 5, 3])
    y = g.transpose(g.reshape(x, [n, *parts, h, w]), perm if g.chance(0.9) else permutation(g, 6))
    doubled = [size * 2 if size.fixed else g.binary("Mul", g.size_of(size), 2) for size in (h, w)]
    y = g.reshape(y, [n, c, h * 2, w * 2], [Size.of(n), c, *doubled])
    if way == 3:
        g.reshape(g.transpose(g.reshape(y, [n, c, h, 2, w, 2]), [0, 3, 5, 1, 2, 4]), x.shape)


@motif(2, only="graphdef")
def stack(g):
    x = g.pick()
    axis = g.dice.randint(0, x.rank)
    if x.rank and g.chance(0.5):
        axis = g.axis(x, lambda size: size.fixed and size.fixed < 5)
        parts = g.ops("Unstack", [x], [replaced(x.shape, axis)] * x.shape[axis].fixed, None, {"axis": axis})
    else:
        parts = [x, *(g.peer(x) for _ in range(g.one_of(0, 1, 2)))]
    shape = [*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:]]
    y = g.op("Stack", *parts[:: g.one_of(1, 1, -1)], shape=shape, axis=g.spelt(axis, len(shape)))
    if g.chance(0.3):
        g.ops("Unstack", [y], [parts[0].shape] * len(parts), None, {"axis": axis})
    elif g.chance(0.3):
        g.gather(y, 0, axis)


@motif(2, only="graphdef")
def subscript(g):
    """A StridedSlice with any of its masks."""
    x = ranked(g)
    items = [g.one_of(slice(None), slice(None), slice(1, None), slice(None, None, -1), 0, -1) for _ in x.shape]
    items = [
        item if min(size) or isinstance(item, slice) else slice(2) for item, size in zip(items, x.shape, strict=True)
    ]
    if g.chance(0.4):
        items[g.dice.randrange(len(items))] = ...
    if g.chance(0.4):
        items.insert(g.dice.randint(0, len(items)), None)
    worlds = [np.empty(x.shape_in(world), bool)[tuple(items)].shape for world in range(len(ONE))]
    g.op("StridedSlice", x, shape=[Size(sizes) for sizes in zip(*worlds, strict=True)], items=tuple(items))


@motif()
def merged_axes(g):
    """Arithmetic on a transposed tensor whose last axes are merged for the while, as in an expanded norm."""
    x = g.pick(lambda x: x.rank >= 3, dtype=F32)
    turned = g.transpose(x, g.dice.sample(range(x.rank), x.rank))
    axis = g.dice.randrange(1, x.rank - 1)
    y = g.reshape(turned, [*turned.shape[:axis], product(turned.shape[axis:])])
    mean = g.reduce(g.one_of("ReduceMean", "ReduceSum", "ReduceMax"), y, [g.one_of(0, axis, axis)], g.chance(0.9))
    y = g.binary("Mul", g.binary("Sub", y, mean), g.per_channel(y, axis) if g.chance(0.5) else 1.5)
    need(y.rank == axis + 1)
    g.reshape(g.op("Tanh", y), turned.shape)
