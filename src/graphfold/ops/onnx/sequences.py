"""ONNX's sequences and optionals."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
