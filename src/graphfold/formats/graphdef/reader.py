"""A parsed GraphDef to the IR.

A value is named as TensorFlow names it, without `:0`. Of the file's annotations, only the shapes of
the placeholders are taken as facts.
"""

from collections.abc import Iterable
from typing import Any

from graphfold.errors import ModelError, OptionError, unknown_name
from graphfold.formats.document import Request
from graphfold.formats.graphdef import attributes, library, ports
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.ir import order
from graphfold.ir.dims import Space
from graphfold.ir.graph import Constant, Graph, Input, Model, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef import functional, signatures, variables
from graphfold.ops.graphdef.dialect import GraphDefDialect
from graphfold.ops.graphdef.flow import Flow, Merge, has_effect
from graphfold.ops.graphdef.types import DTYPES, ShapeAttr, Undecoded
from graphfold.ops.inference import MAX_RANK
from graphfold.ops.op import Op

KEEP_MARK = "_grappler_do_not_remove"
PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
MAX_OUTPUTS = 1 << 17
LAST_PRODUCER_WITHOUT_SCALARS = 21
"""Up to this version, a Placeholder whose shape has no dimensions takes any shape."""

_COUNTS = ("N", "num", "num_split", "num_outs", "num_partitions")
type Scope = dict[str, Node]


class _UnreadableError(ModelError):
    """A function names an output of an op whose definition is not known."""


