"""What a graph says about its inputs, and seeded contents that respect it."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import islice

import numpy as np

from graphfold.ir import dtypes, order
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Elementwise, Identity, Predicate
from graphfold.ops.families.reshaping import Reshape
from graphfold.ops.families.selecting import Concat, Gather
from graphfold.ops.op import Op

type Axis = int | str
"""A size, or the name of a dynamic one."""

_NEARBY, _FEW = 200, 8
_NO_NAMES = ("", "?", "None", "-1")
"""Exporters write these for dims that have nothing to do with each other."""
_SMALL_INTEGERS = 8
_WORDS = np.array(["a", "b", "the", "graph", "fold", "1", "2"], object)


class Style(Enum):
    """Ranges of values, in the order in which they are tried until the outputs show something."""

    WIDE = "floats of both signs"
    POSITIVE = "floats and integers from 0 to 1"
    NEUTRAL = "ones for integers and for scalars, such as a keep probability"
    PIXELS = "floats up to 255, and zeros for integers and for short vectors, such as thresholds"


class Slot:
    """One input that a feed fills."""

    def __init__(self, value: Value, dtype: DType) -> None:
        self.name, self.dtype = value.name or "", dtype
        self.shape: list[Axis] | None = None
        if value.shape is not None:
            self.narrow([size if isinstance(size, int) else size.label for size in value.shape])
        elif _is_rate(value):
            self.shape = []
        self.is_mask = "mask" in self.name.lower()
        self.default = default_of(value)
        copies = list(islice(_downstream(value, through_any_op=False), _NEARBY))
        self.limit = min(_table_sizes(copies), default=None)
        """If its elements are indices, such as token ids, the size of the smallest table that they index."""
        self.pivots = _pivots(copies)
        """The constants that it is compared with."""
        self.choices = _choices(value, dtype, copies, self.pivots)
        """If it is a flag, the values that lead the graph different ways."""
        self.likely_sizes = list(dict.fromkeys([*_reshaped_sizes(copies), *_weight_sizes(value)]))[:8]
        joined = set(_joined_sizes(copies))
        self._joined = [axis for axis, size in enumerate(value.shape or ()) if size in joined]

    @property
    def joined_axes(self) -> list[Axis]:
        """The dims along which it is joined to something else, as a cache is."""
        return [self.shape[axis] for axis in self._joined if self.shape]

    def narrow(self, stated: Sequence[Axis | None]) -> None:
        """Take on what is stated of the dims that are still dynamic."""
        own = [f"{self.name}[{axis}]" for axis in range(len(stated))] if self.shape is None else self.shape
        if len(own) == len(stated):
            pairs = zip(own, stated, strict=True)
            self.shape = [old if isinstance(old, int) or new is None or new in _NO_NAMES else new for old, new in pairs]

    def fill(self, shape: Sequence[int], style: Style, choice: int, rng: np.random.Generator) -> Array:
        if self.choices:
            content = np.full(shape, self.choices[choice % len(self.choices)])
        elif self.is_mask and shape and self.dtype is not dtypes.STRING:
            content = np.ones(shape)
            content.reshape(-1)[content.size - shape[-1] // 4 :] = 0
        elif self.dtype is dtypes.STRING:
            content = rng.choice(_WORDS, shape)
        elif self.dtype is dtypes.BOOL:
            content = rng.random(shape) < 0.5
        elif self.dtype.is_integer:
            content = self._integers(shape, style, rng)
        elif self.dtype.kind == "complex":
            content = _floats(shape, style, rng) + 1j * _floats(shape, style, rng)
        else:
            content = _floats(shape, style, rng)
        return np.asarray(content, self.dtype.numpy)

    def overridden(self) -> Array:
        """Something near the default, which a model that took it for a constant would ignore."""
        assert self.default is not None
        array = self.default.array
        assert array is not None
        if self.dtype is dtypes.BOOL:
            return np.asarray(~array)
        if self.dtype.is_float:
            return np.asarray(array * 1.25 + 0.125, array.dtype)
        return np.asarray(array + 1, array.dtype) if self.dtype.is_integer and array.size == 1 else array

    def _integers(self, shape: Sequence[int], style: Style, rng: np.random.Generator) -> Array:
        if style is not Style.WIDE:
            low, high = {Style.POSITIVE: (0, 2), Style.NEUTRAL: (1, 2), Style.PIXELS: (0, 1)}[style]
        elif self.limit is not None:
            low, high = 0, min(self.limit, 2 ** (self.dtype.bits - 1))
        elif self.dtype.bits == 8:
            low, high = (0, 256) if self.dtype.kind == "uint" else (-128, 128)
        else:
            low, high = 1, _SMALL_INTEGERS
        return rng.integers(low, high, shape)


def _floats(shape: Sequence[int], style: Style, rng: np.random.Generator) -> Array:
    if not shape:  # A rate or a factor, which a loop may multiply by until it is small enough.
        return np.ones(()) if style is Style.NEUTRAL else np.asarray(rng.uniform(0.5, 0.75))
    if style is Style.PIXELS:
        return rng.uniform(0, 255, shape) * (len(shape) > 1)
    return rng.uniform(0.01, 1, shape) if style is Style.POSITIVE else rng.standard_normal(shape)


def inputs_of(graph: Graph) -> dict[str, Value]:
    """The inputs that the graph declares, and those that its outputs need."""
    needed = order.needed([graph.sink])
    values = [*graph.inputs, *(node.output for node in graph.nodes if isinstance(node, Input) and node in needed)]
    return {value.name or "": value for value in values}


def default_of(value: Value) -> Value | None:
    """The constant that an input is when nothing is fed."""
    node = value.producer
    if isinstance(node, Input) and node.default is not None:
        holder = Value(node, 0)
        holder.tensor = node.default
        return holder
    return node.inputs[0] if node.inputs and node.inputs[0].tensor is not None else None


def _downstream(value: Value, *, through_any_op: bool) -> Iterator[Value]:
    """The value and those made from it, nearest first: all of them, or just those that hold its elements."""
    pending, seen = deque([value]), {value}
    while pending:
        value = pending.popleft()
        yield value
        for reader in value.uses:
            if through_any_op or _copies(reader, value):
                pending += (output for output in reader.outputs if output not in seen)
                seen.update(reader.outputs)


def _copies(node: Node, value: Value) -> bool:
    if isinstance(node, Gather):
        return node.x is value
    return isinstance(node, (Cast, Identity)) or (isinstance(node, Op) and node.moves_data and value in node.data)


def _table_sizes(copies: list[Value]) -> Iterator[int]:
    for value in copies:
        for reader in value.uses:
            if isinstance(reader, Gather) and reader.indices is value and reader.x.shape is not None:
                size = None if reader.position is None else reader.x.shape[reader.position]
                if isinstance(size, int) and size > 0:
                    yield size


def _joined_sizes(copies: list[Value]) -> Iterator[Dim]:
    for value in copies:
        for reader in value.uses:
            if isinstance(reader, Concat) and value.shape and value in reader.data and reader.position is not None:
                size = value.shape[reader.position]
                if any(other.shape and other.shape[reader.position] != size for other in reader.data):
                    yield size


def _reshaped_sizes(copies: list[Value]) -> Iterator[int]:
    """What a Reshape makes of each item of a batch: in one dim, or as it stands."""
    for value in copies:
        if value.made_by(Reshape) and (sizes := [size for size in value.shape or () if isinstance(size, int)]):
            yield from filter(None, [math.prod(sizes), *sizes])


def _is_rate(value: Value) -> bool:
    """Only arithmetic reads it, and soon with random numbers: a keep probability."""
    near = list(islice(_downstream(value, through_any_op=True), _FEW))
    if not all(isinstance(reader, Elementwise) for reader in value.uses):
        return False
    operands = [operand for made in near[1:] for operand in made.producer.inputs]
    for _ in range(3):
        operands += [inner for x in operands if isinstance(x.producer, Elementwise) for inner in x.producer.inputs]
    return any(draws(operand.producer) for operand in operands)


def draws(node: Node) -> bool:
    return re.match("Random|Bernoulli|Multinomial|TruncatedNormal", node.op_type) is not None


def _pivots(copies: list[Value]) -> list[float]:
    comparisons = [reader for copy in copies for reader in copy.uses if isinstance(reader, Predicate)]
    return [other.scalar for node in comparisons for other in node.inputs if other.scalar is not None]


def _choices(value: Value, dtype: DType, copies: list[Value], pivots: list[float]) -> list[float]:
    if value.size not in (1, None) or not (dtype is dtypes.BOOL or dtype.is_integer or dtype.is_float):
        return []
    if dtype is dtypes.BOOL:
        return [False, True]
    if value.size is None:
        return []
    if not pivots:
        is_flag = any(copy.dtype is dtypes.BOOL for copy in copies)
        return [1, 0] if is_flag else []
    step = 1 if dtype.is_integer else 0.25
    near = [*pivots, *(pivot + step for pivot in pivots), *(pivot - step for pivot in pivots if pivot >= step)]
    return list(dict.fromkeys(near))


def _weight_sizes(value: Value) -> list[int]:
    """A dim that the file leaves open often has to match one of the first weights."""
    readers = (reader for near in islice(_downstream(value, through_any_op=True), 16) for reader in near.uses)
    shapes = (other.tensor.shape for reader in readers for other in reader.inputs if other.tensor is not None)
    return [size for shape in shapes for size in shape if size]
