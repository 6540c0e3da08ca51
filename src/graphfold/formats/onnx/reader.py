"""A parsed ModelProto to the IR.

Initializers and Constant nodes both become `Constant`. Of the file's annotations, only the types of
the inputs are taken as facts, and the element type and rank behind an opaque op.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphfold.errors import ModelError, unknown_name
from graphfold.formats.document import Request
from graphfold.formats.onnx.attributes import PLAIN, Kind, Undecoded
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.tensors import TensorReader
from graphfold.ir import dtypes
from graphfold.ir.dims import Space
from graphfold.ir.graph import ABSENT, Constant, Graph, Input, Model, Node, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.onnx.dialect import OnnxDialect
from graphfold.ops.onnx.types import DTYPES

INITIALIZER = "Initializer"
"""The op type of an opaque node for an initializer whose elements are not known here."""
KEEP_MARK = "graphfold.keep"
FIRST_IR_WITH_DEFAULTS = 4
"""Before this IR version, an initializer had to be listed as an input and was a constant all the same."""

_LISTED_CONSTANTS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}
Scope = dict[str, Value]


def versions(imports: Iterable[pb.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


class Reader:
    def __init__(self, proto: pb.ModelProto, tensors: TensorReader, request: Request) -> None:
        self.proto = proto
        self.tensors = tensors
        self.request = request
        self.space = Space()
        self.versions = versions(proto.opset_import)
        self.dialect = OnnxDialect(self.versions.get("", 0))
        self.dialect.custom.update(request.custom_ops)
        self._scopes: list[Scope] = []

    def read(self) -> Model:
        if not self.proto.HasField("graph"):
            raise ModelError("it holds no graph")
        model = Model(self._graph(self.proto.graph, self.request.outputs), self.space)
        model.source = self.proto
        for function in self.proto.functions:
            self.versions = versions(function.opset_import)
            model.functions[function.domain, function.name, function.overload] = self._function(function)
        return model

    def _graph(self, proto: pb.GraphProto, outputs: Sequence[str] = ()) -> Graph:
        graph, scope, is_main = Graph(proto.name), Scope(), not self._scopes
        graph.source = proto
        initializers = {tensor.name: tensor for tensor in proto.initializer}
        if len(initializers) < len(proto.initializer):
            raise _defined_twice(Counter(tensor.name for tensor in proto.initializer).most_common(1)[0][0])
        for info in proto.input:
            if info.name not in initializers or self.proto.ir_version >= FIRST_IR_WITH_DEFAULTS:
                node = self._input(info, initializers.pop(info.name, None), trust_sizes=is_main)
                graph.inputs.append(_define(graph, scope, node, info.name))
        for name, tensor in initializers.items():
            _define(graph, scope, self._initializer(tensor), name)
        for sparse in proto.sparse_initializer:
            if sparse.values.name not in scope:
                _define(graph, scope, self._sparse_initializer(sparse), sparse.values.name)
        names = list(outputs or (info.name for info in proto.output))
        self._body(graph, scope, proto.node, names, are_requested=bool(outputs))
        self._annotate_opaque(scope, proto)
        return graph

    def _function(self, proto: pb.FunctionProto) -> Graph:
        graph, scope = Graph(proto.name), Scope()
        graph.source = proto
        graph.inputs = [_define(graph, scope, Input("Input", [], 1, {}), name) for name in proto.input]
        self._body(graph, scope, proto.node, proto.output)
        if self.versions.get("", self.dialect.version) != self.dialect.version:
            for node in graph.walk():  # New nodes would be built for the wrong opset.
                node.keep = True
        return graph

    def _body(
        self,
        graph: Graph,
        scope: Scope,
        protos: Iterable[pb.NodeProto],
        outputs: Sequence[str],
        *,
        are_requested: bool = False,
    ) -> None:
        """Defines every value before it links any, since the nodes may be out of order."""
        self._scopes.append(scope)
        nodes = [self._node(proto, scope) for proto in protos]
        for node in nodes:
            proto = node.source
            node.inputs = [scope.get(name) or self._outer(name, node) for name in proto.input]
            if node.bodies:
                self._read_bodies(node, proto)
            graph.add(node)
        if are_requested and (missing := [name for name in outputs if name not in scope]):
            raise unknown_name("tensor", missing[0], scope)
        graph.sink.set_inputs([scope.get(name) or self._outer(name, None) for name in outputs])
        graph.output_names = list(outputs)
        self._scopes.pop()

    def _outer(self, name: str, reader: Node | None) -> Value:
        if not name and reader is not None:
            return ABSENT
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        role = "is an output" if reader is None else f"is read by node {reader.label!r}"
        raise ModelError(f"{name!r} {role}, but nothing defines it")

    def _node(self, proto: pb.NodeProto, scope: Scope) -> Node:
        op_type, domain, names = proto.op_type, proto.domain, proto.output[:]
        kind = self.dialect.classify(op_type, domain)
        attrs: dict[str, Any] = {}
        has_bodies = False
        for attribute in proto.attribute:
            decode = PLAIN.get(attribute.type)
            if attribute.ref_attr_name:  # Known only where the function is called.
                attrs[attribute.name], kind = Undecoded(attribute), Node
            elif decode is not None:
                attrs[attribute.name] = decode(attribute)
            else:
                tensor = self.tensors.read(attribute.t) if attribute.type == Kind.TENSOR else None
                attrs[attribute.name] = tensor or Undecoded(attribute)
                has_bodies |= attribute.type in (Kind.GRAPH, Kind.GRAPHS)
        content = _constant_content(attrs) if op_type == "Constant" and domain in ("", "ai.onnx") else None
        if content is not None and len(names) == 1:
            node: Node = Constant(op_type, [], 1, attrs)
            node.tensor = content  # type: ignore[attr-defined]
        else:
            node = (kind if names else Node)(op_type, [], len(names), attrs)
        node.source, node.name = proto, proto.name or None
        node.version = self.versions.get("" if domain == "ai.onnx" else domain, 0)
        if domain:
            node.domain = domain
        if has_bodies:
            node.bodies = (Graph(),)  # A sign that it has some, until they are read.
        if proto.metadata_props:
            node.keep = any(entry.key == KEEP_MARK for entry in proto.metadata_props)
        for value, name in zip(node.outputs, names, strict=True):
            value.name = name
            if name and scope.setdefault(name, value) is not value:
                raise _defined_twice(name)
        return node

    def _read_bodies(self, node: Node, proto: pb.NodeProto) -> None:
        attrs, bodies = dict(node.attrs), []
        for attribute in proto.attribute:
            if attribute.type == Kind.GRAPH and not attribute.ref_attr_name:
                attrs[attribute.name] = self._subgraph(attribute.g)
                bodies.append(attrs[attribute.name])
            elif attribute.type == Kind.GRAPHS and attribute.graphs:
                attrs[attribute.name] = tuple(map(self._subgraph, attribute.graphs))
                bodies += attrs[attribute.name]
        node.attrs = attrs
        node.set_bodies(bodies)

    def _subgraph(self, proto: pb.GraphProto) -> Graph:
        graph = self._graph(proto)
        graph.output_names = [None] * len(graph.outputs)
        return graph

    def _input(self, info: pb.ValueInfoProto, default: pb.TensorProto | None, *, trust_sizes: bool) -> Input:
        """A runtime checks what is fed against the main graph's input types, and against no others."""
        node = Input("Input", [], 1, {} if default is None else {"default": default})
        node.source = info
        node.default = None if default is None else self.tensors.read(default)
        value, declared = node.output, info.type.tensor_type
        value.dtype = DTYPES.get(declared.elem_type)
        if trust_sizes and declared.HasField("shape"):
            value.shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else self.space.dim(dim.dim_param)
                for dim in declared.shape.dim
            )
        return node

    def _initializer(self, proto: pb.TensorProto) -> Node:
        tensor = self.tensors.read(proto)
        if tensor is None:
            node = Node(INITIALIZER, [], 1, {})
            node.output.dtype, node.output.shape = DTYPES.get(proto.data_type), tuple(proto.dims)
        else:
            node = Constant("Constant", [], 1, {})
            node.tensor = tensor
        node.source = proto
        return node

    def _sparse_initializer(self, proto: pb.SparseTensorProto) -> Node:
        parts = {"values": self.tensors.read(proto.values), "indices": self.tensors.read(proto.indices)}
        node = Node(INITIALIZER, [], 1, parts)
        node.source = proto
        node.output.dtype, node.output.shape = DTYPES.get(proto.values.data_type), tuple(proto.dims)
        return node

    def _annotate_opaque(self, scope: Scope, proto: pb.GraphProto) -> None:
        opaque = {name for name, value in scope.items() if type(value.producer) is Node and value.shape is None}
        for info in (*proto.value_info, *proto.output) if opaque else ():
            if info.name in opaque:
                value, declared = scope[info.name], info.type.tensor_type
                value.dtype = DTYPES.get(declared.elem_type)
                if declared.shape.dim:  # Exporters also write an empty shape for one that they don't know.
                    value.shape = tuple(self.space.dim() for _ in declared.shape.dim)


def _define(graph: Graph, scope: Scope, node: Node, name: str) -> Value:
    value = node.output
    value.name = name
    if scope.setdefault(name, value) is not value:
        raise _defined_twice(name)
    graph.add(node)
    return value


def _defined_twice(name: str) -> ModelError:
    return ModelError(f"one graph defines {name!r} twice")


def _constant_content(attrs: dict[str, Any]) -> Tensor | None:
    if len(attrs) != 1:
        return None
    ((name, setting),) = attrs.items()
    if isinstance(setting, Tensor):
        return setting
    if name in _LISTED_CONSTANTS and np.asarray(setting).dtype.kind in "if":
        return ArrayTensor(np.array(setting, _LISTED_CONSTANTS[name]))
    if name in ("value_string", "value_strings") and np.asarray(setting).dtype.kind == "U":
        encode = np.frompyfunc(lambda text: text.encode(errors="surrogateescape"), 1, 1)
        return ArrayTensor(np.array(encode(np.array(setting, object)), object), dtypes.STRING)
    return None
