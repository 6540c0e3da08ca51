"""A parsed ModelProto to the IR.

Initializers and Constant nodes both become `Constant`. Of the file's annotations, only the types of
the inputs are taken as facts, and the element type and rank behind an opaque op.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from graphfold.errors import ModelError, unknown_name
from graphfold.formats.document import Request
from graphfold.formats.onnx.attributes import PLAIN, Kind, Undecoded
from graphfold.formats.onnx.calls import AttributeReference, FunctionKey, link
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.signatures import UNBOUNDED, signature
from graphfold.formats.onnx.tensors import TensorReader
from graphfold.ir import order
from graphfold.ir.dims import Space
from graphfold.ir.graph import ABSENT, Constant, Graph, Input, Model, Node, Value
from graphfold.ops.inference import MAX_RANK
from graphfold.ops.onnx import vendor
from graphfold.ops.onnx.control import Loop
from graphfold.ops.onnx.dialect import OnnxDialect
from graphfold.ops.onnx.functions import Call, constant_content
from graphfold.ops.onnx.sequences import Unpacking
from graphfold.ops.onnx.types import DTYPES

INITIALIZER = "Initializer"
"""The op type of an opaque node for an initializer whose elements are not known here."""
KEEP_MARK = "graphfold.keep"
FIRST_IR_WITH_DEFAULTS = 4
"""Before this IR version, an initializer had to be listed as an input and was a constant all the same."""

MAX_NESTING = 24
MAX_NODES = 5_000_000

_RUNTIME_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
"""A runtime prefers its own kernel to a function of the same name."""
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
        self._calls: dict[FunctionKey, type[Call]] = {}
        self._node_count = 0
        self._is_in_order = True
        self._trained = {
            binding.key
            for info in proto.training_info
            for binding in (*info.initialization_binding, *info.update_binding)
        }
        """Initializers that training overwrites, so not constants."""

    def read(self) -> Model:
        if not self.proto.HasField("graph"):
            raise ModelError("it holds no graph")
        if "" not in self.versions and any(node.domain in ("", "ai.onnx") for node in self.proto.graph.node):
            raise ModelError("it uses standard ops, but imports no opset for them")
        functions = self._functions()
        model = Model(self._graph(self.proto.graph, self.request.outputs), self.space)
        model.source, model.functions = self.proto, functions
        if not self._is_in_order:  # Only then can there be a cycle, which sorting refuses.
            for graph in model.graphs:
                order.number(graph, [])
        if self.proto.training_info:
            self._keep_for_training(model)
        return model

    def _functions(self) -> dict[FunctionKey, Graph]:
        protos = {(proto.domain, proto.name, proto.overload): proto for proto in self.proto.functions}
        if len(protos) < len(self.proto.functions):
            raise ModelError("it defines a function twice")
        graphs, of_model = {key: Graph(key[1]) for key in protos}, self.versions
        for key, proto in protos.items():
            _require_text(*key, *proto.input, *proto.output)
            if proto.domain not in _RUNTIME_DOMAINS and key[:2] not in self.dialect.custom:
                members = {
                    "callee": graphs[key],
                    "defaults": {setting.name: self._setting(setting) for setting in proto.attribute_proto},
                    "fits_model": versions(proto.opset_import).items() <= of_model.items(),
                }
                self._calls[key] = type("Call", (Call,), members)
        # A graph that is an attribute's default is not read, so what it calls is not known.
        hides_calls = any(setting.HasField("g") for proto in protos.values() for setting in proto.attribute_proto)
        for key, proto in protos.items():
            self.versions = {**of_model, **versions(proto.opset_import)}
            self._function(graphs[key], proto)
            graphs[key].sink.keep = hides_calls or bool(self.proto.training_info)
        self.versions = of_model
        link(self._calls)
        return graphs

    def _keep_for_training(self, model: Model) -> None:
        """The training algorithm reads the main graph's values by name."""
        names = {*self._trained, *(name for info in self.proto.training_info for name in _names_read(info.algorithm))}
        for node in model.graph.nodes:
            node.keep |= any(value.name in names for value in node.outputs if value.name)

    def _graph(self, proto: pb.GraphProto, outputs: Sequence[str] = ()) -> Graph:
        graph, scope, is_main = Graph(proto.name), Scope(), not self._scopes
        if len(self._scopes) > MAX_NESTING:
            raise ModelError(f"its graphs are nested more than {MAX_NESTING} deep")
        graph.source = proto
        initializers = {tensor.name: tensor for tensor in proto.initializer}
        if len(initializers) < len(proto.initializer):
            raise _defined_twice(Counter(tensor.name for tensor in proto.initializer).most_common(1)[0][0])
        for info in proto.input:
            if info.name not in initializers or self.proto.ir_version >= FIRST_IR_WITH_DEFAULTS:
                node = self._input(info, initializers.pop(info.name, None), trust_sizes=is_main)
                graph.inputs.append(_define(graph, scope, node, info.name))
        for name, tensor in initializers.items():
            _define(graph, scope, self._initializer(tensor, is_trained=is_main and name in self._trained), name)
        for sparse in proto.sparse_initializer:
            if sparse.values.name not in scope:
                _define(graph, scope, self._sparse_initializer(sparse), sparse.values.name)
        names = list(outputs or (info.name for info in proto.output))
        self._body(graph, scope, proto.node, names, are_requested=bool(outputs))
        self._annotate_opaque(scope, proto)
        return graph

    def _function(self, graph: Graph, proto: pb.FunctionProto) -> None:
        scope = Scope()
        graph.source = proto
        graph.inputs = [_define(graph, scope, Input("Input", [], 1, {}), name) for name in proto.input]
        self._body(graph, scope, proto.node, proto.output)
        if self.versions.get("", self.dialect.version) != self.dialect.version:
            for node in graph.walk():  # New nodes would be built for the wrong opset.
                node.keep = True

    def _body(
        self,
        graph: Graph,
        scope: Scope,
        protos: Sequence[pb.NodeProto],
        outputs: Sequence[str],
        *,
        are_requested: bool = False,
    ) -> None:
        """Defines every value before it links any, since the nodes may be out of order."""
        self._node_count += len(protos)
        if self._node_count > MAX_NODES:
            raise ModelError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
        self._scopes.append(scope)
        nodes = [self._node(proto, scope) for proto in protos]
        if set(map(type, scope)) - {str}:
            _require_text(*scope)
        for node in nodes:
            node.inputs = [scope.get(name) or self._outer(name, node) for name in node.source.input]
            for value in node.inputs:
                if value is ABSENT:
                    _check_absent_inputs(node)
                elif not value.producer.alive:
                    self._is_in_order = False
            if node.bodies:
                self._read_bodies(node, node.source)
            graph.add(node)
        if are_requested and (missing := [name for name in outputs if name not in scope]):
            raise unknown_name("tensor", missing[0], scope)
        graph.sink.set_inputs([scope.get(name) or self._outer(name, None) for name in outputs])
        self._is_in_order &= all(value.producer.alive for value in graph.outputs)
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
        kind: type[Node] | None = self._calls.get((domain, op_type, proto.overload)) if domain else None
        kind = kind or self.dialect.classify(op_type, domain)
        if kind is Node and domain in vendor.TABLES:
            kind = vendor.TABLES[domain].get(op_type, Node)
        is_standard = domain in ("", "ai.onnx")
        fit = signature(op_type) if is_standard else None
        if fit and not (fit.least_inputs <= len(proto.input) <= fit.most_inputs and len(names) <= fit.most_outputs):
            kind = Node
        attrs: dict[str, Any] = {}
        has_bodies = False
        if attributes := proto.attribute[:]:
            if fit and not fit.attributes.issuperset([(found.name, found.type) for found in attributes]):
                kind = Node
            for attribute in attributes:
                is_reference = attribute.ref_attr_name
                attrs[attribute.name] = (
                    AttributeReference(attribute, kind) if is_reference else self._setting(attribute)
                )
                has_bodies |= attribute.type in (Kind.GRAPH, Kind.GRAPHS)
            if len(attrs) < len(attributes):
                raise ModelError(f"a {op_type!r} node has one attribute twice")
            if not issubclass(kind, Call) and any(isinstance(s, AttributeReference) for s in attrs.values()):
                kind = Node
        _require_text(op_type, domain, proto.name, *attrs)
        content = constant_content(attrs) if op_type == "Constant" and is_standard and not proto.input else None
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

    def _setting(self, attribute: pb.AttributeProto) -> Any:
        if (decode := PLAIN.get(attribute.type)) is not None:
            return decode(attribute)
        _require_rank(attribute.name, len(attribute.t.dims))
        return (self.tensors.read(attribute.t) if attribute.type == Kind.TENSOR else None) or Undecoded(attribute)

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
        if isinstance(node, Loop) and bodies:
            _trust_counter_ranks(bodies[0])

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
        _require_rank(info.name, len(declared.shape.dim))
        _require_text(*(dim.dim_param for dim in declared.shape.dim))
        if trust_sizes and declared.HasField("shape"):
            value.shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else self.space.dim(dim.dim_param)
                for dim in declared.shape.dim
            )
        return node

    def _initializer(self, proto: pb.TensorProto, *, is_trained: bool) -> Node:
        _require_rank(proto.name, len(proto.dims))
        tensor = self.tensors.read(proto)
        if tensor is None or is_trained:
            node = Node(INITIALIZER, [], 1, {"tensor": tensor})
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
        opaque = {
            name
            for name, value in scope.items()
            if value.shape is None and (type(value.producer) is Node or isinstance(value.producer, Unpacking))
        }
        for info in (*proto.value_info, *proto.output) if opaque else ():
            if info.name in opaque:
                value, declared = scope[info.name], info.type.tensor_type
                value.dtype = DTYPES.get(declared.elem_type)
                # Exporters also write an empty shape for one that they don't know.
                if type(value.producer) is Node and 0 < len(declared.shape.dim) <= MAX_RANK:
                    value.shape = tuple(self.space.dim() for _ in declared.shape.dim)


