"""Patterns that only TensorFlow's library makes."""

import numpy as np

from fuzz.motifs.idioms import matrix
from fuzz.motifs.layers import affine, convolved, image, product_of
from fuzz.motifs.movement import pieces
from fuzz.sketch import F32, I32, Size, motif, need, replaced


@motif(only="graphdef")
def bitcasts(g):
    x = g.pick(lambda x: x.exact, dtype=I32)
    with g.set_aside():
        for _ in range(g.one_of(1, 2, 2, 3)):
            dtype = np.dtype(g.one_of("int32", "int32", "uint32", "int16", "uint8", "uint16"))
            ratio = x.dtype.itemsize / dtype.itemsize
            need(ratio >= 1 or x.shape[-1:] == [Size.of(1 / ratio)])
            x = g.op("Bitcast", x, shape=x.shape[:-1] if ratio < 1 else [*x.shape, *[ratio] * (ratio > 1)], dtype=dtype)


@motif(1.5, only="graphdef")
def atrous_convolution(g):
    x = g.source(F32, [*g.some_shape(1), g.one_of(6, *[Size((6, 5, 7, 5, 6))] * 2), 6, 2])
    padding, filters = g.one_of("SAME", "VALID"), g.one_of(2, 3)
    shape = [x.shape[0], *(size + (0 if padding == "SAME" else -4) for size in x.shape[1:3]), filters]
    y = g.op("AtrousConv", x, g.constant(g.array(F32, [3, 3, 2, filters])), shape=shape, padding=padding)
    affine(g, y, 3, g.one_of(0, 1, 2, 2))


@motif(2, only="graphdef")
def copies(g):
    """Ops that give back what they are given."""
    x = g.pick(dtype=F32)
    way = g.dice.randrange(3)
    if way == 0:
        y = g.peer(x)
        g.ops("IdentityN", [x, y], [x.shape, y.shape], None, {})
    else:
        g.op("EnsureShape" if way == 1 else "KeepAll", x)


@motif(1.5, only="graphdef")
def rows(g):
    """A tensor taken apart into a TensorArray or a list, and read or stacked again."""
    x = g.pick(lambda x: x.rank and min(x.shape[0]), dtype=F32)
    reading = g.one_of("item", "stack", "size")
    shape = {"item": x.shape[1:], "stack": x.shape, "size": []}[reading]
    dtype, index = I32 if reading == "size" else F32, g.dice.randrange(min(x.shape[0]))
    g.op(g.one_of("Array", "List"), x, shape=shape, dtype=dtype, reading=reading, index=index)


@motif(only="graphdef")
def running_sum(g):
    """A loop over TensorArrays, as recurrent layers make."""
    need(len(g.scopes) == 1)
    g.op("Scan", g.pick(lambda x: x.rank and min(x.shape[0]), dtype=F32))


@motif(0.7, only="graphdef")
def written_items(g):
    """A TensorArray or a list that is filled in any order, and stacked."""
    x = g.pick(dtype=F32)
    items = [x, *(g.peer(x) for _ in range(g.one_of(0, 1, 2)))]
    g.op("Written", *items, shape=[len(items), *x.shape], order=g.dice.sample(range(len(items)), len(items)))


def vector(g, length, *, positive=False):
    return g.constant(g.array(F32, [length], positive=positive))


@motif(only="graphdef")
def lstm_gates(g):
    x = matrix(g)
    gates = g.op("BiasAdd", product_of(g, x, g.constant(g.array(F32, [x.shape[-1].fixed, 4]))), vector(g, 4))
    first, second = pieces(g, gates, x.rank - 1, [2, 2])
    g.binary("Mul", first, g.op("Sigmoid", g.binary("Add", second, 1)))


@motif(only="graphdef")
def convolution_of_one_row(g):
    x = g.pick(lambda x: x.shape[2].fixed, dtype=F32, rank=3)
    pads = [(0, 0), (g.one_of(1, 2), g.one_of(0, 1)), (0, 0)]
    x = g.op("Pad", x, shape=replaced(x.shape, 1, x.shape[1] + sum(pads[1])), pads=pads, mode="constant", fill=0)
    g.squeeze(convolved(g, g.unsqueeze(x, 1)), 1)


@motif(only="graphdef")
def unrolled_steps(g):
    x = g.pick(lambda x: x.rank >= 2 and x.shape[1].fixed in (2, 3, 4), dtype=F32)
    for index in range(x.shape[1].fixed):
        g.op("Tanh", g.op("StridedSlice", x, shape=replaced(x.shape, 1), items=(slice(None), index)))


@motif(0.7, only="graphdef")
def old_batch_norm(g):
    need(len(g.scopes) == 1 and not g.is_functional)
    y = convolved(g, image(g))
    g.op("GlobalBatchNorm", y, *(vector(g, y.shape[3].fixed, positive=index == 1) for index in range(4)))


@motif(0.7, only="graphdef")
def channels_first_bias(g):
    """The CPU has no channels-first convolution, but it does have this."""
    y = convolved(g, image(g))
    need(y.shape[1].fixed)
    affine(g, g.op("BiasAdd", y, vector(g, y.shape[1].fixed), data_format="NCHW"), g.one_of(1, 3), g.one_of(1, 2))
