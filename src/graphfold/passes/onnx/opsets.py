"""--opset: a model is raised before it is optimized, so that more can be fused, and lowered afterwards."""

from collections.abc import Callable
from functools import partial

from graphfold.errors import OptionError
from graphfold.ops.onnx.dialect import NEWEST_OPSET, OLDEST_OPSET, OnnxDialect
from graphfold.passes.onnx import lowering, raising
from graphfold.rewrite.context import Context


def set_opset(context: Context, version: int) -> Callable[[], None] | None:
    """Do what comes before the rules, and return what comes after them."""
    if not isinstance(context.dialect, OnnxDialect):
        raise OptionError("only an ONNX model has an opset")
    if (own := context.dialect.version) == version:
        return None
    if not OLDEST_OPSET <= version <= NEWEST_OPSET:
        raise OptionError(f"the opset can be from {OLDEST_OPSET} to {NEWEST_OPSET}, but not set to {version}")
    if own < OLDEST_OPSET:
        raise OptionError(f"opset {own} is too old to raise; onnx.version_converter can bring it to {OLDEST_OPSET}")
    if own > NEWEST_OPSET:
        raise OptionError(f"opset {own} is too new to lower; the newest that is known here is {NEWEST_OPSET}")
    if own < version:
        raising.raise_opset(context, version)
        return None
    context.audience.add(lowering.limit(version))
    return partial(lowering.lower_opset, context, version)
