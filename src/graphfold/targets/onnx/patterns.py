"""Formulas that the consumers of ONNX know as one op."""

from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Add, Div, Erf, Mul, Sqrt, Sub
from graphfold.ops.families.reducing import ReduceMean
from graphfold.targets.target import Pattern


def is_standardized(value: Value) -> bool:
    """Whether it is (x - mean) / sqrt(...), for a mean along the last axis."""
    quotient = value.made_by(Div)
    centred = quotient.x.made_by(Sub) if quotient and quotient.inputs[1].made_by(Sqrt) else None
    mean = centred.inputs[1].made_by(ReduceMean) if centred else None
    return mean is not None and mean.reduced == [(value.rank or 0) - 1]


def is_gelu_gate(value: Value) -> bool:
    """Whether it is erf(x / a) + b."""
    terms = value.producer.inputs if value.made_by(Add) else ()
    return any((erf := term.made_by(Erf)) and erf.x.made_by(Div) for term in terms)


def _end_of_layer_norm(last: Node) -> list[Node]:
    members = [last]
    for family in Add, Mul:
        pair = members[-1].split_constant() if isinstance(members[-1], family) else None
        if pair is None or pair[1].rank != 1:
            return []
        members.append(pair[0].producer)
    return members if isinstance(members[-1], Div) and is_standardized(members[-1].output) else []


LAYER_NORM = Pattern("layer norm", "Add Div Mul", _end_of_layer_norm)
