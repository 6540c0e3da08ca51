"""One NodeProto to a Node of the class that knows its op. A node that does not fit its op is opaque."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphfold.errors import ModelError
from graphfold.formats.onnx.attributes import PLAIN, Kind, Undecoded
from graphfold.formats.onnx.calls import AttributeReference, FunctionKey
from graphfold.formats.onnx.schema import pb
from graphfold.formats.onnx.signatures import UNBOUNDED, Signature, signature
from graphfold.formats.onnx.tensors import TensorReader
from graphfold.ir.graph import ABSENT, Constant, Graph, Node
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.inference import MAX_RANK
from graphfold.ops.onnx import vendor
from graphfold.ops.onnx.control import Loop
from graphfold.ops.onnx.dialect import OnnxDialect
from graphfold.ops.onnx.functions import Call, constant_content

KEEP_MARK = "graphfold.keep"
STANDARD_DOMAINS = ("", "ai.onnx")
_UNREAD = (Graph(),)


class NodeReader:
    """For the nodes of the main graph or of one function, which has op set versions of its own."""

    def __init__(
        self,
        dialect: OnnxDialect,
        tensors: TensorReader,
        versions: Mapping[str, int],
        calls: Mapping[FunctionKey, type[Call]],
    ) -> None:
        self.dialect, self.tensors, self.versions, self.calls = dialect, tensors, versions, calls
        self._ops: dict[FunctionKey, tuple[type[Node], Signature | None, int]] = {}
        self._constants: dict[tuple[str, bytes], Constant] = {}

    def read(self, proto: pb.NodeProto) -> Node:
        """The node with named outputs and no inputs. If it has graphs, `bodies` is not empty, but is still unread."""
        op_type, domain, names, label = proto.op_type, proto.domain, proto.output[:], proto.name
        key = domain, op_type, proto.overload if domain else ""
        kind, fit, version = self._ops.get(key) or self._ops.setdefault(key, self._look_up(key))
        if not names or (fit is not None and len(names) > fit.most_outputs):
            kind = Node
        attributes = proto.attribute[:]
        if not attributes:
            node = kind(op_type, [], len(names), {})
        elif len(attributes) == 1 and fit is not None and not proto.input and len(names) == 1:
            node = self._perhaps_repeated(kind, fit, proto, attributes[0])
        else:
            node = self._with_attributes(kind, fit, proto, attributes)
        if type(label) is not str:
            require_text(label)
        node.source, node.name, node.version = proto, label or None, version
        if domain:
            node.domain = domain
        if proto.metadata_props:
            node.keep = any(entry.key == KEEP_MARK for entry in proto.metadata_props)
        for value in node.outputs:
            value.name = names[value.index]
        return node

    def setting(self, attribute: pb.AttributeProto) -> Any:
        if (decode := PLAIN.get(attribute.type)) is not None:
            return decode(attribute)
        require_rank(attribute.name, len(attribute.t.dims))
        return (self.tensors.read(attribute.t) if attribute.type == Kind.TENSOR else None) or Undecoded(attribute)

    def _look_up(self, key: FunctionKey) -> tuple[type[Node], Signature | None, int]:
        require_text(*key)
        domain, op_type, _ = key
        kind = self.calls.get(key) or self.dialect.classify(op_type, domain)
        if domain in STANDARD_DOMAINS:
            return kind, signature(op_type), self.versions.get("", 0)
        if kind is Node:
            kind = vendor.TABLES.get(domain, {}).get(op_type, Node)
        return kind, None, self.versions.get(domain, 0)

    def _perhaps_repeated(
        self, kind: type[Node], fit: Signature, proto: pb.NodeProto, value: pb.AttributeProto
    ) -> Node:
        """Half the nodes of a traced model are the same few tiny constants."""
        key = proto.op_type, value.SerializeToString()
        if (first := self._constants.get(key)) is not None:
            return first.copy()
        node = self._with_attributes(kind, fit, proto, [value])
        if isinstance(node, Constant) and isinstance(node.tensor, ArrayTensor):
            self._constants[key] = node
        return node

    def _with_attributes(
        self, kind: type[Node], fit: Signature | None, proto: pb.NodeProto, attributes: Sequence[pb.AttributeProto]
    ) -> Node:
        op_type, count = proto.op_type, len(proto.output)
        typed = [(attribute.name, attribute.type) for attribute in attributes]
        if fit is None or not fit.attributes.issuperset(typed):
            require_text(*(name for name, _ in typed))
            kind = kind if fit is None else Node
        attrs: dict[str, Any] = {}
        has_references = has_bodies = False
        for (name, code), attribute in zip(typed, attributes, strict=True):
            if attribute.ref_attr_name:
                attrs[name], has_references = AttributeReference(attribute, kind), True
            else:
                attrs[name] = self.setting(attribute)
                has_bodies = has_bodies or code in (Kind.GRAPH, Kind.GRAPHS)
        if len(attrs) < len(typed):
            raise ModelError(f"a {op_type!r} node has one attribute twice")
        is_constant = op_type == "Constant" and fit is not None and count == 1 and not proto.input
        if is_constant and (content := constant_content(attrs)) is not None:
            constant = Constant(op_type, [], 1, attrs)
            constant.tensor = content
            return constant
        node = (Node if has_references and not issubclass(kind, Call) else kind)(op_type, [], count, attrs)
        if has_bodies:
            node.bodies = _UNREAD
        return node


def check_inputs(node: Node) -> None:
    """Only an optional input may be left out. Those come last, except in a Loop."""
    fit, inputs = signature(node.op_type) if node.domain in STANDARD_DOMAINS else None, node.inputs
    if fit is None:
        return
    fits = fit.least_inputs <= len(inputs) <= fit.most_inputs
    if fits and ABSENT in inputs:
        end = None if fit.most_inputs == UNBOUNDED else fit.least_inputs
        fits = ABSENT not in inputs[2 if isinstance(node, Loop) else 0 : end]
    if not fits:
        node.__class__ = Node


def require_text(*names: str | bytes) -> None:
    """Protobuf gives bytes for a string that is not UTF-8, and would refuse to write it."""
    for name in names:
        if isinstance(name, bytes):
            raise ModelError(f"the name {name!r} is not valid UTF-8")


def require_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"{name!r} has {rank:,} axes, and the limit is {MAX_RANK}")
