"""--input-type: takes an input in another type.

A Cast gives it its old one. Where that only widens integers, the Cast moves on towards the readers that don't need it.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.interface.editing import editor, prepare
from graphfold.interface.names import input_named
from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Input, Node, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.selecting import Gather
from graphfold.ops.op import Op
from graphfold.options import Options
from graphfold.passes.analysis.ranges import Interval, Ranges
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter
from graphfold.runtimes.adapter import Adapter, Feed, Run

if TYPE_CHECKING:
    from graphfold.runtimes.inputs import Slot

_CHOOSING = ew.Identity, ew.Minimum, ew.Maximum, ew.Clip, ew.Where, ew.Predicate
"""These give the same in any type that holds their operands."""
_ARITHMETIC = ew.Add, ew.Sub, ew.Mul, ew.Neg, ew.Abs
"""So do these, if it holds their result too."""


def change(document: Document, context: Context, options: Options) -> None:
    if context.model.functions:
        prepare(document, context, options, ["control"])
    context.inference.infer_graph(context.model.graph)
    widened: dict[DType, list[Value]] = {}
    for name, dtype in options.input_type.items():
        node = input_named(document, name)
        if (old := node.output.dtype) is not dtype:
            as_before = _retype(editor(context), node, dtype)
            if old is not None and old.is_integer and dtype.is_integer and dtypes.holds_all(old, dtype):
                widened.setdefault(dtype, []).append(as_before)
    for dtype, values in widened.items():
        _Narrowing(editor(context, is_checked=True), dtype).push(values)


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        inputs = {input_named(original, name).output: dtype for name, dtype in options.input_type.items()}
        self._old = {value.name: value.dtype or dtype for value, dtype in inputs.items()}
        self._new = {value.name: dtype for value, dtype in inputs.items()}

    def restrict(self, slot: Slot) -> None:
        """Values are made up in the type that holds fewer, and indices stay whole."""
        new = self._new.get(slot.name, slot.dtype)
        if not dtypes.holds_all(new, slot.dtype) and (slot.dtype.is_float or not new.is_float):
            slot.dtype = new

    def as_asked(self, original: Run) -> Run:
        return lambda feed: original(_converted(_converted(feed, self._new), self._old))

    def as_before(self, candidate: Run) -> Run:
        return lambda feed: candidate(_converted(feed, self._new))


def _converted(feed: Feed, types: dict[str | None, DType]) -> Feed:
    with np.errstate(all="ignore"):
        return {name: array.astype(types[name].numpy) if name in types else array for name, array in feed.items()}


def _retype(rw: Rewriter, node: Input, dtype: DType) -> Value:
    """Change the input in place, and return the value that stands for it as it was."""
    value, old = node.output, node.output.dtype
    if old is None or not (old.is_float or old.is_integer or old is dtypes.BOOL):
        raise OptionError(f"input {value.name!r} does not hold real numbers, so it can't be taken as {dtype}")
    if node.default is not None or node.inputs:
        raise OptionError(f"input {value.name!r} has a default value, so it can't have another type")
    if value.is_output and value.name in node.graph.output_names:
        raise OptionError(f"{value.name!r} is an output too, so it can't have another type as an input")
    readers = [(reader, slot) for reader, slots in value.uses.items() for slot in slots]
    rw.site = node
    rw.assign(value, dtype=dtype, entries=None)
    rw.assign(node, attrs={**node.attrs, "dtype": dtype}, edited=True)
    cast = rw.make(Cast, value, to=old)
    for reader, slot in readers:
        rw.set_input(reader, slot, cast)
    rw.commit()
    return cast


class _Narrowing:
    def __init__(self, rw: Rewriter, dtype: DType) -> None:
        self.rw, self.dtype, self.ranges = rw, dtype, Ranges()

    def push(self, casts: Iterable[Value]) -> None:
        """Narrow each node that lies on a way from these Casts to a reader that ends the need for one."""
        narrow, reached = set(casts), dict[Op, list[int]]()
        for node in self.rw.nodes():
            if isinstance(node, Op) and not narrow.isdisjoint(node.inputs) and (slots := self._slots(node, narrow)):
                reached[node] = slots
                narrow.update(() if _is_end(node, slots) else node.outputs)
        useful = set[Node]()
        for node, slots in reversed(reached.items()):
            if _is_end(node, slots) or any(reader in useful for value in node.outputs for reader in value.uses):
                useful.add(node)
        for node, slots in reached.items():
            if node in useful:
                self._rebuild(node, slots)

    def _slots(self, node: Op, narrow: set[Value]) -> list[int]:
        """The inputs that it can take in the narrow type, which it takes all together or not at all."""
        if isinstance(node, Gather) and node.x not in narrow:
            return [1] if node.indices in narrow and self.dtype is dtypes.INT32 else []
        if isinstance(node, (Gather, Measure, Cast)):
            return [0] if node.x in narrow else []
        if not (
            node.moves_data
            or isinstance(node, _CHOOSING)
            or (isinstance(node, _ARITHMETIC) and self._fits(node.output))
        ):
            return []
        places = range(len(node.inputs))
        slots = list(places if isinstance(node, ew.Elementwise) else places[node.data_slots])
        slots = [slot for slot in slots if node.inputs[slot].dtype not in (None, dtypes.BOOL)]
        values = [node.inputs[slot] for slot in slots]
        return slots if all(x in narrow or (x.is_small_constant and self._fits(x)) for x in values) else []

    def _fits(self, value: Value) -> bool:
        is_whole = value.dtype is not None and value.dtype.is_integer
        return is_whole and self.ranges.of(value).lies_in(Interval.of_type(self.dtype))

    def _rebuild(self, node: Op, slots: list[int]) -> None:
        rw, inputs = self.rw, list(node.inputs)
        sources = {
            slot: cast.x for slot in slots if (cast := inputs[slot].made_by(Cast)) and cast.x.dtype is self.dtype
        }
        if any(slot not in sources and inputs[slot].tensor is None for slot in slots):  # A target refused the way here.
            return
        if self.dtype is not dtypes.INT32 and not isinstance(node, Cast) and not rw.supports(type(node), self.dtype):
            return  # No target lists all that it lacks for the rarer types.
        rw.site = node
        for slot in slots:
            inputs[slot] = sources.get(slot) or rw.constant(np.asarray(inputs[slot].array).astype(self.dtype.numpy))
        for old, new in zip(node.outputs, rw.clone(node, inputs).outputs, strict=True):
            rw.replace(old, new if old.dtype is None or new.dtype is old.dtype else rw.make(Cast, new, to=old.dtype))
        rw.commit()


def _is_end(node: Node, slots: list[int]) -> bool:
    """Whether its result has the same type as before."""
    return isinstance(node, (Measure, Cast, ew.Predicate)) or (isinstance(node, Gather) and slots == [1])
