"""Convolutions, matrix products, and the norms and activations that exporters spell out."""

import math

import numpy as np

from fuzz.motifs.arithmetic import operand
from fuzz.sketch import F32, I8, U8, Size, broadcast, motif, need, replaced


def image(g):
    """A rank-4 value with its channels where the format's convolutions want them, often by a Transpose."""
    c = g.channel_axis
    if g.chance(0.35):
        x = g.pick(lambda x: x.shape[4 - c].fixed, dtype=F32, rank=4)
        return g.transpose(x, [0, 3, 1, 2] if c == 1 else [0, 2, 3, 1])
    return g.pick(lambda x: x.shape[c].fixed, dtype=F32, rank=4)


def spatial(g):
    return (2, 3) if g.channel_axis == 1 else (1, 2)


def affine(g, x, axis, count):
    """Scales and shifts, mostly along `axis`."""
    for _ in range(count):
        name = g.one_of("Mul", "Mul", "Add", "Add", "Sub", "Div", "BatchNorm", "BiasAdd")
        channels = x.shape[axis].fixed
        if name == "BatchNorm" and channels and axis % x.rank == g.channel_axis and x.rank > 1:
            statistics = [g.constant(g.array(F32, [channels], positive=index == 3)) for index in range(4)]
            x = g.op("BatchNormalization", x, *statistics, epsilon=g.one_of(1e-3, 0.1))
        elif name == "BiasAdd" and channels and g.format == "graphdef" and axis % x.rank == x.rank - 1 > 0:
            x = g.op(name, x, g.constant(g.array(F32, [channels])))
        elif name in ("Mul", "Add", "Sub", "Div"):
            content = g.per_channel(x, axis) if g.chance(0.8) else operand(g, x)
            content = np.where(content == 0, 1, content) if name == "Div" else content
            x = g.binary(name, content, x) if name == "Sub" and g.chance(0.3) else g.binary(name, x, content)
            need(x.rank > abs(axis) - (axis < 0))
    return x


def padded(g, x, fill=0):
    pads = [(g.one_of(0, 1, 1), g.one_of(0, 1, 1)) if axis in spatial(g) else (0, 0) for axis in range(4)]
    shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
    return g.op("Pad", x, shape=shape, pads=pads, mode="constant", fill=fill)


