"""What TensorFlow's ops have in common: kinds of parameter, data formats, and ops with several meanings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphfold.ir.dims import Dim
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, permute, span
from graphfold.ops.families.linear import Spatial
from graphfold.ops.families.selecting import as_size
from graphfold.ops.op import Op, TensorType, vector_length
from graphfold.ops.params import Attr

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class Flag(Attr[bool]):
    """TensorFlow takes no integer for a bool."""

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        super().write(build, node, bool(setting))


class Stated[T](Attr[T]):
    """It is written at its default too, since not every reader of a GraphDef knows the defaults."""

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        super().write(build, node, setting)
        node.attrs = {self.name: self.default, **node.attrs}


class TypeAttr(Attr[DType | None]):
    def __init__(self, name: str) -> None:
        super().__init__(name, None)

    def read(self, node: Node) -> DType | None:
        dtype = node.attrs.get(self.name)
        return dtype if isinstance(dtype, DType) else None


class Varying(Op):
    """An op that is of its family only with some attributes or shapes. Inference gives each node the right class."""

    def variant(self) -> type[Op] | None:
        """The class that describes this node, if its own does not."""
        raise NotImplementedError

    def infer(self) -> Sequence[TensorType]:
        kind = self.variant()
        if kind is None:
            return super().infer()
        self.__class__ = kind  # type: ignore[assignment]
        return self.infer()


class Respelled(Op):
    """An op that takes less than its family does, so a new node may have to be one of its relatives."""

    def respell(self) -> None:
        raise NotImplementedError

    def become(self, op_type: str, kind: type[Op] | None = None, **attrs: Any) -> None:
        self.op_type, self.attrs, self.edited = op_type, attrs, True
        if kind is not None:
            self.__class__ = kind  # type: ignore[assignment]


class Formatted(Spatial):
    """An op whose `data_format` says where the channels are."""

    @property
    def channels_last(self) -> bool:
        return str(self.attrs.get("data_format", "NHWC")).endswith("C")

    def axis_map(self) -> AxisMap | None:
        rank = self.x.rank
        if rank not in (4, 5) or self.output.rank != rank:
            return None
        same = span(rank)
        other = (0, rank - 1, *same[1:-1]) if self.channels_last else (0, *same[2:], 1)
        inputs = [*[None] * self.data_slots.start, same]
        return AxisMap(rank, inputs, [same], accepts=lambda order: order in (same, other))

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if order == span(len(order)):
            return build.clone(self, inputs).outputs
        spatial = "DHW"[5 - len(order) :]
        attrs = {**self.attrs, "data_format": f"NC{spatial}" if self.channels_last else f"N{spatial}C"}
        for name in ("ksize", "strides", "dilations"):
            if attrs.get(name):
                attrs[name] = permute(attrs[name], order)
        if padding := attrs.get("explicit_paddings"):
            attrs["explicit_paddings"] = tuple(padding[2 * axis + side] for axis in order for side in (0, 1))
        return clone_with(build, self, inputs, attrs).outputs


def clone_with(build: Builder, node: Node, inputs: Sequence[Value], attrs: dict[str, Any]) -> Node:
    """A copy of the node with other attributes."""
    template = type(node)(node.op_type, [], len(node.outputs), attrs)
    template.version, template.source, template.device = node.version, node.source, node.device
    return build.clone(template, inputs)


def stated_shape(vector: Value) -> Sequence[Dim | None] | None:
    """The shape that an input spells out."""
    if vector.entries is not None:
        return tuple(map(as_size, vector.entries))
    rank = vector_length(vector)
    return None if rank is None else [None] * rank


def stated_size(scalar: Value) -> Dim | None:
    return None if scalar.entries is None else as_size(scalar.entries[0])


def sizes(value: Value, rank: int) -> Sequence[Dim | None]:
    """The shape of an input that must have this rank."""
    return [None] * rank if value.shape is None else value.shape


def margins(amounts: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
    """What comes before and after each axis, from a flat list of both."""
    return list(zip(amounts[::2], amounts[1::2], strict=True))
