"""Identities that hold for every value, NaN, infinity and -0 included."""

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.comparing import uniform_element
from graphfold.ir.graph import Node, Value
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.selecting import Concat
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_IDEMPOTENT = (ew.Abs, ew.Relu, ew.Floor, ew.Ceil)
_OPPOSITES: dict[type[Node], type[ew.Predicate]] = {
    ew.Less: ew.GreaterOrEqual,
    ew.Greater: ew.LessOrEqual,
    ew.LessOrEqual: ew.Greater,
    ew.GreaterOrEqual: ew.Less,
}


@rule(ew.Neg, ew.Not, *_IDEMPOTENT, reading=(ew.Neg, ew.Not, *_IDEMPOTENT))
def repeated_op(node: ew.Elementwise, rw: Rewriter) -> Replacement:
    """Neg and Not undo themselves; Abs, Relu, Floor and Ceil do nothing a second time."""
    inner = node.x.producer
    if type(inner) is not type(node) or not isinstance(inner, ew.Elementwise):
        return None
    return node.x if isinstance(node, _IDEMPOTENT) else inner.x


@rule(ew.And, ew.Or, ew.Minimum, ew.Maximum)
def same_operands(node: ew.Elementwise, rw: Rewriter) -> Replacement:
    """And(x, x) = Or(x, x) = Min(x, x) = Max(x, x) = x."""
    return node.x if all(operand is node.x for operand in node.data) else None


@rule(ew.Not, reading=ew.Predicate)
def negated_comparison(node: ew.Not, rw: Rewriter) -> Replacement:
    """Not(a < b) = a >= b on integers, which have no NaN."""
    inner = node.x.producer
    opposite = next((other for family, other in _OPPOSITES.items() if isinstance(inner, family)), None)
    if opposite is None or len(node.x.uses) > 1 or (dtype := inner.inputs[0].dtype) is None:
        return None
    return rw.make(opposite, *inner.inputs) if dtype.is_integer and rw.supports(opposite, dtype) else None


@rule(ew.Where, reading=ew.Not)
def where_not(node: ew.Where, rw: Rewriter) -> Replacement:
    """Where(Not(c), a, b) = Where(c, b, a)."""
    condition, chosen, other = node.data
    if not isinstance(negation := condition.producer, ew.Not) or not _keeps_zero_signs(chosen, other):
        return None
    return rw.with_data(node, negation.x, other, chosen)


def _keeps_zero_signs(*sides: Value) -> bool:
    """ONNX Runtime's Where turns -0 into 0 on one side only, so only sides without a -0 can swap."""
    return all(not _may_hold_negative_zero(side) for side in sides)


def _may_hold_negative_zero(value: Value) -> bool:
    if value.dtype is not None and not value.dtype.is_float:
        return False
    element = None if value.tensor is None else uniform_element(value.tensor)
    return element is None or (element == 0 and bool(np.signbit(element)))


@rule(ew.Where, reading=ew.Where)
def nested_where(node: ew.Where, rw: Rewriter) -> Replacement:
    """Inside either side of a Where, another Where on the same condition is decided."""
    condition, *sides = node.data
    for index, side in enumerate(sides):
        if not (inner := side.made_by(ew.Where)):
            continue
        own = inner.x
        is_opposite = isinstance(own.producer, ew.Not) and own.producer.x is condition
        is_opposite |= isinstance(condition.producer, ew.Not) and condition.producer.x is own
        if own is condition or is_opposite:
            sides[index] = inner.data[1 + (index != is_opposite)]
            shapes = [value.shape for value in (condition, *sides)]
            return (
                rw.with_data(node, condition, *sides)
                if node.output.shape in shapes and node.output.shape is not None
                else None
            )
    return None


@rule(Cast)
def cast_of_flag(node: Cast, rw: Rewriter) -> Replacement:
    """Comparing a number made from a flag with 0 or 1 gives the flag."""
    source = node.x
    if source.dtype is not dtypes.BOOL or node.to is None or not dtypes.holds_all(node.to, dtypes.BOOL):
        return None
    for reader in list(node.output.uses):
        if isinstance(reader, ew.Equal) and reader.output.shape == source.shape is not None:
            number = reader.other(node.output).scalar
            if number in (0, 1) and (number or rw.supports(ew.Not, dtypes.BOOL)):
                rw.site = reader
                rw.replace(reader.output, source if number else rw.make(ew.Not, source))
    return None


@rule(ew.Mul, reading=Concat)
def negated_part(node: ew.Mul, rw: Rewriter) -> Replacement:
    """Concat(-a, b) * s = Concat(a, b) * (s * signs), where many products share s, as rotary embeddings do."""
    found = _signed_product(node)
    if found is None:
        return None
    factor, signs = found[1:]
    fellows = [(mul, f[0]) for mul in factor.uses if (f := _signed_product(mul)) and f[1:] == (factor, signs)]
    fellows = [
        (mul, concat) for mul, concat in fellows if mul.graph is node.graph and rw.gates.key(mul) == rw.gates.key(node)
    ]
    if len(fellows) < 2 or factor.dtype is None:
        return None
    signed = rw.with_data(node, factor, rw.constant(np.array(signs, factor.dtype.numpy)))
    for mul, concat in fellows:
        parts = [part.producer.inputs[0] if _is_own_negation(part) else part for part in concat.data]
        rw.replace(mul.output, rw.with_data(node, rw.with_data(concat, *parts), signed))
    return None


def _signed_product(node: Node) -> tuple[Concat, Value, tuple[int, ...]] | None:
    """The Concat along the last axis that is multiplied, the other factor, and the sign of each position."""
    for operand in node.data if isinstance(node, ew.Mul) else ():
        if (concat := operand.made_by(Concat, alone=True)) and any(map(_is_own_negation, concat.data)):
            sizes = [part.shape[-1] if part.shape else None for part in concat.data]
            factor = node.other(operand)  # type: ignore[attr-defined]
            is_last = operand.rank is not None and concat.position == operand.rank - 1
            if (
                is_last
                and factor is not operand
                and factor.shape
                and all(isinstance(size, int) and size <= 256 for size in sizes)
            ):
                signs = np.repeat([-1 if _is_own_negation(part) else 1 for part in concat.data], sizes)  # type: ignore[arg-type]
                return (concat, factor, tuple(signs.tolist())) if factor.shape[-1] == len(signs) else None
    return None


def _is_own_negation(part: Value) -> bool:
    return isinstance(part.producer, ew.Neg) and len(part.uses) == 1


RULES = [repeated_op, same_operands, negated_comparison, where_not, nested_where, cast_of_flag, negated_part]
