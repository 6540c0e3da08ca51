"""--keep: exempts nodes from every rewrite."""

from graphfold.errors import unknown_name
from graphfold.formats.document import Document
from graphfold.options import Options
from graphfold.rewrite.context import Context


def change(document: Document, context: Context, options: Options) -> None:
    """A node is known by its own name, and by those of its outputs."""
    nodes = [node for graph in document.model.graphs for node in graph.walk()]
    for name in options.keep:
        tensor = document.dialect.tensor_name(name)
        named = [node for node in nodes if name == node.name or any(tensor == value.name for value in node.outputs)]
        if not named:
            raise unknown_name("node", name, (node.label for node in nodes))
        for node in named:
            node.keep = True