def _define(graph: Graph, scope: Scope, node: Node, name: str) -> Value:
    if not name:
        raise ModelError("an input or initializer has no name")
    value = node.output
    value.name = name
    if scope.setdefault(name, value) is not value:
        raise _defined_twice(name)
    graph.add(node)
    return value


def _defined_twice(name: str) -> ModelError:
    return ModelError(f"one graph defines {name!r} twice")


def _require_text(*names: str | bytes) -> None:
    """Protobuf gives bytes for a string that is not UTF-8, and would refuse to write it."""
    for name in names:
        if isinstance(name, bytes):
            raise ModelError(f"the name {name!r} is not valid UTF-8")


def _require_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"{name!r} has {rank:,} axes, and the limit is {MAX_RANK}")


def _check_absent_inputs(node: Node) -> None:
    """Only an optional input may have no name. Those come last, except in a Loop."""
    fit = None if node.domain else signature(node.op_type)
    if fit is not None:
        count = None if fit.most_inputs == UNBOUNDED else fit.least_inputs
        if ABSENT in node.inputs[2 if isinstance(node, Loop) else 0 : count]:
            node.__class__ = Node


def _trust_counter_ranks(body: Graph) -> None:
    """A runtime makes a Loop's counter and condition scalars or vectors of one, as the body declares them."""
    for value in body.inputs[:2]:
        declared = value.producer.source.type.tensor_type
        if declared.HasField("shape") and len(declared.shape.dim) <= 1:
            value.shape = (1,) * len(declared.shape.dim)


def _names_read(proto: pb.GraphProto) -> Iterator[str]:
    yield from (info.name for info in proto.output)
    for node in proto.node:
        yield from node.input
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                yield from _names_read(body)
