"""Lowers an ONNX model's opset, once it is optimized, since only a constant operand can become an attribute.

A node is respelt if the older op can say the same, and else takes the first of its decompositions
whose nodes all can. `CONVERSIONS` has what the schemas don't show; the rest is checked against them.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from graphfold.errors import OptionError
from graphfold.ir import dims, dtypes
from graphfold.ir.graph import ABSENT, Constant, Input, Node, Value
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.control import Conditional
from graphfold.ops.families.elementwise import Unary
from graphfold.ops.families.fused import Normalization
from graphfold.ops.families.reshaping import copies_safely
from graphfold.ops.onnx.dialect import SCHEMAS
from graphfold.ops.onnx.forms import Form
from graphfold.ops.onnx.sequences import Container
from graphfold.ops.op import Op
from graphfold.passes.analysis.ranges import Ranges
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
from graphfold.targets.onnx.onnxruntime import KERNELS
from graphfold.targets.target import Limit

RULE = "lower-opset"
_MOST_NAMED = 10


def limit(version: int) -> Limit:
    """Keeps rules from building what would have to be taken apart again."""
    return Limit(
        RULE, "", "does not have it", lambda node: _obstacle(node, version), f"opset {version}", is_certain=False
    )


def lower_opset(context: Context, version: int) -> None:
    in_functions = (node for function in context.model.functions.values() for node in function.walk())
    rewriters = prepared(context, RULE, inlines=any(_obstacle(node, version) for node in in_functions))
    stuck: dict[tuple[str, str], list[Node]] = {}
    for rw in rewriters:
        for node in rw.nodes():
            if node.alive and (reason := _obstacle(node, version)) and not _decompose(rw, node, version):
                stuck.setdefault((node.op_type, reason), []).append(node)
    if stuck:
        raise _refusal(stuck, version)
    drafts = {rw: [_lowered(node, version) for node in rw.graph.walk() if is_versioned(node)] for rw in rewriters}
    context.dialect.version = version
    for rw, own in drafts.items():
        for node in rw.graph.walk():
            if isinstance(node, Constant) and node.attrs and "value" not in node.attrs:  # The others came in 12.
                rw.assign(node, attrs={"value": node.tensor}, edited=True)
        apply_all(rw, own)


def _decompose(rw: Rewriter, node: Node, version: int) -> bool:
    def is_fit(each: Node) -> bool:
        return not _obstacle(each, version) and not _misfit(Draft(each, version), KERNELS[each.op_type, each.version])

    rw.site = node
    for values in node.decompositions(rw) if isinstance(node, Op) else ():
        rw.replace_outputs(node, values)
        rw.require(lambda _, added: not node.alive and all(map(is_fit, added)))
        if rw.commit():
            return True
    rw.commit()
    return isinstance(node, (Normalization, Unary)) and not isinstance(node, Cast) and _widen(rw, node, version)


def _widen(rw: Rewriter, node: Op, version: int) -> bool:
    """A fused op on float16 keeps more digits between its steps, so its formula is one on float32."""
    if (dtype := node.x.dtype) is not dtypes.FLOAT16 or node.output.dtype is not dtype or node.outputs[1:]:
        return False
    wide = rw.clone(node, [rw.make(Cast, x, to=dtypes.FLOAT32) if x.dtype is dtype else x for x in node.inputs])
    rw.replace(node.output, rw.make(Cast, wide.output, to=dtype))
    return rw.commit() and (not _obstacle(wide, version) or _decompose(rw, wide, version))


def _refusal(stuck: dict[tuple[str, str], list[Node]], version: int) -> OptionError:
    lines = [
        f"{op_type} node {first.label!r}{f' and {len(others)} more' if others else ''} to opset {version}: {reason}"
        for (op_type, reason), (first, *others) in stuck.items()
    ]
    return OptionError("can't lower " + "; nor ".join(lines[:_MOST_NAMED]))


def _obstacle(node: Node, version: int) -> str | None:
    try:
        if is_versioned(node):
            _lowered(node, version)
    except ConversionError as error:
        return str(error)
    except ValueError, LookupError, TypeError:
        if isinstance(node, Op):
            raise
        return "it is malformed"
    return None


def _lowered(node: Node, version: int) -> Draft:
    draft = Draft(node, version)
    if node.version < version:
        raise ConversionError(f"its function imports opset {node.version}")
    if (newer := SCHEMAS[node.op_type, node.version]) is None:  # A runtime's own op, which has no versions.
        return draft
    for step in range(node.version, version, -1):
        if (conversion := CONVERSIONS.get((draft.op_type, step))) is not None:
            conversion(draft)
    if (older := SCHEMAS[draft.op_type, version]) is None:
        raise ConversionError("there is no such op there")
    _fit(draft, newer, older)
    kernels = KERNELS[node.op_type, node.version], KERNELS[draft.op_type, version]
    if all(kernels) and (dtype := _misfit(draft, kernels[1])) and not _misfit(Draft(node, version), kernels[0]):
        raise ConversionError(f"ONNX Runtime has no kernel for {dtype} there")
    return draft


def _fit(draft: Draft, newer: Form, older: Form) -> None:
    for name in [name for name in draft.attrs if name not in older.attributes]:
        setting = draft.pop(name)
        if name not in _IDLE and set(setting if isinstance(setting, tuple) else [setting]) - {_DEFAULTS.get(name)}:
            raise ConversionError(f"it takes no `{name}` there")
    while len(draft.inputs) > older.fewest_inputs and draft.inputs[-1] is ABSENT:
        draft.inputs.pop()
    if len(draft.inputs) < older.fewest_inputs:
        raise ConversionError(f"it needs {older.fewest_inputs} inputs there")
    if len(older.inputs) < min(len(newer.inputs), len(draft.inputs)):
        raise ConversionError(f"it has no input {len(older.inputs)} there")
    if len(older.outputs) < min(len(newer.outputs), len(draft.node.outputs)):
        raise ConversionError(f"it has no output {len(older.outputs)} there")
    if dtype := _misfit(draft, older):
        raise ConversionError(f"it takes no {dtype} there")


def _misfit(draft: Draft, form: Form | None) -> dtypes.DType | None:
    """Unlike for a node that a rule builds, a type that is not known passes: a function's nodes have none."""
    outputs = [value if value.uses else ABSENT for value in draft.node.outputs]
    for values, slots in [(draft.inputs, form.inputs), (outputs, form.outputs)] if form else ():
        for place, value in enumerate(values if slots else ()):
            if value.dtype is not None and value.dtype.name not in slots[min(place, len(slots) - 1)]:
                return value.dtype
    return None


