"""ONNX's gathers and scatters."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
