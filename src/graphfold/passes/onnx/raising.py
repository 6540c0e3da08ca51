"""Raises an ONNX model's opset, so that newer fused ops can be built.

Most new versions of an op only add types or optional settings. `CONVERSIONS` has the others,
each as a change to a draft.
"""

import numpy as np

from graphfold.errors import OptionError
from graphfold.ir import dims, dtypes
from graphfold.ir.graph import ABSENT, Node
from graphfold.ops.families.generating import ShapeOf
from graphfold.ops.families.reshaping import Flatten, Reshape
from graphfold.ops.onnx.dialect import OLDEST_OPSET
from graphfold.passes.converting import prepared
from graphfold.passes.onnx.drafts import (
    COUNTS_OVERHANG,
    REDUCTIONS,
    SOFTMAXES,
    Conversion,
    ConversionError,
    Draft,
    apply_all,
    is_versioned,
    mask_is_read,
    refusing,
)
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter

RULE = "raise-opset"


def raise_opset(context: Context, version: int) -> None:
    """Convert every node of the model, before any rule runs."""
    context.dialect.version = version
    for rw in prepared(context, RULE):
        apply_all(rw, (_raised(node, version) for node in list(rw.graph.walk()) if is_versioned(node)))


def _raised(node: Node, version: int) -> Draft:
    draft = Draft(node, version)
    try:
        if not OLDEST_OPSET <= node.version <= version:
            raise ConversionError(f"its function imports opset {node.version}")
        for step in range(node.version + 1, version + 1):
            if conversion := CONVERSIONS.get((draft.op_type, step)) or EXPERIMENTS.get((draft.op_type, step)):
                conversion(draft)
    except ConversionError as error:
        raise OptionError(f"can't raise {node.op_type} node {node.label!r} to opset {version}: {error}") from None
    return draft


def _to_inputs(*names: str) -> Conversion:
    def convert(draft: Draft) -> None:
        for position, name in enumerate(names, 1):
            draft.to_input(name, position)

    return convert


def _axes_to_input(draft: Draft) -> None:
    """An empty list of axes meant all of them, as none does."""
    if draft.get("axes") == ():
        draft.pop("axes")
    draft.to_input("axes", 1)


def _floats_only(draft: Draft) -> None:
    if draft.x.dtype is not None and not draft.x.dtype.is_float:
        raise ConversionError("it takes only floats there")


def _batch_norm_9(draft: Draft) -> None:
    if not draft.pop("spatial", 1):
        raise ConversionError("it has statistics for each position")


def _clip_11(draft: Draft) -> None:
    """A limit that was left out was the largest float32, and is now the largest number of the input's type."""
    if draft.x.dtype not in (None, dtypes.FLOAT32):
        largest = float(np.finfo(np.float32).max)
        draft.set(min=draft.get("min", -largest), max=draft.get("max", largest))
    with np.errstate(over="ignore"):
        draft.to_input("min", 1, draft.x.dtype)
        draft.to_input("max", 2, draft.x.dtype)


def _dft_20(draft: Draft) -> None:
    draft.set_input(2, np.array(draft.pop("axis", 1), np.int64))


def _dropout_12(draft: Draft) -> None:
    if mask_is_read(draft):
        raise ConversionError("its mask, which is read, was undefined outside training and is all true there")
    draft.to_input("ratio", 1, dtypes.FLOAT32)


def _grid_sample_20(draft: Draft) -> None:
    draft.set(mode=draft.get("mode", "bilinear").removeprefix("bi"))