_DEFAULTS = {
    **dict.fromkeys("batch_dims block_size ceil_mode layout noop_with_empty_axes output_dtype precision".split(), 0),
    **dict.fromkeys("antialias select_last_index start training_mode v_num_heads".split(), 0),
    **dict.fromkeys("dilation dilations largest".split(), 1),
    **dict.fromkeys(["left_window_size", "right_window_size"], -1),
    "epsilon": float(np.float32(1e-9)),
    "keep_aspect_ratio_policy": "stretch",
    "mode": "DCR",
    "reduction": "none",
}
"""For an attribute that an op has gained, the setting at which it does what it did before."""
_IDLE = {"round_mode", "saturate", "seed", "sorted", "stash_type", "storage_order"}
"""Those that matter only with types, inputs or outputs that came with them, or that only leave a runtime a choice."""


def _rank(value: Value) -> int:
    if value.rank is None:
        raise ConversionError("it needs the rank of its input there, which is not known")
    return value.rank


def _from_front(axes: tuple[int, ...], value: Value) -> tuple[int, ...]:
    return tuple(axis if axis >= 0 else axis + _rank(value) for axis in axes)


def _axes_11(draft: Draft) -> None:
    """An axis could not count from the end."""
    whole = draft.node.output if draft.op_type in ("Unsqueeze", "OneHot") else draft.x
    if (axis := draft.get("axis")) is not None:
        draft.set(axis=_from_front((axis,), whole)[0])
    if axes := draft.get("axes"):
        draft.set(axes=tuple(sorted(_from_front(axes, whole))))


def _to_attribute(name: str) -> Conversion:
    def convert(draft: Draft) -> None:
        if setting := draft.take(1, name):
            draft.set(**{name: setting})
            draft.pop("noop_with_empty_axes")

    return convert


def _only(name: str, *settings: str) -> Conversion:
    """The first is the default."""

    def check(draft: Draft) -> None:
        if (setting := draft.get(name, settings[0])) not in settings:
            raise ConversionError(f"its `{name}` can't be {setting!r} there")

    return check


