"""Which of a model's functions call which, and what follows for each call."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from graphfold.errors import ModelError
from graphfold.formats.onnx.attributes import Undecoded
from graphfold.formats.onnx.schema import pb
from graphfold.ir.graph import Constant, Graph, Input, Node
from graphfold.ops.onnx.functions import Call, Reference

type FunctionKey = tuple[str, str, str]
"""Domain, name and overload."""
MAX_CALL_DEPTH = 64
"""Calls within calls, and graphs within those, together."""


class AttributeReference(Undecoded, Reference):
    def __init__(self, proto: pb.AttributeProto, kind: type[Node]) -> None:
        super().__init__(proto)
        self.name, self.kind = proto.ref_attr_name, kind


def link(calls: Mapping[FunctionKey, type[Call]]) -> None:
    """Tell each class of calls the purity and size of its function, and refuse functions that call themselves."""
    members = {key: list(_members(kind.callee, calls, 1)) for key, kind in calls.items()}
    callees = {key: [callee for _, callee, _ in found if callee] for key, found in members.items()}
    try:
        ordered = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise ModelError(f"function {error.args[1][0][1]!r} calls itself") from error
    depths: dict[FunctionKey | None, int] = {None: 0}
    for key in ordered:
        kind, found = calls[key], members[key]
        depths[key] = max((depth + depths[callee] for _, callee, depth in found), default=0)
        if depths[key] > MAX_CALL_DEPTH:
            raise ModelError(f"the calls in function {key[1]!r} are nested more than {MAX_CALL_DEPTH} deep")
        kind.is_pure = all(node.pure for node, _, _ in found)
        kind.expanded_size = sum((callee and calls[callee].expanded_size) or 1 for _, callee, _ in found)


def _members(
    graph: Graph, calls: Mapping[FunctionKey, type[Call]], depth: int
) -> Iterator[tuple[Node, FunctionKey | None, int]]:
    """Each node that computes something, with the function that it calls and how deep it lies."""
    for node in graph.nodes:
        if isinstance(node.source, pb.NodeProto) and not isinstance(node, (Constant, Input)):
            key = node.domain, node.op_type, node.source.overload
            yield node, key if key in calls else None, depth
            for body in node.bodies:
                yield from _members(body, calls, depth + 1)
