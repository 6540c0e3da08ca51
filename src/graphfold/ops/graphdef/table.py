"""The table of TensorFlow's ordinary ops, and what a new node of one needs."""

from functools import cache
from typing import Any

from graphfold.ir.graph import Node
from graphfold.ops.graphdef import (
    aligned,
    elementwise,
    generating,
    images,
    linear,
    lists,
    long_tail,
    matmul,
    reducing,
    reshaping,
    selecting,
    signatures,
    slicing,
)
from graphfold.ops.graphdef.base import Respelled
from graphfold.ops.params import Attr

_MODULES = [
    elementwise,
    aligned,
    reshaping,
    slicing,
    selecting,
    generating,
    reducing,
    matmul,
    linear,
    images,
    lists,
    long_tail,
]

TABLE: dict[str, type[Node]] = {op_type: kind for module in _MODULES for op_type, kind in module.TABLE.items()}

_NOTES = """
    _acd_function_control_output _has_manual_control_dependencies _output_shapes _user_specified_name
""".split()


def signature(node: Node) -> dict[str, Any]:
    """The attributes that decide what a node computes, without those that are at their default or only notes."""
    implied, defaults = _implied(node.op_type, type(node))  # type: ignore[arg-type]
    return {
        name: setting
        for name, setting in node.attrs.items()
        if name not in implied and not (name in defaults and setting == defaults[name])
    }


@cache
def _implied(op_type: str, kind: type[Node]) -> tuple[set[str], dict[str, Any]]:
    known = signatures.signature(op_type)
    # The types of the inputs go with the inputs.
    implied = {*_NOTES, *(argument.type_attr for argument in (known.inputs if known else ()))}
    params = [param for base in kind.__mro__ for param in vars(base).values() if isinstance(param, Attr)]
    return implied, {param.name: param.default for param in params}


def complete(node: Node) -> None:
    """Give a new node the op that takes its inputs, and the attributes that follow from them."""
    if isinstance(node, Respelled):
        node.respell()
    node.attrs = {**node.attrs, **signatures.implied_attrs(node)}
    signatures.assign_dtypes(node)
