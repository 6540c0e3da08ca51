"""The rarer ops, attributes and spellings, where a rule that was written for the usual case goes wrong."""

import numpy as np

from fuzz.motifs.layers import affine
from fuzz.motifs.movement import END, permutation
from fuzz.sketch import F16, F32, F64, I32, I64, ONE, Size, add_motif, broadcast, motif, need, product, replaced


def floats(g, least=1):
    return g.pick(lambda x: x.rank >= least, dtype=F32)


@motif(3)
def broadcasting(g):
    """A second operand whose dims are 1 always, or just in some worlds."""
    x = floats(g)
    sometimes = [size.map(lambda length, keep: length if keep else 1, Size((0, 1, 1, 0, 1))) for size in x.shape]
    shape = [g.one_of(size, ONE, rare) for size, rare in zip(x.shape, sometimes, strict=True)][g.axis(x) :]
    y = g.source(F32, shape)
    if g.chance(0.3):
        y = g.op("Expand", y, g.sizes(x.shape), shape=x.shape)
    z = g.binary(g.one_of("Add", "Mul", "Sub"), y, g.one_of(x, x, g.array(F32, [])))
    if g.chance(0.4):
        g.op("Expand", y, g.shape_of(z), shape=z.shape)


@motif(2, only="onnx")
def axes_left_out(g):
    x, way = floats(g), g.dice.randrange(5)
    if way == 0:
        need(all(size.fixed or 1 not in size for size in x.shape))
        g.op("Squeeze", x, shape=[size for size in x.shape if size != ONE])
    elif way == 1:
        keep = g.one_of(0, 1)
        g.op(g.one_of("ReduceSum", "ReduceMean", "ReduceMax"), x, shape=[1] * x.rank * keep, keepdims=keep)
    elif way == 2:
        need(g.opset >= 18)
        g.op(g.one_of("ReduceSum", "ReduceMean"), x, noop_with_empty_axes=1, keepdims=g.one_of(0, 1))
    elif way == 3:
        need(g.opset >= 15)
        start, end = g.one_of(0, 1, -1, -2, 9), g.one_of(9, -1, 2)
        g.op("Shape", x, shape=[len(range(x.rank)[start:end])], dtype=I64, start=start, end=end)
    else:
        need(g.opset >= 13 or x.rank > 1)
        g.op(g.one_of("Softmax", "LogSoftmax"), x)


@motif(2, only="onnx")
def other_reductions(g):
    x = floats(g)
    name = g.one_of("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceProd")
    axes = g.dice.sample(range(x.rank), g.dice.randint(1, min(2, x.rank)))
    need(min(product(x.shape)))
    g.reduce(name, g.op("Tanh", x), axes, g.chance(0.5))


@motif(3, only="onnx")
def ops_with_an_axis(g):
    x, way = floats(g), g.dice.randrange(8)
    axis = g.axis(x, min)
    need(min(product(x.shape)))
    spelt = g.spelt(axis, x.rank)
    if way == 0:
        need(x.exact and g.opset >= 11)
        shape = replaced(x.shape, axis, 1)
        g.op("ArgMin", x, shape=shape, dtype=I64, axis=spelt)
    elif way == 1:
        sizes = [min(size) for size in replaced(x.shape, axis, 2)]
        indices = g.constant(np.abs(g.array(I64, sizes)) % min(x.shape[axis]))
        g.op("GatherElements", x, indices, shape=sizes, axis=spelt)
    elif way == 2:
        g.op("LpNormalization", g.binary("Add", g.op("Abs", x), 1), axis=spelt, p=g.one_of(1, 2))
    elif way == 3:
        need(x.rank >= 2)
        g.op("Trilu", x, g.constant(g.one_of(0, 1, -1), I64), upper=g.one_of(0, 1))
    elif way == 4:
        g.op("PRelu", x, g.constant(g.per_channel(x, axis)))
    elif way == 5:
        need(x.exact)
        g.op("Hardmax", x, axis=spelt)
    elif way == 6:
        need(g.opset >= 17 and all(size.fixed for size in x.shape[axis:]))
        scale = g.constant(g.array(F32, [size.fixed for size in x.shape[axis:]]))
        name = g.one_of("LayerNormalization", "RMSNormalization")
        affine(g, g.op(name, x, scale, axis=spelt, epsilon=0.1), g.axis(x), g.one_of(0, 1, 2))
    else:
        need(x.rank >= 3)
        g.op(g.one_of("GlobalAveragePool", "GlobalMaxPool"), x, shape=[*x.shape[:2], *[1] * (x.rank - 2)])