def slid(g, x, channels, *, dilates=True):
    """The attributes of a window that fits x, and the shape of the result."""
    kernel, stride = [g.one_of(1, 1, 2, 3), g.one_of(1, 3)], g.one_of(1, 1, 2)
    dilation = 2 if dilates and stride == 1 and g.chance(0.1) else 1
    shape, pads, padding = replaced(x.shape, g.channel_axis, channels), [], g.one_of("SAME", "VALID", "EXPLICIT")
    need(dilation == 1 or padding != "SAME" or g.format != "onnx")
    for axis, width in zip(spatial(g), kernel, strict=True):
        reach = (width - 1) * dilation + 1
        pads.append([g.dice.randrange(width) if padding == "EXPLICIT" else 0 for _ in "ab"])
        room = x.shape[axis] + (reach - 1 if padding == "SAME" else sum(pads[-1]))
        if room[0] < reach:
            return slid(g, x, channels, dilates=False) if x.shape[axis][0] else need(False)
        shape[axis] = room.map(lambda length, reach=reach: max((length - reach) // stride + 1, 0))
    return {"kernel": kernel, "stride": stride, "dilation": dilation, "padding": padding, "pads": pads}, shape


def convolved(g, x):
    need(x.rank == 4 and (channels := x.shape[g.channel_axis].fixed))
    group = channels if g.chance(0.25) else 1
    filters = group * g.one_of(1, 2) if group > 1 else g.one_of(1, 2, 4)
    window, shape = slid(g, x, filters)
    weights = g.array(F32, [filters, channels // group, *window["kernel"]]) / 2
    bias = g.constant(g.array(F32, [filters])) if g.format == "onnx" and g.chance(0.5) else None
    return g.op("Conv", x, g.filters(weights, group), bias, shape=shape, group=group, **window)


@motif(6)
def convolution(g):
    x = image(g)
    if g.chance(0.25):
        x = affine(g, x, g.channel_axis, g.one_of(1, 2))
    if x.rank == 4 and g.chance(0.25):
        x = padded(g, x, g.one_of(0, 0, 0, 1))
    y = affine(g, convolved(g, x), g.channel_axis, g.one_of(0, 1, 1, 2, 3))
    if g.chance(0.15):
        convolved(g, g.one_of(x, y))
    elif y.rank == 4 and g.chance(0.3):
        g.transpose(g.op("Relu", y), [0, 2, 3, 1] if g.channel_axis == 1 else [0, 3, 1, 2])


@motif()
def transposed_convolution(g):
    x = image(g)
    filters, stride = g.one_of(1, 2, 3), g.one_of(1, 2)
    shape = replaced(x.shape, g.channel_axis, filters)
    for axis in spatial(g):
        shape[axis] = shape[axis] * stride + (2 - stride)
    weights = g.filters(g.array(F32, [x.shape[g.channel_axis].fixed, filters, 2, 2]), 1)
    sizes = [g.sizes(shape)] if g.format == "graphdef" else []
    affine(g, g.op("ConvTranspose", x, weights, *sizes, shape=shape, stride=stride), g.channel_axis, g.one_of(1, 2))


@motif(2)
def pooling(g):
    x = image(g)
    if g.chance(0.25):
        g.reduce("ReduceMean", x, list(spatial(g)), g.chance(0.5))
        return
    if g.chance(0.5):
        x = padded(g, g.op("Relu", x) if g.chance(0.3) else x, g.one_of(0, 0, 0, 1))
    window, shape = slid(g, x, x.shape[g.channel_axis], dilates=False)
    g.op(g.one_of("MaxPool", "AveragePool"), x, shape=shape, **window)


@motif()
def resizing(g):
    resized(g, image(g), g.one_of(1, 2, 2))


@motif()
def segmentation_head(g):
    """A pointwise convolution of an enlarged image, perhaps beside others."""
    x = g.source(F32, replaced([*g.some_shape(1), 2, 2, 2], g.channel_axis, g.one_of(8, 32)))
    parts = [resized(g, x, 4)]
    parts += [g.source(F32, replaced(parts[0].shape, g.channel_axis, 2)) for _ in range(g.one_of(0, 1, 2))]
    g.dice.shuffle(parts)
    x = g.concat(parts, g.channel_axis) if parts[1:] else parts[0]
    filters, width = g.one_of(2, 4), g.one_of(1, 1, 1, 3)
    weights = g.filters(g.array(F32, [filters, x.shape[g.channel_axis].fixed, width, 1]) / 8, 1)
    bias = g.constant(g.array(F32, [filters])) if g.format == "onnx" and g.chance(0.5) else None
    window = {"kernel": [width, 1], "stride": 1, "dilation": 1, "padding": "SAME", "pads": []}
    g.op("Conv", x, weights, bias, shape=replaced(x.shape, g.channel_axis, filters), group=1, **window)


def resized(g, x, factor):
    shape = [size * factor if axis in spatial(g) else size for axis, size in enumerate(x.shape)]
    sizes = [g.binary("Mul", g.size_of(x.shape[axis]), factor) for axis in spatial(g)]
    target = g.sizes([*x.shape[:2], *sizes] if g.format == "onnx" else sizes)
    by_scale = g.format == "onnx" and g.chance(0.5)
    mode = g.one_of("nearest", "linear")
    return g.op("Resize", x, None if by_scale else target, shape=shape, factor=factor, mode=mode)


@motif(1.5)
def lone_affine(g):
    affine(g, image(g), g.channel_axis, g.one_of(1, 2, 3))


def product_of(g, a, b):
    shape = [*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], b.shape[-1]]
    return g.op("MatMul", a, b, shape=shape)


def swapped(g, x):
    return g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@motif(5)
def dense(g):
    x = g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed, dtype=F32)
    if g.chance(0.25):
        x = affine(g, x, -1, g.one_of(1, 2))
    whole, inner = x.shape, x.shape[-1].fixed
    need(inner)
    if x.rank > 2 and g.chance(0.3):
        x = g.reshape(x, [math.prod(whole[:-1], start=Size.of(1)), inner])
    for _ in range(g.one_of(1, 1, 1, 2, 3)):
        columns = g.one_of(1, 2, 4, 4)
        if x.rank == 2 and g.chance(0.4):
            flipped = g.chance(0.5)
            weights = g.constant(g.array(F32, [inner, columns][:: -1 if flipped else 1]))
            bias = g.constant(g.array(F32, g.one_of([columns], [1, columns], []))) if g.chance(0.6) else None
            factors = {"alpha": g.one_of(1.0, 1.0, 0.5), "beta": g.one_of(1.0, 1.0, 2.0)}
            y = g.op("Gemm", x, weights, bias, shape=[x.shape[0], columns], transB=int(flipped), **factors)
        else:
            y = product_of(g, x, g.constant(g.array(F32, [inner, columns])))
        if x.rank < len(whole):
            y = g.reshape(y, [*whole[:-1], columns])
        y = affine(g, y, -1, g.one_of(0, 1, 1, 2))
    if y.shape[-1].fixed and g.chance(0.1):
        product_of(g, y, g.constant(g.array(F32, [y.shape[-1].fixed, 2])))


@motif(2)
def product_of_values(g):
    a = g.pick(lambda x: x.rank >= 2, dtype=F32)
    b = g.peer(a)
    if g.chance(0.3):
        a, b = g.binary("Mul", a, 0.5), g.binary("Mul", b, 0.5)
    y = product_of(g, *g.one_of((a, swapped(g, b)), (swapped(g, a), b)))
    if g.chance(0.4):
        swapped(g, y)
    elif g.chance(0.5):
        g.binary("Add", y, g.peer(y))


@motif()
def attention(g):
    if g.chance(0.4):
        q = g.pick(dtype=F32, rank=4)
        scores = g.binary("Mul", product_of(g, q, swapped(g, g.peer(q))), g.one_of(0.5, 0.5, -0.5))
        product_of(g, g.op("Softmax", scores, axis=g.one_of(3, 3, 2)), g.peer(q))
        return
    batch, length = g.some_shape(2)
    x = g.source(F32, [batch, length, 4])

    def heads(perm):
        projected = product_of(g, x, g.constant(g.array(F32, [4, 4]) / 4))
        return g.transpose(g.reshape(g.binary("Add", projected, g.array(F32, [4])), [batch, length, 2, 2]), perm)

    scores = g.binary(g.one_of("Mul", "Div"), product_of(g, heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 1.5)
    mixed = product_of(g, g.op("Softmax", scores, axis=3), heads([0, 2, 1, 3]))
    g.reshape(g.transpose(mixed, [0, 2, 1, 3]), x.shape)


@motif(0.8)
def einsum(g):
    a = g.pick(lambda x: min(map(min, x.shape)), dtype=F32, rank=3)  # ONNX Runtime aborts on an empty one.
    b, (n, i, j) = g.peer(a), a.shape
    equation, shape = g.one_of(("bij,bkj->bik", [n, i, i]), ("bij,bik->bkj", [n, j, j]), ("bij,bij->bi", [n, i]))
    if g.chance(0.3):
        g.op("Einsum", g.transpose(a, [0, 2, 1]), b, shape=[n, i, i], equation="bji,bkj->bik")
    elif g.chance(0.3):
        g.op("Einsum", a, swapped(g, b), shape=[n, i, i], equation="bij,bjk->bik")
    else:
        g.op("Einsum", a, b, shape=shape, equation=equation)


def square(g, x):
    return g.one_of(lambda: g.binary("Pow", x, 2), lambda: g.binary("Mul", x, x))()


@motif(3)
def spelt_norm(g):
    x = g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed, dtype=F32)
    if g.chance(0.2):
        x = g.transpose(x, [*range(1, x.rank), 0])
    axes = g.one_of([x.rank - 1], [x.rank - 1], [x.rank - 1], [x.rank - 2, x.rank - 1], [g.axis(x)])
    centred = x if g.chance(0.35) else g.binary("Sub", x, g.reduce("ReduceMean", x, axes, True))
    variance = g.reduce("ReduceMean", square(g, centred), axes if g.chance(0.95) else [0], True)
    deviation = g.op("Sqrt", g.binary("Add", variance, g.one_of(0.01, 0.1)))
    if g.chance(0.6):
        y = g.binary("Div", centred, deviation)
    else:
        y = g.binary("Mul", centred, g.op("Reciprocal", deviation) if g.chance(0.5) else g.binary("Div", 1, deviation))
    for name in ("Mul", "Add")[: g.one_of(0, 1, 2, 2)]:
        y = g.binary(name, y, g.per_channel(x, -1))


@motif(1.5, only="onnx")
def norm(g):
    x = g.pick(lambda x: x.rank >= 3 and x.shape[-1].fixed and x.shape[1].fixed, dtype=F32)
    name, axis = g.one_of(("LayerNormalization", -1), ("InstanceNormalization", 1))
    scale, shift = (g.constant(g.array(F32, [x.shape[axis].fixed])) for _ in "ab")
    y = affine(g, g.op(name, x, scale, shift, epsilon=0.1), axis, g.one_of(0, 1, 2))
    if y.shape[-1].fixed and g.chance(0.3):
        product_of(g, y, g.constant(g.array(F32, [y.shape[-1].fixed, 2])))


def times(g, *factors):
    """A product, grouped in any way."""
    factors = g.dice.sample(factors, len(factors))
    result = factors[0]
    for factor in factors[1:]:
        result = g.binary("Mul", result, factor)
    return result


@motif(4)
def spelt_activation(g):
    x, way = g.pick(dtype=F32), g.dice.randrange(9)
    same = x if g.chance(0.95) else g.peer(x)
    if way == 0:
        scaled = g.binary("Div", x, g.near(2**0.5)) if g.chance(0.5) else g.binary("Mul", x, g.near(0.5**0.5))
        times(g, same, g.binary("Add", g.op("Erf", scaled), g.near(1)), float(g.near(0.5)))
    elif way == 1:
        cube = g.binary("Pow", x, 3) if g.chance(0.5) else g.binary("Mul", g.binary("Mul", x, x), x)
        inner = g.binary("Mul", g.binary("Add", x, g.binary("Mul", cube, g.near(0.044715))), (2 / math.pi) ** 0.5)
        times(g, same, g.binary("Add", g.op("Tanh", inner), 1), float(g.near(0.5)))
    elif way in (2, 3):
        gate = g.op("Clip", g.binary("Add", x, g.near(3)), low=0, high=g.near(6))
        if way == 2:
            g.binary("Div", g.binary("Mul", same, gate) if g.chance(0.7) else gate, g.near(6))
        else:
            times(g, same, gate, 1 / 6)
    elif way == 4:
        gate = g.op("HardSigmoid", x, alpha=g.near(1 / 6)) if g.format == "onnx" and g.chance(0.5) else None
        g.binary("Mul", same, gate or g.op("Sigmoid", g.binary("Mul", x, 1.702) if g.chance(0.3) else x))
    elif way == 5:
        g.binary("Mul", same, g.op("Tanh", g.op("Softplus", x)))
    elif way == 6:
        slope = g.binary("Mul", x, g.one_of(0.2, 0.2, 1.5, -0.5, g.per_channel(x, -1) if x.rank else 0.1))
        if x.exact and g.chance(0.4):
            g.where(g.binary(g.one_of("Greater", "GreaterOrEqual"), x, 0), same, slope)
        else:
            g.binary("Max", same, slope)
    elif way == 7:
        axis = g.axis(x)
        powers = g.op("Exp", g.binary("Sub", same, g.reduce("ReduceMax", x, [axis], True)))
        g.binary("Div", powers, g.reduce("ReduceSum", powers, [axis], True))
    else:
        g.binary("Div", 1, g.binary("Add", g.op("Exp", g.op("Neg", g.op("Tanh", x))), g.one_of(1, 1, 2)))


@motif(only="onnx")
def quantized(g):
    x = g.pick(lambda x: x.exact and x.rank, dtype=F32)
    dtype, axis = g.one_of(U8, I8), g.axis(x)
    count = [x.shape[axis].fixed] if x.shape[axis].fixed and g.chance(0.4) else []
    scale, zero = g.constant(g.array(F32, count, positive=True) / 16), g.constant(g.array(dtype, count))
    attrs = {"axis": axis} if count else {}
    if g.chance(0.3):
        x = g.op("Relu", x)
    for _ in range(g.one_of(1, 1, 2)):
        steps = g.op("QuantizeLinear", x, scale, zero, dtype=dtype, **attrs)
        x = g.op("DequantizeLinear", steps, scale, zero, dtype=F32, **attrs)
