"""Parameters of an op, wherever its format keeps them.

A family names a parameter (`axis`), and each dialect says where it is: in an attribute, in a
constant input, or in one or the other by version. The same declaration reads and writes it.
"""

from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from graphfold.ir.graph import ABSENT, Node, Value

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

type Ints = tuple[int, ...]


def real(value: Value) -> Value:
    """An input that its op takes only as integers or floats."""
    if value.dtype is not None and not (value.dtype.is_float or value.dtype.is_integer):
        raise ValueError(f"it takes no {value.dtype} there")
    return value


class Param[T]:
    @overload
    def __get__(self, node: None, owner: type) -> Self: ...
    @overload
    def __get__(self, node: Node, owner: type) -> T: ...
    def __get__(self, node: Node | None, owner: type) -> Any:
        return self if node is None else self.read(node)

    def read(self, node: Node) -> Any:
        raise NotImplementedError

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        """Set it on a node that is not in a graph yet."""
        raise NotImplementedError


class Fixed[T](Param[T]):
    """A parameter that this op has only one setting of."""

    def __init__(self, setting: T) -> None:
        self.setting = setting

    def read(self, node: Node) -> T:
        return self.setting

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        assert setting == self.setting


class Attr[T](Param[T]):
    """An attribute, which is left out at its default."""

    def __init__(self, name: str, default: T) -> None:
        self.name = name
        self.default = default

    def read(self, node: Node) -> Any:
        return node.attrs.get(self.name, self.default)

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        setting = tuple(setting) if isinstance(setting, list) else setting
        attrs = {**node.attrs, self.name: setting}
        if setting == self.default:
            del attrs[self.name]
        node.attrs = attrs


class StatedAttr[T](Attr[T]):
    """One that is written even at its default, which some consumers don't know."""

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        node.attrs = {**node.attrs, self.name: tuple(setting) if isinstance(setting, list) else setting}


class RealAttr(Attr[float]):
    """A float32 in the file, and never an integer."""

    def __init__(self, name: str, default: float) -> None:
        super().__init__(name, float(np.float32(default)))

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        super().write(build, node, float(np.float32(setting)))


class StatedReal(RealAttr, StatedAttr[float]):
    pass


class _Operand[T](Param[T | None]):
    """Integers in an input: None if they are known only at run time.

    Before version `since` they are in the attribute `attr` instead.
    """

    def __init__(self, index: int, default: T | None = None, *, attr: str = "", since: int = 0) -> None:
        self.index = index
        self.default = default
        self.attr = Attr(attr, default)
        self.since = since

    def value(self, node: Node) -> Value | None:
        """The input itself, if there is one."""
        return node.operand(self.index) if node.version >= self.since else None

    def read(self, node: Node) -> Any:
        if node.version < self.since:
            return self.attr.read(node)
        value = node.operand(self.index)
        return self.default if value is None else self._decode(value)

    def _decode(self, value: Value) -> Any:
        return value.ints

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        """The setting may also be a Value, where the version takes an input."""
        if node.version < self.since:
            self.attr.write(build, node, setting)
            return
        setting = tuple(setting) if isinstance(setting, list) else setting
        inputs = node.inputs
        inputs += [ABSENT] * (self.index + 1 - len(inputs))
        if isinstance(setting, Value):
            inputs[self.index] = setting
        elif setting == self.default:
            inputs[self.index] = ABSENT
        else:
            inputs[self.index] = build.ints(setting, inputs[self.index].dtype)


class IntsOperand(_Operand[Ints]):
    pass


class IntOperand(_Operand[int]):
    def _decode(self, value: Value) -> int | None:
        ints = value.ints
        return ints[0] if ints is not None and len(ints) == 1 else None
