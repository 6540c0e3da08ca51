"""Work of which only a part is read: one token of a layer, a crop of an image, some of the channels."""

from fuzz.motifs.layers import affine, convolved, image, product_of, resized, slid, spatial, swapped
from fuzz.sketch import F32, Size, motif, need, product, replaced

FAR = 2**31 - 1


def read_part(g, x, axis):
    size, way = x.shape[axis], g.dice.randrange(6)
    if way < 2 and size[0]:
        return g.gather(
            x, g.one_of(0, 0, [0], [0, 0], size[0] - 1, [size[0] - 1, 0], *[-1] * 3 * (g.format == "onnx")), axis
        )
    if way == 2:
        return g.gather(x, g.binary("Sub", g.size_of(size), 1), axis)
    if way == 3:  # A position that depends on the data.
        others = [other for other in range(x.rank) if other != axis]
        need(others and min(map(min, x.shape)))
        marks = g.source(g.index, [g.one_of(1, 2), size])
        return g.gather(x, g.op("ArgMax", marks, shape=marks.shape[:1], dtype=g.index, axis=1, keepdims=0), axis)
    cuts = (-1, FAR, 1), (0, 1, 1), (-2, FAR, 1), (1, 3, 1), (0, FAR, 2), (1, FAR, 2), (1, -1, 1), (-3, -1, 1)
    return g.slice(x, (axis, *g.one_of(*cuts)))


def read_parts(g, x, axis):
    for _ in range(g.one_of(1, 1, 1, 2)):
        part = read_part(g, x, axis)
    if g.chance(0.15) and part.rank:
        read_part(g, part, g.axis(part))
    if g.chance(0.1):
        g.shape_of(x)


def dense(g, x, columns):
    inner = x.shape[-1].fixed
    need(inner)
    rows = g.reshape(x, [product(x.shape[:-1]), inner]) if g.chance(0.3) else x
    y = affine(g, product_of(g, rows, g.constant(g.array(F32, [inner, columns]) / 4)), -1, g.one_of(0, 1))
    return y if rows is x else g.reshape(y, [*x.shape[:-1], columns])


def attended(g, x):
    need(x.rank == 3)
    batch, length, width = x.shape
    need(width.fixed and width.fixed % 2 == 0)
    split = [batch, length, 2, width.fixed // 2]
    q, k, v = (g.transpose(g.reshape(dense(g, x, width.fixed), split), [0, 2, 1, 3]) for _ in "qkv")
    scores = product_of(g, q, swapped(g, k))
    if g.chance(0.6):
        scores = g.binary("Add", scores, g.source(F32, [g.one_of(1, batch), 1, g.one_of(1, length), length]))
    return g.reshape(g.transpose(product_of(g, g.op("Softmax", scores, axis=3), v), [0, 2, 1, 3]), x.shape)


def normalized(g, x):
    centred = g.binary("Sub", x, g.reduce("ReduceMean", x, [x.rank - 1], True))
    variance = g.reduce("ReduceMean", g.binary("Mul", centred, centred), [x.rank - 1], True)
    return g.binary("Div", centred, g.op("Sqrt", g.binary("Add", variance, 0.1)))


@motif(2)
def part_of_a_sequence(g):
    x = g.source(F32, [*g.some_shape(2), g.one_of(4, 6)])
    for _ in range(g.one_of(1, 2, 3, 4)):
        x = g.one_of(
            lambda x: g.binary("Add", x, attended(g, x)),
            lambda x: g.binary("Add", x, dense(g, g.op("Relu", dense(g, x, 8)), x.shape[-1].fixed)),
            lambda x: dense(g, x, 8),
            lambda x: normalized(g, x),
            lambda x: g.op("Softmax", x, axis=g.one_of(2, 2, 1)),
            lambda x: g.concat([x, dense(g, x, x.shape[-1].fixed)], g.one_of(1, 2)),
        )(x)
    read_parts(g, x, g.one_of(0, 1, 1, 1, 2))


def pooled(g, x):
    window, shape = slid(g, x, x.shape[g.channel_axis], dilates=False)
    return g.op(g.one_of("MaxPool", "AveragePool"), x, shape=shape, **window)


@motif(2)
def part_of_an_image(g):
    c = g.channel_axis
    sizes = [g.one_of(7, 8, 9, Size((8, 5, 7, 3, 9))) for _ in range(4)]
    x = image(g) if g.chance(0.2) else g.source(F32, replaced([*g.some_shape(1), *sizes[1:]], c, 4))
    for _ in range(g.one_of(1, 2, 3, 4)):
        x = g.one_of(
            *[lambda x: convolved(g, x)] * 3,
            lambda x: pooled(g, x),
            lambda x: g.op("Relu", affine(g, x, c, 1)),
            lambda x: g.concat([x, g.op("Tanh", x)], g.one_of(c, *spatial(g))),
            lambda x: resized(g, x, 2),
        )(x)
        need(x.rank == 4)
    if g.chance(0.7):
        read_parts(g, x, g.one_of(0, c, c, *spatial(g), *spatial(g)))
        return
    window = {"kernel": [1, 1], "stride": 2, "dilation": 1, "padding": g.one_of("SAME", "VALID"), "pads": []}
    shape = [size.map(lambda n: (n + 1) // 2) if axis in spatial(g) else size for axis, size in enumerate(x.shape)]
    if g.chance(0.5):
        g.op("MaxPool", x, shape=shape, **window)
    else:
        weights = g.filters(g.array(F32, [2, x.shape[c].fixed, 1, 1]), 1)
        g.op("Conv", x, weights, None, shape=replaced(shape, c, 2), group=1, **window)


@motif(1.5)
def part_of_anything(g):
    x = g.pick(lambda x: x.rank > 1, dtype=F32)
    if g.chance(0.6):
        x = dense(g, x, 4)
    read_parts(g, x, g.axis(x))
