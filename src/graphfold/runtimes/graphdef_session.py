"""Whole graphs in TensorFlow."""

import os
import weakref
from collections.abc import Sequence

import numpy as np

from graphfold import formats
from graphfold.formats.document import Document
from graphfold.runtimes.sessions import RUN_SECONDS, Feed, Results, Session, refusals

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow


class GraphDefSession(Session):
    def __init__(self, serialized: bytes) -> None:
        tf = tensorflow.compat.v1
        config = tf.ConfigProto(
            allow_soft_placement=True, device_count={"GPU": 0}, operation_timeout_in_ms=RUN_SECONDS * 1000
        )
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with refusals(), tf.Graph().as_default():
            tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
            self._session = tf.Session(config=config)
        weakref.finalize(self, self._session.close)

    def run(self, feed: Feed, outputs: Sequence[str]) -> Results:
        with refusals():
            results = self._session.run(
                [_tensor(name) for name in outputs], {_tensor(name): array for name, array in feed.items()}
            )
        arrays = (np.asarray(result, object if isinstance(result, bytes) else None) for result in results)
        return dict(zip(outputs, arrays, strict=True))


def start(document: Document, *, is_original: bool) -> Session:
    origin = document.origin
    if (is_original or not document.model.is_edited) and origin is not None and not formats.is_text(origin):
        return GraphDefSession(origin.read_bytes())
    return GraphDefSession(document.to_bytes())


def _tensor(name: str) -> str:
    return name if ":" in name else f"{name}:0"
