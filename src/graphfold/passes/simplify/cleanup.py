"""Copies, and things that exist twice."""

import struct
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.comparing import checksum, opening, same_elements, sample
from graphfold.ir.graph import Constant, Graph, Input, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.families.control import needs_copy_in_body
from graphfold.ops.families.elementwise import Dropout, Elementwise, Identity
from graphfold.ops.op import Op
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Cue, Replacement, rule

_FEW_READERS = 8
_FEW_ALIKE = 4


@rule(Identity)
def identity(node: Identity, rw: Rewriter) -> Replacement:
    """Identity(x) = x, except where an output needs the copy to have its own name."""
    result, x = node.output, node.x
    if not result.is_output or not _needs_copy(x, node.graph, rw):
        return x
    for reader, positions in list(result.uses.items()):
        if reader is not node.graph.sink and not node.controls:
            for position in list(positions):
                rw.set_input(reader, position, x)
    return None


def _needs_copy(value: Value, graph: Graph, rw: Rewriter) -> bool:
    """Whether a writer would have to copy the value to make it one more output of the graph."""
    if value.is_small_constant:
        return False
    names_node = rw.dialect.names_nodes and graph is rw.context.model.graph
    if names_node and (value.index > 0 or any(other.is_output for other in value.producer.outputs)):
        return True
    is_renamed_input = (isinstance(value.producer, Input) and graph.parent is None) or needs_copy_in_body(value)
    return value.producer.graph is not graph or value.is_output or is_renamed_input or value.producer.keep


@rule(Dropout)
def inference_dropout(node: Dropout, rw: Rewriter) -> Replacement:
    """Dropout(x) = x when it is not training."""
    return node.x if node.is_inference else None


_Similar = dict[Graph | None, dict[Constant, None]]
"""Constants by where they may be shared."""


class _Constants(dict[Hashable, _Similar]):
    """By their gates and by what has been read of their bytes."""

    def __init__(self) -> None:
        self.crowded: set[Hashable] = set()
        """Where too many look alike, so that more is read of the next."""
        self.firsts: dict[Constant, Hashable] = {}
        """Those of the outermost graph that have no earlier twin, with their gates."""


@rule(Constant)
def duplicate_constant(node: Constant, rw: Rewriter) -> Replacement:
    """Constants of one type and shape and with the same bits are one."""
    known, gates = rw.state(_Constants), rw.gates.key(node)
    if known.firsts.get(node, node) == gates or node.output.is_output or node.tensor.is_vast:
        return None
    key, graph = gates, node.graph
    # Large constants are shared between all graphs, and small ones only with those around them.
    homes: Sequence[Graph | None] = _surrounding(graph) if node.output.is_small_constant else [None]
    for describe in (sample, opening, checksum):
        key = key, describe(node.tensor)
        similar = known.setdefault(key, {})
        if (twin := _earlier_twin(node, similar, homes)) is not None:
            if not twin.graph.encloses(graph):
                rw.move(twin, next(outer for outer in _surrounding(graph) if outer.encloses(twin.graph)))
            return twin.output
        if key not in known.crowded:
            break
    similar.setdefault(homes[0], {})[node] = None
    if len(similar[homes[0]]) > _FEW_ALIKE:
        known.crowded.add(key)
    if graph.parent is None:
        known.firsts[node] = gates
    return None


def _earlier_twin(node: Constant, similar: _Similar, homes: Sequence[Graph | None]) -> Constant | None:
    for home in homes:
        for other in list(similar.get(home, ())):
            if other is node:  # It has been compared with the later ones.
                break
            if not other.alive or other.graph is not (home or other.graph):
                del similar[home][other]
            elif same_elements(other.tensor, node.tensor):
                return other
    return None


def _surrounding(graph: Graph) -> list[Graph]:
    """The graph and those around it, innermost first."""
    graphs = [graph]
    while (parent := graphs[-1].parent) is not None:
        graphs.append(parent.graph)
    return graphs


class _Computed(dict[Hashable, list[Node]]):
    """Nodes whose inputs all have many readers, by what they computed when they were last seen."""


@rule(Op, cue=Cue.SHARED_INPUTS)
def common_subexpression(node: Op, rw: Rewriter) -> Replacement:
    """Pure nodes with the same op, attributes and inputs are one."""
    rarest: Collection[Node] | None = None
    for value in node.inputs:
        if len(value.uses) == 1:
            return None
        if value.uses and len(value.uses) <= (_FEW_READERS if rarest is None else len(rarest)):
            rarest = value.uses
    if not node.pure or node.bodies or isinstance(node, Identity):
        return None
    if rarest is None:
        seen = rw.state(_Computed).setdefault(_key(node, rw), [])
        seen[:] = rarest = [*(other for other in seen if other.alive and other is not node), node][-_FEW_READERS:]
    for twin in rarest:
        is_similar = type(twin) is type(node) and twin is not node and twin.alive and {*twin.inputs} == {*node.inputs}
        if is_similar and twin.graph.encloses(node.graph) and _key(twin, rw) == _key(node, rw):
            if twin.graph is node.graph and twin.order > node.order:
                rw.revisit(twin, infer=False)  # The first of the two is the one to keep.
            else:
                return twin.outputs
    return None


def _key(node: Node, rw: Rewriter) -> Hashable:
    commutes = isinstance(node, Elementwise) and node.commutative and len(node.inputs) == 2
    commutes = commutes and node.inputs[0].dtype is not dtypes.STRING
    return operation(node, rw), frozenset(node.inputs) if commutes else tuple(node.inputs), rw.gates.key(node)


def operation(node: Node, rw: Rewriter) -> tuple[object, ...]:
    """What two nodes share if they do the same to their inputs."""
    attrs = rw.dialect.signature(node)
    return (
        type(node),
        node.op_type,
        node.domain,
        len(node.inputs),
        tuple([value.name == "" for value in node.outputs]),
        frozenset([(name, _exact(setting)) for name, setting in attrs.items()]) if attrs else None,
        node.device,
    )


def _exact(setting: Any) -> Hashable:
    """An attribute in a form that tells 0.0 from -0.0, and that knows a tensor by its content."""
    if isinstance(setting, float):
        return struct.pack("d", setting)
    if isinstance(setting, tuple) and setting and not isinstance(setting[0], int):
        return tuple(map(_exact, setting))
    if isinstance(setting, Tensor) and setting.size <= 1:
        return sample(setting)
    return setting  # type: ignore[no-any-return]


RULES = [identity, inference_dropout, duplicate_constant, common_subexpression]
