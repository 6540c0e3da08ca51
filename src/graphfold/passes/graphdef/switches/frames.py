"""A loop of Enter, Merge, Switch and Exit nodes, seen as variables, a condition and a body."""

from typing import NamedTuple

from graphfold.ir.graph import Node, Value
from graphfold.ops.graphdef.flow import Enter, Exit, LoopCond, Merge, NextIteration, Switch
from graphfold.passes.graphdef.switches.conditions import is_effect
from graphfold.rewrite.rewriter import Rewriter


class Variable(NamedTuple):
    enter: Enter
    merge: Merge
    next: NextIteration
    switch: Switch | None
    """None if only the condition reads it."""

    @property
    def exits(self) -> list[Exit]:
        readers = self.switch.outputs[0].uses if self.switch else ()
        return [reader for reader in readers if isinstance(reader, Exit)]

    @property
    def in_body(self) -> Value | None:
        return self.switch.outputs[1] if self.switch else None


class Loop(NamedTuple):
    variables: list[Variable]
    members: list[Node]
    """From its Enter nodes to its Exit nodes, each after those that it reads in the same trip."""


class _Seen(dict[tuple[Node, int], Loop | None]):
    """The last loop that was looked at, by its condition and the number of changes so far."""


def loop_of(condition: LoopCond, rw: Rewriter) -> Loop | None:
    """None if it is not built as TensorFlow builds loops, or if it works on references or has kept parts."""
    seen, key = rw.state(_Seen), (condition, len(rw.context.journal.changes))
    if key not in seen:
        seen.clear()
        seen[key] = _recognize(condition)
    return seen[key]


def _recognize(condition: LoopCond) -> Loop | None:
    switches = list(condition.output.uses)
    if not switches or not all(isinstance(switch, Switch) for switch in switches):
        return None
    exits = [reader for switch in switches for reader in switch.outputs[0].uses]
    if not all(isinstance(reader, Exit) for reader in exits) or _frame_name(switches[0].inputs[0].producer) is None:
        return None
    members = _upstream([*switches, *exits])
    merges = [node for node in members if isinstance(node, Merge) and node.is_in_loop_header]
    by_merge = {switch.inputs[0].producer: switch for switch in switches if isinstance(switch, Switch)}
    first = switches[0].inputs[0].producer
    frame = _frame_name(first)
    variables = []
    for merge in merges:
        if _frame_name(merge) == frame:
            enter, following = sorted((value.producer for value in merge.inputs), key=lambda node: node.feeds_back)[:2]
            if len(merge.inputs) != 2 or not isinstance(enter, Enter) or not isinstance(following, NextIteration):
                return None
            variables.append(Variable(enter, merge, following, by_merge.get(merge)))
    parts = [node for variable in variables for node in (*variable, *variable.exits) if node is not None]
    if sum(variable.switch is not None for variable in variables) != len(switches):
        return None
    if any(node.keep or node.op_type.startswith("Ref") or is_effect(node) for node in parts):
        return None
    if any(v.merge.controls or v.merge.outputs[1].uses or v.enter.is_constant for v in variables):
        return None
    return Loop(variables, members)


def _frame_name(merge: Node) -> str | None:
    enters = (value.producer for value in merge.inputs) if isinstance(merge, Merge) else ()
    return next((node.frame_name for node in enters if isinstance(node, Enter)), None)


def _upstream(ends: list[Node]) -> list[Node]:
    """Everything from the loop's Enter nodes to these, in order. Passing an inner loop's Exit leads into it."""
    placed: dict[Node, None] = {}
    roots = list(ends)
    frame = _frame_name(ends[0].inputs[0].producer)
    for root in roots:
        pending = [root]
        while pending:
            node = pending[-1]
            is_entry = isinstance(node, Enter) and node.frame_name == frame
            sources = [] if is_entry or node in placed else [*(v.producer for v in node.inputs), *node.controls]
            missing = [source for source in sources if source not in placed and not source.feeds_back]
            if missing:
                pending += missing
            else:
                placed[pending.pop()] = None
                roots += [source for source in sources if source.feeds_back and source not in placed]
    return list(placed)
