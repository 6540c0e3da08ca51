"""ONNX's If, Loop and Scan."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