def _of_one_type(count: int) -> Conversion:
    return refusing(
        "its inputs must have one type there", lambda d: len({x.dtype for x in d.inputs[:count]} - {None}) > 1
    )


def _each(*conversions: Conversion) -> Conversion:
    return lambda draft: [conversion(draft) for conversion in conversions]


def _holds(kind: Callable[[Node], bool]) -> Callable[[Draft], bool]:
    """Whether the node passes on something that is no tensor, and that such a node makes."""

    def holds(draft: Draft) -> bool:
        values = [*draft.inputs, *(value for body in draft.node.bodies for value in body.outputs)]
        return any(value.dtype is None and kind(value.producer) for value in values)

    return holds


def _makes_container(node: Node) -> bool:
    return isinstance(node, Container) or (isinstance(node, Input) and node.source is not None)


def _makes_optional(node: Node) -> bool:
    is_input = isinstance(node, Input) and node.source is not None and node.source.type.HasField("optional_type")
    return is_input or node.op_type == "Optional"


def _attention_24(draft: Draft) -> None:
    keys, mask, past = (draft.operand(position).shape for position in (1, 3, 4))
    if keys and mask and dims.differ(mask[-1], keys[-2] + (past[-2] if past else 0)):
        raise ConversionError("its mask must be as long as its keys there")


def _clip_11(draft: Draft) -> None:
    """A limit that is left out is the largest float32 there, whatever the type."""
    for position, name, sign in (2, "max", 1), (1, "min", -1):
        for bound in draft.take(position, name) or [sign * math.inf] * (draft.x.dtype is dtypes.FLOAT64):
            draft.set(**{name: _as_attribute(min(bound, draft.get("max", math.inf)), name)})


def _as_attribute(number: float, name: str) -> float:
    with np.errstate(over="ignore"):
        if float(np.float32(number)) != number:
            raise ConversionError(f"its `{name}` must be a float32 there")
    return float(number)


def _dft_20(draft: Draft) -> None:
    draft.set(axis=_from_front(draft.take(2, "axis") or (-2,), draft.x)[0])


def _dropout_12(draft: Draft) -> None:
    if any(draft.take(2, "training_mode")) or mask_is_read(draft):
        raise ConversionError("it can't train or give its mask there")
    del draft.inputs[1:]


def _gemm_11(draft: Draft) -> None:
    if draft.operand(2) is ABSENT and draft.x.dtype is not None:
        draft.set_input(2, np.zeros(1, draft.x.dtype.numpy))


def _grid_sample_20(draft: Draft) -> None:
    if _rank(draft.x) != 4:
        raise ConversionError("it takes only images there")
    mode = draft.get("mode", "linear")
    draft.set(mode=mode if mode == "nearest" else f"bi{mode}")


def _hamming_window_29(draft: Draft) -> None:
    if not np.allclose([draft.pop("alpha", 0.54), draft.pop("beta", 0.46)], [25 / 46, 21 / 46], 1e-6):
        raise ConversionError("its `alpha` and `beta` are 25/46 and 21/46 there")


def _has_unlike_results(draft: Draft) -> bool:
    node = draft.node
    results = [node.results(value.index) for value in node.outputs] if isinstance(node, Conditional) else []
    pairs = [(a.shape, b.shape) for a, b in results if a.shape is not None and b.shape is not None]
    return any(len(a) != len(b) or any(map(dims.differ, a, b)) for a, b in pairs)


def _pad_11(draft: Draft) -> None:
    for fill in draft.take(2, "value"):
        draft.set(value=_as_attribute(fill, "value"))
    draft.set(pads=draft.take(1, "pads"))


def _pool_22(draft: Draft) -> None:
    """With `ceil_mode`, the last window could start in the padding behind the input."""
    kernel = draft.get("kernel_shape") if draft.get("ceil_mode") else ()
    for axis, length in enumerate(kernel):
        stride, dilation = ((draft.get(name) or (1,) * len(kernel))[axis] for name in ("strides", "dilations"))
        before, after = (draft.get("pads") or (0,) * 2 * len(kernel))[axis :: len(kernel)]
        extent, size = (length - 1) * dilation + 1, draft.x.shape[axis + 2] if draft.x.shape else None
        overhang = -(size + before + after - extent) % stride if isinstance(size, int) else stride - 1
        if after + overhang >= extent:
            raise ConversionError("its last window may start in the padding there")


