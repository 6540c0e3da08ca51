"""Keeps each value computed under the same conditions, and after the same effects, as before.

Rules think of values alone. In a graph with control edges or with branches made of plain nodes, a
value also says when it exists, and the Rewriter asks here what a replacement must wait for.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from graphfold.ir.graph import Node, Value

if TYPE_CHECKING:
    from graphfold.rewrite.rewriter import Rewriter


class Gates:
    """For a graph whose nodes all run whenever the graph does, where there is nothing to keep."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw

    def refresh(self, nodes: Sequence[Node]) -> None:
        """Look at the whole graph, given in order."""

    def admit(self, node: Node, site: Node) -> None:
        """Make a new node, built for the rule at `site`, able to run there."""

    def stand_in(self, old: Value, new: Value) -> Value:
        """`new`, or a copy of it, that exists exactly when `old` does. `old` itself if there is none."""
        return new

    def rewired(self, node: Node, dropped: Mapping[int, Value]) -> None:
        """The node no longer reads these values at these positions; make it wait for what they did."""

    def settle(self, added: Sequence[Node]) -> None:
        """A change that added these nodes is about to be committed."""

    def suspended(self) -> AbstractContextManager[None]:
        """For a rule that itself sees to when each node runs."""
        return nullcontext()

    def start(self, node: Node, arguments: Sequence[Value]) -> tuple[Sequence[Value], list[Node]]:
        """For a graph that is put in this node's place: its arguments, and what its nodes without any wait for."""
        return arguments, []

    def finish(self, node: Node, results: Sequence[Value | None], effects: Sequence[Node]) -> None:
        """Replace the node by these results, none of which is there before the others and the effects are."""
        self.rw.replace_outputs(node, results)

    def reaches(self, value: Value, site: Node) -> bool:
        """Whether `value` exists whenever `site` runs, so that it may be read there."""
        return value.producer.graph.encloses(site.graph)

    def key(self, node: Node) -> Hashable:
        """What two nodes with the same op and inputs must also share to be the same."""
        return None
