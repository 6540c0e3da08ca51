"""ONNX's Resize and its kin."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
