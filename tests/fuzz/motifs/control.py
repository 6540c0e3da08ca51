"""Conditionals, loops, functions and sequences, with bodies made of other motifs."""

from fuzz.motifs.sizes import some_size, some_test
from fuzz.sketch import BOOL, F32, Size, Value, add_motif, motif, need, replaced

MAX_DEPTH = 3


def like(g, x):
    """Something of x's type and shape, computed by a few more motifs."""
    if g.chance(0.25):
        return g.one_of(x, x, g.op("Identity", x))
    start = len(g.scopes[-1])
    g.op(g.one_of("Identity", "Neg", "Tanh"), x)
    for _ in range(g.one_of(0, 1, 1, 2)):
        add_motif(g)
    made = g.scopes[-1][start:]
    result, last = [value for value in made if value.is_like(x)][-1], made[-1]
    if last is not result and last.dtype == F32 and last.rank:
        result = g.binary("Add", result, g.op("Tanh", g.reduce("ReduceMean", last, [*range(last.rank)], False)))
    return result


def predicate(g):
    way = g.dice.randrange(5)
    test = g.pick(dtype=BOOL, rank=0) if way > 1 else some_test(g) if way else g.constant(g.chance(0.5))
    return g.op("Not", test) if g.chance(0.2) else test


def loosely(x, shape=None):
    """What a body yields is no longer known to be exact."""
    return Value(None, x.dtype, x.shape if shape is None else shape, exact=False, strict=False)


def sparing(g, results):
    """Leave one of several results without a reader, and out of the outputs."""
    if len(results) > 1 and g.chance(0.4):
        g.dice.choice(results).is_read = True


@motif(4)
def conditional(g):
    need(len(g.scopes) < MAX_DEPTH)
    models = [g.pick(dtype=F32) for _ in range(g.one_of(1, 1, 2, 3))]
    test, first, last = predicate(g), g.one_of(None, None, "Sigmoid"), g.one_of(None, "Relu", "Sin")

    def branch():
        with g.scope():
            starts = [g.op(first, x) if first else x for x in models]
            results = [g.op(last, like(g, x)) if last else like(g, x) for x in starts]
            return [results[0] if x.is_like(results[0]) and g.chance(0.3) else x for x in results]

    refs = g.conditional(test, branch, branch)
    sparing(g, g.adopt([loosely(x) for x in models], refs, [test, *models]))


@motif(0.7, only="onnx")
def squeeze_if_one(g):
    """How PyTorch exports `squeeze(axis)`: the branches differ in rank, and what follows suits only one."""
    x = g.pick(lambda x: x.rank >= 2, dtype=F32)
    axis = g.axis(x, lambda size: size.fixed is None and 1 in size)
    test = g.squeeze(g.binary("Equal", g.size_of(x.shape[axis]), 1), 0)

    def branch(squeezes):
        with g.scope():
            return [g.squeeze(x, axis) if squeezes else g.op("Identity", x)]

    refs = g.conditional(test, lambda: branch(True), lambda: branch(False))
    shape = replaced(x.shape, axis) if g.chance(0.5) else x.shape
    with g.set_aside():
        (y,) = g.adopt([loosely(x, shape)], refs, [test, x])
        g.transpose(y, [*range(1, y.rank), 0])


@motif(3)
def loop(g):
    need(len(g.scopes) < MAX_DEPTH)
    firsts = [g.pick(dtype=F32) for _ in range(g.one_of(1, 1, 2, 3))]
    if g.chance(0.3):
        size = some_size(g, 0)
        need(max(size.holds) < 8)
        trips, count = g.squeeze(size, 0), size.holds
    else:
        count = Size.of(g.one_of(0, 1, 1, 2, 3))
        trips = g.constant(count.fixed, g.index)
    stop = g.one_of(None, None, None, 0, 1, 2)  # The loop's own condition ends it after so many trips.
    count = count if stop is None else count.map(min, stop)
    collects = g.format == "onnx" and min(count) > 0 and g.chance(0.4)

    def body(counter, *refs, going=None):
        state = [Value(ref, x.dtype, x.shape, exact=False, strict=False) for ref, x in zip(refs, firsts, strict=True)]
        with g.scope([Value(counter, g.index, []), *state]):
            results = []
            if going is not None and g.chance(0.15):
                state[0] = g.where(Value(going, BOOL, []), state[0], firsts[0])
            for first, x in zip(firsts, state, strict=True):
                way = g.dice.randrange(6)
                if way < 2:
                    results.append(first if way else g.dice.choice([other for other in state if other.is_like(x)]))
                else:
                    step = g.cast(g.scopes[-1][0], F32) if way == 2 else like(g, first) if way == 3 else 0.5
                    results.append(g.op("Tanh", g.binary("Add", like(g, x), step)))
            return [*results, *[g.op("Neg", results[0])] * collects]

    refs = g.loop(trips, firsts, body, stop)
    results = [*map(loosely, firsts), *[loosely(firsts[0], [count, *firsts[0].shape])] * collects]
    sparing(g, g.adopt(results, refs, [trips, *firsts]))


