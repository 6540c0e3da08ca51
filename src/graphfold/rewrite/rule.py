"""Rules: short functions, each registered for the families that it starts from.

A rule checks first and builds last. It returns what replaces the node's outputs, or None to
decline. Its name is the function's, and the first line of its docstring states the identity.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from graphfold.ir.graph import Node, Value

if TYPE_CHECKING:
    from graphfold.rewrite.rewriter import Rewriter

type Replacement = Value | Sequence[Value | None] | None
"""A value for the first output, or one for each output, with None for any that stays."""


class Rule(NamedTuple):
    name: str
    group: str
    """The pass that it is part of: the module or package that holds it."""
    identity: str
    families: tuple[type[Node], ...]
    """Empty for a rule that looks at the whole graph."""
    function: Callable[..., Replacement]
    reading: tuple[type[Node], ...] = ()
    early: bool = False
    late: bool = False


def rule(
    *families: type[Node], reading: type[Node] | tuple[type[Node], ...] = (), early: bool = False, late: bool = False
) -> Callable[[Callable[[Any, Rewriter], Replacement]], Rule]:
    """Make a rule for nodes of these families.

    With `reading`, it can only fire where an input comes from one of those families, and other nodes
    are spared the call. An `early` rule also gets a first sweep from the outputs back, because what
    it makes dead need not be looked at. A `late` rule waits for the second round, because its result
    hides what other rules look for.
    """
    producers = reading if isinstance(reading, tuple) else (reading,)
    return lambda function: Rule(*_describe(function), families, function, producers, early, late)


def graph_rule(function: Callable[[Rewriter], None]) -> Rule:
    """Make a rule that weighs choices across the graph. It runs whenever the local rules are done."""
    return Rule(*_describe(function), (), function)


def _describe(function: Callable[..., Replacement]) -> tuple[str, str, str]:
    _, found, inside = function.__module__.partition(".passes.")
    group = inside.partition(".")[0].replace("_", "-") if found else "custom"
    return function.__name__.replace("_", "-"), group, (function.__doc__ or "").strip().partition("\n")[0]
