"""Formulas that the consumers of TensorFlow graphs know as one op, each in the spellings that they look for."""

import math
from collections.abc import Callable, Sequence

from graphfold.ir.graph import Node, Value
from graphfold.ops.op import origin
from graphfold.targets.target import Pattern

type Form = tuple[str, *tuple[Form, ...]] | float | str
"""Op types with the forms of their operands, a number, `CONSTANT`, or the name of a value that may occur again."""

CONSTANT = "constant"
_COMMUTING = ("Add", "AddV2", "Mul")
_X, _ADD, _ROOT_HALF = "x", "Add AddV2", math.sqrt(0.5)


def spelt(name: str, *forms: Form, overwrites: str = "") -> Pattern:
    ops = " ".join(dict.fromkeys(op for form in forms for op in _ops(form)))
    return Pattern(name, ops, _matcher(forms), overwrites=overwrites)


def _ops(form: Form) -> list[str]:
    return [*form[0].split(), *(op for inner in form[1:] for op in _ops(inner))] if isinstance(form, tuple) else []


def _matcher(forms: Sequence[Form]) -> Callable[[Node], list[Node]]:
    def match(last: Node) -> list[Node]:
        found = next(filter(None, (_match(form, last.output, {}) for form in forms)), {})
        return [node for node in found if isinstance(node, Node)]

    return match


type _Found = dict[str | Node, Value]


def _match(form: Form, value: Value, found: _Found) -> _Found | None:
    """What has been found, with the names and nodes of this form."""
    if isinstance(form, float):
        return found if isinstance(value.scalar, float) and math.isclose(value.scalar, form, rel_tol=1e-4) else None
    if form == CONSTANT:
        return None if value.tensor is None else found
    value = origin(value)
    if isinstance(form, str):
        return {**found, form: value} if found.get(form, value) is value else None
    node = value.producer
    if node.op_type not in form[0].split() or len(node.inputs) != len(form) - 1:
        return None
    for operands in node.either_order() if node.op_type in _COMMUTING else [node.inputs]:
        more: _Found | None = {**found, node: value}
        for inner, operand in zip(form[1:], operands, strict=True):
            more = more and _match(inner, operand, more)
        if more:
            return more
    return None


def _scaled(form: Form, factor: float) -> list[Form]:
    return [("Mul", form, factor), ("RealDiv", form, 1 / factor)]


_GATES: list[Form] = [
    *((_ADD, ("Erf", argument), 1.0) for argument in _scaled(_X, _ROOT_HALF)),
    *(("Erfc", argument) for argument in _scaled(("Neg", _X), _ROOT_HALF)),
]
GELU = spelt("Gelu", *(("Mul", ("Mul", _X, 0.5), gate) for gate in _GATES))

_RAMP: Form = ("Relu6", (_ADD, _X, 3.0))
HARD_SWISH = spelt(
    "hard-swish", *_scaled(("Mul", _X, _RAMP), 1 / 6), *(("Mul", _X, gate) for gate in _scaled(_RAMP, 1 / 6))
)

L2_NORM = spelt("L2 normalization", ("Mul", _X, ("Rsqrt", ("Maximum", ("Sum", ("Square", _X), CONSTANT), CONSTANT))))

_SIZES: Form = ("StridedSlice", ("Shape", _X), CONSTANT, CONSTANT, CONSTANT)
_SCALED: Form = ("Mul", _SIZES, CONSTANT)
UPSAMPLING = spelt(
    "upsampling",
    *(("ResizeBilinear ResizeNearestNeighbor", _X, size) for size in (_SCALED, ("Pack", _SCALED, _SCALED))),
    overwrites="Mul",
)
DECONVOLUTION = spelt(
    "transposed convolution",
    *(
        ("Conv2DBackpropInput", ("Pack", _SIZES, side, side, CONSTANT), CONSTANT, _X)
        for side in (_SCALED, (_ADD, _SCALED, CONSTANT))
    ),
    overwrites="StridedSlice",
)
PRELU = spelt("PRelu", (_ADD, ("Relu", _X), ("Mul", CONSTANT, ("Relu", ("Neg", _X)))), overwrites="Mul")
LEAKY_RELU = spelt("leaky Relu", ("Maximum", ("Mul", _X, CONSTANT), _X), ("Maximum", _X, ("Mul", _X, CONSTANT)))
CLIP = spelt("clip", ("Maximum", ("Minimum", _X, CONSTANT), CONSTANT))
