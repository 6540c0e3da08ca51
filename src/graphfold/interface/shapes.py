"""--input-shape and --dim: narrow what the inputs' shapes may be."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.interface.names import input_named, inputs_of
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Input, Value
from graphfold.options import Options
from graphfold.options.forms import WishedShape
from graphfold.rewrite.context import Context
from graphfold.runtimes.adapter import Adapter

if TYPE_CHECKING:
    from graphfold.runtimes.inputs import Slot


def change(document: Document, context: Context, options: Options) -> None:
    narrow_shapes(document, wished_shapes(document, options))


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self._shapes = {value.name: shape for value, shape in wished_shapes(original, options).items()}
        self.reshaped = self._shapes.keys()

    def restrict(self, slot: Slot) -> None:
        if slot.name in self._shapes:
            slot.narrow(self._shapes[slot.name])


def wished_shapes(document: Document, options: Options) -> dict[Value, WishedShape]:
    """What the two options ask of each input. --dim knows the file's names, and those that --input-shape gives."""
    shapes = {input_named(document, name).output: shape for name, shape in options.input_shape.items()}
    known: list[str] = []
    for value in [node.output for node in inputs_of(document)] if options.dim else ():
        wished = list(shapes.get(value, [None] * (value.rank or 0)))
        labels = {axis: size.label for axis, size in enumerate(value.shape or ()) if not isinstance(size, int)}
        for axis, wish in enumerate(wished):
            for name in (name for name in (wish, labels.get(axis)) if isinstance(name, str) and name):
                known.append(name)
                if (size := options.dim.get(name)) is not None:
                    if isinstance(wished[axis], int) and wished[axis] != size:
                        raise OptionError(f"dim {axis} of input {value.name!r} can't be {wished[axis]} and also {size}")
                    wished[axis] = size
                    shapes[value] = tuple(wished)
    for name in options.dim:
        if not known:
            raise OptionError(f"--dim {name}: the inputs have no named dims; --input-shape fixes sizes by position")
        if name not in known:
            raise unknown_name("dim", name, known)
    return shapes


def narrow_shapes(document: Document, shapes: Mapping[Value, WishedShape]) -> None:
    named: dict[str, Dim] = {}
    for value, wished in shapes.items():
        node = value.producer
        assert isinstance(node, Input)
        declared = value.shape if value.shape is not None else [document.model.space.dim() for _ in wished]
        if len(declared) != len(wished):
            raise OptionError(f"input {value.name!r} has the shape {list(declared)}, which is not {len(wished)} dims")
        shape: list[Dim] = []
        for axis, (size, wish) in enumerate(zip(declared, wished, strict=True)):
            if isinstance(size, int) and wish not in (size, None):
                raise OptionError(f"dim {axis} of input {value.name!r} is fixed at {size}, so it can't be {wish}")
            if isinstance(wish, str):
                shape.append(named.setdefault(wish, document.model.space.dim(wish)))
            else:
                shape.append(size if wish is None else wish)
        value.shape = tuple(shape)
        if node.default is not None and not fits(node.default.shape, value):
            raise OptionError(f"the default of input {value.name!r} has the shape {list(node.default.shape)}")
        node.edited = document.model.is_edited = True


def fits(shape: Sequence[int], value: Value) -> bool:
    if value.shape is None:
        return True
    sizes = zip(value.shape, shape, strict=False)
    return value.rank == len(shape) and all(size == found for size, found in sizes if isinstance(size, int))
