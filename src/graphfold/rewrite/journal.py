"""The record of what was changed, and of what was left alone and why."""

from typing import Literal, NamedTuple

from graphfold.ir.graph import Graph, Node, Value
from graphfold.targets.target import Limit

type Cause = Literal["cap", "target", "rule"]
"""What stopped a change: a cap on its cost, a target's limits, or a condition of the rule's own."""


class Change(NamedTuple):
    rule: str
    site: Node
    """The node that the rule started from."""
    removed: list[Node]
    added: list[Node]
    replaced: list[tuple[Value, Value]]
    """Each old value with the one that its readers now read."""


class Journal:
    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.declined: dict[tuple[Node, str], str] = {}
        """Reasons by node and rule. Those of nodes that are no longer alive are out of date."""
        self.causes: dict[tuple[Node, str], Cause] = {}
        self.surveyed: set[Graph] = set()
        self.lacked: dict[Node, list[Limit]] = {}
        """What the named targets refuse in the model as it was read."""