def _group_norm_21(draft: Draft) -> None:
    """The scale and the shift were one for each group, and are now one for each channel."""
    x, *parameters = draft.inputs
    channels = x.shape[1] if x.shape else None
    for position, value in enumerate(parameters, 1):
        if value.tensor is None or not isinstance(channels, int):
            raise ConversionError("its channels, scale and bias are not all known")
        draft.set_input(position, value.tensor.array().repeat(channels // value.tensor.size))


def _mean_variance_norm_9(draft: Draft) -> None:
    if not draft.pop("normalize_variance", 1):
        raise ConversionError("it always divides by the deviation there")
    draft.set(axes=(0, 1, 2, 3) if draft.pop("across_channels", 0) else (0, 2, 3))


def _pad_11(draft: Draft) -> None:
    draft.to_input("pads", 1)
    draft.to_input("value", 2, draft.x.dtype)


def _resize_11(draft: Draft) -> None:
    """Nearest neighbours were found by rounding down when enlarging, and up when shrinking."""
    scales = draft.inputs[1]
    if draft.get("mode", "nearest") == "nearest":
        array = np.ones(1) if draft.node.op_type == "Upsample" else scales.array
        if array is None or array.min() < 1 < array.max():
            raise ConversionError("its rounding depends on scales that are not known, or that differ in direction")
        draft.set(nearest_mode="floor" if array.min() >= 1 else "ceil")
    else:
        draft.set(mode="linear")
    draft.set(coordinate_transformation_mode="asymmetric")
    draft.set_input(2, scales)
    draft.set_input(1, np.zeros(0, np.float32))


def _resize_13(draft: Draft) -> None:
    if draft.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        raise ConversionError("the mode tf_half_pixel_for_nn is gone there")
    for position in (1, 2):
        if draft.inputs[position].shape == (0,):
            draft.set_input(position, ABSENT)


def _softmax_13(draft: Draft) -> None:
    """It spanned every axis from `axis` on, and now spans just that one."""
    node, axis, x = draft.node, draft.get("axis", 1), draft.x
    if axis == -1 or (x.shape is not None and all(size == 1 for size in x.shape[axis:][1:])):
        draft.set(axis=axis)
        return
    has_zeros = x.shape is None or not all(dims.at_least(size, 1) for size in x.shape[1:])
    if node.keep or (has_zeros and draft.version < 14):
        raise ConversionError("it spans several axes, and can't be flattened")

    def on_rows(rw: Rewriter) -> None:
        rows = rw.clone(node, [rw.make(Flatten, x, axis=axis)]).output
        reshaped = rw.make(Reshape, rows, target=rw.make(ShapeOf, x), zero_copies=not has_zeros)
        rw.replace(node.output, reshaped)

    draft.set(axis=-1)
    draft.afterwards = on_rows


def _split_18(draft: Draft) -> None:
    if draft.inputs[1:] in ([], [ABSENT]):
        draft.set(num_outputs=len(draft.node.outputs))


def _top_k_10(draft: Draft) -> None:
    draft.set_input(1, np.array([draft.pop("k")], np.int64))


CONVERSIONS: dict[tuple[str, int], Conversion] = {
    ("AveragePool", 19): COUNTS_OVERHANG,
    ("BatchNormalization", 9): _batch_norm_9,
    ("BatchNormalization", 14): refusing("it trains", lambda draft: draft.node.outputs[1:]),
    ("Clip", 11): _clip_11,
    ("DFT", 20): _dft_20,
    ("Dropout", 10): refusing("its mask, which is read, changes type", mask_is_read),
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
    ("Scan", 9): refusing("its batch axis is gone there"),
    ("Scatter", 11): lambda draft: draft.become("ScatterElements"),
    ("Slice", 10): _to_inputs("starts", "ends", "axes"),
    ("Split", 13): _to_inputs("split"),
    ("Split", 18): _split_18,
    ("Squeeze", 13): _axes_to_input,
    ("TopK", 10): _top_k_10,
    ("Unsqueeze", 13): _to_inputs("axes"),
    ("Upsample", 9): lambda draft: draft.to_input("scales", 1, dtypes.FLOAT32),
    ("Upsample", 10): lambda draft: draft.become("Resize"),
    **{(name, 18): _axes_to_input for name in REDUCTIONS},
    **{(name, 13): _softmax_13 for name in SOFTMAXES},
}
"""What makes a node of the version before mean the same in this one, by op type and version."""

_WITHDRAWN = """
    Affine ATen ConstantFill Crop DynamicSlice GivenTensorFill GRUUnit ImageScaler ParametricSoftplus Scale ScaledTanh
""".split()

EXPERIMENTS: dict[tuple[str, int], Conversion] = {
    **{(name, 10): refusing("it was an experimental op, and is gone there") for name in _WITHDRAWN},
    ("DynamicSlice", 10): lambda draft: draft.become("Slice"),
    ("MeanVarianceNormalization", 9): _mean_variance_norm_9,
    ("LayerNormalization", 17): refusing(
        "its scale must have the type of its input there",
        lambda draft: len({value.dtype for value in draft.inputs} - {None}) > 1,
    ),
}
"""The same for ops that ONNX Runtime runs before the standard has them, or that it has withdrawn."""
