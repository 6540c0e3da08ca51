"""ONNX's ops that stand for several."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
