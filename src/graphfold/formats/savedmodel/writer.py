"""Optimized signatures to the messages and the checkpoint of a SavedModel.

It has no object graph, so loaders take it as they take TensorFlow 1's: they run its restore op, then its init op.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from graphfold.formats.document import Namespace
from graphfold.formats.graphdef import tensors
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.formats.savedmodel import graphs, merging
from graphfold.formats.savedmodel.editing import Editor
from graphfold.formats.savedmodel.entry import Entry
from graphfold.formats.savedmodel.flows import variable_name
from graphfold.formats.savedmodel.metagraph import MAIN_OP, MetaGraph
from graphfold.formats.savedmodel.restoring import ASSIGNMENTS, Step
from graphfold.formats.savedmodel.schema import SavedModel
from graphfold.formats.savedmodel.weights import Pool
from graphfold.ir import dtypes
from graphfold.ir.tensor import Tensor
from graphfold.ops.graphdef.types import ShapeAttr

LARGE_BYTES = 64 << 10
"""TensorFlow copies a constant many times while it loads, and spends some milliseconds on each variable."""


class Writer:
    def __init__(self, payloads: Payloads, pool: Pool) -> None:
        self.payloads, self.pool = payloads, pool
        self.proto = SavedModel(saved_model_schema_version=1)
        self.keys: dict[Tensor, str] = {}
        """What goes into the checkpoint, which all meta graphs share."""
        self._taken_keys = Namespace()
        self._stubs: dict[Tensor, bytes] = {}

    def add(self, meta: MetaGraph, entries: Sequence[Entry]) -> None:
        source, proto = meta.proto, self.proto.meta_graphs.add()
        parts = {}
        for entry in entries:
            parts[entry.key] = part = entry.written()
            parts |= {key: deepcopy(part) if merging.unshareable(meta, part[0]) else part for key in entry.twins}
        graph = merging.merged(meta, {id(part): part for part in parts.values()}.values(), self._unify_weights)
        for key, (_, signature) in parts.items():
            proto.signature_def[key].CopyFrom(signature)
            proto.signature_def[key].method_name = source.signature_def[key].method_name
        if meta.init_op:  # As a signature, which is TensorFlow 2's way, Python's loader would ask for its inputs.
            proto.collection_def[MAIN_OP].node_list.value.append(meta.init_op)
        for key in meta.collections:
            proto.collection_def[key].CopyFrom(source.collection_def[key])
        proto.asset_file_def.extend(source.asset_file_def)
        editor = Editor(graph, self.payloads)
        if steps := self._surviving(meta, editor) | self._large_weights(editor):
            self._add_restoring(proto, editor, steps)
        proto.graph_def.CopyFrom(graph)
        _describe(proto, source.meta_info_def)

    def _weight(self, node: Proto) -> Tensor | None:
        if node.op != "Const" or "value" not in node.attr:
            return None
        value = node.attr["value"].tensor
        tensor = self.payloads.find(value.tensor_content) and tensors.read(value, self.payloads, node.name)
        return tensor and self.pool.canonical(tensor)

    def _unify_weights(self, graph: Proto) -> None:
        """So that constants with the same content are equal messages."""
        for nodes in graphs.bodies(graph):
            for node in nodes:
                if tensor := self._weight(node):
                    if tensor not in self._stubs:
                        self._stubs[tensor] = self.payloads.stub(tensor)
                    node.attr["value"].tensor.tensor_content = self._stubs[tensor]

    def _surviving(self, meta: MetaGraph, editor: Editor) -> dict[str, list[Step]]:
        """A variable may have several nodes, of which the one that was restored need not be left."""
        present = {variable_name(node): node.name for node in editor.graph.node if node.name in meta.resources}
        names = {name: variable_name(meta.index.nodes[name]) for name in meta.steps if name in meta.resources}
        return {present[variable]: meta.steps[name] for name, variable in names.items() if variable in present}

    def _large_weights(self, editor: Editor) -> dict[str, list[Step]]:
        """Turn large constants into reads of new variables. Of the others, each content is kept once."""
        holders: dict[Tensor, list[Proto]] = {}
        for node in editor.graph.node:
            if tensor := self._weight(node):
                holders.setdefault(tensor, []).append(node)
        steps = {}
        for tensor, (first, *others) in holders.items():
            if tensor.nbytes >= LARGE_BYTES:
                steps[editor.store([first, *others], tensor)] = [Step(editor.assignment(tensor), [tensor])]
            elif not first.input:
                for node in (node for node in others if not node.input):
                    editor.put(node, node.name, "Identity", first.name, T=tensor.dtype)
        return steps

    def _add_restoring(self, proto: Proto, editor: Editor, steps: Mapping[str, list[Step]]) -> None:
        wanted = [(name, tensor) for name, own in steps.items() for step in own for tensor in step.tensors or ()]
        keys = [self._key(self.pool.canonical(tensor), name) for name, tensor in wanted]
        prefix = editor.add("save/filename", "Placeholder", dtype=dtypes.STRING, shape=ShapeAttr())
        lists = editor.strings("save/keys", keys), editor.strings("save/slices", [""] * len(keys))
        source = editor.add(
            "save/RestoreV2", "RestoreV2", prefix, *lists, dtypes=[tensor.dtype for _, tensor in wanted]
        )
        restored, ends = (f"{source}:{index}" for index in range(len(keys))), []
        for name, own in steps.items():
            after: list[str] = []
            for step in own:
                node = editor.graph.node.add(name=editor.names.claim(f"save/{step.node.op}"), op=step.node.op)
                node.input.extend([name, *(next(restored) for _ in step.tensors or ()), *after])
                for key in step.node.attr:
                    if not key.startswith("_"):
                        node.attr[key].CopyFrom(step.node.attr[key])
                after = [f"^{node.name}"]
            ends += after
            if node.op in ASSIGNMENTS and step.tensors:
                described = editor.variable(name, node, step.tensors[0])
                proto.collection_def["variables"].bytes_list.value.append(described.SerializeToString())
        saver = proto.saver_def
        saver.filename_tensor_name, saver.restore_op_name = f"{prefix}:0", editor.add("save/restore_all", "NoOp", *ends)
        # Loaders insist on a name. With no such tensor, an attempt to save fails, and is not silently ignored.
        saver.save_tensor_name, saver.version = f"{editor.names.claim('save/only_for_serving')}:0", saver.V2

    def _key(self, tensor: Tensor, wish: str) -> str:
        if tensor not in self.keys:
            self.keys[tensor] = self._taken_keys.claim(wish[-200:])
        return self.keys[tensor]


def _describe(proto: Proto, source: Proto) -> None:
    """The list of ops says what their attributes default to, for a TensorFlow that does not have them yet."""
    info, graph = deepcopy(source), proto.graph_def
    ops = {node.op for nodes in graphs.bodies(graph) for node in nodes}
    del info.stripped_op_list.op[:]
    info.stripped_op_list.op.extend(op for op in source.stripped_op_list.op if op.name in ops)
    for name in set(info.function_aliases).difference(item.signature.name for item in graph.library.function):
        del info.function_aliases[name]
    proto.meta_info_def.CopyFrom(info)
