"""Rules: short functions, each registered for the families that it starts from.

A rule checks first and builds last. It returns what replaces the node's outputs, or None to
decline. Its name is the function's, and the first line of its docstring states the identity.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from graphfold.ir.graph import Node, Value
from graphfold.rewrite.phases import Phase

if TYPE_CHECKING:
    from graphfold.rewrite.rewriter import Rewriter

type Replacement = Value | Sequence[Value | None] | None
"""A value for the first output, or one for each output, with None for any that stays."""


class Cue(Enum):
    """What a node must have for a rule on every op to be worth a call."""

    NOTHING = auto()
    CONSTANT_INPUTS = auto()
    SHARED_INPUTS = auto()
    KNOWN_ENTRIES = auto()


class Rule(NamedTuple):
    name: str
    identity: str
    families: tuple[type[Node], ...]
    """Empty for a rule that looks at the whole graph."""
    function: Callable[..., Replacement]
    reading: tuple[type[Node], ...] = ()
    phase: Phase = Phase.SIMPLIFY
    cue: Cue = Cue.NOTHING
    group: str = "custom"
    """The pass that it is part of, which the table of passes fills in."""


def rule(
    *families: type[Node],
    reading: type[Node] | tuple[type[Node], ...] = (),
    phase: Phase = Phase.SIMPLIFY,
    cue: Cue = Cue.NOTHING,
) -> Callable[[Callable[[Any, Rewriter], Replacement]], Rule]:
    """Make a rule for nodes of these families.

    With `reading`, it can only fire where an input comes from one of those families, and other nodes
    are spared the call.
    """
    producers = reading if isinstance(reading, tuple) else (reading,)
    return lambda function: Rule(*_describe(function), families, function, producers, phase, cue)


def graph_rule(function: Callable[[Rewriter], None]) -> Rule:
    """Make a rule that weighs choices across the graph. It runs whenever the local rules are done."""
    return Rule(*_describe(function), (), function)


def graph_rule_in(phase: Phase) -> Callable[[Callable[[Rewriter], None]], Rule]:
    return lambda function: graph_rule(function)._replace(phase=phase)


def _describe(function: Callable[..., Replacement]) -> tuple[str, str]:
    return function.__name__.replace("_", "-"), (function.__doc__ or "").strip().partition("\n")[0]
