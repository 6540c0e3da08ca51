"""Rules for what only ONNX has."""

from graphfold.passes.table import Listed
from graphfold.rewrite.gates import Gates

GATES = Gates
TABLE = [
    Listed("sequences", "onnx.sequences"),
    Listed("control", "onnx.functions"),
]
