"""The rule: each connected set of steps is built anew on the parts that are read, if that pays."""

from collections.abc import Iterator, Sequence

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.fused import LogSoftmax, Normalization
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.linear import Pool
from graphfold.ops.families.reducing import Softmax
from graphfold.ops.families.resizing import Resize
from graphfold.passes.analysis.cost import must_pay
from graphfold.passes.demand.parts import Demand, within
from graphfold.passes.demand.readers import Reading
from graphfold.passes.demand.survey import Step, Survey
from graphfold.passes.demand.taking import UnbuildableError, Workshop, built
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_COSTLY = Softmax, LogSoftmax, Normalization, Pool, Resize
"""With the products, the ops for whose sake a graph is changed."""
_WORTH_NODES = 0.01
"""The share of a model's time that a change must save if it adds nodes."""
_MOST_SWEEPS = 6
"""A sweep narrows one axis of a node, or finds a node that can't be narrowed."""


@graph_rule
def compute_only_what_is_read(rw: Rewriter) -> None:
    """f(x)[part] = f(x[part]) along an axis that f carries, where every reader makes do with the part."""
    barriers: set[Node] = set()
    for _ in range(_MOST_SWEEPS):
        known, has_changed = len(barriers), False
        for region in _regions(Survey(rw, barriers).steps()):
            if _is_intact(region) and any(_is_costly(step) for step in region):
                try:
                    _narrow(rw, region)
                    must_pay(rw, share=_WORTH_NODES)
                except UnbuildableError:
                    barriers.add(rw.site)
                    rw.require(lambda removed, added: False)
                has_changed |= rw.commit()
        if not has_changed and len(barriers) == known:
            return


def _regions(steps: list[Step]) -> Iterator[list[Step]]:
    """The connected sets, each in order, from the last one back."""
    place, seen = {step: index for index, step in enumerate(steps)}, set()
    for first in reversed(steps):
        region, pending = [], [first]
        while pending:
            if (step := pending.pop()) not in seen:
                seen.add(step)
                region.append(step)
                pending += [*step.sources.values(), *(use.user for use in step.uses if isinstance(use.user, Step))]
        yield sorted(region, key=place.__getitem__)


def _is_costly(step: Step) -> bool:
    return isinstance(step.node, _COSTLY) or bool(step.node.multiply_adds())


def _is_intact(region: list[Step]) -> bool:
    """An earlier change may have replaced some of it, along another axis."""
    readers = (use.user.result.producer for step in region for use in step.uses if isinstance(use.user, Reading))
    return all(step.node.alive for step in region) and all(reader.alive for reader in readers)


def _narrow(rw: Rewriter, region: list[Step]) -> None:
    shop = Workshop(rw)
    shop.show(region[0].node.graph.inputs)
    narrowed: dict[Step, Sequence[Value]] = {}

    def part(step: Step, value: Value, demand: Demand) -> Value:
        result, rest = narrowed[step][value.index], within(demand, step.demand)
        return result if rest is None else shop.take(result, rest)

    for step in region:
        rw.site = node = step.node
        route, inputs = step.route if step.sources else step.route.otherwise or step.route, list(node.inputs)
        for slot, demand in route.wants.items():
            source = step.sources.get(slot)
            inputs[slot] = part(source, inputs[slot], demand) if source else shop.take(inputs[slot], demand)
        narrowed[step] = route.build(shop, inputs)
        for old, new in zip(node.outputs, narrowed[step], strict=False):
            if old.uses and new not in inputs:
                shop.settle(new, step.demand.narrowed(built(old.shape)))
        for value, demand, user, _ in step.uses:
            if isinstance(user, Reading):
                rw.site = user.result.producer
                rw.replace(user.result, user.finish(shop, part(step, value, demand)))
        _measure_elsewhere(shop, node)
    rw.site = region[-1].node


def _measure_elsewhere(shop: Workshop, node: Node) -> None:
    """The shape of a result that goes is put together from those of tensors that stay."""
    for reader in [reader for value in node.outputs for reader in value.uses if isinstance(reader, ShapeOf)]:
        shop.rw.site = reader
        sizes = shop.vector(built(reader.output.entries), built(reader.output.dtype))
        shop.rw.replace(reader.output, built(sizes))


RULES = [compute_only_what_is_read]
