"""A parsed ModelProto to the IR.

Initializers and Constant nodes both become `Constant`. Of the file's annotations, only the types of
the inputs are taken as facts, and the element type and rank behind an opaque op.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from graphfold.errors import ModelError, unknown_name
from graphfold.formats.document import Request
from graphfold.formats.onnx.attributes import Kind
from graphfold.formats.onnx.calls import FunctionKey, link
from graphfold.formats.onnx.nodes import STANDARD_DOMAINS, NodeReader, check_inputs, require_rank, require_text
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.tensors import TensorReader
from graphfold.ir import order
from graphfold.ir.dims import Space
from graphfold.ir.graph import ABSENT, Constant, Graph, Input, Model, Node, Value
from graphfold.ops.inference import MAX_RANK
from graphfold.ops.onnx import vendor
from graphfold.ops.onnx.control import Loop
from graphfold.ops.onnx.dialect import OnnxDialect
from graphfold.ops.onnx.functions import Call
from graphfold.ops.onnx.sequences import Unpacking
from graphfold.ops.onnx.types import DTYPES

INITIALIZER = "Initializer"
"""The op type of an opaque node for an initializer whose elements are not known here."""
FIRST_IR_WITH_DEFAULTS = 4
"""Before this IR version, an initializer had to be listed as an input and was a constant all the same."""

MAX_NESTING = 24
MAX_NODES = 5_000_000

_RUNTIME_DOMAINS = (*STANDARD_DOMAINS, *vendor.TABLES)
"""A runtime prefers its own kernel to a function of the same name."""
type Scope = dict[str, Value]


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
        self._nodes = self._node_reader(self.versions)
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
        if not self.versions and any(node.domain in STANDARD_DOMAINS for node in self.proto.graph.node):
            raise ModelError("it uses standard ops, but imports no opset at all")
        functions = self._functions()
        model = Model(self._graph(self.proto.graph, self.request.outputs), self.space)
        model.source, model.functions = self.proto, functions
        if not self._is_in_order:  # Only then can there be a cycle, which sorting refuses.
            for graph in model.graphs:
                order.number(graph, [])
        if self.proto.training_info:
            self._keep_for_training(model)
        return model

    def _node_reader(self, imported: dict[str, int]) -> NodeReader:
        return NodeReader(self.dialect, self.tensors, imported, self._calls)

    def _functions(self) -> dict[FunctionKey, Graph]:
        protos = {(proto.domain, proto.name, proto.overload): proto for proto in self.proto.functions}
        if len(protos) < len(self.proto.functions):
            raise ModelError("it defines a function twice")
        graphs = {key: Graph(key[1]) for key in protos}
        for key, proto in protos.items():
            require_text(*key, *proto.input, *proto.output)
            if proto.domain not in _RUNTIME_DOMAINS and key[:2] not in self.dialect.custom:
                members = {
                    "callee": graphs[key],
                    "defaults": {setting.name: self._nodes.setting(setting) for setting in proto.attribute_proto},
                    "fits_model": versions(proto.opset_import).items() <= self.versions.items(),
                }
                self._calls[key] = type("Call", (Call,), members)
        # A graph that is an attribute's default is not read, so what it calls is not known.
        hides_calls = any(setting.HasField("g") for proto in protos.values() for setting in proto.attribute_proto)
        for key, proto in protos.items():
            self._function(graphs[key], proto)
            graphs[key].sink.keep = hides_calls or bool(self.proto.training_info)
        self._nodes = self._node_reader(self.versions)
        link(self._calls)
        return graphs

    def _keep_for_training(self, model: Model) -> None:
        """The training algorithm reads the main graph's values by name."""
        names = {*self._trained, *(name for info in self.proto.training_info for name in _names_read(info.algorithm))}
        for node in model.graph.nodes:
            node.keep |= any(value.name in names for value in node.outputs if value.name)

    def _graph(self, proto: pb.GraphProto, outputs: Sequence[str] = ()) -> Graph:
        scope: Scope = {}
        graph, is_main = Graph(proto.name), not self._scopes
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
        scope: Scope = {}
        imported = {**self.versions, **versions(proto.opset_import)}
        self._nodes = self._node_reader(imported)
        graph.source = proto
        graph.inputs = [_define(graph, scope, Input("Input", [], 1, {}), name) for name in proto.input]
        self._body(graph, scope, proto.node, proto.output)
        if imported.get("", 0) != self.dialect.version:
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
        nodes = list(map(self._nodes.read, protos))
        for node in nodes:
            for value in node.outputs:
                if value.name and scope.setdefault(value.name, value) is not value:
                    raise _defined_twice(value.name)
        if set(map(type, scope)) - {str}:
            require_text(*scope)
        for node in nodes:
            node.inputs = [scope.get(name) or self._outer(name, node) for name in node.source.input[:]]
            check_inputs(node)
            for value in node.inputs:
                if not value.producer.alive and value is not ABSENT:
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
            _trust_counter_ranks(body := bodies[0])
            body.sink.attrs = {"is_sized": all(map(_is_sized, body.source.output[len(body.inputs) - 1 :]))}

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
        require_rank(info.name, len(declared.shape.dim))
        require_text(*(dim.dim_param for dim in declared.shape.dim))
        if trust_sizes and declared.HasField("shape"):
            value.shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else self.space.dim(dim.dim_param)
                for dim in declared.shape.dim
            )
        return node

    def _initializer(self, proto: pb.TensorProto, *, is_trained: bool) -> Node:
        require_rank(proto.name, len(proto.dims))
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


def _trust_counter_ranks(body: Graph) -> None:
    """A runtime makes a Loop's counter and condition scalars or vectors of one, as the body declares them."""
    for value in body.inputs[:2]:
        declared = value.producer.source.type.tensor_type
        if declared.HasField("shape") and len(declared.shape.dim) <= 1:
            value.shape = (1,) * len(declared.shape.dim)


def _is_sized(info: pb.ValueInfoProto) -> bool:
    declared = info.type.tensor_type
    return declared.HasField("shape") and all(d.HasField("dim_value") and d.dim_value >= 0 for d in declared.shape.dim)


def _names_read(proto: pb.GraphProto) -> Iterator[str]:
    yield from (info.name for info in proto.output)
    for node in proto.node:
        yield from node.input
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                yield from _names_read(body)
