"""Raises an ONNX model's opset, so that newer fused ops can be built.

Most new versions of an op only add types or optional settings. `CONVERSIONS` has the others, each
as a change to a draft. The node is then respelt, so it keeps its name, its subgraphs and
whatever the IR has no place for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphfold.errors import OptionError
from graphfold.ir import dims, dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import ABSENT, Graph, Node, Value
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.reshaping import Flatten, Reshape
from graphfold.ops.onnx.dialect import NEWEST_OPSET, OLDEST_OPSET, OnnxDialect
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

RULE = "raise-opset"


def raise_opset(context: Context, version: int) -> None:
    """Convert every node of the model, before any rule runs."""
    dialect = context.dialect
    if not isinstance(dialect, OnnxDialect):
        raise OptionError("only an ONNX model has an opset to raise")
    if not dialect.version <= version <= NEWEST_OPSET:
        raise OptionError(
            f"the opset can be raised from {dialect.version} up to {NEWEST_OPSET}, but not set to {version}"
        )
    if version == dialect.version:
        return
    if dialect.version < OLDEST_OPSET:
        raise OptionError(
            f"opset {dialect.version} is too old to raise; onnx.version_converter can bring it to {OLDEST_OPSET}"
        )
    dialect.version = version
    for graph in context.model.graphs:
        _convert_graph(graph, context, version)


def _convert_graph(graph: Graph, context: Context, version: int) -> None:
    context.inference.infer_graph(graph)
    rw = Rewriter(graph, context)
    rw.rule = RULE
    for node in list(graph.walk()):
        if node.domain in ("", "ai.onnx") and node.version:
            rw.site = node
            if not OLDEST_OPSET <= node.version <= version:
                raise _Draft(node, rw).refusal(f"its function imports opset {node.version}")
            _convert(_Draft(node, rw), version)
    rw.site = graph.sink
    rw.assign(context.model, is_edited=True)
    rw.commit()


def _convert(draft: _Draft, version: int) -> None:
    node, rw = draft.node, draft.rw
    for step in range(node.version + 1, version + 1):
        if (conversion := CONVERSIONS.get((draft.op_type, step)) or EXPERIMENTS.get((draft.op_type, step))) is not None:
            conversion(draft)
    rw.respell(node, draft.kind, draft.op_type, draft.attrs, draft.inputs)
    if draft.afterwards is not None:
        draft.afterwards()


class _Draft:
    """What a node is about to become."""

    def __init__(self, node: Node, rw: Rewriter) -> None:
        self.node = node
        self.rw = rw
        self.kind, self.op_type, self.attrs, self.inputs = type(node), node.op_type, node.attrs, list(node.inputs)
        self.afterwards: Callable[[], None] | None = None
        """Builds on the node once that is respelt."""

    def refusal(self, reason: str) -> OptionError:
        node = self.node
        return OptionError(
            f"can't raise {node.op_type} node {node.label!r} to opset {self.rw.dialect.version}: {reason}"
        )

    def get(self, name: str, default: Any = None) -> Any:
        setting = self.attrs.get(name, default)
        if not isinstance(setting, int | float | str | tuple | None):
            raise self.refusal(f"its attribute {name!r} is set by the caller of its function")
        return setting

    def pop(self, name: str, default: Any = None) -> Any:
        setting = self.get(name, default)
        self.attrs = {key: kept for key, kept in self.attrs.items() if key != name}
        return setting

    def set(self, **attrs: Any) -> None:
        self.attrs = {**self.attrs, **attrs}

    def set_input(self, position: int, value: Value) -> None:
        self.inputs += [ABSENT] * (position + 1 - len(self.inputs))
        self.inputs[position] = value

    def move(self, name: str, position: int, dtype: DType | None = dtypes.INT64) -> None:
        """Make an input of an attribute, if it is there."""
        setting = self.pop(name)
        if setting is not None and dtype is None:
            raise self.refusal("the type of its input is not known")
        if setting is not None and dtype is not None:
            self.set_input(position, self.rw.constant(np.array(setting, dtype.numpy)))

    def become(self, op_type: str) -> None:
        self.op_type = op_type
        if self.kind is not Node:
            self.kind = self.rw.dialect.classify(op_type)

    @property
    def dtype(self) -> DType | None:
        return self.node.inputs[0].dtype


def _to_inputs(*names: str) -> Callable[[_Draft], None]:
    def convert(draft: _Draft) -> None:
        for position, name in enumerate(names, 1):
            draft.move(name, position)

    return convert


def _axes_to_input(draft: _Draft) -> None:
    """An empty list of axes meant all of them, as none does."""
    if draft.get("axes") == ():
        draft.pop("axes")
    draft.move("axes", 1)


def _refuse(draft: _Draft, reason: str, where: Callable[[_Draft], Any] = bool) -> None:
    if where(draft):
        raise draft.refusal(reason)


def _floats_only(draft: _Draft) -> None:
    if draft.dtype is not None and not draft.dtype.is_float:
        raise draft.refusal("it takes only floats there")


def _batch_norm_9(draft: _Draft) -> None:
    if not draft.pop("spatial", 1):
        raise draft.refusal("it has statistics for each position")


def _clip_11(draft: _Draft) -> None:
    """A limit that was left out was the largest float32, and is now the largest number of the input's type."""
    if draft.dtype not in (None, dtypes.FLOAT32):
        largest = float(np.finfo(np.float32).max)
        draft.set(min=draft.get("min", -largest), max=draft.get("max", largest))
    with np.errstate(over="ignore"):
        draft.move("min", 1, draft.dtype)
        draft.move("max", 2, draft.dtype)


