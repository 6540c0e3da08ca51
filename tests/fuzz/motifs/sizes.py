"""Arithmetic on shapes, and tensors that are made to a computed size."""

import operator

from fuzz.sketch import F32, I32, I64, ONE, Size, broadcast, motif, need, replaced

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Min": min, "Max": max}
_DIVISION = {"Div": operator.floordiv, "Mod": operator.mod}


def some_size(g, depth=2):
    """A vector of one element, whose content is known in each world."""
    if depth == 0 or g.chance(0.3):
        x = g.pick(lambda x: x.rank)
        return g.size_of(x.shape[g.axis(x)])
    a = some_size(g, depth - 1)
    if min(a.holds) >= 0 and g.chance(0.35):
        name, b = g.one_of(*_DIVISION), g.one_of(1, 2, 2, 3)
    else:
        name, b = g.one_of(*_ARITHMETIC), some_size(g, depth - 1) if g.chance(0.4) else g.one_of(0, 1, 1, 2, 3, -1)
    result = g.binary(name, a, b)
    result.holds = a.holds.map((_ARITHMETIC | _DIVISION)[name], getattr(b, "holds", b))
    return result


def some_test(g):
    """A scalar that compares sizes."""
    a, b = some_size(g, 1), some_size(g, 1) if g.chance(0.4) else g.one_of(0, 1, 2, 3, -1)
    return g.squeeze(g.binary(g.one_of("Equal", "Equal", "Less", "Greater", "GreaterOrEqual"), a, b), 0)


@motif(2)
def arithmetic_on_sizes(g):
    size, way = some_size(g, 3), g.dice.randrange(4)
    if way == 0:
        g.where(some_test(g), size, some_size(g))
    elif way == 1:
        g.binary(g.one_of("Div", "Mod"), size, g.one_of(2, 3, -2))
    elif way == 2:
        halved = g.binary("Mul", g.cast(size, F32), g.one_of(0.5, 2, 1.5))
        g.cast(g.op(g.one_of("Floor", "Ceil", "Identity"), halved), g.one_of(I64, I32))


@motif(2)
def whole_shapes(g):
    x = g.pick(lambda x: x.rank)
    way = g.dice.randrange(5)
    if way == 0:
        g.op("Size", x, shape=[], dtype=g.index)
    elif way == 1:
        g.reduce("ReduceProd", g.slice(g.shape_of(x), (0, g.axis(x), 9, 1)), [0], g.chance(0.5))
    elif way == 2:
        g.concat([g.gather(g.shape_of(x), [axis], 0) for axis in range(g.one_of(0, 0, g.axis(x)), x.rank)], 0)
    elif way == 3:
        g.gather(g.shape_of(x), g.dice.sample(range(x.rank), x.rank), 0)
    else:
        g.shape_of(x)


@motif(2)
def filled(g):
    x = g.pick(lambda x: x.rank and x.dtype in (F32, I64))
    sizes = g.shape_of(x) if g.chance(0.6) else g.sizes(x.shape)
    y = g.op("ConstantOfShape", sizes, shape=x.shape, dtype=x.dtype, fill=g.one_of(0, 0, 1, 1, 2))
    if g.chance(0.6):
        g.binary(g.one_of("Add", "Mul", "Sub"), g.one_of(x, 3), y)


@motif(1.5)
def positions(g):
    limit = some_size(g, 1)
    start, step = g.one_of(0, 0, 0, 1), g.one_of(1, 1, 1, 2)
    need(g.format == "onnx" or min(limit.holds) >= start)
    length = limit.holds.map(lambda stop: len(range(start, stop, step)))
    bounds = g.constant(start, g.index), g.squeeze(limit, 0), g.constant(step, g.index)
    steps = g.op("Range", *bounds, shape=[length])
    if g.chance(0.5):
        x = g.pick(lambda x: limit.holds in x.shape)
        g.gather(x, steps, x.shape.index(limit.holds))
    elif g.chance(0.5):
        g.binary("LessOrEqual", g.unsqueeze(steps, 0), g.unsqueeze(steps, 1))


@motif(1.5)
def computed_slice(g):
    x = g.pick(lambda x: x.rank)
    axis = g.axis(x)
    stop = g.size_of(x.shape[axis]) if g.chance(0.4) else some_size(g, 1)
    length = x.shape[axis].map(lambda size, end: len(range(size)[:end]), stop.holds)
    g.op("SliceTo", x, stop, shape=replaced(x.shape, axis, length), axis=axis)


@motif(1.5, only="onnx")
def torch_expand(g):
    """How PyTorch exports `expand`: each -1 in the target becomes a 1."""
    x = g.pick(lambda x: x.rank, dtype=F32)
    known = [size for value in g.visible for size in value.shape]
    shape = [g.dice.choice(known) if size == ONE else size for size in x.shape]
    target = g.sizes([-1 if own == size and g.chance(0.5) else size for own, size in zip(x.shape, shape, strict=True)])
    ones = g.op("ConstantOfShape", g.shape_of(target), shape=target.shape, fill=1)
    is_open = g.binary("Equal", target, g.binary("Mul", ones, -1))
    g.op("Expand", x, g.where(is_open, ones, target), shape=broadcast(x.shape, [*map(Size.of, shape)]))
