"""Asks the targets about nodes before they are built, for a search that can't take its choices back one by one."""

from collections.abc import Callable

from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.builder import Builder
from graphfold.rewrite.rewriter import Rewriter


class _Rehearsal(Builder):
    """Its nodes read the graph's values, but the graph knows nothing of them."""

    def __init__(self, rw: Rewriter, site: Node) -> None:
        super().__init__(rw.dialect, rw.layout)
        self.rw, self.site = rw, site
        self.built: list[Node] = []

    def insert(self, node: Node) -> None:
        node.graph = self.site.graph
        self.rw.context.inference.update(node)
        self.dialect.complete(node)
        self.built.append(node)

    def supports(self, family: type[Node], dtype: DType | None) -> bool:
        return self.rw.supports(family, dtype)


def would_refuse(rw: Rewriter, old: Node, construct: Callable[[Builder], object]) -> bool:
    """Whether what `construct` builds has a form that a target refuses, and that the old node does not have."""
    construct(rehearsal := _Rehearsal(rw, old))
    refusals = {limit for node in rehearsal.built for limit in rw.audience.refusals(node) if limit.is_local}
    return bool(refusals) and not refusals <= {*rw.audience.refusals(old)}
