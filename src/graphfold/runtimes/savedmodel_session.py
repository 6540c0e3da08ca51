"""One signature of a SavedModel in TensorFlow, loaded as TensorFlow Serving loads it."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from graphfold.formats.document import Document, Request
from graphfold.formats.savedmodel.document import SavedModelDocument
from graphfold.formats.savedmodel.entry import Entry
from graphfold.formats.savedmodel.serving import Served, served
from graphfold.runtimes import isolation
from graphfold.runtimes.graphdef_session import GraphDefSession
from graphfold.runtimes.sessions import Feed, Results, Session


class SavedModelSession(Session):
    def __init__(self, signature: Served) -> None:
        self._signature = signature
        self._paths = {tensor: np.array(os.fsencode(path), object) for tensor, path in signature.files.items()}
        self._session = self._loaded()

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        """One that changes its state starts anew and answers twice, and what it wrote shows in the second answer."""
        signature = self._signature
        fed = {signature.inputs.get(name, name): array for name, array in feed.items()} | self._paths
        fetched = [signature.outputs[name] for name in outputs]
        if signature.changes_state:
            self._session = self._loaded()
            self._session.run(fed, fetched)
        results = self._session.run(fed, fetched)
        return {name: results[tensor] for name, tensor in zip(outputs, fetched, strict=True)}

    def _loaded(self) -> GraphDefSession:
        session = GraphDefSession(self._signature.graph, readable=list(self._signature.files.values()))
        for op in self._signature.startup:
            session.run(self._paths, [f"^{op}"])
        return session


def start(document: Document, *, is_original: bool, is_halved: bool) -> Session:
    assert isinstance(document, Entry)
    if is_original or not document.model.is_edited:
        return isolation.start(document.model, partial(SavedModelSession, served(document)))
    owner, scratch = document.owner, tempfile.TemporaryDirectory(prefix="graphfold-")
    entries = owner.distinct_entries
    owner.write(Path(scratch.name), entries if document in entries else [document])
    written = SavedModelDocument(Path(scratch.name, "saved_model.pb"), Request([], {}, [document.key]))
    entry = next(entry for entry in written.distinct_entries if entry.meta.tags == document.meta.tags)
    session = isolation.start(document.model, partial(SavedModelSession, served(entry)))
    vars(session)["scratch"] = scratch  # The files go when the session does.
    return session
