"""Whole graphs in TensorFlow."""

import os
import weakref
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from graphfold import formats
from graphfold.formats.document import Document
from graphfold.runtimes import isolation
from graphfold.runtimes.sessions import RUN_SECONDS, Feed, Results, Session, refusals

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow

from graphfold.runtimes.confinement import require_contained


class GraphDefSession(Session):
    def __init__(self, serialized: bytes, readable: Collection[Path] = ()) -> None:
        """Its ops may read these files, and reach nothing else outside the session."""
        tf = tensorflow.compat.v1
        config = tf.ConfigProto(
            allow_soft_placement=True, device_count={"GPU": 0}, operation_timeout_in_ms=RUN_SECONDS * 1000
        )
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with refusals(), tf.Graph().as_default():
            self._graph, self._readable = tf.GraphDef.FromString(serialized), readable
            tf.import_graph_def(self._graph, name="")
            self._session = tf.Session(config=config)
        self._cleared: set[object] = set()
        weakref.finalize(self, self._session.close)

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        request = tuple(outputs), tuple(feed)
        if self._readable or request not in self._cleared:  # A file's name may be fed.
            require_contained(self._graph, outputs, feed, self._readable)
            self._cleared.add(request)
        with refusals():
            results = self._session.run(
                [_tensor(name) for name in outputs], {_tensor(name): array for name, array in feed.items()}
            )
        arrays = (np.asarray(result, object if isinstance(result, bytes) else None) for result in results)
        return dict(zip(outputs, arrays, strict=True))


def start(document: Document, *, is_original: bool, is_halved: bool) -> Session:
    origin = document.origin
    is_as_given = is_original or not document.model.is_edited
    content = origin.read_bytes() if is_as_given and origin and not formats.is_text(origin) else document.to_bytes()
    return isolation.start(document.model, partial(GraphDefSession, content))


def _tensor(name: str) -> str:
    """Or, for `^name`, the op."""
    return name.removeprefix("^") if ":" in name or name[0] == "^" else f"{name}:0"
