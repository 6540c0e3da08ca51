"""The rules, in the order in which they are tried on a node. Each module or package is one pass."""

from importlib import import_module

from graphfold.rewrite.gates import Gates
from graphfold.rewrite.rule import Rule

_SHARED = [
    *("folding", "cleanup", "control", "casts", "no_ops", "chains", "shapes", "algebra"),
    *("fusion", "convolutions", "layout"),
]
_OF_ONE_DIALECT = {"onnx": ["sequences", "control.onnx_functions"], "graphdef": ["switches", "idioms"]}


def rules(*dialects: str) -> list[Rule]:
    """Every rule that applies to these dialects."""
    names = [*(name for dialect in dialects for name in _OF_ONE_DIALECT[dialect]), *_SHARED]
    return [rule for name in names for rule in import_module(f"{__name__}.{name}").RULES]


def gates(dialect: str) -> type[Gates]:
    """What keeps a rewritten value under its old conditions."""
    if dialect != "graphdef":
        return Gates
    flow_gates: type[Gates] = import_module(f"{__name__}.switches").FlowGates
    return flow_gates
