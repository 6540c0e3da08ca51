"""Evaluates nodes on constants in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence

from graphfold.formats.document import Document
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node


def evaluate(document: Document, nodes: Sequence[Node]) -> Sequence[Sequence[Array | None] | str]:
    return [f"there is no kernel for {node.op_type}" for node in nodes]