def _pow_12(draft: Draft) -> None:
    dtype, exponent = draft.x.dtype, draft.inputs[1].array
    if dtype is not None and exponent is not None and exponent.dtype != dtype.numpy:
        with np.errstate(all="ignore"), suppress(ValueError):
            draft.set_input(1, exponent.astype(dtype.numpy, casting="same_value"))
    _of_one_type(2)(draft)


def _quantizer_13(draft: Draft) -> None:
    if draft.inputs[1].size != 1:
        raise ConversionError("it has one scale for the whole tensor there")
    draft.pop("axis")


def _without_output_type(like: int) -> Conversion:
    """Before the attribute, the result had the type of this input."""
    return lambda draft: draft.operand(like).dtype is draft.node.output.dtype and draft.pop("output_dtype")


def _reshape_14(draft: Draft) -> None:
    """A 0 in the target always stood for the input's size."""
    if draft.pop("allowzero", 0):
        target, source, result = draft.inputs[1].entries, draft.x.shape, draft.node.output.shape
        has_no_zero = target is not None and all(dims.differ(entry, 0) for entry in target)
        if not has_no_zero and not (target and source and result and copies_safely(target, source, result, ())):
            raise ConversionError("a size in its target may be 0, which means something else there")


def _resize_13(draft: Draft) -> None:
    for position in (1, 2):
        if draft.operand(position) is ABSENT:
            draft.set_input(position, np.zeros(0, np.float32))


def _resize_11(draft: Draft) -> None:
    """It had scales and no sizes, and found a nearest neighbour by rounding down when enlarging."""
    scales, old, new = draft.inputs[2], draft.x.static_shape, draft.node.output.static_shape
    if draft.operand(3) is ABSENT:
        draft.inputs[1:] = [scales]
    elif old and new and all(a and not b % a for a, b in zip(old, new, strict=True)):
        del draft.inputs[1:]
        draft.set_input(1, np.divide(new, old, dtype=np.float32))
    else:
        raise ConversionError("it takes scales there, and not sizes")
    mode, rounding = draft.get("mode", "nearest"), draft.pop("nearest_mode", None)
    is_plain = mode == "linear" or (mode == "nearest" and rounding == "floor" and _enlarges(draft))
    if draft.pop("coordinate_transformation_mode") != "asymmetric" or not is_plain:
        raise ConversionError("it samples at other places there")
    for name in ("cubic_coeff_a", "exclude_outside", "extrapolation_value"):
        draft.pop(name)


def _enlarges(resize: Draft) -> bool:
    scales = resize.inputs[1].array
    return scales is not None and bool((scales >= 1).all())


def _roi_align_16(draft: Draft) -> None:
    if draft.pop("coordinate_transformation_mode") != "output_half_pixel":
        raise ConversionError("it samples half a pixel further there")


def _slice_11(draft: Draft) -> None:
    axes = draft.operand(3)
    if axes is not ABSENT and (axes.dtype is None or axes.ints is None):
        raise ConversionError("its `axes` may count from the end, which they can't there")
    if axes.dtype is not None and axes.ints and min(axes.ints) < 0:
        draft.set_input(3, np.array(_from_front(axes.ints, draft.x), axes.dtype.numpy))


def _slice_10(draft: Draft) -> None:
    if any(step != 1 for step in draft.take(4, "steps")):
        raise ConversionError("it takes no `steps` there")
    settings = {name: draft.take(position, name) for position, name in [(3, "axes"), (2, "ends"), (1, "starts")]}
    draft.set(**{name: setting for name, setting in settings.items() if setting})


def _softmax_13(draft: Draft) -> None:
    """It spanned every axis from `axis` on."""
    axis, shape = draft.get("axis", -1), draft.x.shape
    if axis != -1 and (shape is None or any(size != 1 for size in shape[axis:][1:])):
        raise ConversionError("it spans all the axes behind its own there")
    draft.set(axis=axis)


