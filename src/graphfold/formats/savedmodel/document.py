"""A SavedModel that was read: its signatures, each an entry point, and the files that go with them."""

import math
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path

from google.protobuf.message import DecodeError

from graphfold.errors import ModelError, OptionError, unknown_name
from graphfold.formats import graphdef, is_text, output
from graphfold.formats.document import Document, Progress, Request
from graphfold.formats.format import SAVED_MODEL
from graphfold.formats.graphdef.schema import PAYLOAD_FIELDS, Proto
from graphfold.formats.payloads import MAX_MESSAGE_BYTES, Payloads, length
from graphfold.formats.savedmodel import checkpoint, folder, freezing, merging, signatures
from graphfold.formats.savedmodel.checkpoint import Checkpoint
from graphfold.formats.savedmodel.entry import Entry
from graphfold.formats.savedmodel.metagraph import MetaGraph
from graphfold.formats.savedmodel.schema import SavedModel
from graphfold.formats.savedmodel.weights import Pool
from graphfold.formats.savedmodel.writer import LARGE_BYTES, Writer
from graphfold.formats.stores import FileStore, MemoryStore
from graphfold.ir.dtypes import FLOAT16
from graphfold.ir.graph import Node
from graphfold.ir.tensor import Tensor

DEFAULT_KEY = "serving_default"


