"""Changes that the user asks for in a model's interface, made before it is optimized."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphfold.errors import unknown_name
from graphfold.formats.document import Document
from graphfold.ir.graph import Constant, Input, Node
from graphfold.ir.tensor import ArrayTensor


def bind(document: Document, values: Mapping[str, Any]) -> None:
    graph, dialect = document.model.graph, document.dialect
    inputs = {node.output.name or "": node for node in graph.nodes if isinstance(node, Input)}
    for name, content in values.items():
        node: Node | None = inputs.get(dialect.tensor_name(name))
        if node is None:
            raise unknown_name("input", name, inputs)
        value = node.output
        assert value.dtype is not None
        constant = Constant(dialect.constant_op, [], 1, {})
        constant.name, constant.device, constant.outputs = node.name, node.device, node.outputs
        value.producer, value.entries = constant, None
        constant.tensor = ArrayTensor(np.asarray(content, value.dtype.numpy))
        graph.add(constant)
        constant.set_controls(node.controls)
        for dependent in list(node.dependents):
            dependent.set_controls(constant if control is node else control for control in dependent.controls)
        graph.remove(node)
        graph.inputs = [kept for kept in graph.inputs if kept is not value]
        document.model.is_edited = True


def keep(document: Document, names: Iterable[str]) -> None:
    for name in names:
        nodes = [node for graph in document.model.graphs for node in graph.walk()]
        named = [node for node in nodes if name == node.name or any(name == value.name for value in node.outputs)]
        if not named:
            raise unknown_name("node", name, (node.label for node in nodes))
        for node in named:
            node.keep = True
