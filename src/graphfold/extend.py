"""What is needed to add a rule, a custom op or a target. Pass any of them in the option `extensions`."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from graphfold.errors import OptionError
from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, same_axes
from graphfold.ops.builder import Builder
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.selecting import AlongAxis
from graphfold.ops.op import Op, PartialShape
from graphfold.ops.params import Attr
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, Rule, graph_rule, rule
from graphfold.targets.target import Limit, Target

__all__ = [
    "AlongAxis",
    "Array",
    "Attr",
    "AxisMap",
    "Builder",
    "Elementwise",
    "Limit",
    "Node",
    "Op",
    "Order",
    "PartialShape",
    "Replacement",
    "Rewriter",
    "Rule",
    "Target",
    "Value",
    "custom_op",
    "dtypes",
    "graph_rule",
    "moved",
    "rule",
    "same_axes",
]


def custom_op[K: type[Op]](op_type: str, domain: str = "") -> Callable[[K], K]:
    """Say which op of a model the decorated class describes. A GraphDef's ops have no domain."""

    def describe(kind: K) -> K:
        kind.described = domain, op_type  # type: ignore[attr-defined]
        return kind

    return describe


def collect(items: Iterable[Any]) -> tuple[Any, ...]:
    """The rules and custom ops among the items, and in those of them that are Python files."""
    found = []
    for item in items:
        if isinstance(item, (str, os.PathLike)):
            found += _defined_in(os.fspath(item))
        elif _is_extension(item):
            found.append(item)
        else:
            raise ValueError(f"expected a rule, a target, a custom_op class or a Python file, not {item!r}")
    return tuple(dict.fromkeys(found))


def _defined_in(file: str) -> list[Any]:
    import runpy

    try:
        found = list(filter(_is_extension, runpy.run_path(file).values()))
    except Exception as error:
        raise OptionError(f"cannot load {file}: {type(error).__name__}: {error}") from error
    if not found:
        raise ValueError(f"{file} defines no rule, no target and no custom op")
    return found


def _is_extension(item: Any) -> bool:
    return isinstance(item, (Rule, Target)) or (isinstance(item, type) and "described" in vars(item))