@motif(1.5, only="onnx")
def odd_pads(g):
    """Pads that crop, repeat an edge or wrap, one after another."""
    x = floats(g)
    for _ in range(g.one_of(1, 2, 2)):
        mode = g.one_of("constant", "constant", "edge", *["wrap"] * (g.opset >= 19))
        least = -1 if mode == "constant" else 0
        pads = [tuple(g.dice.randint(least, 1) * (min(size) > 2) for _ in "ab") for size in x.shape]
        shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
        x = g.op("Pad", x, shape=shape, pads=pads, mode=mode, fill=0)


@motif(3, only="onnx")
def odd_convolutions(g):
    """In one dimension, in groups, or transposed and padded."""
    x = g.pick(lambda x: x.shape[1].fixed and min(x.shape[2]) > 1, dtype=F32, rank=3)
    channels, width, pads = x.shape[1].fixed, g.one_of(1, 2), [g.one_of(0, 0, 1), 0]
    group = g.one_of(1, 2 - channels % 2, channels)
    filters = group * g.one_of(1, 2)
    x = affine(g, x, 1, g.one_of(0, 1, 2))
    need(x.rank == 3 and x.shape[1].fixed == channels)
    if g.chance(0.3):
        padding = [(0, 0), (0, 0), (1, g.one_of(0, 1))]
        x = g.op(
            "Pad", x, shape=replaced(x.shape, 2, x.shape[2] + sum(padding[2])), pads=padding, mode="constant", fill=0
        )
    if g.chance(0.5):
        name, sizes, growth = "Conv", [filters, channels // group, width], pads[0] + 1 - width
    else:
        name, sizes, growth = "ConvTranspose", [channels, filters // group, width], width - 1 - pads[0]
    operands = [x, g.constant(g.array(F32, sizes)), *[g.constant(g.array(F32, [filters]))] * g.chance(0.5)]
    shape = [x.shape[0], filters, x.shape[2] + growth]
    affine(g, g.op(f"Raw{name}", *operands, shape=shape, group=group, pads=pads), 1, g.one_of(0, 1, 2))


@motif(1.5, only="onnx")
def odd_pools(g):
    x = g.pick(lambda x: min(x.shape[2]) > 2, dtype=F32, rank=3)
    need(g.opset >= 10)
    padding = [(0, 0), (0, 0), (g.one_of(0, 1), g.one_of(0, 1))]
    x = g.op("Relu", x) if g.chance(0.5) else x
    x = g.op("Pad", x, shape=replaced(x.shape, 2, x.shape[2] + sum(padding[2])), pads=padding, mode="constant", fill=0)
    ceil, own = g.one_of(0, 1), g.one_of(0, 1)
    length = x.shape[2].map(lambda n: (n + own - 3 + ceil) // 2 + 1)
    name, attrs = g.one_of(("MaxPool", {}), ("AveragePool", {"count_include_pad": g.one_of(0, 1)}))
    attrs = {"kernel_shape": [3], "strides": [2], "pads": [own, 0], "ceil_mode": ceil, **attrs}
    affine(g, g.op(f"Raw{name}", x, shape=replaced(x.shape, 2, length), **attrs), 1, g.one_of(0, 1))


@motif(3)
def odd_products(g):
    """With the weights on the left, batched, or a vector."""
    x = g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed and x.shape[-2].fixed, dtype=F32)
    x = affine(g, x, g.one_of(-1, -2), g.one_of(0, 1))
    rows, columns, way = x.shape[-2].fixed, x.shape[-1].fixed, g.dice.randrange(4)
    if way == 0:
        y = g.op("MatMul", g.constant(g.array(F32, [3, rows])), x, shape=replaced(x.shape, x.rank - 2, 3))
    elif way == 1:
        shape = [*broadcast(x.shape[:-2], [Size.of(2), ONE]), rows, 3]
        y = g.op("MatMul", x, g.constant(g.array(F32, [2, 1, columns, 3])), shape=shape)
    elif way == 2:
        need(g.format == "onnx")
        y = g.op("MatMul", x, g.constant(g.array(F32, [columns])), shape=x.shape[:-1])
    else:
        need(g.format == "onnx" and x.rank == 2)
        bias = g.one_of(g.constant(g.array(F32, [columns, 1])), g.source(F32, [columns, 3]))
        y = g.op(
            "Gemm", x, g.constant(g.array(F32, [rows, 3])), bias, shape=[columns, 3], transA=1, beta=g.one_of(0.0, 1.0)
        )
    affine(g, y, g.axis(y), g.one_of(1, 2))


@motif(2)
def shared_weights(g):
    """One constant for two layers, of which only one has a scale to fold."""
    x = g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed, dtype=F32)
    weights = g.constant(g.array(F32, [x.shape[-1].fixed, 3]))
    for operand in (x, g.peer(x)):
        affine(g, g.op("MatMul", operand, weights, shape=replaced(x.shape, x.rank - 1, 3)), -1, g.one_of(0, 1, 2))


@motif(1.5)
def other_precisions(g):
    x = g.cast(floats(g, 0), g.one_of(F64, F64, F16))
    for _ in range(g.one_of(1, 2, 3)):
        x = g.binary(g.one_of("Mul", "Add", "Div", "Sub"), x, g.array(x.dtype, []))
    if x.dtype == F64 and g.chance(0.5):
        g.binary("Mul", x, g.op("Sigmoid", x))


@motif(1.5)
def wrapping_integers(g):
    x = g.pick(dtype=g.one_of(I32, I64))
    with g.set_aside():
        large = g.binary(g.one_of("Mul", "Add"), g.cast(x, I64), g.one_of(2**31 - 2, 2**24 + 1, 300, -200))
        narrow = g.cast(large, np.dtype(g.one_of("int32", "int8", "uint8", "int16", "float32", "bool")))
        g.binary(g.one_of("Add", "Less", "Equal"), g.cast(narrow, I64), g.one_of(large, 1))


@motif(2)
def far_slices(g):
    """Bounds beyond either end, and steps of any size."""
    x = g.pick(lambda x: x.rank)
    axis = g.axis(x)
    for _ in range(g.one_of(1, 2, 3)):
        step = g.one_of(1, 1, 2, 3, -1, -2)
        start = g.one_of(-1, 0, 1, 3, 9, *[-9, -3] * (step > 0))
        x = g.slice(x, (axis, start, g.one_of(-9, -3, -1, 1, 3, 9, END if step > 0 else -END), step))


@motif(4)
def variant_sandwich(g):
    x = floats(g, 2)
    perm = permutation(g, x.rank)
    g.transpose(x, perm)
    for_onnx = [axes_left_out, other_reductions, ops_with_an_axis, ops_with_an_axis, odd_pads] * (g.format == "onnx")
    for _ in range(g.one_of(1, 1, 2)):
        add_motif(g, [broadcasting, odd_products, far_slices, *for_onnx])
    last = g.scopes[-1][-1]
    g.transpose(last, np.argsort(perm).tolist() if last.rank == x.rank else permutation(g, last.rank))
