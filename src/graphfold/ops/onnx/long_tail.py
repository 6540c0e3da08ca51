"""ONNX's other ops."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
