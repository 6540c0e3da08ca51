"""Rules: short functions, each registered for the families that it starts from.

A rule checks first and builds last. It returns what replaces the node's outputs, or None to
decline. Its name is the function's, and the first line of its docstring states the identity.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from graphfold.ir.graph import Node, Value

if TYPE_CHECKING:
    from graphfold.rewrite.rewriter import Rewriter

Replacement = Value | Sequence[Value | None] | None
"""A value for the first output, or one for each output, with None for any that stays."""


class Rule(NamedTuple):
    name: str
    group: str
    """The pass that it is part of: the module or package that holds it."""
    identity: str
    families: tuple[type[Node], ...]
    """Empty for a rule that looks at the whole graph."""
    function: Callable[..., Replacement]
    late: bool = False


def rule(*families: type[Node], late: bool = False) -> Callable[[Callable[[Any, Rewriter], Replacement]], Rule]:
    """Make a rule for nodes of these families.

    A `late` rule waits for the second round, because its result hides what other rules look for.
    """
    return lambda function: _describe(function, families, late)


def graph_rule(function: Callable[[Rewriter], None]) -> Rule:
    """Make a rule that weighs choices across the graph. It runs whenever the local rules are done."""
    return _describe(function, (), late=False)


def _describe(function: Callable[..., Replacement], families: tuple[type[Node], ...], late: bool) -> Rule:
    _, found, inside = function.__module__.partition(".passes.")
    group = inside.partition(".")[0].replace("_", "-") if found else "custom"
    identity = (function.__doc__ or "").strip().partition("\n")[0]
    return Rule(function.__name__.replace("_", "-"), group, identity, families, function, late)