class Reader:
    def __init__(self, proto: Proto, payloads: Payloads, request: Request) -> None:
        self.proto = proto
        self.payloads = payloads
        self.request = request
        self.dialect = GraphDefDialect(proto.versions.producer)
        self.dialect.custom.update(request.custom_ops)
        self.model = Model(Graph(), Space())
        self.model.source = proto

    def read(self) -> Model:
        model = self.model
        if not self.proto.node:
            raise ModelError("it holds no nodes")
        for function in self.proto.library.function:
            graph = model.functions[function.signature.name] = Graph(function.signature.name)
            graph.source = function
        for graph in list(model.functions.values()):
            self._function(graph, graph.source)
        _note_companions(model, self.proto.library)
        self._main(model.graph)
        library.Linker(model).link()
        return model

    def _main(self, graph: Graph) -> None:
        scope = self._nodes(graph, self.proto.node, {})
        names = dict.fromkeys(map(self.dialect.tensor_name, self.request.outputs))
        ports.assign(graph, [_requested(name, scope) for name in names] or ports.ends(graph))
        variables.isolate_reads(graph)

    def _function(self, graph: Graph, proto: Proto) -> None:
        """A function that depends on its attributes, or that can't be read, is passed on as it is."""
        signature = proto.signature
        try:
            if signature.attr or not all(arg.type in DTYPES for arg in (*signature.input_arg, *signature.output_arg)):
                raise _UnreadableError
            self._function_body(graph, proto)
        except _UnreadableError:
            graph = self.model.functions[signature.name] = Graph(signature.name)
            graph.source = proto
            settings = [node.attr[name] for node in proto.node_def for name in sorted(node.attr)]
            names = [name for setting in settings for name in attributes.mentioned_functions(setting)]
            graph.sink.attrs = {library.UNREAD: Undecoded(b"", [*names, *(node.op for node in proto.node_def)])}

    def _function_body(self, graph: Graph, proto: Proto) -> None:
        arguments: Scope = {}
        graph.sink.attrs = {key: attributes.decode(proto.attr[key], self.payloads, graph.name) for key in proto.attr}
        for arg in proto.signature.input_arg:
            node = arguments[arg.name] = Input("_Arg", [], 1, {})
            node.name = node.output.name = arg.name
            node.output.dtype = DTYPES[arg.type]
            graph.add(node)
            graph.inputs.append(node.output)
        scope = self._nodes(graph, proto.node_def, arguments)
        results = [_in_function(proto.ret.get(arg.name, ""), scope) for arg in proto.signature.output_arg]
        targets = [scope.get(proto.control_ret[name]) for name in sorted(proto.control_ret)]
        if None in results or None in targets:
            raise ModelError(f"function {graph.name!r} returns something that it does not define")
        graph.sink.set_inputs(list(filter(None, results)))
        graph.output_names = [None] * len(results)
        graph.sink.set_controls(filter(None, targets))
        variables.isolate_reads(graph)
        # TensorFlow may run a stateful node of a function even if nothing waits for it.
        needed = order.needed([graph.sink])
        loose = [node for node in graph.nodes if node not in needed and _may_run_for_effect(node)]
        graph.sink.set_controls([*graph.sink.controls, *loose])

    def _nodes(self, graph: Graph, protos: Iterable[Proto], arguments: Scope) -> Scope:
        """Defines every node before it links any, since they come in any order."""
        nodes, scope = [self._node(proto) for proto in protos], dict(arguments)
        for node in nodes:
            if node.name and scope.setdefault(node.name, node) is not node:
                raise ModelError(f"one graph defines node {node.name!r} twice")
        find = _tensor if graph is self.model.graph else _in_function
        for node in nodes:
            controls = []
            for name in node.source.input:
                if name[:1] == "^":
                    controls.append(scope.get(name[1:]) or _undefined(name, node))
                else:
                    node.inputs.append(find(name, scope) or _undefined(name, node))
            graph.add(node)
            if controls:
                node.set_controls(controls)
        for node in nodes:
            _finish(node)
        order.sort(graph)
        return scope

    def _node(self, proto: Proto) -> Node:
        name, op_type, stored = proto.name, proto.op, proto.attr
        attrs = {
            key: attributes.decode(stored[key], self.payloads, name)
            for key in sorted(stored)
            if key not in attributes.HINTS
        }
        node: Node
        if op_type == "Const" and isinstance(attrs.get("value"), Tensor):
            node = Constant(op_type, [], 1, attrs)
            node.tensor = attrs["value"]
        elif op_type in PLACEHOLDERS:
            node = self._placeholder(op_type, attrs)
        elif op_type in self.model.functions and signatures.signature(op_type) is None:
            results = [arg.name for arg in self.model.functions[op_type].source.signature.output_arg]
            node = functional.Call(op_type, [], len(results), {**attrs, functional.RESULT_NAMES: tuple(results)})
        else:
            node = self.dialect.classify(op_type)(op_type, [], _output_count(name, op_type, attrs), attrs)
            if op_type == "Const" and "value" in attrs:  # Its elements are only passed on, as quantized ones are.
                node.output.shape = attributes.decode_shape(proto.attr["value"].tensor.tensor_shape)
        node.source, node.name, node.version = proto, name or None, self.dialect.version
        if proto.device:
            node.device = proto.device
        if KEEP_MARK in attrs:
            node.keep = attrs[KEEP_MARK] is not False
        for value in node.outputs:
            value.name = _value_name(node, value.index)
        return node

    def _placeholder(self, op_type: str, attrs: dict[str, Any]) -> Input:
        node, declared = Input(op_type, [], 1, attrs), attrs.get("shape")
        is_ambiguous = op_type == "Placeholder" and self.dialect.version <= LAST_PRODUCER_WITHOUT_SCALARS
        if isinstance(declared, ShapeAttr) and len(declared) <= MAX_RANK and (declared or not is_ambiguous):
            node.output.shape = tuple(size if size >= 0 else self.model.space.dim() for size in declared)
        return node


