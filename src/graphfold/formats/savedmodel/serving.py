"""What it takes to run one signature as TensorFlow Serving does."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads, joined
from graphfold.formats.savedmodel import checkpoint, freezing
from graphfold.formats.savedmodel.entry import Entry
from graphfold.formats.savedmodel.flows import variable_name
from graphfold.formats.savedmodel.graphs import Index, node_name
from graphfold.formats.savedmodel.signatures import ports
from graphfold.ir import dtypes
from graphfold.ir.tensor import ArrayTensor

_WRITES = ("Assign", "Scatter", "Apply", "CountUpTo", "Rng", "Stateful", "LookupTableInsert", "LookupTableRemove")


class Served(NamedTuple):
    graph: bytes
    files: dict[str, Path]
    """The tensors that name the checkpoint and the assets."""
    startup: list[str]
    """The ops to run first, one after the other."""
    inputs: dict[str, str]
    outputs: dict[str, str]
    changes_state: bool


def served(entry: Entry) -> Served:
    """From the files that it was read from."""
    meta, folder = entry.meta, entry.owner.file.parent.absolute()
    saver, signature = meta.proto.saver_def, meta.proto.signature_def[entry.key]
    files = {tensor: folder / "assets" / name for tensor, name in meta.assets.items()}
    startup = [node_name(name) for name in (saver.restore_op_name if meta.steps else None, meta.init_op) if name]
    inputs, outputs = (
        {name: port.tensor for name, port in ports(side).items()} for side in (signature.inputs, signature.outputs)
    )
    index = Index(meta.proto.graph_def)
    prefix = {saver.filename_tensor_name: folder / checkpoint.PREFIX} if meta.steps else {}
    graph = index.extract(index.needed([*files, *prefix, *startup, *inputs.values(), *outputs.values()]))
    _make_paths_constant(graph, files, meta.payloads)
    ops = {node.op_type for body in entry.model.graphs for node in body.walk()}
    changes_state = any(word in op for op in ops - {"StatefulPartitionedCall"} for word in _WRITES)
    return Served(joined(meta.payloads.serialize(graph)), files | prefix, startup, inputs, outputs, changes_state)


def _make_paths_constant(graph: Proto, files: dict[str, Path], payloads: Payloads) -> None:
    """TensorFlow 2 hands an asset's path on in a variable, where it can't be seen which file an op will open."""
    paths = {node_name(tensor): path for tensor, path in files.items()}
    nodes = {node.name: node for node in graph.node}
    values = {
        variable_name(nodes[node.input[0]]): ArrayTensor(np.array(os.fsencode(path), object), dtypes.STRING)
        for node in graph.node
        if node.op == "AssignVariableOp" and len(node.input) == 2 and node.input[0] in nodes
        if (path := paths.get(node_name(node.input[1])))
    }
    if values:
        once = [name for name, count in freezing.count_writers(graph, values).items() if count == 1]
        freezing.freeze(graph, values, payloads, idle=once)
