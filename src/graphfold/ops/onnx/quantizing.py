"""ONNX's quantized ops."""

from graphfold.ir.graph import Node

TABLE: dict[str, type[Node]] = {}
