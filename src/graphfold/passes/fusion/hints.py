"""Which newer opset would let more nodes be fused. Rules note it here as they decline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter


class OpsetHint(NamedTuple):
    version: int
    nodes: int
    """About how many more nodes would go."""


class _Missed(NamedTuple):
    family: type[Node]
    dtype: DType
    nodes: Sequence[Node]
    """Those of the pattern, of which other rules may still remove some."""
    added: int


_missed: WeakKeyDictionary[Context, dict[Node, _Missed]] = WeakKeyDictionary()


def can_fuse(rw: Rewriter, site: Node, family: type[Node], nodes: Sequence[Node], added: int) -> bool:
    """Whether the model may have an op of this family in place of these nodes, with `added` new ones in all."""
    dtype = site.output.dtype
    if rw.supports(family, dtype):
        return True
    if dtype is not None:
        _missed.setdefault(rw.context, {})[site] = _Missed(family, dtype, nodes, added)
    return False


def opset_hint(context: Context) -> OpsetHint | None:
    """The oldest opset that has every op that the finished run would have liked to build."""
    if context.dialect.name != "onnx":
        return None
    from graphfold.ops.onnx.dialect import NEWEST_OPSET, OnnxDialect  # A GraphDef run does not need it.

    savings: Counter[tuple[type[Node], DType]] = Counter()
    for site, missed in _missed.get(context, {}).items():
        if site.alive:
            savings[missed.family, missed.dtype] += max(sum(node.alive for node in missed.nodes) - missed.added, 0)
    best = OpsetHint(0, 0)
    for version in range(context.dialect.version + 1, NEWEST_OPSET + 1) if savings else ():
        dialect = OnnxDialect(version)
        nodes = sum(count for wanted, count in savings.items() if dialect.supports(*wanted))
        if nodes > best.nodes:
            best = OpsetHint(version, nodes)
    return best if best.nodes else None