def _split_18(draft: Draft) -> None:
    """Without sizes, the parts had to be equal."""
    if (count := draft.pop("num_outputs")) is not None:
        size = draft.x.shape[draft.get("axis", 0)] if draft.x.shape else None
        if isinstance(size, int) and size % count:
            part = -(-size // count)
            draft.set_input(1, np.array([part] * (count - 1) + [size - part * (count - 1)], np.int64))
        elif size is None or dims.exact_quotient(size, count) is None:
            raise ConversionError("its parts may be unequal, which they can't be there")


def _scan_11(draft: Draft) -> Any:
    return min((0, *draft.get("scan_input_axes", ()), *draft.get("scan_output_axes", ())))


_WITH_AXES = """
    ArgMax ArgMin Compress Concat Flatten ReduceSum Split Squeeze TopK Unsqueeze
""".split()
_SCATTERS = ["ScatterElements", "ScatterND"]
_PASSES_SEQUENCES = refusing("it takes no sequence there", _holds(_makes_container))
_PASSES_OPTIONALS = refusing("it takes no optional there", _holds(_makes_optional))

CONVERSIONS: dict[tuple[str, int], Conversion] = {
    **{
        (name, 8): refusing("it does not broadcast there", lambda d: len({x.shape for x in d.inputs}) > 1)
        for name in ("Max", "Mean", "Min", "Sum")
    },
    **{(name, 11): _axes_11 for name in (*_WITH_AXES, *REDUCTIONS, *SOFTMAXES)},
    **{(name, 13): _softmax_13 for name in SOFTMAXES},
    **{(name, 13): _to_attribute("axes") for name in ("ReduceSum", "Squeeze", "Unsqueeze")},
    **{(name, 13): _quantizer_13 for name in ("QuantizeLinear", "DequantizeLinear")},
    **{(name, 16): _PASSES_OPTIONALS for name in ("Identity", "If", "Loop")},
    **{(name, 18): _to_attribute("axes") for name in REDUCTIONS},
    **{(name, 18): _only("reduction", "none", "add", "mul") for name in _SCATTERS},
    **{(name, 22): _pool_22 for name in ("AveragePool", "MaxPool")},
    ("Attention", 24): _attention_24,
    ("AveragePool", 19): COUNTS_OVERHANG,
    ("BatchNormalization", 15): _of_one_type(5),
    ("Clip", 11): _clip_11,
    ("DequantizeLinear", 23): _without_output_type(like=1),
    ("DFT", 20): _dft_20,
    ("Dropout", 10): refusing("its mask, which is read, has another type there", mask_is_read),
    ("Dropout", 12): _dropout_12,
    ("Gemm", 11): _gemm_11,
    ("Gemm", 29): refusing("it takes only matrices there", lambda draft: draft.x.rank != 2),
    ("GridSample", 20): _grid_sample_20,
    ("GroupNormalization", 21): refusing("it is deprecated there"),
    ("HammingWindow", 29): _hamming_window_29,
    ("Identity", 14): _PASSES_SEQUENCES,
    ("If", 11): refusing("its branches must give the same shapes there", _has_unlike_results),
    ("If", 13): _PASSES_SEQUENCES,
    ("Loop", 13): _PASSES_SEQUENCES,
    ("Mod", 28): refusing(
        "it needs `fmod` on floats there", lambda d: not d.get("fmod") and d.x.dtype and d.x.dtype.is_float
    ),
    ("OneHot", 11): _each(_axes_11, refusing("it takes no negative index there", lambda d: Ranges().of(d.x).low < 0)),
    ("Pad", 11): _pad_11,
    ("Pad", 19): _only("mode", "constant", "edge", "reflect"),
    ("Pow", 12): _pow_12,
    ("QuantizeLinear", 21): _without_output_type(like=2),
    ("QuantizeLinear", 23): _of_one_type(2),
    ("Reshape", 14): _reshape_14,
    ("Resize", 10): _each(
        refusing("it only enlarges there", lambda d: not _enlarges(d)), lambda d: d.become("Upsample")
    ),
    ("Resize", 11): _resize_11,
    ("Resize", 13): _resize_13,
    ("Resize", 19): refusing(
        "it has no half_pixel_symmetric there",
        lambda d: d.get("coordinate_transformation_mode") == "half_pixel_symmetric",
    ),
    ("RoiAlign", 16): _roi_align_16,
    ("Scan", 9): refusing("it has a batch axis there"),
    ("Scan", 11): refusing("its axes can't count from the end there", _scan_11),
    ("ScatterElements", 11): _each(_axes_11, lambda draft: draft.become("Scatter")),
    ("Slice", 10): _slice_10,
    ("Slice", 11): _slice_11,
    ("Split", 13): _to_attribute("split"),
    ("Split", 18): _split_18,
    ("TopK", 10): lambda draft: draft.set(k=draft.take(1, "k")[0]),
    ("Upsample", 9): _to_attribute("scales"),
}
"""What makes a node of this version mean the same in the one before, by op type and version."""
