"""Fusions into ops that the model may not have. Rules note them as they decline, and the report weighs them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter


class _Missed(NamedTuple):
    family: type[Node]
    dtype: DType
    nodes: Sequence[Node]
    """Those of the pattern, of which other rules may still remove some."""
    added: int


class _MissedFusions(dict[Node, _Missed]):
    """By the node that the rule started from."""


def can_fuse(rw: Rewriter, site: Node, family: type[Node], nodes: Sequence[Node], added: int) -> bool:
    """Whether the model may have an op of this family in place of these nodes, with `added` new ones in all."""
    dtype = site.output.dtype
    if rw.supports(family, dtype):
        return True
    if dtype is not None:
        rw.context.state(_MissedFusions)[site] = _Missed(family, dtype, nodes, added)
    return False


def missed_savings(context: Context) -> Counter[tuple[type[Node], DType]]:
    """About how many more nodes each op that the finished run could not build would have removed."""
    savings: Counter[tuple[type[Node], DType]] = Counter()
    for site, missed in context.state(_MissedFusions).items():
        if site.alive:
            savings[missed.family, missed.dtype] += max(sum(node.alive for node in missed.nodes) - missed.added, 0)
    return savings
