"""The table of ONNX ops, and which of them a model may be given."""

from pathlib import Path

from graphfold.ir import dtypes
from graphfold.ir.graph import Constant, Node
from graphfold.ops.dialect import Dialect
from graphfold.ops.onnx import (
    control,
    elementwise,
    fused,
    indexing,
    linear,
    long_tail,
    matmul,
    movement,
    quantizing,
    reducing,
    resizing,
    sequences,
)
from graphfold.ops.onnx.eras import ERAS
from graphfold.ops.onnx.forms import Forms
from graphfold.ops.op import Op

OLDEST_OPSET = 7
NEWEST_OPSET = 29

_MODULES = [
    elementwise,
    movement,
    reducing,
    matmul,
    linear,
    fused,
    resizing,
    indexing,
    quantizing,
    control,
    sequences,
    long_tail,
]

SCHEMAS = Forms(Path(__file__).with_name("schemas.txt"))


class OnnxDialect(Dialect):
    name = "onnx"
    constant_op = "Constant"
    index_dtype = dtypes.INT64
    runs_every_node = True
    matmul_takes_any_rank = True
    table = {op_type: kind for module in _MODULES for op_type, kind in module.TABLE.items()}

    def classify(self, op_type: str, domain: str = "") -> type[Node]:
        kind = super().classify(op_type, "" if domain == "ai.onnx" else domain)
        if op_type in ERAS and kind is self.table[op_type] and self.version in ERAS[op_type][0]:
            kind = ERAS[op_type][1]
        # Before opset 7, broadcasting had other rules.
        return Node if self.version < OLDEST_OPSET and issubclass(kind, Op) else kind

    def has(self, op_type: str) -> bool:
        return SCHEMAS[op_type, self.version] is not None

    def flaw(self, node: Node) -> str | None:
        if not is_standard(node):
            return None
        if (form := SCHEMAS[node.op_type, self.version]) is None:
            return f"opset {self.version} has no such op"
        if len(node.inputs) < form.fewest_inputs:
            return f"it needs {form.fewest_inputs} inputs in opset {self.version}"
        misfit = form.misfit(node) or next((f"`{name}`" for name in node.attrs if name not in form.attributes), None)
        return misfit and f"it takes no {misfit} in opset {self.version}"


def is_standard(node: Node) -> bool:
    """A constant is none, since it is written as an initializer."""
    return node.domain in ("", "ai.onnx") and node.op_type in OnnxDialect.table and not isinstance(node, Constant)
