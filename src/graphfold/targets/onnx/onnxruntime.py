"""ONNX Runtime on a CPU."""

from pathlib import Path

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.onnx.dialect import is_standard
from graphfold.ops.onnx.forms import Forms
from graphfold.targets.onnx.patterns import LAYER_NORM
from graphfold.targets.target import Limit, Target, Traits

KERNELS = Forms(Path(__file__).with_suffix(".txt"))

_ANY_NATIVE_TYPE = set(
    "Cast Concat Expand Flatten Gather Identity Reshape Shape Slice Squeeze Transpose Unsqueeze".split()
)
_ON_SIZES = set("Add Div Mul Split Sub Tile".split())
_ON_FLAGS = {"And", "Not", "Or"}
_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_COMPARED = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64)
_ON_SIZES_SINCE_12 = {"Max", "Min"}


def _runs(op_type: str, dtype: DType, opset: int) -> bool:
    """Only pairings that every release with this opset has a kernel of its own for."""
    if op_type in _ANY_NATIVE_TYPE:
        return dtype.native and dtype.kind != "complex" and (op_type != "Flatten" or dtype.is_float)
    if op_type in _ON_SIZES or (op_type in _ON_SIZES_SINCE_12 and opset >= 12):
        return dtype in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT32, dtypes.INT64)
    if op_type in _ON_FLAGS or op_type in _COMPARISONS:
        return dtype is dtypes.BOOL if op_type in _ON_FLAGS else dtype in _COMPARED and opset >= 9
    return dtype is dtypes.FLOAT32


def _lacks_kernel(node: Node) -> bool:
    form = KERNELS[node.op_type, node.version] if is_standard(node) else None
    return form is not None and form.misfit(node) in dtypes.BY_NAME


TARGET = Target(
    "onnxruntime",
    [Limit("no-kernel", "", "has no kernel for that op on these types", _lacks_kernel)],
    probed="1.32",
    patterns=[LAYER_NORM],
    runs=_runs,
    traits=Traits(transpose_ns_per_byte=0.1),
)
