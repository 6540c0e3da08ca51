"""The IR to a GraphDef. Whatever the IR has no place for is copied from the message that was read."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from graphfold.formats.document import Namespace
from graphfold.formats.graphdef import attributes, library
from graphfold.formats.graphdef.attributes import COLOCATION, RECORDED_SHAPES
from graphfold.formats.graphdef.naming import Names
from graphfold.formats.graphdef.schema import GraphDef, Proto
from graphfold.formats.payloads import Payloads
from graphfold.ir import order
from graphfold.ir.graph import Constant, Graph, Input, Model, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef import functional
from graphfold.ops.graphdef.types import CODES

_LOCATION = b"loc:@"


class Writer:
    def __init__(self, payloads: Payloads) -> None:
        self.payloads = payloads
        self.names: Mapping[Node, str] = {}
        self.messages: dict[Node, Proto] = {}
        self._locations: dict[bytes, bytes] = {}
        self._functions: dict[bytes, Proto] = {}
        """Bodies that come out equal are one function again."""
        self._function_names = Namespace()

    def write(self, model: Model) -> Proto:
        if not model.is_edited:
            return model.source
        proto = GraphDef()
        proto.CopyFrom(model.source)
        del proto.node[:]
        names = Names()
        self._function_names.update(function.signature.name for function in proto.library.function)
        self._nodes(proto.node, model.graph, names, self._reference)
        for name, outputs in names.copies.items():
            self._copy(proto.node.add(name=name), outputs)
        if proto.library.function:
            self._library(proto.library, model)
            library.rename_changed(proto, model.source, self.payloads)
        return proto

    def write_alone(self, nodes: Sequence[Node], model: Model) -> tuple[Proto, list[list[str]]]:
        """A graph of just these nodes and their constant inputs, and the names of each node's outputs."""
        proto, constants = GraphDef(versions=model.source.versions), dict[Value, str]()
        for index, node in enumerate(nodes):
            for value in node.inputs:
                if value not in constants and value.tensor is not None:
                    constants[value] = f"c{len(constants)}"
                    self._constant(proto.node.add(name=constants[value]), value.tensor)
            inputs = [constants[value] for value in node.inputs]
            self._encode(proto.node.add(name=f"n{index}", op=node.op_type, input=inputs), node.attrs)
        return proto, [[f"n{index}:{value.index}" for value in node.outputs] for index, node in enumerate(nodes)]

    def _library(self, proto: Proto, model: Model) -> None:
        defined = {function.signature.name: index for index, function in enumerate(proto.function)}
        named = {name: self._function(graph) for name, graph in model.functions.items()}
        named = {function.signature.name: function for function in self._functions.values()} | named
        del proto.function[:]
        proto.function.extend(named[name] for name in sorted(named, key=lambda name: defined.get(name, -1)))
        for entries in (proto.gradient, proto.registered_gradients):
            for index in reversed(range(len(entries))):
                if any(name in defined and name not in named for _, name in entries[index].ListFields()):
                    del entries[index]

    def _body(self, graph: Graph) -> str:
        """The name of the function that it is written as."""
        outer = self.names, self._locations
        function = self._function(graph)
        self.names, self._locations = outer
        known: Proto = self._functions.setdefault(function.SerializeToString(deterministic=True), function)
        if known is function and function != graph.source:
            function.signature.name = self._function_names.claim(graph.name)
        return str(known.signature.name)

    def _function(self, graph: Graph) -> Proto:
        proto = deepcopy(graph.source)
        if library.UNREAD in graph.sink.attrs:
            return proto
        del proto.node_def[:]
        if len(results := proto.signature.output_arg) != len(graph.outputs) and graph.parent is not None:
            del results[len(graph.outputs) :]
            proto.ret.clear()
            for arg, dtype in zip(results, graph.parent.attrs["Tout"], strict=True):
                arg.CopyFrom(type(arg)(name=arg.name, type=CODES[dtype]))
        ends = [*graph.inputs, *graph.outputs] if graph.parent is not None else []
        for arg, value in zip([*proto.signature.input_arg, *results], ends, strict=False):
            if arg.type and value.dtype is not None:
                arg.type = CODES[value.dtype]
        names = Names(arg.name for arg in proto.signature.input_arg)
        self._nodes(proto.node_def, graph, names, self._reference_in_function)
        for arg, value in zip(proto.signature.output_arg, graph.outputs, strict=True):
            proto.ret[arg.name] = self._reference_in_function(value)
        targets = [names.of[node] for node in graph.sink.controls if node.op_type != "_Arg"]
        if proto.control_ret and set(targets) != set(proto.control_ret.values()):
            proto.control_ret.clear()
            proto.control_ret.update({name: name for name in targets})
            proto.signature.control_output[:] = targets
        return proto

    def _nodes(self, protos: Proto, graph: Graph, names: Names, reference: Callable[[Value], str]) -> None:
        order.sort(graph)
        names.assign(graph)
        self.names = names.of
        self._locations = {
            _LOCATION + node.name.encode(): _LOCATION + name.encode() for node, name in names.of.items() if node.name
        }
        for node in graph.nodes:
            if node.op_type != "_Arg":
                proto = self.messages[node] = protos.add()
                self._node(proto, node)
                proto.name = names.of[node]
                proto.input[:] = [*map(reference, node.inputs), *self._controls(node)]

    def _controls(self, node: Node) -> list[str]:
        return [f"^{self.names[control]}" for control in node.controls]

    def _reference(self, value: Value) -> str:
        name = self.names[value.producer]
        return f"{name}:{value.index}" if value.index else name

    def _reference_in_function(self, value: Value) -> str:
        node = value.producer
        if node.op_type == "_Arg":
            return self.names[node]
        output = functional.named_output(node, value.index)
        assert output is not None, f"{node.op_type} has no signature"
        return f"{self.names[node]}:{output[0]}:{output[1]}"

    def _node(self, proto: Proto, node: Node) -> None:
        source = node.source
        if isinstance(node, Constant) and (source is None or node.attrs.get("value") is not node.tensor):
            self._constant(proto, node.tensor)
        elif source is None or node.edited:
            proto.op = node.op_type
            self._encode(proto, node.attrs)
            if source is not None and source.HasField("experimental_debug_info"):
                proto.experimental_debug_info.CopyFrom(source.experimental_debug_info)
        else:
            proto.CopyFrom(source)
        for name, setting in node.attrs.items() if node.bodies else ():
            if isinstance(setting, Graph):
                proto.attr[name].func.name = self._body(setting)
            elif _holds_bodies(setting):
                proto.attr[name].list.Clear()
                for body in setting:
                    proto.attr[name].list.func.add(name=self._body(body))
        if node.device:
            proto.device = node.device
        if isinstance(node, Input) and node.output.shape is not None:
            attributes.encode_shape(proto.attr["shape"].shape, node.output.shape)
        if source is not None:
            self._update_hints(proto, node, source.attr)

    def _constant(self, proto: Proto, tensor: Tensor) -> None:
        proto.op = "Const"
        self._encode(proto, {"dtype": tensor.dtype, "value": tensor})

    def _encode(self, proto: Proto, attrs: Mapping[str, Any]) -> None:
        for name, setting in attrs.items():
            if name != functional.RESULT_NAMES and not _holds_bodies(setting):
                attributes.encode(proto.attr[name], setting, self.payloads)

    def _update_hints(self, proto: Proto, node: Node, old: Proto) -> None:
        """TensorFlow refuses a graph whose hints name a missing node or contradict a shape."""
        if COLOCATION in old:
            places = [self._locations[place] for place in old[COLOCATION].list.s if place in self._locations]
            proto.attr[COLOCATION].list.s[:] = places
            if not places:
                del proto.attr[COLOCATION]
        if RECORDED_SHAPES in old:
            recorded = [attributes.decode_shape(shape) for shape in old[RECORDED_SHAPES].list.shape]
            if node.edited or len(recorded) < len(node.outputs) or not all(map(_admits, recorded, node.outputs)):
                proto.attr[RECORDED_SHAPES].list.Clear()
                for value in node.outputs:
                    attributes.encode_shape(proto.attr[RECORDED_SHAPES].list.shape.add(), value.shape)

    def _copy(self, proto: Proto, outputs: Mapping[int, Value]) -> None:
        """A node that gives these values their fetched names. Its other outputs repeat one of them."""
        first = next(iter(outputs.values()))
        values = [outputs.get(index, first) for index in range(max(outputs) + 1)]
        if len(values) == 1 and isinstance(first.producer, Constant) and first.is_small_constant:
            self._constant(proto, first.producer.tensor)
            proto.input[:] = self._controls(first.producer)
            return
        proto.op = "Identity" if len(values) == 1 else "IdentityN"
        proto.input[:] = map(self._reference, values)
        self._encode(proto, {"T": first.dtype if len(values) == 1 else [value.dtype for value in values]})


def _holds_bodies(setting: Any) -> bool:
    return isinstance(setting[0] if isinstance(setting, tuple) and setting else setting, Graph)


def _admits(recorded: tuple[int, ...] | None, value: Value) -> bool:
    if recorded is None or value.shape is None:
        return True
    sizes = zip(recorded, value.shape, strict=False)
    return len(recorded) == value.rank and all(size in (-1, known) for size, known in sizes if isinstance(known, int))
