"""Where a change in the last digit of a float would be seen, so that only exact rewrites may fire.

A quantizer turns such a change into a whole step now and then, and the layers behind it spread
that. So does a floor or a comparison, though there it matters only for numbers that were exact.
"""

from graphfold.ir import order
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Ceil, Elementwise, Floor, Predicate
from graphfold.ops.families.fused import Round
from graphfold.ops.families.generating import Measure, Range
from graphfold.ops.families.quantizing import DynamicQuantize, Quantize
from graphfold.ops.op import Op
from graphfold.passes.analysis.commuting import data_uses
from graphfold.rewrite.rewriter import Rewriter

_LOOK_AHEAD = 8


class _FeedsQuantizer(dict[Node, bool]):
    """Empty until it is first asked. In a graph without quantizers, it then holds just the sink."""

    has_quantizers = False


def may_round(rw: Rewriter, node: Node) -> bool:
    """Whether the node's result may be computed with other rounding. It records why not."""
    known = rw.state(_FeedsQuantizer)
    if not known:
        known[rw.graph.sink] = False
        quantizers = [n for n in rw.graph.walk() if isinstance(n, (Quantize, DynamicQuantize)) and n.x.tensor is None]
        if quantizers:
            upstream, known.has_quantizers = order.needed(quantizers, up_to=Measure), True
            known.update((member, member in upstream) for member in rw.graph.walk())
    if not known.has_quantizers or not _feeds_quantizer(node, known):
        return True
    rw.decline(node, "a quantizer behind it would make other rounding visible")
    return False


def _feeds_quantizer(node: Node, known: dict[Node, bool]) -> bool:
    """A node that is newer than the survey is asked through its readers."""
    near = {node: None}
    pending = [node]
    while pending:
        member = pending.pop()
        if known.get(member) or isinstance(member, (Quantize, DynamicQuantize)):
            return True
        if member not in known:
            readers = [reader for value in member.outputs for reader in value.uses]
            readers = [reader for reader in readers if not isinstance(reader, Measure)]
            if member is member.graph.sink and member.graph.parent is not None:
                readers.append(member.graph.parent)
            pending += [reader for reader in readers if reader not in near]
            near.update(dict.fromkeys(readers))
    return False


def decides_integer(value: Value) -> bool:
    """Whether an integer or a bool soon follows from the value, as in floor(x / 10 * 10)."""
    pending = [value]
    for near in pending:
        for reader in data_uses(near):
            if isinstance(reader, (Floor, Ceil, Round, Predicate, Range)):
                return True
            if isinstance(reader, Cast) and not (reader.to is not None and reader.to.is_float):
                return True
            is_near = isinstance(reader, Elementwise) or (isinstance(reader, Op) and reader.moves_data)
            if is_near and len(pending) < _LOOK_AHEAD:
                pending.append(reader.output)
    return False
