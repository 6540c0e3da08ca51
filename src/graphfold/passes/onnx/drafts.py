"""What a node is about to become in another opset. A draft changes nothing until it is applied."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import ABSENT, Constant, Node, Value
from graphfold.ir.tensor import ArrayTensor
from graphfold.rewrite.rewriter import Rewriter

type Conversion = Callable[[Draft], Any]


class ConversionError(Exception):
    """Says why a node's meaning can't be kept."""


class Draft:
    def __init__(self, node: Node, version: int) -> None:
        self.node = node
        self.version = version
        """The opset that it is bound for."""
        self.op_type, self.attrs, self.inputs = node.op_type, node.attrs, list(node.inputs)
        self.afterwards: Callable[[Rewriter], None] | None = None
        """Builds on the node once that is respelt."""

    def apply(self, rw: Rewriter) -> None:
        """The node keeps its name, its subgraphs and whatever the IR has no place for."""
        node = self.node
        kind = Node if type(node) is Node else rw.dialect.classify(self.op_type)
        inputs = [rw.constant(x.tensor) if x.producer is _PLANNED and x.tensor else x for x in self.inputs]
        rw.respell(node, kind, self.op_type, self.attrs, inputs)
        if self.afterwards is not None:
            self.afterwards(rw)

    def get(self, name: str, default: Any = None) -> Any:
        setting = self.attrs.get(name, default)
        if not isinstance(setting, int | float | str | tuple | None):
            raise ConversionError(f"its attribute {name!r} is set by the caller of its function")
        return setting

    def pop(self, name: str, default: Any = None) -> Any:
        setting = self.get(name, default)
        if name in self.attrs:
            self.attrs = {key: kept for key, kept in self.attrs.items() if key != name}
        return setting

    def set(self, **attrs: Any) -> None:
        self.attrs = {**self.attrs, **attrs}

    def operand(self, position: int) -> Value:
        return self.inputs[position] if position < len(self.inputs) else ABSENT

    def set_input(self, position: int, content: Value | Array) -> None:
        if isinstance(value := content, np.ndarray):
            value = Value(_PLANNED, 0)
            value.hold(ArrayTensor(np.asarray(content)))
        self.inputs += [ABSENT] * (position + 1 - len(self.inputs))
        self.inputs[position] = value

    def to_input(self, name: str, position: int, dtype: DType | None = dtypes.INT64) -> None:
        """Make an input of an attribute, if it is there."""
        if (setting := self.pop(name)) is not None:
            if dtype is None:
                raise ConversionError("the type of its input is not known")
            self.set_input(position, np.array(setting, dtype.numpy))

    def take(self, position: int, name: str) -> tuple[Any, ...]:
        """The elements of an input, which it then no longer has."""
        value = self.operand(position)
        if value is ABSENT:
            return ()
        if (elements := value.ints if value.array is None else tuple(value.array.ravel().tolist())) is None:
            raise ConversionError(f"its `{name}` must be a constant there")
        self.inputs[position] = ABSENT
        while self.inputs[-1] is ABSENT:
            self.inputs.pop()
        return elements

    def become(self, op_type: str) -> None:
        self.op_type = op_type

    @property
    def x(self) -> Value:
        return self.inputs[0]


def is_versioned(node: Node) -> bool:
    return node.domain in ("", "ai.onnx") and bool(node.version) and not isinstance(node, Constant)


def apply_all(rw: Rewriter, drafts: Iterable[Draft]) -> None:
    for draft in drafts:
        rw.site = draft.node
        draft.apply(rw)
    rw.site = rw.graph.sink
    rw.assign(rw.context.model, is_edited=True)
    rw.commit()


def refusing(reason: str, where: Callable[[Draft], Any] = bool) -> Conversion:
    def refuse(draft: Draft) -> None:
        if where(draft):
            raise ConversionError(reason)

    return refuse


def mask_is_read(dropout: Draft) -> bool:
    return any(mask.uses for mask in dropout.node.outputs[1:])


COUNTS_OVERHANG = refusing(
    "runtimes count an overhanging window's padding differently there",
    lambda draft: draft.get("ceil_mode") and draft.get("count_include_pad"),
)
REDUCTIONS = [f"Reduce{name}" for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare".split()]
"""Those whose axes became an input in opset 18."""
SOFTMAXES = ["Softmax", "LogSoftmax", "Hardmax"]
_PLANNED = Node("Planned", [], 0, {})
"""The producer of the constants that are not in a graph yet."""
