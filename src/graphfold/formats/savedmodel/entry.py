"""One signature as a model of its own, whose inputs and outputs are named by its keys."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from graphfold.errors import ModelError, OptionError
from graphfold.formats.document import Namespace, Request
from graphfold.formats.graphdef import GraphDefDocument, attributes
from graphfold.formats.graphdef.reader import Reader
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Piece
from graphfold.formats.savedmodel import signatures
from graphfold.formats.savedmodel.graphs import bodies, node_name
from graphfold.formats.savedmodel.metagraph import MetaGraph
from graphfold.formats.savedmodel.restoring import is_resource
from graphfold.formats.savedmodel.signatures import Port, ports
from graphfold.formats.savedmodel.weights import is_weight
from graphfold.ir.graph import Constant, Input, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef.functional import LOWERING
from graphfold.ops.graphdef.types import CODES

if TYPE_CHECKING:
    from graphfold.formats.savedmodel.document import SavedModelDocument


class Entry(GraphDefDocument):
    def __init__(self, owner: SavedModelDocument, meta: MetaGraph, key: str, signature: Proto, graph: Proto) -> None:
        self.owner, self.meta, self.key, self.signature = owner, meta, key, signature
        self.afresh = partial(Entry, owner, meta, key, signature, graph)
        self.twins: list[str] = []
        """The keys of other signatures that do just the same."""
        self.format, self.payloads = owner.format, meta.payloads
        self.inputs, self.outputs = ports(signature.inputs), ports(signature.outputs)
        fetched = [f"^{port.tensor}" if port.is_op else port.tensor for port in self.outputs.values()]
        if owner.is_frozen:
            _keep_loops_whole(graph)
        reader = Reader(graph, self.payloads, Request(fetched, owner.request.custom_ops))
        try:
            self.model, self.dialect = reader.read(), reader.dialect
        except OptionError as error:
            raise ModelError(f"signature {key!r} does not fit its graph: {error}") from error
        self.model.nbytes = owner.nbytes
        self._name_by_keys()
        self.read_weights = [tensor for tensor in self._constants() if is_weight(tensor)]

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Another signature is one more reader of a weight, so a rule that rewrites it pays for a second copy."""
        graph, pool = self.model.graph, self.owner.pool
        self.model.is_edited = True  # Even if no rule fires, what is written is not what was read.
        held = [tensor for tensor in self.read_weights if self.owner.held and pool.canonical(tensor) in self.owner.held]
        constants = {node.tensor: node for node in graph.nodes if isinstance(node, Constant)}
        readers = []
        for tensor in held:
            if (constant := constants.get(tensor)) is None:  # It is in a function, and becomes this one if inlined.
                constant = Constant(self.dialect.constant_op, [], 1, {})
                constant.tensor = tensor
                graph.add(constant)
                graph.nodes = {constant: None} | graph.nodes
            readers.append(Node("Identity", [constant.output], 1, {"T": tensor.dtype}))
            readers[-1].keep = True
            graph.add(readers[-1])
        yield
        for reader in readers:
            graph.remove(reader)
            if not reader.inputs[0].producer.is_used:
                graph.remove(reader.inputs[0].producer)

    def written(self) -> tuple[Proto, Proto]:
        """The graph with the tensors' own names, and the signature as it now is."""
        signature, graph = signatures.rekeyed(self.signature, self.model.old_names), self.model.graph
        inputs, outputs = ports(signature.inputs), ports(signature.outputs)
        fed = {node.name: node.output for node in graph.nodes if isinstance(node, Input)}
        is_narrowed = any(value.producer.edited for value in fed.values())
        for name, port in inputs.items():
            if (value := fed.get(node_name(port.tensor))) is None:
                if any(other.key == port.key and node_name(other.tensor) in fed for other in inputs.values()):
                    raise OptionError(f"input {port.key!r} has several parts, so all of them must be bound or none")
            elif value.producer.edited:
                self._reshape(name, port, value)
                if value.dtype is not None and port.dtype != CODES[value.dtype]:
                    signatures.require_whole(name, port)
                    port.info.dtype = CODES[value.dtype]
        for key in {port.key for port in inputs.values() if node_name(port.tensor) not in fed}:
            del signature.inputs[key]
            signature.defaults.pop(key, None)
        named, taken = dict(fed), Namespace(node.name or "" for node in graph.nodes)
        names = []
        for name, value in zip(map(str, graph.output_names), graph.outputs, strict=True):
            port = outputs[name]
            if named.setdefault(self.dialect.tensor_name(port.tensor), value) is not value:  # One has been changed.
                port.point_at(f"{taken.claim(node_name(port.tensor))}:0")
            if is_narrowed or self.model.old_names.get(name, name) in (*self.model.relaid, *self.model.sliced):
                self._reshape(name, port, value)
            names.append(self.dialect.tensor_name(port.tensor))
        return self._write(names), signature

    def node_names(self) -> list[tuple[str, str]]:
        """Each input's and then each output's key, with the nearest name that a node of a frozen graph can have."""
        graph, taken = self.model.graph, Namespace()
        keys = [*(str(value.name) for value in graph.inputs), *map(str, graph.output_names)]
        return [(key, taken.claim(re.sub(r"[^A-Za-z0-9_./-]", "_", key).lstrip("_/-") or "tensor")) for key in keys]

    def _pieces(self) -> list[Piece]:
        """As a frozen graph."""
        graph, names = self.model.graph, [name for _, name in self.node_names()]
        for value, name in zip(graph.inputs, names, strict=False):
            value.producer.name = name
        proto = self._write(names[len(graph.inputs) :])
        for node in (node for nodes in bodies(proto) for node in nodes if is_resource(node)):
            what = f"signature {self.key!r} keeps state in {node.name!r}, a {node.op}"
            raise OptionError(f"{what}, which a frozen graph can't hold; write a SavedModel folder")
        return self.payloads.serialize(proto)

    def _name_by_keys(self) -> None:
        graph = self.model.graph
        fetched = dict(zip(graph.output_names, graph.outputs, strict=True))
        tensors = {name: self.dialect.tensor_name(port.tensor) for name, port in self.outputs.items() if not port.is_op}
        if not fetched.keys() >= set(tensors.values()):
            raise ModelError(f"signature {self.key!r} has an output that is no tensor")
        graph.sink.set_inputs([fetched[tensor] for tensor in tensors.values()])
        graph.output_names = list(tensors)
        keys = {node_name(port.tensor): name for name, port in self.inputs.items()}
        graph.inputs = [node.output for node in graph.nodes if isinstance(node, Input)]
        for value in graph.inputs:
            value.name = keys.get(value.name or "", value.name)
        for node in graph.nodes:
            node.keep |= node.name in self.meta.resources and not self.owner.is_frozen

    def _constants(self) -> dict[Tensor, None]:
        nodes = (node for graph in self.model.graphs for node in graph.walk())
        return {node.tensor: None for node in nodes if isinstance(node, Constant)}

    def _write(self, output_names: Sequence[str]) -> Proto:
        graph, model = self.model.graph, self.model
        keys, graph.output_names, model.is_edited = graph.output_names, list(output_names), True
        proto = self._graph()
        graph.output_names = keys
        return proto

    def _reshape(self, name: str, port: Port, value: Value) -> None:
        """What the signature said stays true, and may now be said more closely."""
        declared = port.shape and tuple(self.model.redeclared(name, port.shape, -1))
        sizes = declared if value.shape is None else value.shape
        if sizes is not None and declared is not None and len(sizes) == len(declared):
            sizes = tuple(size if isinstance(size, int) else old for size, old in zip(sizes, declared, strict=True))
        if port.field == "name":
            attributes.encode_shape(port.info.tensor_shape, sizes)


def _keep_loops_whole(graph: Proto) -> None:
    """tf2onnx clears this wish in a SavedModel. In a frozen graph it obeys it, and then lacks the loop's lists."""
    for node in (node for nodes in bodies(graph) for node in nodes if node.op.endswith("While")):
        node.attr.pop(LOWERING, None)
