"""Turns the variables that nothing assigns into constants.

A handle becomes the value itself, wherever it is passed, and each op that read through it becomes its plain twin.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from graphfold.formats.document import Namespace
from graphfold.formats.graphdef import attributes, tensors
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import STUB_BYTES, Payloads
from graphfold.formats.savedmodel.flows import Flows, Group, Site, Slot, VariableName, slot, variable_name
from graphfold.formats.savedmodel.graphs import data_inputs, node_name
from graphfold.formats.savedmodel.weights import is_weight
from graphfold.ir import dtypes
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.types import CODES

type Values = Mapping[VariableName, Tensor]

_READERS = {
    "ReadVariableOp": ("Identity", "T"),
    "ResourceGather": ("GatherV2", "Tparams"),
    "ResourceGatherNd": ("GatherNd", "Tparams"),
    "VariableShape": ("Shape", "T"),
}
"""The op that does the same to a value, and the attribute for that value's type."""
_OF_HANDLES = ("_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")


def count_writers(graph: Proto, values: Values) -> dict[VariableName, int]:
    """For those of these variables that could be frozen otherwise, how many ops do more than read them."""
    return {
        variable_name(site.node): len(_writers(group))
        for group in _variables(graph, Flows(graph), values)
        for site in group.sources
    }


def freeze(graph: Proto, values: Values, payloads: Payloads, idle: Collection[VariableName] = ()) -> None:
    """`idle` are variables whose assignments are known never to run."""
    flows, frozen = Flows(graph), dict[int, list[Tensor]]()
    bodies = {None: graph.node} | {name: function.node_def for name, function in flows.functions.items()}
    taken = {scope: Namespace(node.name for node in nodes) for scope, nodes in bodies.items()}
    looping = {scope for scope, node in flows.carriers if node.op == "Enter"}
    for group in _variables(graph, flows, values):
        names = [variable_name(site.node) for site in group.sources]
        writers = _writers(group)
        if writers and not (all(name in idle for name in names) and all(map(_is_bare_effect, writers))):
            continue
        frozen[id(group)] = [values[name] for name in names]
        for use in group.uses:
            if use.op in _READERS:
                code, scope = CODES[values[names[0]].dtype], use.scope
                _read_value(use, code, bodies[scope], taken[scope], may_loop=scope in looping)
        for site, name in zip(group.sources, names, strict=True):
            _become_constant(site.node, values[name], payloads)
        for node in filter(None, writers):
            _become(node, "NoOp")
            node.input[:] = [f"^{node_name(reference)}" for reference in node.input]
    if frozen:
        _retype(flows, lambda tensor: frozen.get(id(flows.group(tensor))))


def shrink_unread(graph: Proto, payloads: Payloads) -> None:
    """Make scalars of weights that are only handed on. An inner model's initializer is given all its weights."""
    flows, shrunk = Flows(graph), dict[int, list[Tensor]]()
    for node in graph.node:
        group = flows.group((None, node.name, 0))
        if node.op == "Const" and len(group.sources) == 1 and not group.uses:
            tensor = tensors.read(node.attr["value"].tensor, payloads, node.name)
            if tensor is not None and is_weight(tensor):
                shrunk[id(group)] = [ArrayTensor(np.ones((), tensor.dtype.numpy), tensor.dtype)]
                _become_constant(node, shrunk[id(group)][0], payloads)
    if shrunk:
        _retype(flows, lambda tensor: shrunk.get(id(flows.group(tensor))))


def _variables(graph: Proto, flows: Flows, values: Values) -> list[Group]:
    """The groups that hold nothing but variables of one type with known values."""
    groups = (flows.group((None, node.name, 0)) for node in graph.node if "Var" in node.op)
    found = []
    for group in {id(group): group for group in groups}.values():
        held = [values.get(variable_name(site.node)) if site.op.startswith("Var") else None for site in group.sources]
        if held and None not in held and len({tensor.dtype for tensor in held if tensor}) == 1:
            found.append(group)
    return found


def _writers(group: Group) -> list[Proto | None]:
    """The ops that may do more than read. Any op that takes a reference variable as a plain tensor reads it."""
    if any(site.op == "VarHandleOp" for site in group.sources):
        return [use.node for use in group.uses if use.op not in _READERS or use.position]
    known = ((use.node, signatures.signature(use.op)) for use in group.uses)
    return [node for node, op in known if op is None or any(item.is_reference for item in op.inputs)]


def _is_bare_effect(node: Proto | None) -> bool:
    known = node and signatures.signature(node.op)
    return known is not None and not known.outputs


