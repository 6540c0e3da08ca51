"""Works out, without running it, what a model's restore op puts into each variable and table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from graphfold.errors import ModelError
from graphfold.formats.graphdef import tensors
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.formats.savedmodel import checkpoint
from graphfold.formats.savedmodel.checkpoint import Checkpoint
from graphfold.formats.savedmodel.graphs import CALLS, Index, data_inputs, node_name, output_index
from graphfold.ir import dtypes
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.types import CODES

ASSIGNMENTS = ("AssignVariableOp", "Assign")
_PASSIVE = ("Identity", "ReadVariableOp", "VarIsInitializedOp", "IsVariableInitialized", "DisableCopyOnRead")
_MAX_CALLS = 10_000


class Step(NamedTuple):
    """An op that is run on a resource and on these tensors. They are None if they take computing."""

    node: Proto
    tensors: list[Tensor] | None


def is_resource(node: Proto) -> bool:
    """Whether a node of the main graph stands for state that outlives a run: a variable, a table, or their like."""
    if node.op in CALLS:
        takes, gives = (CODES[dtypes.BY_NAME["resource"]] in _types(node, key) for key in ("Tin", "Tout"))
        return gives and not takes
    known = signatures.signature(node.op)
    if known is None:
        return not data_inputs(node)
    takes, gives = (any(item.is_reference or item.dtype_name == "resource" for item in side) for side in known)
    return gives and not takes and not node.op.startswith(("TensorArray", "Stack", "TemporaryVariable"))


def _hands_nothing_on(node: Proto) -> bool:
    """A custom op is taken to be like the others that restore, which have no results."""
    known = signatures.signature(node.op)
    return node.op in ASSIGNMENTS or known is None or not known.outputs


def _types(node: Proto, key: str) -> Proto:
    return node.attr[key].list.type if key in node.attr else ()


class _Frame(NamedTuple):
    """The main graph, or one call of a function."""

    nodes: Mapping[str, Proto]
    arguments: Mapping[str, tuple[_Frame, str]] = {}


class Restoration:
    def __init__(self, index: Index, payloads: Payloads, open_checkpoint: Callable[[], Checkpoint]) -> None:
        self.index, self.payloads, self.open_checkpoint = index, payloads, open_checkpoint
        self.main = _Frame(index.nodes)

    def steps(self, restore_op: str) -> dict[str, list[Step]]:
        """By the name of the resource's node."""
        steps = defaultdict(list)
        for frame, node in self._run(self.index.needed([restore_op])):
            origins = [] if node.op in _PASSIVE else [self._origin(frame, name) for name in data_inputs(node)]
            for position, (home, source, _) in enumerate(origins):
                if is_resource(source):
                    if home is not self.main:
                        raise ModelError(f"its restore op makes the resource {source.name!r}, which is not supported")
                    given = [self._tensor(*origin) for origin in origins[1:]]
                    is_plain = position == 0 and None not in given and _hands_nothing_on(node)
                    steps[source.name].append(Step(node, list(filter(None, given)) if is_plain else None))
        return steps

    def _run(self, roots: list[Proto]) -> Iterator[tuple[_Frame, Proto]]:
        pending = [(self.main, roots)]
        for frame, nodes in pending:
            for node in nodes:
                if (inner := self._entered(frame, node)) is None:
                    yield frame, node
                else:
                    pending.append((inner, list(inner.nodes.values())))
                if len(pending) > _MAX_CALLS:
                    raise ModelError(f"its restore op makes over {_MAX_CALLS:,} calls, which is the limit")

    def _entered(self, frame: _Frame, node: Proto) -> _Frame | None:
        function = self.index.functions.get(node.attr["f"].func.name) if node.op in CALLS else None
        if function is None or is_resource(node):
            return None
        given = zip(function.signature.input_arg, data_inputs(node), strict=False)
        return _Frame({item.name: item for item in function.node_def}, {arg.name: (frame, name) for arg, name in given})

    def _origin(self, frame: _Frame, reference: str) -> tuple[_Frame, Proto, int]:
        """The node that a tensor is a copy from, and which output it is."""
        seen = set()
        while (id(frame), reference) not in seen:
            seen.add((id(frame), reference))
            node = frame.nodes.get(node_name(reference))
            if reference in frame.arguments:
                frame, reference = frame.arguments[reference]
            elif node is not None and node.op == "Identity" and data_inputs(node):
                reference = node.input[0]
            elif node is not None:
                return frame, node, output_index(reference)
        raise ModelError(f"its restore op reads {reference!r}, but nothing defines it")

    def _tensor(self, frame: _Frame, node: Proto, index: int) -> Tensor | None:
        if node.op == "Const":
            tensor = tensors.read(node.attr["value"].tensor, self.payloads, node.name)
            if tensor is None or tensor.is_vast:
                return None
            return checkpoint.encoded(tensor.array()) if tensor.dtype is dtypes.STRING else tensor
        if node.op != "RestoreV2" or len(data_inputs(node)) != 3:
            return None
        names, specs = (self._origin(frame, name)[1].attr["value"].tensor.string_val for name in node.input[1:3])
        if index >= min(len(names), len(types := _types(node, "dtypes"))) or not specs:
            return None
        tensor = self.open_checkpoint().tensor(names[index], specs[min(index, len(specs) - 1)])
        if CODES[tensor.dtype] != types[index]:
            raise ModelError(f"its checkpoint holds {names[index].decode(errors='replace')!r} in another type")
        return tensor
