"""One node on constants as a graph for TensorFlow."""

from graphfold.formats.document import Document
from graphfold.formats.graphdef import GraphDefDocument
from graphfold.ir.graph import Node, Value
from graphfold.ops.graphdef.types import DTYPES
from graphfold.runtimes.availability import TENSORFLOW
from graphfold.runtimes.folding import Folder


def _extract(document: Document, node: Node, used: list[Value]) -> tuple[bytes, list[str]] | str:
    assert isinstance(document, GraphDefDocument)
    if node.bodies:
        return "it has bodies"
    if any(value.dtype is None or value.dtype.kind == "handle" or value.dtype.bits < 8 for value in used):
        return "its result is of a type that is not folded"
    serialized, (names,) = document.extract([node])
    return serialized, [names[value.index] for value in used]


evaluate = Folder(TENSORFLOW, DTYPES, _extract).evaluate
