"""Elementwise ops, casts and reductions."""

import numpy as np

from fuzz.sketch import BOOL, F16, F32, F64, I8, I32, I64, U8, add_motif, motif, need, replaced

NUMBERS = (F32, F64, I32, I64)


def number(g, where=lambda x: True):
    return g.pick(lambda x: x.dtype in NUMBERS and where(x))


def operand(g, x):
    """A constant that broadcasts against x, often one that tempts a rewrite."""
    shape = [size.fixed if size.fixed and g.chance(0.5) else 1 for size in x.shape][g.dice.randint(0, x.rank) :]
    shape = g.one_of([], [], shape, shape, shape, [1] * (x.rank + 1), [g.one_of(1, 2), *[1] * x.rank])
    if g.chance(0.5):
        return g.array(x.dtype, shape)
    return np.full(shape, g.one_of(0, 0, 1, 1, -1, 2, *([-0.0, 0.5] if x.dtype.kind == "f" else [])), x.dtype)


def condition(g, x):
    """Booleans that broadcast against x."""
    if not x.exact or x.dtype not in NUMBERS or g.chance(0.2):
        return g.source(BOOL, x.shape[g.dice.randint(0, x.rank) :])
    other = g.peer(x) if g.chance(0.3) else operand(g, x)
    need(getattr(other, "exact", True))
    test = g.binary(g.one_of("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual"), x, other)
    return g.op("Not", test) if g.chance(0.3) else test


@motif(5)
def unary(g):
    x = g.pick(dtype=F32)
    names = ["Relu", "Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Erf", "Identity", "Softplus", "LeakyRelu", "Elu", "Sin"]
    name = g.one_of(*names, *(["Floor", "Ceil", "Round", "Sign", "Reciprocal", "Sqrt", "Exp"] if x.exact else []))
    y = g.op(name, x)
    if g.chance(0.3) and name not in ("Exp", "Sqrt"):
        g.op(g.one_of(name, name, "Neg", "Abs", "Relu"), y)


@motif(4)
def two_values(g):
    x = number(g)
    y = g.peer(x) if g.chance(0.6) else x if g.chance(0.3) else g.pick(dtype=x.dtype)
    if g.chance(0.15):
        y = g.op("Neg", y)
    g.binary(g.one_of("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"), x, y)


@motif(5)
def constant_chain(g):
    x = number(g)
    names = g.one_of(["Add", "Sub"], ["Mul", "Div"], ["Add", "Sub", "Mul", "Div"], ["Min", "Max"])
    for _ in range(g.one_of(1, 1, 2, 2, 3, 4)):
        name, content = g.one_of(*names), operand(g, x)
        if name == "Div":
            x = g.binary(name, x, np.where(content == 0, 1, content))
        else:
            x = g.binary(name, content, x) if g.chance(0.2) else g.binary(name, x, content)


@motif()
def powers(g):
    x = g.pick(dtype=F32)
    way = g.dice.randrange(5)
    if way == 0:
        g.binary("Pow", x, g.one_of(1, 2, 3, 0, *([0.5, -1, -0.5] if x.exact else [])))
        return
    positive = g.binary("Add", g.op("Abs", x), 0.5)
    divisor = g.op("Sqrt", positive) if g.chance(0.5) else positive
    if way == 1:
        g.binary("Pow", positive, g.one_of(0.5, -0.5, -1, 2))
    elif way == 2:
        g.binary("Div", g.peer(x), divisor)
    else:
        inverse = g.op("Reciprocal", divisor) if way == 3 else g.binary("Div", 1, divisor)
        g.binary(g.one_of("Mul", "Div"), g.peer(x), inverse)


@motif(1.5)
def clips(g):
    x = g.pick(dtype=F32)
    for _ in range(g.one_of(1, 2, 2, 3)):
        low, high = g.one_of(0, 0, -1, 0.5, -np.inf, None), g.one_of(6, 1, 0.25, np.inf, None)
        way = g.dice.randrange(4)
        if way == 0:
            x = g.op("Relu", x)
        elif way == 1:
            x = g.binary("Min", g.binary("Max", x, low or 0), high or 6)
        else:
            x = g.op("Clip", x, low=low, high=high)


@motif(2)
def selection(g):
    x = number(g)
    test = g.constant(np.full(g.one_of([], [1], [1, 1]), g.chance(0.5))) if g.chance(0.15) else condition(g, x)
    for _ in range(g.one_of(1, 1, 2)):
        other = g.one_of(x, g.peer(x), g.constant(operand(g, x)))
        x = g.where(test, *g.one_of((x, other), (other, x)))


@motif(1.5)
def logic(g):
    x = g.pick(dtype=BOOL) if g.chance(0.5) else condition(g, number(g))
    for _ in range(g.one_of(1, 2, 3)):
        way = g.dice.randrange(6)
        if way < 2:
            x = g.op("Not", x)
        elif way == 2:
            x = g.cast(g.cast(x, g.one_of(F32, I64, I32)), BOOL)
        elif way == 3 and g.chance(0.5):
            g.where(x, *(g.constant(flag, F32) for flag in g.one_of((1, 0), (0, 1))))
        else:
            other = g.one_of(x, g.peer(x), np.full(g.one_of([], [1]), g.chance(0.5)))
            x = g.binary(g.one_of("And", "Or", "Xor", "Equal"), x, other)


