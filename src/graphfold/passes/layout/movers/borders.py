"""Layouts cross into and out of branches and loop bodies. A captured value crosses by itself.

The functions of a closed node state their shapes, so those stay as they are.
"""

from collections.abc import Sequence

from graphfold.ir.graph import Input, Value
from graphfold.ops.axes import inverse, permute, span
from graphfold.ops.families.control import Conditional, Loop
from graphfold.passes.layout.movers.choices import Choice, Mover, Port
from graphfold.rewrite.rewriter import Rewriter


def _common_rank(values: Sequence[Value]) -> int | None:
    ranks = {value.rank for value in values}
    return ranks.pop() if len(ranks) == 1 else None


class Branching(Mover):
    """All branches give an output in the same layout."""

    def __init__(self, node: Conditional) -> None:
        super().__init__(node)
        for output in () if node.is_closed else node.outputs:
            index = output.index
            if rank := _common_rank([output, *node.results(index)]):
                results = [Port(branch.outputs[index], span(rank), branch.sink, index) for branch in node.branches]
                self.choices.append(Choice(self, rank, [*results, self.writes(index)]))

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        return rw.clone(self.node, inputs).outputs


class Looping(Mover):
    """A piece of the state has one layout before, in and after the loop."""

    node: Loop

    def __init__(self, node: Loop) -> None:
        super().__init__(node)
        sink = node.body.sink
        self.arguments: dict[Choice, Value] = {}
        for index, state in enumerate(() if node.is_closed else node.carried):
            if rank := _common_rank(state):
                inside = [
                    Port(state.argument, span(rank)),
                    Port(state.result, span(rank), sink, node.first_result + index),
                ]
                choice = Choice(self, rank, [self.reads(node.first_initial + index), *inside, self.writes(index)])
                self.arguments[choice] = state.argument
        self.choices = list(self.arguments)
        for result, final, axis in node.collected:
            if final.rank and result.rank == final.rank - 1 and axis == 0 and node.stacks_results:
                inner = Port(result, span(final.rank)[1:], sink, node.first_result + final.index)
                self.choices.append(
                    Choice(self, final.rank, [inner, self.writes(final.index)], lambda order: not order[0])
                )

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        for choice, argument in self.arguments.items():
            if choice.has_moved:
                rw.site = argument.producer
                relay_input(rw, argument, choice.state)
        rw.site = self.node
        return rw.clone(self.node, inputs).outputs


def relay_input(rw: Rewriter, old: Value, perm: Sequence[int]) -> None:
    """Make a graph's input arrive transposed, under the same name."""
    node = old.producer
    assert isinstance(node, Input)
    copy = Input(node.op_type, [], 1, node.attrs)
    copy.source, copy.name, copy.edited, new = node.source, node.name, True, copy.output
    new.name, new.dtype, new.shape = old.name, old.dtype, old.shape and permute(old.shape, perm)
    rw.assign(node, name=None)
    rw.assign(old, name=None)
    rw.insert(copy)
    rw.assign(node.graph, inputs=[new if value is old else value for value in node.graph.inputs])
    rw.replace(old, rw.transpose(new, inverse(perm)))
    if not node.is_used:
        rw.remove([node])