class SavedModelDocument(Document):
    format = SAVED_MODEL

    def __init__(self, file: Path, request: Request) -> None:
        self.file, self.request = file, request
        self.is_frozen = request.target is not None and _names_frozen_graph(request.target)
        self.payloads, self.pool = Payloads(PAYLOAD_FIELDS), Pool()
        self.held: Collection[Tensor] = ()
        """Weights that several signatures read, and that must not be rewritten for just one."""
        source = MemoryStore(graphdef.parse_text(file, SavedModel)) if is_text(file) else FileStore(file)
        self.assets = folder.assets(file)
        self.data_files = [file, *self.assets.values(), *(file.parent / "variables").glob("*")]
        self.nbytes = sum(path.stat().st_size for path in self.data_files if path.is_file())
        open_checkpoint = cache(lambda: Checkpoint(lambda name: folder.member(file, name)))
        try:
            protos = self.payloads.parse(SavedModel, source).meta_graphs
            for proto in protos if request.clears_devices else ():
                graphdef.clear_devices(proto.graph_def)
            self.metas = [MetaGraph(proto, self.payloads) for proto in protos]
            self.metas = self._chosen()
            for meta in self.metas:
                meta.select(open_checkpoint)
        except DecodeError as error:
            raise ModelError("it is cut short or damaged") from error
        for name in (name for meta in self.metas for name in meta.assets.values()):
            if f"assets/{name}" not in self.assets and not any(
                other.startswith(f"assets/{name}/") for other in self.assets
            ):
                folder.member(file, name if Path(name).anchor else f"assets/{name}")
        self._cut_entries()

    @property
    def entries(self) -> Mapping[str, Entry]:
        return self._entries

    @property
    def distinct_entries(self) -> list[Entry]:
        return list(dict.fromkeys(self._entries.values()))

    def _chosen(self) -> list[MetaGraph]:
        """The meta graphs that have any of the wanted signatures, each with just those."""
        metas = sorted(self.metas, key=lambda meta: meta.tags != "serve") if self.is_frozen else self.metas
        known = list(dict.fromkeys(key for meta in metas for key in meta.signatures))
        if not known:
            raise ModelError("it has no signatures; give tf.saved_model.save some, or use Keras's model.export")
        for key in self.request.signatures:
            if key not in known:
                raise unknown_name("signature", key, known)
        keys = self.request.signatures or known
        if self.is_frozen and len(keys) > 1:
            if self.request.signatures or DEFAULT_KEY not in keys:
                raise OptionError(f"a frozen graph holds one signature; choose with --signature from {', '.join(keys)}")
            keys = [DEFAULT_KEY]
        for meta in metas:
            meta.signatures = {key: signature for key, signature in meta.signatures.items() if key in keys}
        if outputs := self.request.outputs:
            _narrow([meta.signatures for meta in metas], outputs)
        metas = [meta for meta in metas if meta.signatures][: 1 if self.is_frozen else None]
        self._dropped = [key for key in known if not any(key in meta.signatures for meta in metas)]
        self._dropped_tags = [meta.tags for meta in self.metas if meta not in metas]
        return metas

    def _cut_entries(self) -> None:
        self._entries: dict[str, Entry] = {}
        for meta in self.metas:
            meta.freeze(longest_strings=math.inf if self.is_frozen else LARGE_BYTES)
            alike: dict[object, Entry] = {}
            for key in sorted(meta.signatures, key=lambda key: key != DEFAULT_KEY):
                signature = deepcopy(meta.signatures[key])
                graph = signatures.cut_out(meta.index, signature)
                likeness = signatures.likeness(graph, signature) if len(meta.signatures) > 1 else None
                if likeness not in alike:
                    alike[likeness] = Entry(self, meta, key, signature, graph)
                else:
                    alike[likeness].twins.append(key)
                self._entries[key if meta.tags == "serve" or len(self.metas) == 1 else f"{meta.tags}:{key}"] = alike[
                    likeness
                ]
        first = self.distinct_entries[0]
        self.model, self.dialect = first.model, first.dialect

    def start_over(self, allowance: int) -> bool:
        if not (self._find_idle() or self._hold_weights(allowance)):
            return False
        self._cut_entries()
        return True

    def _find_idle(self) -> bool:
        """Whether more variables can be frozen, since only branches that are now gone assigned them."""
        count = sum(len(meta.idle) for meta in self.metas)
        for meta in self.metas:
            if meta.steps.keys() & meta.resources:
                graph = merging.merged(meta, [entry.written() for entry in self._of(meta)], lambda _: None)
                meta.idle.update(name for name, n in freezing.count_writers(graph, meta.values).items() if not n)
        return count < sum(len(meta.idle) for meta in self.metas)

    def _hold_weights(self, allowance: int) -> bool:
        """Whether signatures have rewritten shared weights in different ways, which makes copies.

        The first to be held are those that one signature has left as they were. If that is not enough, all are.
        """
        entries = self.distinct_entries
        if len(entries) == 1:
            return False
        before = [set(map(self.pool.canonical, entry.read_weights)) for entry in entries]
        after = [self.pool.weights(entry.model) for entry in entries]
        if _full_bytes(after) <= _full_bytes(before) + allowance:
            return False
        readers, keepers = (Counter(tensor for weights in side for tensor in weights) for side in (before, after))
        shared = {tensor for tensor, count in readers.items() if count > 1}.difference(self.held)
        more = {tensor for tensor in shared if 0 < keepers[tensor] < readers[tensor] and not self.held} or shared
        self.held = more.union(self.held)
        return bool(more)

    def _of(self, meta: MetaGraph) -> list[Entry]:
        return [entry for entry in self.distinct_entries if entry.meta is meta]

    @property
    def notes(self) -> list[str]:
        entry = self.distinct_entries[0]
        if self.is_frozen:
            renamed = [f"The key {key!r} is the node {name!r}." for key, name in entry.node_names() if key != name]
            return [f"The frozen graph holds the signature {entry.key} and nothing else.", *renamed]
        notes = ["The result is for serving: Python objects, training functions and optimizer slots are left out."]
        notes += [f"So is the signature {key}." for key in self._dropped]
        notes += [f"So is the meta graph tagged {tags}." for tags in self._dropped_tags]
        inputs = [node for entry in self._entries.values() for node in entry.model.graph.inputs]
        is_narrower = self._dropped or self.request.outputs or any(value.producer.edited for value in inputs)
        is_bound = len(inputs) < sum(len(entry.inputs) for entry in self._entries.values())
        if (is_narrower or is_bound) and any("warmup" in name for name in self.assets):
            notes.append("The warm-up requests are copied as they are, and may no longer fit the signatures.")
        return notes

    def written_names(self) -> dict[Node, list[str]]:
        return {node: names for entry in self.distinct_entries for node, names in entry.written_names().items()}

    def check_target(self, target: Path) -> None:
        place = target if self.is_frozen else folder.named_by(target)
        folder.check_outside(place, self.file.parent)
        if self.is_frozen:
            super().check_target(target)
        else:
            folder.check_replaceable(place)

    def save(self, target: Path, *, external_data: bool = False, on_progress: Progress | None = None) -> int:
        if self.is_frozen:
            return self.distinct_entries[0].save(target, on_progress=on_progress)
        self.check_target(target)
        with folder.replacing(folder.named_by(target)) as staging:
            self.write(staging, self.distinct_entries, on_progress)
            return sum(path.stat().st_size for path in staging.rglob("*") if path.is_file())

    def write(self, place: Path, entries: list[Entry], on_progress: Progress | None = None) -> None:
        """Into an empty folder."""
        writer = Writer(self.payloads, self.pool)
        for meta in dict.fromkeys(entry.meta for entry in entries):
            writer.add(meta, [entry for entry in entries if entry.meta is meta])
        pieces = self.payloads.serialize(writer.proto)
        if length(pieces) > MAX_MESSAGE_BYTES:
            raise ModelError("the result would be over 2 GB even without its variables")
        output.write(place / folder.GRAPH_FILES[0], pieces)
        (place / "variables").mkdir()
        if writer.keys:
            checkpoint.write(place, {key: tensor for tensor, key in writer.keys.items()}, on_progress)
        for name, path in self.assets.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, place / name)


def _full_bytes(weights: Iterable[set[Tensor]]) -> int:
    """Halves count as singles, or what --float16 saves would hide the copies."""
    return sum(tensor.nbytes << (tensor.dtype is FLOAT16) for tensor in set[Tensor]().union(*weights))


def _names_frozen_graph(target: Path) -> bool:
    return target.suffix.lower() in (".pb", ".pbtxt") and target.name not in folder.GRAPH_FILES and not target.is_dir()


def _narrow(chosen: list[dict[str, Proto]], outputs: Collection[str]) -> None:
    """Leave each signature these of its outputs, and drop those that have none of them."""
    known = {
        key.removesuffix(":0"): None for some in chosen for signature in some.values() for key in signature.outputs
    }
    wanted = [name.removesuffix(":0") for name in outputs]
    for name in wanted:
        if name not in known:
            raise unknown_name("output", name, known)
    for some in chosen:
        for key, signature in list(some.items()):
            for name in [name for name in signature.outputs if name.removesuffix(":0") not in wanted]:
                del signature.outputs[name]
            if not signature.outputs:
                del some[key]
