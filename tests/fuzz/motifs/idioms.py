"""Longer patterns, as exporters leave them in real models."""

from fuzz.motifs.layers import affine, convolved, image, product_of, spatial
from fuzz.motifs.movement import END, pieces
from fuzz.sketch import BOOL, F32, I32, I64, Size, motif, need, replaced


def projected(g, x, columns):
    need(x.shape[-1].fixed)
    terms = x.shape[-1].fixed
    y = product_of(g, x, g.constant(g.array(F32, [terms, columns]) / F32.type(terms**0.5)))
    return g.binary("Add", y, g.array(F32, [columns])) if g.chance(0.6) else y


def matrix(g):
    return g.pick(lambda x: x.rank >= 2 and x.shape[-1].fixed, dtype=F32)


@motif()
def rotary_embedding(g):
    x = matrix(g)
    sine, cosine = (g.source(F32, [x.shape[-2], 4]) for _ in "ab")
    for _ in range(g.one_of(1, 2, 2, 2)):
        y = projected(g, x, 4)
        axis, cut = y.rank - 1, g.one_of(2, 2, 2, 1)
        if g.chance(0.5):
            low, high = pieces(g, y, axis, [cut, 4 - cut])
        else:
            low, high = g.slice(y, (axis, 0, cut, 1)), g.slice(y, (axis, cut, END, 1))
        rotated = g.binary("Mul", g.concat([g.op("Neg", high), low], axis), sine)
        affine(g, g.binary("Add", g.binary("Mul", y, cosine), rotated), -1, g.one_of(0, 0, 1))


@motif()
def feed_forward(g):
    """An activation with a scale inside it, between two layers."""
    y = projected(g, matrix(g), 4)
    gate = g.op(g.one_of("Sigmoid", "Erf", "Tanh"), g.binary("Mul", y, g.one_of(1.702, -2, g.array(F32, [4]))))
    projected(g, g.binary("Mul", y, g.binary("Add", gate, 1) if g.chance(0.5) else gate), 2)


@motif()
def sibling_layers(g):
    is_image, name, splits = g.chance(0.3), g.one_of("Relu", "Sigmoid", None), g.chance(0.5)
    terms = g.one_of(4, 256, 256)  # Only long sums are worth merging.
    x = image(g) if is_image else g.source(F32, [*g.some_shape(g.one_of(1, 1, 2)), terms])
    state = g.dice.getstate()
    for _ in range(g.one_of(2, 3, 4)):
        g.dice.setstate(state)  # The same attributes for each.
        y = convolved(g, x) if is_image else projected(g, x, 4)
        y = g.op(name, y) if name else y
        if splits and not is_image:
            g.transpose(g.reshape(y, [*y.shape[:-1], 2, 2]), [*range(y.rank - 2), y.rank - 1, y.rank - 2, y.rank])


@motif()
def split_heads(g):
    x = g.pick(lambda x: x.rank and x.shape[-1].fixed in (4, 6, 16), dtype=F32)
    axis, half = x.rank - 1, x.shape[-1].fixed // 2
    parts, name = pieces(g, x, axis, [half, half]), g.one_of("Mul", "Add", None, None)
    for part in parts:
        part = g.binary(name, part, g.array(F32, g.one_of([], [half]))) if name else part
        g.op("Reshape", part, g.sizes([*part.shape[:-1], half, 1]), shape=[*part.shape, 1])


@motif()
def blocks(g):
    """A roll, or repeated heads, of blocks that are long enough to be worth a Gather."""
    x = g.source(F32, [*g.some_shape(1), g.one_of(2, 3), *g.some_shape(g.one_of(0, 1)), 16])
    if g.chance(0.5):
        g.concat([g.slice(x, (1, 1, END, 1)), g.slice(x, (1, 0, 1, 1))], 1)
        return
    apart = g.unsqueeze(x, 2)
    shape = replaced(apart.shape, 2, 2)
    g.reshape(g.op("Expand", apart, g.sizes(shape), shape=shape), replaced(x.shape, 1, x.shape[1] * 2))


@motif(0.7)
def padded_between_reshapes(g):
    x = g.pick(lambda x: 0 < x.rank < 4, dtype=F32)
    axis = g.dice.randint(0, x.rank)
    y = g.unsqueeze(x, axis)
    pads = [(0, 0) if own == axis else (g.one_of(0, 1), 1) for own in range(y.rank)]
    shape = [size + sum(pair) for size, pair in zip(y.shape, pads, strict=True)]
    g.squeeze(g.op("Pad", y, shape=shape, pads=pads, mode="constant", fill=0), axis)


@motif(0.7)
def generated_table(g):
    """Constants that grow past the budget and may shrink again."""
    steps = g.op("Range", *(g.constant(bound, g.index) for bound in (0, 40, 1)), shape=[40])
    table = g.cast(g.binary("Sub", g.unsqueeze(steps, 0), g.unsqueeze(steps, 1)), F32)
    if g.chance(0.7):
        table = g.reduce("ReduceMax", table, [0], False) if g.chance(0.5) else g.slice(table, (0, 0, 2, 1))
    g.binary("Mul", table, g.source(F32, [40]))


@motif(0.5)
def flag_as_number(g):
    flag = g.pick(dtype=BOOL)
    g.binary("Equal", g.cast(flag, g.one_of(I32, I64, F32)), g.one_of(0, 1, 1, 2))


@motif(0.5)
def narrow_indices(g):
    x = g.pick(lambda x: x.rank and min(x.shape[0]) >= 2)
    g.gather(x, g.cast(g.binary("Mod", g.source(I32, [3]), 2), I64), 0)


@motif(0.7)
def small_fusions(g):
    x = g.pick(dtype=F32)
    if g.chance(0.5):
        g.binary("Div", x, g.binary("Add", g.op("Abs", x), g.near(1)))
    else:
        difference = g.binary("Sub", x, g.peer(x))
        g.binary(*g.one_of(("Mul", difference, difference), ("Pow", difference, 2)))


@motif(0.7)
def squeeze_and_excite(g):
    x = image(g)
    pooled = g.reduce("ReduceMean", x, list(spatial(g)), True)
    g.binary("Mul", x, g.op("Sigmoid", g.reduce("ReduceMax", convolved(g, pooled), [1, 2, 3], True)))


@motif(0.8)
def windows(g):
    """An image is cut into windows, whose rows pass a layer and are split into heads; or the reverse."""
    batch = Size.of(g.some_shape(1)[0])
    if g.chance(0.5):
        cut = g.reshape(g.source(F32, [batch, 4, 6, 4]), [batch, 2, 2, 2, 3, 4])
        rows = g.reshape(g.transpose(cut, [0, 1, 3, 2, 4, 5]), [batch * 4, 6, 4])
        g.transpose(g.reshape(projected(g, rows, 6), [batch * 4, 6, 2, 3]), g.one_of([0, 2, 1, 3], [0, 2, 3, 1]))
    else:
        rows = g.reshape(g.transpose(g.source(F32, [batch * 4, 2, 6, 2]), [0, 2, 1, 3]), [batch * 4, 6, 4])
        cut = g.reshape(projected(g, rows, 6), [batch, 2, 2, 2, 3, 6])
        g.reshape(g.transpose(cut, [0, 1, 3, 2, 4, 5]), [batch, 4, 6, 6])
