"""What an exporter writes where it knows of no op for the job."""

import numpy as np

from fuzz.motifs.layers import affine, convolved, spatial
from fuzz.motifs.movement import END
from fuzz.sketch import F32, I8, I64, Size, Value, motif, need, replaced


@motif(0.6, only="onnx")
def assigned_slice(g):
    x = g.pick(lambda x: 0 < x.rank < 5 and x.shape[0].fixed, dtype=F32)
    need(g.opset >= 11)
    for _ in range(g.one_of(1, 2)):
        indexed = [size.fixed for size in x.shape[: g.dice.randint(1, x.rank)]]
        need(all(indexed))
        starts = [g.one_of(0, 0, g.dice.randrange(size)) for size in indexed]
        runs = [
            np.arange(at, g.one_of(size, at + 1), g.one_of(*[1] * 9, 2))
            for at, size in zip(starts, indexed, strict=True)
        ]
        positions = np.stack(np.meshgrid(*runs, indexing="ij"), -1) - g.one_of(0, 0, 0, np.array(indexed))
        updates = g.source(F32, [*positions.shape[:-1], *x.shape[len(indexed) :]])
        x = g.op("ScatterND", x, g.constant(positions, I64), updates)


@motif(0.4, only="onnx")
def recurrent_layer(g):
    x = g.pick(lambda x: min(map(min, x.shape)) and x.shape[2].fixed, dtype=F32, rank=3)
    name, gates = g.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    steps, batch, features = x.shape
    shape = [1, batch, 2]
    state = g.op("ConstantOfShape", g.sizes(shape), shape=shape, dtype=F32, fill=g.one_of(0, 0, 0, 1))
    weights = [g.constant(g.array(F32, [1, 2 * gates, size]) / 4) for size in (features.fixed, 2)]
    absent = Value("", F32, [])
    g.op(name, x, *weights, absent, absent, state, shape=[steps, *shape], hidden_size=2)


@motif(0.5, only="onnx")
def resized_by_its_shape(g):
    x = g.pick(lambda x: min(map(min, x.shape)), dtype=F32, rank=4)
    factors = [1, 1, g.one_of(1, 2, 3), 2]
    sizes = g.shape_of(x)
    if g.chance(0.5):
        sizes = g.binary("Mul", sizes, factors)
    else:
        sizes = g.cast(g.op("Floor", g.binary("Mul", g.cast(sizes, F32), factors)), I64)
    shape = [size * factor for size, factor in zip(x.shape, factors, strict=True)]
    g.op("Resize", x, sizes, shape=shape, factor=None, mode=g.one_of("nearest", "linear"))


@motif(0.5)
def einsum_layer(g):
    x = affine(g, g.pick(lambda x: x.shape[2].fixed and min(map(min, x.shape)), dtype=F32, rank=3), -1, g.one_of(0, 1))
    need(x.rank == 3 and x.shape[2].fixed)
    equation, made = g.one_of(("abc,cd->abd", [3]), ("abc,cde->abde", [2, 3]))
    weights = g.constant(g.array(F32, [x.shape[2].fixed, *made]) / 2)
    affine(g, g.op("Einsum", x, weights, shape=[*x.shape[:2], *made], equation=equation), -1, g.one_of(1, 2))


@motif(0.6)
def stacked_blocks(g):
    """Squares of pixels go into the channels, by slices in any order or as PyTorch's pixel unshuffle."""
    batch, channels, axes = Size.of(g.some_shape(1)[0]), g.one_of(1, 3), spatial(g)
    x = g.source(F32, [batch, channels, 4, 6] if g.channel_axis == 1 else [batch, 4, 6, channels])
    if g.channel_axis == 1 and g.chance(0.3):
        apart = g.transpose(g.reshape(x, [batch, channels, 2, 2, 3, 2]), [0, 1, 3, 5, 2, 4])
        y = g.reshape(apart, [batch, channels * 4, 2, 3])
    else:
        corners = [g.one_of((0, 0), (0, 0), (0, 0), (1, 1)), *g.one_of([(0, 1), (1, 0)], [(1, 0), (0, 1)]), (1, 1)]
        parts = [g.slice(x, (axes[0], row, END, 2), (axes[1], column, END, 2)) for row, column in corners]
        y = g.concat(parts, g.channel_axis)
    if g.chance(0.7):
        convolved(g, y)


@motif(0.4, only="onnx")
def converted_dilation(g):
    batch, channels = Size.of(g.some_shape(1)[0]), g.one_of(1, 2)
    x = g.transpose(g.source(F32, [batch, 6, 8, channels]), [3, 0, 1, 2])
    stacked = g.op("SpaceToDepth", x, shape=[channels, batch * 4, 3, 4], blocksize=2)
    y = g.transpose(convolved(g, g.transpose(stacked, [1, 0, 2, 3])), [1, 0, 2, 3])
    g.op("DepthToSpace", y, shape=[y.shape[0], batch, y.shape[2] * 2, y.shape[3] * 2], blocksize=2)


@motif(0.4, only="onnx")
def weights_quantized_again(g):
    x = g.pick(lambda x: x.rank and x.shape[-1].fixed, dtype=F32)
    steps = [g.constant(g.array(F32, [], positive=True) / 16), g.constant(g.array(I8, []))]
    stored = g.constant(g.array(I8, [3, x.shape[-1].fixed]))
    weights = g.transpose(g.op("DequantizeLinear", stored, *steps, dtype=F32), [1, 0])
    weights = g.op("DequantizeLinear", g.op("QuantizeLinear", weights, *steps, dtype=I8), *steps, dtype=F32)
    g.op("MatMul", x, weights, shape=replaced(x.shape, x.rank - 1, 3))
