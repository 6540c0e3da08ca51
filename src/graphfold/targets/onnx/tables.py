"""The words in which the table of a consumer of ONNX is written."""

from collections.abc import Callable
from typing import Any

from graphfold.ir.graph import Node
from graphfold.targets.target import Limit, Traits

CHANNELS_FIRST = Traits(prefers_channels_first=True)


def form(ops: str, *, option: str = "", is_local: bool = True) -> Callable[[Callable[[Any], object]], Limit]:
    """A way to use some ops, described by the function's docstring. It is asked only about well-formed nodes."""

    def make(function: Callable[[Any], object]) -> Limit:
        def applies(node: Node) -> object:
            return type(node) is not Node and node.domain in ("", "ai.onnx") and function(node)

        return Limit(
            function.__name__.replace("_", "-"), ops, function.__doc__ or "", applies, option, is_local=is_local
        )

    return make


def refuses(*forms: Limit) -> list[Limit]:
    """With these, a model fails to convert, to load or to run."""
    return [limit._replace(why=f"refuses {limit.why}") for limit in forms]


def misreads(*forms: Limit) -> list[Limit]:
    """With these, it gives other results and does not notice."""
    return [limit._replace(why=f"is wrong on {limit.why}") for limit in forms]


def slows(*forms: Limit) -> list[Limit]:
    """It takes these, but no rule may bring them in."""
    return [limit._replace(why=f"is slower with {limit.why}", is_certain=False) for limit in forms]


def lacks(ops: str) -> list[Limit]:
    return [Limit(op_type, op_type, "has no such op", is_fatal=True) for op_type in ops.split()]


def only_folds(ops: str) -> list[Limit]:
    """Ops that it can compute while it converts a model, on constants and sizes, but not when it runs one."""
    return [Limit(op_type, op_type, "has no such op for data", reads_data, is_fatal=True) for op_type in ops.split()]


def reads_data(node: Node) -> bool:
    return any(value.tensor is None and value.entries is None and value.name != "" for value in node.inputs)
