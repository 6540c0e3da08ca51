"""Linear ops side by side and in a row, most of them large enough for another grouping to pay."""

from fuzz.motifs.layers import affine, convolved, image, product_of, resized, spatial, swapped
from fuzz.sketch import F32, motif, need, replaced


def dense(g, x, columns):
    need(x.rank >= 2 and (inner := x.shape[-1].fixed))
    y = product_of(g, x, g.constant(g.array(F32, [inner, columns]) / inner))
    return affine(g, y, -1, g.one_of(0, 1, 1, 2))


def same_size(g, x, filters, kernel, group=1):
    """A convolution that keeps the size of the image, though its window may be off centre."""
    need(x.rank == 4 and (channels := x.shape[g.channel_axis].fixed))
    weights = g.filters(g.array(F32, [filters, channels // group, *kernel]) / channels, group)
    bias = g.constant(g.array(F32, [filters])) if g.format == "onnx" and g.chance(0.5) else None
    before = [g.dice.randrange(width) if g.chance(0.15) else width // 2 for width in kernel]
    pads = [[first, width - 1 - first] for first, width in zip(before, kernel, strict=True)]
    window = {"kernel": kernel, "stride": 1, "dilation": 1, "padding": g.one_of("SAME", "EXPLICIT"), "pads": pads}
    return g.op("Conv", x, weights, bias, shape=replaced(x.shape, g.channel_axis, filters), group=group, **window)


def summed(g, terms):
    g.dice.shuffle(terms)
    total = terms[0]
    for term in terms[1:]:
        total = g.binary(g.one_of("Add", "Add", "Add", "Sub"), total, term)
    return total


@motif(2)
def parallel_convolutions(g):
    x = image(g)
    channels = x.shape[g.channel_axis].fixed

    def branch():
        y = x
        for _ in range(g.one_of(0, 1, 1, 1, 2)):
            y = same_size(g, y, channels, [g.one_of(1, 2, 3, 3), g.one_of(1, 3)], g.one_of(1, 1, channels))
        return affine(g, y, g.channel_axis, g.one_of(0, 0, 1))

    summed(g, [branch() for _ in range(g.one_of(2, 3))] + [g.peer(x)] * g.chance(0.3))


@motif()
def adapter(g):
    x = g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed, dtype=F32)
    columns = g.one_of(x.shape[-1].fixed, 4)
    terms = [dense(g, x, columns), dense(g, dense(g, x, g.one_of(1, 2)), columns)]
    summed(g, terms + [x] * (columns == x.shape[-1].fixed and g.chance(0.3)))


@motif()
def convolutions_in_a_row(g):
    x = affine(g, convolved(g, image(g)), g.channel_axis, g.one_of(0, 1))
    convolved(g, x) if g.chance(0.5) else same_size(g, x, g.one_of(1, 2), [1, 1])


def wide_image(g, side):
    return g.source(F32, replaced([*g.some_shape(1), side, side, side], g.channel_axis, g.one_of(24, 48)))


@motif()
def averaged_layer(g):
    x = affine(g, wide_image(g, 4), g.one_of(-1, g.channel_axis), g.one_of(0, 0, 1))
    y = dense(g, x, 16) if g.chance(0.3) else affine(g, same_size(g, x, 16, [1, 1]), g.channel_axis, g.one_of(0, 1))
    if g.chance(0.5):
        g.reduce("ReduceMean", y, g.one_of(list(spatial(g)), [g.axis(y)]), g.chance(0.5))
        return
    need(y.rank == 4)
    shape = [size.map(lambda length: length // 2) if axis in spatial(g) else size for axis, size in enumerate(y.shape)]
    g.op("AveragePool", y, shape=shape, kernel=[2, 2], stride=2, dilation=1, padding="VALID", pads=[])


@motif()
def decoder_block(g):
    """A convolution of an enlarged image, perhaps beside another."""
    x = resized(g, wide_image(g, 2), 2)
    if g.chance(0.4):
        x = g.concat(g.dice.sample([x, g.source(F32, replaced(x.shape, g.channel_axis, 2))], 2), g.channel_axis)
    same_size(g, x, g.one_of(8, 48), [g.one_of(3, 3, 4, 5), g.one_of(3, 3, 1)])


@motif()
def grouped_queries(g):
    batch, rows = g.some_shape(2)
    groups, times, length = g.one_of(1, 2), g.one_of(2, 3), g.one_of(8, *g.some_shape(1))
    keys, heads = g.source(F32, [batch, groups, length, 16]), groups * times
    if g.chance(0.3):
        keys = g.gather(keys, [head // times if g.chance(0.95) else 0 for head in range(heads)], 1)
    else:
        apart = g.unsqueeze(keys, at := g.one_of(2, 2, 2, 1))
        shape = replaced(apart.shape, at, times)
        keys = g.reshape(g.op("Expand", apart, g.sizes(shape), shape=shape), replaced(keys.shape, 1, heads))
    keys = swapped(g, g.binary("Mul", keys, 0.25) if g.chance(0.3) else keys)
    product_of(g, g.source(F32, [batch, heads, rows, 16]), keys)


@motif(0.5)
def expanded_operand(g):
    a = g.pick(lambda x: x.rank >= 3, dtype=F32)
    small = g.source(F32, [*[1] * g.one_of(0, a.rank - 2), a.shape[-1], g.one_of(1, 3, 3)])
    shape = [*a.shape[:-2], a.shape[-1], 3]
    product_of(g, a, g.op("Expand", small, g.sizes(shape), shape=shape))


@motif(0.7)
def few_queries(g):
    batch, length = g.some_shape(1)[0], g.one_of(14, *g.some_shape(1))
    x = g.source(F32, [batch, length, 64])

    def heads(perm):
        return g.transpose(g.reshape(dense(g, x, 64), [batch, length, 2, 32]), perm)

    scores = product_of(g, g.source(F32, [batch, 2, g.one_of(1, 1, 2), 32]), heads([0, 2, 3, 1]))
    product_of(g, g.op("Softmax", scores, axis=3) if g.chance(0.7) else scores, heads([0, 2, 1, 3]))


@motif(0.7)
def chain_of_products(g):
    sizes = [g.one_of(1, 2, 24, 24, *g.some_shape(1)) for _ in range(4)]
    a, b, c = (g.source(F32, [*g.some_shape(g.one_of(0, 0, 1)), *sizes[at : at + 2]]) for at in range(3))
    if b.shape[-2].fixed and b.shape[-1].fixed:
        b = g.constant(g.array(F32, [size.fixed for size in b.shape[-2:]]) / 8)
    product_of(g, product_of(g, a, b), c) if g.chance(0.5) else product_of(g, a, product_of(g, b, c))
