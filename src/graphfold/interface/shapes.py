"""--input-shape: narrows what the inputs' shapes may be."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.interface.names import input_named
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Value
from graphfold.options import Options
from graphfold.options.forms import WishedShape
from graphfold.rewrite.context import Context
from graphfold.runtimes.adapter import Adapter

if TYPE_CHECKING:
    from graphfold.runtimes.inputs import Slot


def change(document: Document, context: Context, options: Options) -> None:
    narrow_shapes(document, options.input_shape)


class Adapted(Adapter):
    def __init__(self, original: Document, options: Options) -> None:
        self._shapes = {input_named(original, name).output.name: shape for name, shape in options.input_shape.items()}
        self.reshaped = self._shapes.keys()

    def restrict(self, slot: Slot) -> None:
        if slot.name in self._shapes:
            slot.narrow(self._shapes[slot.name])


def narrow_shapes(document: Document, shapes: Mapping[str, WishedShape]) -> None:
    named: dict[str, Dim] = {}
    for name, wished in shapes.items():
        node = input_named(document, name)
        value = node.output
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
