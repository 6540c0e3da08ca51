"""A graph under construction, in either format.

Every graph is run in a few *worlds*, which differ in the sizes of the dynamic dims. A `Size` is a
dim's length in each world, so the generator knows every shape without any symbolic reasoning, and
shares none of graphfold's. Ops are named as ONNX names them, and each format's subclass spells them.
"""

import math
import operator
import random
from contextlib import contextmanager, nullcontext

import numpy as np

WORLDS = range(5)
EDGE_WORLD, EMPTY_WORLD, SPECIAL_WORLD = 2, 3, 4
"""In the first, inputs hold 0, 1 and other round numbers. In the second, some dims are 0. The third has NaN and kin."""
_ODD_INPUTS = {EDGE_WORLD: [0, 0, 1, 1, -1, 0.5, -3, 6], SPECIAL_WORLD: [np.nan, np.inf, -np.inf, -0.0, -0.0, 0.0, 1.0]}
MAX_ELEMENTS = 3000
MAX_RANK = 6
F16, F32, F64, I8, U8, I32, I64, BOOL = map(np.dtype, "float16 float32 float64 int8 uint8 int32 int64 bool".split())

_EXACT = set(
    """Abs And ArgMax Cast CastLike Ceil Concat ConstantOfShape DepthToSpace Dropout Equal Expand Flatten Floor Gather
    GatherElements Greater GreaterOrEqual Identity IsNaN Less LessOrEqual Neg Not Or Pad Range Reshape Round Shape Sign
    Size Slice SpaceToDepth Split Squeeze Stack StridedSlice Tile Transpose Trilu Unsqueeze Unstack Where Xor""".split()
)
_STRICT = (_EXACT - {"ArgMax", "Sign", "Where"}) | {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal"}


class UnfitError(Exception):
    """A motif does not fit the graph so far. What it has built stays."""


def need(condition):
    if not condition:
        raise UnfitError


class Size(tuple):
    @staticmethod
    def of(size):
        return size if isinstance(size, Size) else Size([int(size)] * len(WORLDS))

    @property
    def fixed(self):
        """The length, if it is the same in every world."""
        return self[0] if len(set(self)) == 1 else None

    def map(self, function, *others):
        return Size(map(function, self, *map(Size.of, others)))

    def __add__(self, other):
        return self.map(operator.add, other)

    def __mul__(self, other):
        return self.map(operator.mul, other)


ONE = Size.of(1)
DYNAMIC = [Size(s) for s in [(2, 1, 3, 0, 2), (3, 1, 2, 2, 3), (4, 2, 1, 0, 4), (1, 1, 3, 1, 2), (6, 4, 7, 5, 6)]]


def product(sizes):
    return math.prod(sizes, start=ONE)


def broadcast(*shapes):
    try:
        worlds = [np.broadcast_shapes(*([size[w] for size in shape] for shape in shapes)) for w in WORLDS]
    except ValueError:
        raise UnfitError from None
    return [Size(sizes) for sizes in zip(*worlds, strict=True)]


class Value:
    def __init__(self, ref, dtype, shape, *, exact=True, strict=True):
        self.ref, self.dtype, self.shape = ref, np.dtype(dtype), [Size.of(size) for size in shape]
        self.rank = len(self.shape)
        self.exact = exact
        """No rewrite may change it by as much as a bit, so it is safe to compare, round or divide by."""
        self.strict = strict
        """Runtimes agree on where it is NaN, infinite or -0."""
        self.stands_alone = False
        """Each element is compared at its own size, in every world, and sets no scale for other values."""
        self.holds = None
        """For one integer that is computed from shapes, what it is in each world."""
        self.is_read = False

    def shape_in(self, world):
        return tuple(size[world] for size in self.shape)

    def is_like(self, other):
        return (self.dtype, self.shape) == (other.dtype, other.shape)


class Sketch:
    format = ""
    channel_axis = 1
    index = I64

    def __init__(self, seed):
        self.seed, self.dice = seed, random.Random(seed)
        self.dynamic_share = self.dice.choice([0, 0.2, 0.4, 0.7])
        self.has_large_weights = self.chance(0.25)
        self.inputs = {}
        self.scopes = [[]]
        """The values that may be read, outermost graph first."""
        self.exposed = []
        """Outputs that other nodes may read too."""
        self.calls = []
        """Every op so far, for a motif that repeats one."""

    def building(self):
        return nullcontext()

    def may_stray(self, x):
        """Whether the runtime may rightly give x another shape than the one foreseen here."""
        return False

    # Chance

    def chance(self, probability):
        return self.dice.random() < probability

    def one_of(self, *choices):
        return self.dice.choice(choices)

    def near(self, number):
        """Now and then not the number that a pattern calls for."""
        return number * self.one_of(1.05, -1, 2) if self.chance(0.04) else number

    def axis(self, x, where=lambda size: True):
        axes = [axis for axis, size in enumerate(x.shape) if where(size)]
        need(axes)
        return self.dice.choice(axes)

    def spelt(self, axis, rank):
        return axis - rank if self.chance(0.3) else axis

    def some_shape(self, rank=None):
        rank = self.one_of(0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5) if rank is None else rank
        sizes = (1, 1, 2, 2, 3, 4, 4, 6) if rank < 5 else (1, 2, 3)
        return [self.one_of(*DYNAMIC) if self.chance(self.dynamic_share) else self.one_of(*sizes) for _ in range(rank)]

    def array(self, dtype, shape, *, positive=False):
        rng, dtype = np.random.default_rng([self.dice.getrandbits(32), len(self.calls)]), np.dtype(dtype)
        if dtype.kind == "f":
            return np.asarray(rng.uniform(0.5, 2, shape) * (1 if positive else rng.choice([-1, 1], shape)), dtype)
        low = 1 if positive else 0 if dtype.kind in "ub" else -4
        return np.asarray(rng.integers(low, 2 if dtype == BOOL else 5, shape), dtype)

    # Values

    @property
    def visible(self):
        return [value for scope in self.scopes for value in scope]

    def pick(self, where=lambda x: True, *, dtype=None, rank=None):
        """Mostly the latest value that fits, so that motifs form chains. If none does, a new one."""
        fits = [x for x in self.visible if dtype in (None, x.dtype) and rank in (None, x.rank) and where(x)]
        if fits and self.chance(0.95):
            return fits[-1] if self.chance(0.75) else self.dice.choice(fits)
        for _ in range(8):
            kind = self.one_of(F32, F32, F32, F32, F32, F32, F64, I32, I64) if dtype is None else dtype
            if where(wish := Value(None, kind, self.some_shape(rank))):
                return self.source(wish.dtype, wish.shape)
        raise UnfitError

    def source(self, dtype, shape):
        """A new input, or now and then a constant, on which everything that follows is folded."""
        value = Value(None, dtype, shape)
        need(max(product(value.shape)) <= MAX_ELEMENTS)
        sizes = [size.fixed for size in value.shape]
        if None not in sizes and (len(self.scopes) > 1 or self.chance(0.12)):
            value = self.constant(self.array(dtype, sizes))
        else:
            need(len(self.scopes) == 1)
            name = f"x{len(self.inputs)}"
            value.ref, self.inputs[name] = self._input(name, value), value
        self.scopes[-1].append(value)
        return value

    def peer(self, x):
        """Another value of the same type and shape."""
        alike = [other for other in self.visible if other.is_like(x) and other is not x]
        if len(self.scopes) > 1 or (alike and self.chance(0.7)):
            return self.dice.choice(alike or [x])
        return self.source(x.dtype, x.shape)

    def constant(self, content, dtype=None):
        array = np.asarray(content, dtype)
        return Value(self._constant(array), array.dtype, array.shape)

    def op(self, name, *inputs, shape=None, dtype=None, **attrs):
        """One node with one output, by default of the first input's type and shape."""
        return self.ops(name, inputs, [inputs[0].shape if shape is None else shape], dtype, attrs)[0]

    def ops(self, name, inputs, shapes, dtype, attrs):
        given = [x for x in inputs if x is not None]
        dtype = given[0].dtype if dtype is None else dtype
        is_exact = all(x.exact for x in given) and (name in _EXACT or dtype.kind != "f") and dtype != F16
        is_strict = all(x.strict for x in given) and (name in _STRICT or all(x.dtype.kind != "f" for x in given))
        is_strict &= not (name.startswith("Cast") and given[0].dtype.kind == "f" and dtype.kind in "iu")
        results = [Value(None, dtype, shape, exact=is_exact, strict=is_strict) for shape in shapes]
        if name in ("Shape", "Size"):
            results[0].exact = results[0].strict = True
        need(all(x.rank <= MAX_RANK and max(product(x.shape)) <= MAX_ELEMENTS for x in results))
        need(all(min(size) >= 0 for x in results for size in x.shape))
        self.calls.append((name, inputs, shapes, dtype, attrs, self.scopes[-1]))
        return self.adopt(results, self._node(name, inputs, results, dict(attrs)), given)

    def adopt(self, results, refs, read):
        for x in read:
            x.is_read = True
        for result, ref in zip(results, refs, strict=True):
            result.ref = ref
            self.scopes[-1].append(result)
            if len(self.scopes) == 1 and self.chance(0.03):
                self.exposed.append(result)
        return results

    @contextmanager
    def scope(self, parameters=(), *, closed=False):
        """A nested graph. A closed one, such as a function, can't read the values around it."""
        outer = self.scopes
        self.scopes = [*([[]] if closed else outer), list(parameters)]
        try:
            yield
        finally:
            self.scopes = outer

    @contextmanager
    def set_aside(self):
        """What is built here is not built upon, since it is too large or small for any tolerance to fit."""
        values, calls = len(self.scopes[-1]), len(self.calls)
        try:
            yield
        finally:
            self.exposed += [x for x in self.scopes[0][values:] if not x.is_read and len(self.scopes) == 1]
            del self.scopes[-1][values:], self.calls[calls:]

    @contextmanager
    def exactly(self):
        """For ops on which all runtimes agree to the bit. Only what is put into the list that it gives is kept."""
        need(len(self.scopes) == 1)
        values, calls, exposed, results = len(self.scopes[0]), len(self.calls), len(self.exposed), []
        try:
            yield results
        finally:
            del self.scopes[0][values:], self.calls[calls:], self.exposed[exposed:]
        for x in results:
            x.stands_alone = True
            self.exposed.append(x)

    @property
    def outputs(self):
        ends = [x for x in self.scopes[0] if not x.is_read and x not in self.inputs.values()]
        return list(dict.fromkeys([*ends, *self.exposed]))

    def feed(self, world):
        feed = {}
        for name, x in self.inputs.items():
            rng, shape = np.random.default_rng([world, *name.encode()]), x.shape_in(world)
            if x.dtype.kind == "f":
                array = rng.standard_normal(shape)
                if world in _ODD_INPUTS:
                    array = np.where(rng.random(shape) < 0.5, rng.choice(_ODD_INPUTS[world], shape), array)
            elif x.dtype == BOOL:
                array = rng.random(shape) < 0.5
            else:
                array = rng.integers(0 if x.dtype.kind == "u" or not shape else -5, 6 if shape else 4, shape)
            feed[name] = np.asarray(array, x.dtype)
        return feed

    # Shorthand for the commonest ops

    def binary(self, name, a, b, **attrs):
        """Either operand may be a number or an array."""
        dtype = (a if isinstance(a, Value) else b).dtype
        a, b = (x if isinstance(x, Value) else self.constant(x, dtype) for x in (a, b))
        if name in ("Add", "Mul", "Min", "Max", "And", "Or", "Equal") and self.chance(0.3):
            a, b = b, a
        is_test = name.startswith(("Equal", "Less", "Greater"))
        return self.op(name, a, b, shape=broadcast(a.shape, b.shape), dtype=BOOL if is_test else dtype, **attrs)

    def where(self, condition, a, b):
        return self.op("Where", condition, a, b, shape=broadcast(condition.shape, a.shape, b.shape), dtype=a.dtype)

    def cast(self, x, dtype):
        return self.op("Cast", x, dtype=dtype)

    def transpose(self, x, perm):
        return self.op("Transpose", x, shape=[x.shape[axis] for axis in perm], perm=list(perm))

    def unsqueeze(self, x, *axes):
        sizes, rank = iter(x.shape), x.rank + len(axes)
        shape = [ONE if axis in axes else next(sizes) for axis in range(rank)]
        return self.op("Unsqueeze", x, shape=shape, axes=[self.spelt(axis, rank) for axis in axes])

    def squeeze(self, x, *axes):
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        return self.op("Squeeze", x, shape=shape, axes=[self.spelt(axis, x.rank) for axis in axes])

    def concat(self, parts, axis):
        total = sum((x.shape[axis] for x in parts), start=Size.of(0))
        shape = replaced(parts[0].shape, axis, total)
        return self.op("Concat", *parts, shape=shape, axis=self.spelt(axis, len(shape)))

    def slice(self, x, *cuts):
        """Each cut is (axis, start, stop, step)."""
        shape = list(x.shape)
        for axis, *cut in cuts:
            need(cut[2] > 0 or cut[0] >= -1)  # Runtimes disagree on a start before the beginning.
            shape[axis] = shape[axis].map(lambda length, cut=cut: len(range(length)[slice(*cut)]))
        return self.op("Slice", x, shape=shape, cuts=cuts)

    def gather(self, x, indices, axis):
        indices = indices if isinstance(indices, Value) else self.constant(indices, self.index)
        return self.op("Gather", x, indices, shape=replaced(x.shape, axis, *indices.shape), axis=axis)

    def reduce(self, name, x, axes, keep):
        shape = [ONE if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
        return self.op(name, x, shape=shape, axes=[self.spelt(axis, x.rank) for axis in axes], keepdims=int(keep))

    def shape_of(self, x):
        return self.op("Shape", x, shape=[x.rank], dtype=self.index)

    def size_of(self, size):
        """A vector of one element that holds this size, read off some value that has it."""
        places = [(x, axis) for x in self.visible for axis, own in enumerate(x.shape) if own == size]
        need(places)
        x, axis = places[-1] if self.chance(0.7) else self.dice.choice(places)
        shape, way = self.shape_of(x), self.dice.random()
        if way < 0.5:
            result = self.unsqueeze(self.gather(shape, axis, 0), 0)
        else:
            result = self.gather(shape, [axis], 0) if way < 0.7 else self.slice(shape, (0, axis, axis + 1, 1))
        if self.chance(0.1):
            result = self.cast(self.cast(result, self.one_of(I32, I64, F32)), self.index)
        result.holds = size
        return result

    def sizes(self, items):
        """A vector of numbers, of `Size`s and of vectors of one element."""
        items = [x.fixed if isinstance(x, Size) and x.fixed is not None and self.chance(0.9) else x for x in items]
        if all(isinstance(item, int) for item in items):
            return self.constant(items, self.index)
        parts = [
            self.size_of(x) if isinstance(x, Size) else x if isinstance(x, Value) else self.constant([x], self.index)
            for x in items
        ]
        return self.concat(parts, 0)

    def reshape(self, x, shape, target=None):
        """`target` is how each size is computed, if not by reading it off a value."""
        shape = [Size.of(size) for size in shape]
        target = list(target or shape)
        for axis, size in enumerate(shape):
            if self.format == "onnx" and axis < x.rank and x.shape[axis] == size and self.chance(0.25):
                target[axis] = 0
        known = {size for value in self.visible for size in value.shape}
        open_axes = [i for i, s in enumerate(target) if isinstance(s, Size) and s.fixed is None and s not in known]
        if open_axes or (shape and self.chance(0.4)):
            target[(open_axes or [self.dice.randrange(len(shape))])[0]] = -1
        is_literal = not any(isinstance(size, int) and size < 1 for size in target)
        return self.op("Reshape", x, self.sizes(target), shape=shape, is_literal=is_literal)

    def per_channel(self, x, axis, *, positive=False):
        """An array that varies along one axis of x."""
        count = x.shape[axis].fixed or 1
        shape = [count, *[1] * (x.rank - 1 - axis % x.rank)]
        return self.array(x.dtype, [1] * (x.rank - len(shape)) * self.chance(0.3) + shape, positive=positive)


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *map(Size.of, sizes), *shape[axis + 1 :]]


MOTIFS = []


def motif(weight=1.0, only=None):
    """Register a function that adds a few nodes to a sketch, with how often it is chosen."""

    def register(function):
        MOTIFS.append((function, weight, only))
        return function

    return register


def add_motif(g, among=None):
    fitting = [entry for entry in MOTIFS if entry[2] in (None, g.format)]
    function = g.dice.choice(among) if among else g.dice.choices(fitting, [entry[1] for entry in fitting])[0][0]
    try:
        function(g)
    except UnfitError:
        return
