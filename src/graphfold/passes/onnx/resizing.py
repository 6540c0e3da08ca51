"""A Resize whose target is computed from its input's own shape, in integers or in floats."""

from functools import cache

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import MAX_ENTRIES, Value
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.elementwise import Div, Floor, Mul
from graphfold.ops.families.reshaping import Reshaping
from graphfold.ops.families.selecting import Concat, Gather
from graphfold.ops.families.slicing import Slice
from graphfold.ops.onnx.resizing import Resize
from graphfold.ops.op import Op, entry_array
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_STEPS = 12
_MAX_FACTOR = 256
_ROOMY = dtypes.INT32, dtypes.INT64, dtypes.FLOAT32, dtypes.FLOAT64


@rule(Resize)
def constant_scales(node: Resize, rw: Rewriter) -> Replacement:
    """Computed sizes or scales become constant scales, where each size is a fixed multiple of the input's."""
    target, sizes = node.target, node.listed_sizes
    # Runtimes scale in float32, which holds the side of any image, but not the length of any signal.
    if target is None or target.tensor is not None or sizes is None or (node.x.rank or 0) < 4:
        return None
    wanted = _whole_numbers(target)
    if wanted is None or wanted.shape != (len(sizes),):
        return None
    scales = list(map(_ratio, wanted, sizes if node.takes_sizes else [1] * len(sizes)))
    return node.with_scales(rw, list(filter(None, scales))) if all(scales) else None


def _ratio(new: Dim, old: Dim) -> float | None:
    """Only one that a float32 holds exactly."""
    is_fixed = isinstance(new, int) and isinstance(old, int) and old > 0
    ratio = new / old if is_fixed else dims.exact_quotient(new, old)  # type: ignore[operator]
    is_exact = isinstance(ratio, (int, float)) and 0 < ratio <= _MAX_FACTOR and (ratio * _MAX_FACTOR).is_integer()
    return ratio if is_exact else None  # type: ignore[return-value]


def _whole_numbers(vector: Value) -> Array | None:
    """Its elements as expressions, if every number on the way there is whole."""

    @cache
    def follow(value: Value, steps: int) -> Array | None:
        node, size = value.producer, value.size
        if value.dtype not in _ROOMY or not isinstance(size, int) or size > MAX_ENTRIES or steps > _MAX_STEPS:
            return None
        if (array := value.array) is not None:
            return array.astype(np.int64).astype(object) if (array == array.astype(np.int32)).all() else None
        if not isinstance(node, (Cast, Floor, Mul, Div, Concat, Reshaping, Slice, Gather)):
            return entry_array(value)
        data = [follow(each, steps + 1) for each in node.data]
        found = None if any(each is None for each in data) else _apply(node, *data)  # type: ignore[arg-type]
        return entry_array(value) if found is None else found

    return follow(vector, 0)


def _apply(node: Op, *data: Array) -> Array | None:
    if isinstance(node, (Cast, Floor)):
        return data[0]
    if isinstance(node, Mul):
        return np.asarray(data[0] * data[1], object)
    if isinstance(node, Div):
        quotients = np.asarray(np.frompyfunc(dims.exact_quotient, 2, 1)(*data), object)
        return None if None in quotients.ravel().tolist() else quotients
    if isinstance(node, Gather):
        return None if node.indices.array is None else node.evaluate(data[0], node.indices.array)
    return node.evaluate(*data)  # type: ignore[return-value]


RULES = [constant_scales]