def _note_companions(model: Model, proto: Proto) -> None:
    """A function needs its gradient, and those that TensorFlow may run in its place on another device."""
    companions: dict[str, list[str]] = {name: [] for name in model.functions}
    variants: dict[bytes, list[str]] = {}
    for function in proto.function:
        if "api_implements" in function.attr:
            companions[function.signature.name] = variants.setdefault(function.attr["api_implements"].s, [])
            companions[function.signature.name].append(function.signature.name)
    for entry in proto.gradient:
        companions.get(entry.function_name, []).append(entry.gradient_func)
    for name, graph in model.functions.items():
        graph.sink.attrs = {**graph.sink.attrs, library.COMPANIONS: Undecoded(b"", companions[name])}


def _may_run_for_effect(node: Node) -> bool:
    """It has an effect itself, or it asks for one output of a call that has."""
    callers = [value.producer for value in node.inputs if functional.runs_functions(value.producer)]
    return has_effect(node) or (node.op_type == "Identity" and any(map(has_effect, callers)))


def _output_count(name: str, op_type: str, attrs: dict[str, Any]) -> int:
    for key in _COUNTS:
        if isinstance(attrs.get(key), int) and attrs[key] > MAX_OUTPUTS:
            raise ModelError(f"node {name!r} has {key} = {attrs[key]:,}, and the limit is {MAX_OUTPUTS:,}")
    count = signatures.output_count(op_type, attrs)
    return 1 if count is None else count


def _value_name(node: Node, index: int) -> str | None:
    return f"{node.name}:{index}" if index else node.name


def _requested(name: str, scope: Scope) -> Value | Node:
    """A tensor to fetch, or a node to run."""
    node = scope.get(name.partition(":")[0].removeprefix("^"))
    if node is None:
        raise unknown_name("tensor", name, scope)
    if name[0] == "^" or (not node.outputs and ":" not in name):
        return node
    value = _tensor(name, scope)
    if value is None:
        raise OptionError(f"there is no tensor {name!r}: that node has {len(node.outputs)} output(s)")
    return value


def _tensor(name: str, scope: Scope) -> Value | None:
    """`node` or `node:index`. An op that is not known has as many outputs as are read."""
    node = scope.get(name)
    if node is not None:
        return node.outputs[0] if node.outputs else None
    name, _, digits = name.rpartition(":")
    node = scope.get(name)
    if node is None or not digits.isdecimal() or len(digits) > 9 or (index := int(digits)) >= MAX_OUTPUTS:
        return None
    if index >= len(node.outputs) and signatures.output_count(node.op_type, node.attrs) is None:
        node.outputs += [Value(node, more, _value_name(node, more)) for more in range(len(node.outputs), index + 1)]
        node.output = node.outputs[0]
    return node.outputs[index] if index < len(node.outputs) else None


def _in_function(name: str, scope: Scope) -> Value | None:
    """`argument` or `node:output_name:index`, which counts within that named output."""
    node_name, *rest = name.split(":")
    node = scope.get(node_name)
    if node is None:
        return None
    if node.op_type == "_Arg":
        return node.output
    flat = None
    if len(rest) == 2 and rest[1].isdecimal():
        flat = functional.flat_output(node, rest[0], int(rest[1][:9]))
    if flat is None:
        raise _UnreadableError
    return node.outputs[flat]


def _undefined(name: str, reader: Node) -> Any:
    raise ModelError(f"{name!r} is read by node {reader.label!r}, but nothing defines it")


def _finish(node: Node) -> None:
    signatures.assign_dtypes(node)
    if node.feeds_back and not all(isinstance(reader, Merge) for reader in (*node.output.uses, *node.dependents)):
        raise ModelError(f"only a Merge may come after node {node.label!r}, which starts a loop's next trip")
    if isinstance(node, Flow):
        if len(node.inputs) < node.arity or (node.arity and not node.outputs):
            raise ModelError(f"node {node.label!r} lacks an input or an attribute that a {node.op_type} needs")
    elif isinstance(node, Input):
        node.default = node.inputs[0].tensor if node.inputs else None
    elif isinstance(node, Op) and not isinstance(node, functional.Functional) and not signatures.is_well_formed(node):
        node.__class__ = Node  # type: ignore[assignment]
