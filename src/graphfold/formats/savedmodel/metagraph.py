"""One graph of a SavedModel, cut down to what serving runs and with its unassigned variables frozen."""

from collections.abc import Callable, Collection

from graphfold.errors import ModelError
from graphfold.formats.graphdef.attributes import COLOCATION
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.formats.savedmodel import freezing, signatures
from graphfold.formats.savedmodel.checkpoint import Checkpoint
from graphfold.formats.savedmodel.flows import VariableName, variable_name
from graphfold.formats.savedmodel.graphs import Index
from graphfold.formats.savedmodel.restoring import ASSIGNMENTS, Restoration, Step, is_resource
from graphfold.formats.savedmodel.schema import AssetFileDef, VariableDef
from graphfold.ir import dtypes
from graphfold.ir.tensor import Tensor

MAIN_OP = "saved_model_main_op"
INIT_SIGNATURE = "__saved_model_init_op"
ASSETS_COLLECTION = "saved_model_assets"
_INIT_COLLECTIONS = (MAIN_OP, "legacy_init_op")
_IN_PLACE_OF_INIT = ("table_initializer", "local_variables")
"""What Python's loader initializes if a model does not say."""


class MetaGraph:
    def __init__(self, proto: Proto, payloads: Payloads) -> None:
        self.proto, self.payloads = proto, payloads
        self.tags = "+".join(sorted(proto.meta_info_def.tags))
        keys = sorted(key for key in proto.signature_def if not key.startswith("__saved_model_"))
        self.signatures: dict[str, Proto] = {key: proto.signature_def[key] for key in keys}
        """Those that are kept."""
        self.assets = {asset.tensor_info.name: asset.filename for asset in self._assets()}
        """The tensors that a loader feeds, each with its file in `assets`."""
        self.idle: set[VariableName] = set()
        """Variables whose assignments have turned out never to run."""

    @property
    def init_op(self) -> str | None:
        collections, declared = self.proto.collection_def, self.proto.signature_def
        names = [info.name for info in declared[INIT_SIGNATURE].outputs.values()] if INIT_SIGNATURE in declared else []
        names += [name for key in _INIT_COLLECTIONS if key in collections for name in collections[key].node_list.value]
        return next(iter(names), None)

    @property
    def collections(self) -> list[str]:
        """Those that loading needs, besides the one that names the init op."""
        keys = (ASSETS_COLLECTION, *(() if self.init_op else _IN_PLACE_OF_INIT))
        return [key for key in keys if key in self.proto.collection_def]

    @property
    def roots(self) -> list[str]:
        """The nodes that a loader looks for."""
        names = [*self.assets, self.init_op]
        for key in self.collections:
            names += self.proto.collection_def[key].node_list.value
            for variable in map(VariableDef.FromString, self.proto.collection_def[key].bytes_list.value):
                names += variable.variable_name, variable.initializer_name
                names += variable.snapshot_name, variable.initial_value_name
        return list(filter(None, names))

    def select(self, open_checkpoint: Callable[[], Checkpoint]) -> None:
        """Find what the signatures and the loader need, and where its values are."""
        self._whole = Index(self.proto.graph_def)
        self._needed = {node.name for node in self._whole.needed(self.roots)}
        for key, signature in self.signatures.items():
            self._needed.update(node.name for node in signatures.needed(self._whole, signature))
            for port in signatures.ports(signature.inputs).values():
                self._whole.node(port.tensor)
            if not signature.outputs:
                raise ModelError(f"signature {key!r} has no outputs, so it can't be served; --signature can omit it")
        restore_op = self.proto.saver_def.restore_op_name
        steps = Restoration(self._whole, self.payloads, open_checkpoint).steps(restore_op) if restore_op else {}
        nodes = self._whole.nodes
        names = {variable_name(nodes[name]) for name in self._needed if is_resource(nodes[name])}
        self.steps: dict[str, list[Step]] = {
            name: own for name, own in steps.items() if variable_name(nodes[name]) in names
        }
        """What restores each resource that is in use."""
        self._needed.update(node.name for node in self._whole.needed(self.steps))
        for name in sorted(self._needed):
            if nodes[name].op.startswith("Anonymous") and is_resource(nodes[name]):
                raise ModelError(f"{name!r} is an anonymous resource, which only its Python object keeps alive")
            if any(step.tensors is None for step in self.steps.get(name, ())):
                raise ModelError(f"{name!r} is restored by a computation, which graphfold can't carry over")

    def freeze(self, longest_strings: float) -> None:
        """Make `index` the graph that the signatures are cut from."""
        graph = self._whole.extract(node for name, node in self._whole.nodes.items() if name in self._needed)
        for node in graph.node:
            node.attr.pop(COLOCATION, None)
        self.values = {
            variable_name(self._whole.nodes[name]): tensor
            for name, steps in self.steps.items()
            if (tensor := _value(steps)) and (tensor.dtype is not dtypes.STRING or tensor.nbytes < longest_strings)
        }
        freezing.freeze(graph, self.values, self.payloads, self.idle)
        self.index = Index(graph)
        self.resources: Collection[str] = {node.name: None for node in graph.node if is_resource(node)}

    def _assets(self) -> list[Proto]:
        collections = self.proto.collection_def
        packed = collections[ASSETS_COLLECTION].any_list.value if ASSETS_COLLECTION in collections else ()
        return list(self.proto.asset_file_def) or [AssetFileDef.FromString(item.value) for item in packed]


def _value(steps: list[Step]) -> Tensor | None:
    """Of a variable that is simply assigned."""
    given = steps[0].tensors or []
    is_plain = len(steps) == len(given) == 1 and steps[0].node.op in ASSIGNMENTS and given[0].dtype.kind != "handle"
    return given[0] if is_plain else None