def _become(node: Proto, op: str, keeping: Iterable[str] = ()) -> None:
    node.op = op
    node.ClearField("experimental_type")
    for key in set(node.attr).difference(keeping):
        del node.attr[key]


def _become_constant(node: Proto, tensor: Tensor, payloads: Payloads) -> None:
    _become(node, "Const")
    node.attr["dtype"].type = CODES[tensor.dtype]
    value = node.attr["value"].tensor
    if tensor.dtype is dtypes.STRING or tensor.nbytes < STUB_BYTES:
        tensors.write(value, ArrayTensor(tensor.array(), tensor.dtype), payloads)
    else:
        value.dtype, value.tensor_content = CODES[tensor.dtype], payloads.stub(tensor)
        attributes.encode_shape(value.tensor_shape, tensor.shape)


def _read_value(use: Site, code: int, nodes: Proto, taken: Namespace, *, may_loop: bool) -> None:
    node: Proto = use.node
    op, type_attr = _READERS[node.op]
    _become(node, op, keeping=("Tindices", "batch_dims", "out_type", "bad_indices_policy"))
    node.attr[type_attr].type = code
    if op == "GatherV2":
        axis = nodes.add(name=taken.claim(f"{node.name}/axis"), op="Const")
        if may_loop:  # A constant without inputs would be outside the loop.
            axis.input.append(f"^{node_name(node.input[0])}")
        axis.attr["dtype"].type = axis.attr["value"].tensor.dtype = node.attr["Taxis"].type = CODES[dtypes.INT64]
        axis.attr["value"].tensor.int64_val.append(node.attr["batch_dims"].i if "batch_dims" in node.attr else 0)
        node.input.insert(2, axis.name if use.scope is None else f"{axis.name}:output:0")


def _retype(flows: Flows, frozen: Callable[[Slot], list[Tensor] | None]) -> None:
    """What handed on a handle now hands on its value."""
    for scope, node in flows.carriers:
        inputs = [slot(scope, reference) for reference in data_inputs(node)]
        if "Tin" in node.attr:
            outputs = [(scope, node.name, index) for index in range(len(node.attr["Tout"].list.type))]
            sides = {"Tin": inputs[len(inputs) - len(node.attr["Tin"].list.type) :], "Tout": outputs}
        else:
            sides = {"T": inputs}
        for key, slots in sides.items():
            for index, held in enumerate(map(frozen, slots)):
                if held:
                    _retype_port(node, key, index, held)
    for name, function in flows.functions.items():
        ports = [*function.signature.input_arg, *function.signature.output_arg]
        for index, tensor in enumerate([*flows.arguments(name), *flows.results(name)]):
            if held := frozen(tensor):
                ports[index].type = CODES[held[0].dtype]
                ports[index].ClearField("handle_data")
                ports[index].ClearField("experimental_full_type")
                if index < len(function.signature.input_arg):
                    _reshape_argument(function, index, held)
        _rename_reads(function)


def _rename_reads(function: Proto) -> None:
    """A function names each output, and a read's was `value`."""
    copies = [node.name for node in function.node_def if node.op == "Identity"]
    names = {f"{name}:value:0": f"{name}:output:0" for name in copies}
    for node in function.node_def:
        node.input[:] = [names.get(reference, reference) for reference in node.input]
    function.ret.update({result: names.get(reference, reference) for result, reference in function.ret.items()})


def _retype_port(node: Proto, key: str, index: int, held: list[Tensor]) -> None:
    _become(node, node.op, keeping=set(node.attr).difference(_OF_HANDLES))
    if node.attr[key].HasField("type"):
        node.attr[key].type = CODES[held[0].dtype]
    elif index < len(node.attr[key].list.type):
        node.attr[key].list.type[index] = CODES[held[0].dtype]
    if key != "Tin":
        _set_shape(node.attr, "output_shapes", index, held)


def _reshape_argument(function: Proto, index: int, held: list[Tensor]) -> None:
    _set_shape(function.attr, "_input_shapes", index, held)
    function.resource_arg_unique_id.pop(index, None)
    if index in function.arg_attr:
        del function.arg_attr[index]
    function.arg_attr[index].attr["_output_shapes"].list.shape.add()
    _set_shape(function.arg_attr[index].attr, "_output_shapes", 0, held)


def _set_shape(attrs: Proto, key: str, index: int, held: list[Tensor]) -> None:
    shapes = {tensor.shape for tensor in held}
    if key in attrs and index < len(attrs[key].list.shape):
        attributes.encode_shape(attrs[key].list.shape[index], shapes.pop() if len(shapes) == 1 else None)