def _dft_20(draft: _Draft) -> None:
    draft.set_input(2, draft.rw.ints(draft.pop("axis", 1)))


def _mask_is_read(draft: _Draft) -> bool:
    return any(mask.uses for mask in draft.node.outputs[1:])


def _dropout_12(draft: _Draft) -> None:
    _refuse(draft, "its mask, which is read, was undefined outside training and is all true there", _mask_is_read)
    draft.move("ratio", 1, dtypes.FLOAT32)


def _grid_sample_20(draft: _Draft) -> None:
    draft.set(mode=draft.get("mode", "bilinear").removeprefix("bi"))


def _group_norm_21(draft: _Draft) -> None:
    """The scale and the shift were one for each group, and are now one for each channel."""
    x, *parameters = draft.inputs
    channels = x.shape[1] if x.shape else None
    for position, value in enumerate(parameters, 1):
        if value.tensor is None or not isinstance(channels, int):
            raise draft.refusal("its channels, scale and bias are not all known")
        draft.set_input(position, draft.rw.constant(value.tensor.array().repeat(channels // value.tensor.size)))


def _mean_variance_norm_9(draft: _Draft) -> None:
    if not draft.pop("normalize_variance", 1):
        raise draft.refusal("it always divides by the deviation there")
    draft.set(axes=(0, 1, 2, 3) if draft.pop("across_channels", 0) else (0, 2, 3))
    draft.become(draft.op_type)


def _pad_11(draft: _Draft) -> None:
    draft.move("pads", 1)
    draft.move("value", 2, draft.dtype)


def _resize_11(draft: _Draft) -> None:
    """Nearest neighbours were found by rounding down when enlarging, and up when shrinking."""
    scales, rw = draft.inputs[1], draft.rw
    if draft.get("mode", "nearest") == "nearest":
        array = np.ones(1) if draft.node.op_type == "Upsample" else scales.array
        if array is None or array.min() < 1 < array.max():
            raise draft.refusal("its rounding depends on scales that are not known, or that differ in direction")
        draft.set(nearest_mode="floor" if array.min() >= 1 else "ceil")
    else:
        draft.set(mode="linear")
    draft.set(coordinate_transformation_mode="asymmetric")
    draft.set_input(2, scales)
    draft.set_input(1, rw.constant(np.zeros(0, np.float32)))


def _resize_13(draft: _Draft) -> None:
    if draft.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise draft.refusal("the mode tf_half_pixel_for_nn is gone there")
    for position in (1, 2):
        if draft.inputs[position].shape == (0,):
            draft.set_input(position, ABSENT)


def _softmax_13(draft: _Draft) -> None:
    """It spanned every axis from `axis` on, and now spans just that one."""
    node, rw, axis, x = draft.node, draft.rw, draft.get("axis", 1), draft.inputs[0]
    if axis == -1 or (x.shape is not None and all(size == 1 for size in x.shape[axis:][1:])):
        draft.set(axis=axis)
        return
    has_zeros = x.shape is None or not all(dims.at_least(size, 1) for size in x.shape[1:])
    if node.keep or (has_zeros and rw.dialect.version < 14):
        raise draft.refusal("it spans several axes, and can't be flattened")

    def on_rows() -> None:
        rows = rw.clone(node, [rw.make(Flatten, x, axis=axis)]).output
        reshaped = rw.make(Reshape, rows, target=rw.make(ShapeOf, x), zero_copies=not has_zeros)
        rw.replace(node.output, reshaped)

    draft.set(axis=-1)
    draft.afterwards = on_rows


def _split_18(draft: _Draft) -> None:
    if draft.inputs[1:] in ([], [ABSENT]):
        draft.set(num_outputs=len(draft.node.outputs))


def _top_k_10(draft: _Draft) -> None:
    draft.set_input(1, draft.rw.ints([draft.pop("k")]))


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare".split()

CONVERSIONS: dict[tuple[str, int], Callable[[_Draft], Any]] = {
    ("AveragePool", 19): partial(
        _refuse,
        reason="runtimes count an overhanging window's padding differently there",
        where=lambda draft: draft.get("ceil_mode") and draft.get("count_include_pad"),
    ),
    ("BatchNormalization", 9): _batch_norm_9,
    ("BatchNormalization", 14): partial(_refuse, reason="it trains", where=lambda draft: draft.node.outputs[1:]),
    ("Clip", 11): _clip_11,
    ("DFT", 20): _dft_20,
    ("Dropout", 10): partial(_refuse, reason="its mask, which is read, changes type", where=_mask_is_read),
    ("Dropout", 12): _dropout_12,
    ("Erf", 13): _floats_only,
    ("GridSample", 20): _grid_sample_20,
    ("GroupNormalization", 21): _group_norm_21,
    ("HammingWindow", 29): lambda draft: draft.set(alpha=25 / 46, beta=21 / 46),
    ("Pad", 11): _pad_11,
    ("ReduceLogSum", 28): _floats_only,
    ("ReduceLogSumExp", 28): _floats_only,
    ("ReduceSum", 13): _axes_to_input,
    ("Resize", 11): _resize_11,
    ("Resize", 13): _resize_13,
    ("RoiAlign", 16): lambda draft: draft.set(coordinate_transformation_mode="output_half_pixel"),
    ("Scan", 9): partial(_refuse, reason="its batch axis is gone there"),
    ("Scatter", 11): lambda draft: draft.become("ScatterElements"),
    ("Slice", 10): _to_inputs("starts", "ends", "axes"),
    ("Split", 13): _to_inputs("split"),
    ("Split", 18): _split_18,
    ("Squeeze", 13): _axes_to_input,
    ("TopK", 10): _top_k_10,
    ("Unsqueeze", 13): _to_inputs("axes"),
    ("Upsample", 9): lambda draft: draft.move("scales", 1, dtypes.FLOAT32),
    ("Upsample", 10): lambda draft: draft.become("Resize"),
    **{(name, 8): lambda draft: draft.become(draft.op_type) for name in ("Max", "Mean", "Min", "Sum")},
    **{(f"Reduce{name}", 18): _axes_to_input for name in _REDUCTIONS},
    **{(name, 13): _softmax_13 for name in ("Softmax", "LogSoftmax", "Hardmax")},
}
"""What makes a node of the version before mean the same in this one, by op type and version."""

_WITHDRAWN = """
    Affine ATen ConstantFill Crop DynamicSlice GivenTensorFill GRUUnit ImageScaler ParametricSoftplus Scale ScaledTanh
""".split()

EXPERIMENTS: dict[tuple[str, int], Callable[[_Draft], Any]] = {
    **{(name, 10): partial(_refuse, reason="it was an experimental op, and is gone there") for name in _WITHDRAWN},
    ("DynamicSlice", 10): lambda draft: draft.become("Slice"),
    ("MeanVarianceNormalization", 9): _mean_variance_norm_9,
    ("LayerNormalization", 17): partial(
        _refuse,
        reason="its scale must have the type of its input there",
        where=lambda draft: len({value.dtype for value in draft.inputs} - {None}) > 1,
    ),
}
"""The same for ops that ONNX Runtime runs before the standard has them, or that it has withdrawn."""
