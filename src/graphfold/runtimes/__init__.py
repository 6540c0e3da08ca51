"""Running models in ONNX Runtime or TensorFlow, each imported only when it is needed."""

from collections.abc import Sequence
from importlib import import_module

from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node
from graphfold.ops.dialect import Evaluator


def evaluator(document: Document) -> Evaluator:
    def evaluate(nodes: Sequence[Node]) -> Sequence[Sequence[Array | None] | str]:
        module = import_module(f"{__name__}.{document.dialect.name}_folding")
        return module.evaluate(document, nodes)  # type: ignore[no-any-return]

    return evaluate
