"""Arithmetic in which a last bit or a tiny addend decides the result, and types that few models have.

Each chain follows one number that its input is sure to hold, so that a threshold can be put exactly on it.
"""

import numpy as np

from fuzz.motifs.layers import product_of
from fuzz.sketch import BOOL, F16, F32, F64, I8, U8, add_motif, motif, need, replaced

_KERNELS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_FACTORS = 3, 7, 10, 25, 41, 49, 80, 255, 0.1, 0.3, 1 / 3, 1e-3, -3, -0.7, -80
_GUARDS = 1e-12, 1e-9, 1e-7, 1e-5


def flags(g, shape, dtype=F32):
    return g.cast(g.source(BOOL, shape), dtype)


def counted(g):
    """A layer whose sums are of small integers, and so exact in any order."""
    width, way = g.one_of(3, 5, 7), g.dice.randrange(3)
    ones = g.dice.randint(1, width)
    if way == 0:
        x = flags(g, replaced([2, 3, 3, 3], g.channel_axis, width))
        window = {"kernel": [1, 1], "stride": 1, "dilation": 1, "padding": "VALID", "pads": []}
        weights = g.filters(np.ones([2, width, 1, 1], F32), 1)
        return g.op("Conv", x, weights, None, shape=replaced(x.shape, g.channel_axis, 2), group=1, **window), ones
    x, weights = flags(g, [12, width]), g.constant(np.ones([width, 2], F32))
    if way == 1:
        return product_of(g, x, weights), ones
    return g.op("Gemm", x, weights, g.constant([-ones, -ones], F32), shape=[12, 2], transB=0), 0


def start(g):
    """A value, and a number that it holds somewhere."""
    way, dtype = g.dice.randrange(5), g.one_of(F32, F32, F32, F64)
    if way < 2:
        return counted(g)
    if way == 2:
        return flags(g, [4, 3], dtype), g.one_of(0, 1, 1)
    if way == 3:
        return g.source(dtype, [*g.some_shape(1), 8]), g.one_of(0, 1, 1, -1)
    low = g.one_of(-0.3, -0.8)
    return g.op("Clip", g.source(F32, [4, 3]), low=low, high=0.0), F32.type(low)


def stepped(g, x, held, count):
    held = x.dtype.type(held)
    for _ in range(count):
        name = g.one_of("Mul", "Mul", "Div", "Div", "Add", "Sub")
        number = x.dtype.type(g.one_of(*_FACTORS))
        x, held = g.binary(name, x, number), _KERNELS[name](held, number)
    return x, held


def cancelled(g, x, held):
    """Exactly 0 wherever x holds the number."""
    return g.binary("Sub", held, x) if g.chance(0.5) else g.binary("Sub", x, held)


def passed_on(g, x):
    """Through ops that leave its numbers as they are, some of them with their neighbours in between."""
    for _ in range(g.one_of(0, 0, 0, 1, 2, 9)):
        way = g.dice.randrange(3)
        if way == 0:
            x = g.transpose(x, g.dice.sample(range(x.rank), x.rank))
        elif way == 1:
            x = g.binary("Min", x, g.one_of(1e20, 1e21))
        else:
            x = g.slice(x, (x.rank - 1, -1, 1 - 2**31, -1))
    return x


@motif(1.5)
def threshold(g):
    with g.exactly() as results:
        x, held = stepped(g, *start(g), g.one_of(1, 2, 2, 3))
        if g.chance(0.6):
            name = g.one_of("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual")
            results.append(g.binary(name, passed_on(g, x), held))
        else:
            x = g.binary("Div", x, held) if held and g.chance(0.5) else cancelled(g, x, held)
            results.append(g.op(g.one_of("Floor", "Ceil", "Sign"), passed_on(g, x)))


@motif(1.5)
def domain_edge(g):
    with g.exactly() as results:
        x = cancelled(g, *stepped(g, *start(g), g.one_of(0, 0, 1, 2)))
        x = g.binary("Add", x, g.one_of(*_GUARDS)) if g.chance(0.6) else g.binary("Mul", x, g.one_of(*_FACTORS))
        x, name = passed_on(g, x), g.one_of("Log", "Log", "Sqrt", "Reciprocal", "Pow", "Div")
        if name in ("Pow", "Div"):
            results.append(g.binary("Pow", x, 0.25) if name == "Pow" else g.binary("Div", 3, x))
        else:
            results.append(g.op(name, x))


@motif(0.7)
def masked_bias(g):
    """Addends of very different sizes, the large one of which is mostly cancelled."""
    with g.exactly() as results:
        hidden = g.binary("Sub", 1, flags(g, [3, 4]))
        penalty = g.binary("Mul", hidden, g.one_of(-8, -1e4, -1e7, -1e9, np.finfo(F32).min))
        results.append(g.binary(g.one_of("Add", "Sub"), penalty, g.array(F32, g.one_of([], [4]))))


@motif(0.8)
def rare_type(g):
    x = g.pick(lambda x: x.exact and x.dtype.kind in "iub")
    dtype = g.one_of(F16, F64, I8, U8, *map(np.dtype, ["int16", "uint16", "uint32", "uint64"]))
    need(dtype.kind != "u" or dtype.itemsize < 4 or x.dtype.kind != "i")  # Runtimes overflow on what wraps around.
    g.cast(x, dtype)
    add_motif(g)