@motif(0.7)
def overwritten_state(g):
    """Two variables of a loop that start alike and are set to constants, equal or not."""
    need(len(g.scopes) < MAX_DEPTH)
    x = g.pick(lambda x: all(size.fixed for size in x.shape), dtype=F32)
    content, trips = g.array(F32, x.shape_in(0)), g.constant(g.one_of(0, 2, 3), g.index)

    def body(counter, *refs, going=None):
        with g.scope():
            return [g.op("Neg", g.constant(content * g.one_of(1, 2))) for _ in refs]

    g.adopt([loosely(x), loosely(x)], g.loop(trips, [x, x], body, None), [trips, x])


@motif(1.5)
def call(g):
    need(len(g.scopes) < MAX_DEPTH)
    x = g.pick(dtype=F32)

    def body(*refs):
        parameters = [Value(ref, F32, x.shape, exact=False, strict=False) for ref in refs]
        with g.scope(parameters, closed=True):
            return [g.binary("Mul", like(g, parameters[0]), parameters[1])]

    function, y = g.function([x, x], body), x
    for _ in range(g.one_of(1, 2, 2)):
        arguments = [y, g.peer(x)]
        (y,) = g.adopt([loosely(x)], function(*arguments), arguments)


@motif(1.5, only="onnx")
def sequence(g):
    need(g.opset >= 11)
    x = g.pick(lambda x: x.rank, dtype=F32)
    axis, way = g.axis(x), g.dice.randrange(4)
    if way == 0:
        items = [x, *(g.peer(x) for _ in range(g.one_of(0, 1, 2)))]
        ref = g.raw("SequenceConstruct", [item.ref for item in items])
        if g.chance(0.4):
            ref, items = g.raw("SequenceInsert", [ref, x.ref]), [*items, x]
        count, item = Size.of(len(items)), x.shape
    elif way == 1 and g.opset >= 18:
        g.adopt([loosely(x)], [g.raw("OptionalGetElement", [g.raw("Optional", [x.ref])])], [x])
        return
    else:
        keeps, count = g.chance(0.5), x.shape[axis]
        need(min(count))
        lengths = [g.constant(g.one_of(1, [1] * count[0]) if count.fixed else 1, g.index).ref] * (keeps and way == 2)
        ref = g.raw("SplitToSequence", [x.ref, *lengths], axis=axis, keepdims=int(keeps))
        items, item = [x], replaced(x.shape, axis, *[1] * keeps)
    for _ in range(g.one_of(1, 2)):
        if g.chance(0.6) or not item:
            position = g.constant(g.dice.randrange(-min(count), min(count)), g.index)
            g.adopt([loosely(x, item)], [g.raw("SequenceAt", [ref, position.ref])], items)
        elif g.chance(0.2):
            g.adopt([Value(None, g.index, [])], [g.raw("SequenceLength", [ref])], items)
        else:
            along, is_new = g.dice.randrange(len(item)), g.chance(0.5)
            shape = replaced(item, along, count, item[along]) if is_new else replaced(item, along, item[along] * count)
            joined = g.raw("ConcatFromSequence", [ref], axis=along, new_axis=int(is_new))
            g.adopt([loosely(x, shape)], [joined], items)


@motif(3, only="graphdef")
def ordered(g):
    """A motif whose nodes wait for other nodes."""
    need(g.visible)
    with g.after([g.dice.choice(g.visible) for _ in range(g.one_of(1, 2))]):
        add_motif(g)


@motif(1.5, only="graphdef")
def asserted(g):
    """A value that is let through only once a check has passed, and that is perhaps an output too."""
    x = g.pick(dtype=F32)
    y = g.op("Asserted", x, g.binary("GreaterOrEqual", g.op("Size", x, shape=[], dtype=g.index), g.one_of(0, 1)))
    g.op("Neg", y)
    g.exposed += [y] * (len(g.scopes) == 1 and g.chance(0.5))


@motif(3, only="graphdef")
def bare_switch(g):
    """A Switch and a Merge as no library writes them: with constants on a side, or the Merge's index read."""
    need(len(g.scopes) == 1)
    x, test = g.pick(dtype=F32), predicate(g)

    def side(ref):
        gated = Value(ref, F32, x.shape, exact=x.exact, strict=x.strict)
        with g.scope([gated], closed=True):
            pivot = g.op("Identity", gated)
            with g.after([pivot]):
                return g.binary("Add", like(g, gated), g.op("Neg", g.constant(1, F32))) if g.chance(0.7) else gated

    value, index = g.switch(x, test, side)
    sparing(g, g.adopt([Value(None, g.index, []), loosely(x)], [index, value], [x, test]))
