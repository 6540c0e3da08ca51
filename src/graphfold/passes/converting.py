"""The start of a conversion of the whole model that an option asks for, and that no target can refuse."""

from graphfold.ir.graph import Graph
from graphfold.passes.control.calls import inline_all
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter


def prepared(context: Context, rule: str, *, inlines: bool = False) -> list[Rewriter]:
    """A Rewriter for the main graph and for each function, all inferred."""

    def rewriter(graph: Graph) -> Rewriter:
        context.inference.infer_graph(graph)
        rw = Rewriter(graph, context)
        rw.rule = rule
        return rw

    main = rewriter(context.model.graph)
    if inlines:
        inline_all(main)
    return [main, *map(rewriter, context.model.functions.values())]
