"""Rules for what only ONNX has."""

from graphfold.ir.graph import Graph, Node
from graphfold.ops.dialect import Dialect
from graphfold.ops.onnx.dialect import NEWEST_OPSET, OnnxDialect
from graphfold.passes.table import Listed
from graphfold.rewrite.gates import Gates

GATES = Gates
TABLE = [
    Listed("sequences", "onnx.sequences", "SequenceAt ConcatFromSequence SplitToSequence OptionalGetElement"),
    Listed("casts", "onnx.quantizing", "Quantize"),
    Listed("convolutions", "onnx.dilation", "DepthToSpace"),
    Listed("no-ops", "onnx.recurrent", "Recurrent"),
    Listed("shapes", "onnx.resizing", "Resize"),
]


def opset_facts(dialect: Dialect, nodes: list[Node]) -> list[str]:
    used = {node.domain or "ai.onnx": node.version for node in nodes if node.version}
    return [f"opset {domain} {version}" for domain, version in ({"ai.onnx": dialect.version} | used).items()]


def newer_opsets(dialect: Dialect) -> list[Dialect]:
    return [OnnxDialect(version) for version in range(dialect.version + 1, NEWEST_OPSET + 1)]


def savings(graph: Graph) -> tuple[()]:
    """Its only conditionals are nodes with bodies, which the report weighs itself."""
    return ()
