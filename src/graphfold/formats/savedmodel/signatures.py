"""A signature as a graph of its own: what its outputs need, from the tensors that it feeds."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import NamedTuple

from graphfold.errors import OptionError
from graphfold.formats.document import Namespace
from graphfold.formats.graphdef import attributes
from graphfold.formats.graphdef.reader import PLACEHOLDERS
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.savedmodel import graphs
from graphfold.formats.savedmodel.graphs import Index, node_name, output_index
from graphfold.formats.savedmodel.restoring import is_resource
from graphfold.formats.savedmodel.schema import NodeDef
from graphfold.ir import dtypes
from graphfold.ops.graphdef.types import CODES


class Port(NamedTuple):
    """One tensor of a signature. A sparse or ragged input or output has several."""

    key: str
    info: Proto
    field: str
    """The field of `info` that names the tensor."""
    dtype: int
    shape: tuple[int, ...] | None

    @property
    def tensor(self) -> str:
        return str(getattr(self.info, self.field))

    @property
    def is_op(self) -> bool:
        return not self.dtype and ":" not in self.tensor

    def point_at(self, tensor: str) -> None:
        setattr(self.info, self.field, tensor)


def ports(side: Mapping[str, Proto]) -> dict[str, Port]:
    """By the names that users know them by. Those of parts are the ones that TensorFlow's loader makes up."""
    return {name.removesuffix(":0"): port for key in sorted(side) for name, port in _parts(key, key, side[key])}


def _parts(key: str, name: str, info: Proto) -> Iterator[tuple[str, Port]]:
    if info.HasField("coo_sparse"):
        index = CODES[dtypes.INT64]
        for part, dtype, rank in ("indices", index, 2), ("values", info.dtype, 1), ("dense_shape", index, 1):
            yield f"{name}_{part}", Port(key, info.coo_sparse, f"{part}_tensor_name", dtype, (-1,) * rank)
    elif info.HasField("composite_tensor"):
        for position, component in enumerate(info.composite_tensor.components):
            yield from _parts(key, f"{name}_component_{position}", component)
    else:
        shape = attributes.decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
        yield name, Port(key, info, "name", info.dtype, shape)


def require_whole(name: str, port: Port) -> None:
    if name != port.key.removesuffix(":0"):
        raise OptionError(f"{name!r} is a part of {port.key!r}, so its name and its type can't be changed")


def rekeyed(signature: Proto, old_names: Mapping[str, str]) -> Proto:
    """A copy in which inputs and outputs have these new keys."""
    result, keys = deepcopy(signature), {}
    for side in (ports(signature.inputs), ports(signature.outputs)):
        for new, old in old_names.items():
            if old in side:
                require_whole(old, side[old])
                keys[side[old].key] = new
    for field in ("inputs", "outputs", "defaults") if keys else ():
        result.ClearField(field)
        for key, item in getattr(signature, field).items():
            getattr(result, field)[keys.get(key, key)].CopyFrom(item)
    return result


def needed(index: Index, signature: Proto) -> list[Proto]:
    fed = [port.tensor for port in ports(signature.inputs).values()]
    placeholders = [
        tensor for tensor in fed if (node := index.nodes.get(node_name(tensor))) and node.op in PLACEHOLDERS
    ]
    fetched = [port.tensor for port in ports(signature.outputs).values()]
    return index.needed([*placeholders, *fetched], cuts=set(fed).difference(placeholders))


def cut_out(index: Index, signature: Proto) -> Proto:
    """Its graph, in which just its inputs can be fed. The signature is changed to name them."""
    graph, fed = index.extract(needed(index, signature)), dict[tuple[str, int], str]()
    present = {node.name: node for node in graph.node}
    taken = Namespace(present)
    for port in ports(signature.inputs).values():
        place = name, _ = node_name(port.tensor), output_index(port.tensor)
        if name in present and present[name].op in PLACEHOLDERS:
            fed[place] = name
        elif place not in fed:
            fed[place] = taken.claim(name)
            attrs = graph.node.add(name=fed[place], op="Placeholder").attr
            attrs["dtype"].type = port.dtype
            attributes.encode_shape(attrs["shape"].shape, port.shape)
    for port in (*ports(signature.inputs).values(), *ports(signature.outputs).values()):
        if (place := (node_name(port.tensor), output_index(port.tensor))) in fed:
            port.point_at(f"{fed[place]}:0")
    inputs = set(fed.values())
    for node in graph.node:
        node.input[:] = [
            name if name[:1] == "^" else fed.get((node_name(name), output_index(name)), name) for name in node.input
        ]
        if node.op == "PlaceholderWithDefault" and node.name not in inputs:
            dtype = node.attr["dtype"].type
            node.op = "Identity"
            node.attr.clear()
            node.attr["T"].type = dtype
    return graph


def likeness(graph: Proto, signature: Proto) -> object:
    """Equal for signatures that differ in nothing but the names of their ends, as the two that Keras exports do."""
    functions = {function.signature.name: function for function in graph.library.function}
    if any("seed" in node.attr for nodes in graphs.bodies(graph) for node in nodes):  # Each has its own stream.
        return object()
    sides = [ports(signature.inputs), ports(signature.outputs)]
    ends = {node_name(port.tensor): f" {side} {name}" for side in (0, 1) for name, port in sides[side].items()}
    ends = {node.name: ends[node.name] for node in graph.node if node.name in ends and not is_resource(node)}
    copies = [NodeDef.FromString(node.SerializeToString()) for node in graph.node]
    graphs.rename(copies, ends)
    for node in copies:
        node.ClearField("experimental_debug_info")
        if node.op in graphs.CALLS and (function := functions.get(node.attr["f"].func.name)):
            node.attr["f"].s = _nameless(function)
    described = [
        (side, name, graphs.renamed(port.tensor, ends), port.dtype, port.shape, port.info.DESCRIPTOR.name)
        for side in (0, 1)
        for name, port in sides[side].items()
    ]
    return tuple(described), frozenset(node.SerializeToString(deterministic=True) for node in copies)


def _nameless(function: Proto) -> bytes:
    """Without what only labels it: Python's names for its arguments hold a count of all that was traced before."""
    copy = type(function).FromString(function.SerializeToString())
    copy.signature.name = ""
    for argument in copy.arg_attr.values():
        argument.attr.pop("_user_specified_name", None)
    return bytes(copy.SerializeToString(deterministic=True))
