"""Evaluates nodes on constants in TensorFlow."""

from collections.abc import Sequence

from graphfold.formats.document import Document
from graphfold.formats.graphdef import GraphDefDocument
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node
from graphfold.runtimes.availability import TENSORFLOW
from graphfold.runtimes.sessions import RunError

type Outcome = Sequence[Array | None] | str


def evaluate(document: Document, nodes: Sequence[Node]) -> Sequence[Outcome]:
    assert isinstance(document, GraphDefDocument)
    batch = [node for node in nodes if _gives_arrays(node)]
    outcomes = dict(zip(batch, _run(document, batch), strict=True)) if batch else {}
    return [outcomes.get(node, "its result is of a type that is not folded") for node in nodes]


def _gives_arrays(node: Node) -> bool:
    return all(value.dtype is not None and value.dtype.kind != "handle" for value in node.outputs)


def _run(document: GraphDefDocument, nodes: Sequence[Node]) -> list[Outcome]:
    try:
        from graphfold.runtimes.graphdef_session import GraphDefSession
    except Exception as error:
        return [TENSORFLOW.lack(error)] * len(nodes)
    serialized, names = document.extract(nodes)
    try:
        results = GraphDefSession(serialized).run({}, [name for outputs in names for name in outputs])
    except RunError as error:
        if len(nodes) == 1:
            return [f"TensorFlow does not run it: {error}"]
        half = len(nodes) // 2
        return _run(document, nodes[:half]) + _run(document, nodes[half:])
    return [[results[name] for name in outputs] for outputs in names]
