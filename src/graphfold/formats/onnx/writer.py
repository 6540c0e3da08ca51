"""The IR to a ModelProto whose large tensors are stubs.

Each message starts as a copy of the one that it was read from, so fields that the IR has no place
for survive, unknown ones too.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf.message import Message

from graphfold.formats.document import Namespace
from graphfold.formats.onnx.annotations import Annotator
from graphfold.formats.onnx.attributes import Kind, Undecoded, write_plain
from graphfold.formats.onnx.naming import Names
from graphfold.formats.onnx.reader import FIRST_IR_WITH_DEFAULTS, INITIALIZER, versions
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.tensors import TensorWriter
from graphfold.ir import order
from graphfold.ir.graph import Constant, Graph, Input, Model, Node, Sink, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.families.control import Loop

_IR_VERSIONS = {9: 4, 10: 5, 11: 6, 12: 7, 15: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}
"""The IR version that came with each opset."""


class Writer:
    def __init__(self, model: Model, opset: int, tensors: TensorWriter) -> None:
        self.model = model
        self.opset = opset
        self.tensors = tensors
        self.names = Names()
        self.annotator = Annotator(model)
        self.changes_opset = opset != versions(model.source.opset_import).get("", opset)
        self.ir_version: int = _ir_version(model, opset) if self.changes_opset else model.source.ir_version
        self.lists_initializers = self.ir_version < FIRST_IR_WITH_DEFAULTS
        self._node_names = Namespace()
        """ONNX Runtime refuses two nodes of one name in a graph."""

    def write(self) -> pb.ModelProto:
        proto: pb.ModelProto = _without(self.model.source, "graph", "functions")
        if self.changes_opset:
            proto.ir_version = self.ir_version
            self._set_opset(proto.opset_import)
        self._graph(proto.graph, self.model.graph)
        for function in self.model.functions.values():
            self._function(proto.functions.add(), function)
        return proto

    def _set_opset(self, imports: Iterable[pb.OperatorSetIdProto]) -> None:
        for entry in imports:
            if entry.domain in ("", "ai.onnx"):
                entry.version = self.opset

    def _graph(self, proto: pb.GraphProto, graph: Graph) -> None:
        source = graph.source or pb.GraphProto(name=graph.name or "body")
        proto.CopyFrom(_without(source, "node", "initializer", "sparse_initializer"))
        outputs = self.names.enter(graph)
        takes_initializers = graph is self.model.graph or not self.lists_initializers
        self._body(graph, outputs, proto.node, proto if takes_initializers else None)
        if self.model.is_edited:
            self._annotate(proto, source, graph, outputs)
        self.names.leave()

    def _function(self, proto: pb.FunctionProto, graph: Graph) -> None:
        proto.CopyFrom(_without(graph.source, "node", *["value_info"] * self.model.is_edited))
        if self.changes_opset:
            self._set_opset(proto.opset_import)
        self._body(graph, self.names.enter(graph), proto.node, None)
        self.names.leave()

    def _body(self, graph: Graph, outputs: Sequence[str], nodes: Any, holder: pb.GraphProto | None) -> None:
        """`holder` takes the initializers. Without one, constants are nodes."""
        order.sort(graph)
        outer_names, self._node_names = self._node_names, Namespace()
        name_of = self.names.of
        for node in graph.nodes:
            if isinstance(node, Constant) and not self._stays_a_node(node, holder):
                if not _is_only_copied(node.output):
                    self._constant(node.output, name_of[node.output], nodes, holder)
            elif isinstance(node, Input):
                if holder is not None and (default := node.attrs.get("default")) is not None:
                    self._initializer(holder.initializer.add(), name_of[node.output], node.default, default)
            elif node.op_type == INITIALIZER and not isinstance(node.source, pb.NodeProto) and holder is not None:
                self._opaque_initializer(holder, node)
            else:
                self._node(nodes.add(), node)
        for name, value in dict(zip(outputs, graph.outputs, strict=True)).items():
            if name != name_of[value] and value.is_small_constant:
                self._constant(value, name, nodes, holder)
            elif name != name_of[value]:
                nodes.add(op_type="Identity", input=[name_of[value]], output=[name])
        self._node_names = outer_names

    def _stays_a_node(self, node: Constant, holder: pb.GraphProto | None) -> bool:
        source = node.source
        if not isinstance(source, pb.NodeProto):
            return False
        return holder is None or not self.model.is_edited or node.keep or bool(source.doc_string)

    def _constant(self, value: Value, name: str, nodes: Any, holder: pb.GraphProto | None) -> None:
        source = value.producer.source
        if isinstance(source, pb.NodeProto):
            source = source.attribute[0].t if source.attribute[0].type == Kind.TENSOR else None
        if holder is None:
            proto = nodes.add(op_type="Constant", output=[name]).attribute.add(name="value", type=Kind.TENSOR).t
        else:
            proto = holder.initializer.add()
        self._initializer(proto, name, value.tensor, source)

    def _initializer(self, proto: pb.TensorProto, name: str, tensor: Tensor | None, source: Any) -> None:
        if tensor is None:
            proto.CopyFrom(source)
        else:
            self.tensors.write(proto, tensor, source)
        proto.name = name

    def _opaque_initializer(self, holder: pb.GraphProto, node: Node) -> None:
        name, source = self.names.of[node.output], node.source
        if isinstance(source, pb.TensorProto):
            self._initializer(holder.initializer.add(), name, node.attrs.get("tensor"), source)
            return
        sparse = holder.sparse_initializer.add()
        sparse.CopyFrom(source)
        self._initializer(sparse.values, name, node.attrs["values"], source.values)
        if node.attrs["indices"] is not None:
            self.tensors.write(sparse.indices, node.attrs["indices"], source.indices)

    def _node(self, proto: pb.NodeProto, node: Node) -> None:
        name_of, source = self.names.of, node.source
        if source is not None:
            proto.CopyFrom(source)
            del proto.input[:], proto.output[:]
        if source is None or node.edited:
            proto.op_type = node.op_type
            if node.domain:
                proto.domain = node.domain
        proto.input.extend([name_of[value] for value in node.inputs])
        proto.output.extend([name_of[value] for value in node.outputs])
        if self.model.is_edited and node.name:
            proto.name = self.names.of_nodes[node] = self._node_names.claim(node.name)
        elif self.model.is_edited:
            proto.ClearField("name")
        if node.edited or node.bodies or (node.attrs and any(isinstance(s, Tensor) for s in node.attrs.values())):
            old = {attribute.name: attribute for attribute in source.attribute} if source is not None else {}
            del proto.attribute[:]
            for name, setting in node.attrs.items():
                may_differ = node.edited and isinstance(setting, Tensor)  # The old message would be written as it is.
                self._attribute(proto.attribute.add(name=name), setting, None if may_differ else old.get(name))

    def _attribute(self, proto: pb.AttributeProto, setting: Any, old: pb.AttributeProto | None) -> None:
        if isinstance(setting, Undecoded):
            proto.MergeFrom(setting.proto)
            return
        if old is not None:
            proto.CopyFrom(old)
            for field in ("f", "i", "s", "t", "g", "floats", "ints", "strings", "graphs", "ref_attr_name"):
                proto.ClearField(field)
        if isinstance(setting, Tensor):
            proto.type = Kind.TENSOR
            self.tensors.write(proto.t, setting, old.t if old is not None and old.HasField("t") else None)
        elif isinstance(setting, Graph):
            proto.type = Kind.GRAPH
            self._graph(proto.g, setting)
        elif isinstance(setting, tuple) and setting and isinstance(setting[0], Graph):
            proto.type = Kind.GRAPHS
            for body in setting:
                self._graph(proto.graphs.add(), body)
        else:
            write_plain(proto, setting, None if old is None else old.type)

    def _annotate(self, proto: pb.GraphProto, source: pb.GraphProto, graph: Graph, outputs: Sequence[str]) -> None:
        name_of, annotator = self.names.of, self.annotator
        describe = annotator.describe_interface if graph is self.model.graph else annotator.describe
        del proto.input[:], proto.output[:], proto.value_info[:]
        for value in graph.inputs:
            describe(proto.input.add(), name_of[value], value, value.producer.source)
        if self.lists_initializers:
            for tensor in proto.initializer:
                declared = proto.input.add(name=tensor.name).type.tensor_type
                declared.elem_type = tensor.data_type
                declared.shape.CopyFrom(pb.TensorShapeProto(dim=[{"dim_value": size} for size in tensor.dims]))
        old = {info.name: info for info in (*source.value_info, *source.output)}
        by_position = graph is not self.model.graph and len(source.output) == len(outputs)
        # After no trip, ONNX Runtime takes the shape of what a loop collects from its declaration.
        loop = graph.parent
        is_by_declaration = isinstance(loop, Loop) and not loop.stacks_results
        first_declared = len(graph.inputs) - 1 if is_by_declaration else len(outputs)
        for index, (name, value) in enumerate(zip(outputs, graph.outputs, strict=True)):
            before = source.output[index] if by_position else old.get(self.model.old_names.get(name, name))
            if before is not None and before.HasField("type") and index >= first_declared:
                proto.output.add(name=name, type=before.type)
            else:
                describe(proto.output.add(), name, value, before)
        declared_already = {"", *outputs}
        for node in graph.nodes:
            for value in () if isinstance(node, (Constant, Input)) else node.outputs:
                if name_of[value] not in declared_already:
                    annotator.describe_inner(proto, name_of[value], value, old.get(value.name or ""))


def _ir_version(model: Model, opset: int) -> int:
    """That of the opset. A consumer that needs an old opset knows no later one, so only what is in use adds to it."""
    source, functions = model.source, [graph.source for graph in model.functions.values()]
    own = max([FIRST_IR_WITH_DEFAULTS - 1, *(ir for first, ir in _IR_VERSIONS.items() if first <= opset)])
    if opset > versions(source.opset_import)[""]:
        return max(own, int(source.ir_version))
    types = {value.dtype for graph in model.graphs for node in graph.walk() for value in node.outputs}
    uses = {
        FIRST_IR_WITH_DEFAULTS: True,
        6: source.graph.sparse_initializer,
        7: source.training_info,
        8: functions,
        9: any(function.attribute_proto for function in functions),
        10: any(function.overload for function in functions),
    }
    is_special = source.configuration or any(dtype and not dtype.native and dtype.bits < 16 for dtype in types)
    needed = max(own, *(ir for ir, is_used in uses.items() if is_used))
    return int(source.ir_version if is_special else min(source.ir_version, needed))


def _is_only_copied(constant: Value) -> bool:
    """Only inner graphs return it, and each gets a copy."""
    graph = constant.producer.graph
    is_returned = bool(constant.uses) and all(isinstance(use, Sink) and use.graph is not graph for use in constant.uses)
    return is_returned and constant.is_small_constant and not constant.producer.keep


def _without[M: Message](source: M, *fields: str) -> M:
    copy = type(source)()
    copy.CopyFrom(source)
    for field in fields:
        copy.ClearField(field)
    return copy