@motif(3)
def casts(g):
    x = g.pick()
    first = x.dtype
    for _ in range(g.one_of(1, 2, 2, 3)):
        dtype = g.one_of(first, first, x.dtype, F32, F64, F16, I32, I64, I8, U8, BOOL)
        # A float that is rounded, negative or huge has no one value as an integer.
        need(x.dtype.kind != "f" or dtype.kind == "f" or (x.exact and dtype.kind != "u"))
        if g.format == "onnx" and g.chance(0.15) and F16 not in (dtype, x.dtype):
            x = g.op("CastLike", x, g.pick(dtype=dtype), dtype=dtype)
        else:
            x = g.cast(x, dtype)
        if g.chance(0.2):
            x = g.transpose(x, g.dice.sample(range(x.rank), x.rank)) if g.chance(0.5) else g.unsqueeze(x, 0)
        elif x.exact and x.dtype in NUMBERS and g.chance(0.1):
            condition(g, x)


@motif(0.7)
def integers(g):
    x = g.pick(dtype=g.one_of(I32, I64))
    g.binary(g.one_of("Div", "Mod", "FloorDiv"), x, g.one_of(1, 2, 3, -2))


@motif(0.7)
def integer_steps(g):
    x, name = g.pick(dtype=g.one_of(I32, I64)), g.one_of("Add", "Mul")
    with g.set_aside():
        g.binary(name, g.binary(name, x, g.one_of(2, -3, 2**30)), g.one_of(3, -1, 2**30))


@motif(0.5)
def extremes(g):
    """Constants whose product overflows, or that are not finite."""
    x = g.pick(lambda x: x.exact, dtype=F32)
    name, big = g.one_of("Mul", "Div"), g.one_of(1e30, 1e-30)
    with g.set_aside():
        y = g.binary(name, g.binary(name, x, big), g.one_of(1 / big, np.inf, np.nan))
        g.binary(g.one_of("Mul", "Add", "Sub"), y, g.one_of(0, 1, y))


@motif(3)
def reduction(g):
    x = g.pick(lambda x: x.rank, dtype=g.one_of(F32, F32, F32, I32))
    name = g.one_of("ReduceSum", "ReduceMax", "ReduceMin", *["ReduceMean"] * 2 * (x.dtype == F32))
    for _ in range(g.one_of(1, 1, 2)):
        need(x.rank)
        axes, keep = g.dice.sample(range(x.rank), g.dice.randint(1, min(x.rank, 3))), g.chance(0.5)
        y = g.reduce(name, x, axes, keep)
        if g.chance(0.35):
            y = g.squeeze(y, *axes) if keep else g.unsqueeze(y, *axes)
        elif name == "ReduceSum" and x.dtype == F32 and x.shape[axes[0]].fixed and g.chance(0.4):
            y = g.binary("Div", y, x.shape[axes[0]].fixed)
        x = y


@motif(2)
def along_an_axis(g):
    x = g.pick(lambda x: x.rank, dtype=F32)
    axis = g.axis(x)
    name = g.one_of("Softmax", "Softmax", "LogSoftmax", "CumSum", *["ArgMax"] * x.exact)
    if name == "ArgMax":
        need(min(x.shape[axis]))
        keep = g.format == "onnx" and g.chance(0.5)
        g.op(name, x, shape=replaced(x.shape, axis, *[1] * keep), dtype=I64, axis=axis, keepdims=int(keep))
    else:
        y = g.op(name, x, axis=g.spelt(axis, x.rank))
        if name == "Softmax" and x.exact and g.chance(0.3):
            g.op("Log", y)


@motif(0.6, only="onnx")
def dropout(g):
    g.op("Dropout", g.pick(dtype=F32))


@motif(0.6)
def variadic(g):
    x = g.pick(dtype=F32)
    g.op(g.one_of("Sum", "Sum", "Max", "Mean"), x, *(g.peer(x) for _ in range(g.one_of(0, 1, 2))))


@motif(2)
def repetition(g):
    """An earlier op again, on the same inputs."""
    calls = [call for call in g.calls if any(call[-1] is scope for scope in g.scopes)]
    need(calls)
    g.ops(*g.dice.choice(calls[-6:])[:-1])


@motif(2)
def edgy_constants(g):
    """For the kernels that fold: halves to round, zeros of both signs, negative dividends."""
    dtype = g.one_of(F32, F32, F64, I32, I64)
    items = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -3, 7, *[np.inf, -np.inf, np.nan] * g.chance(0.5)]
    items = items if dtype.kind == "f" else [0, 1, -1, 7, -7, 2, 100, -128]
    g.op("Identity", g.constant(g.dice.choices(items, k=6), dtype))
    add_motif(g, [unary, casts, casts, integers, selection, constant_chain, two_values, clips, reduction])
