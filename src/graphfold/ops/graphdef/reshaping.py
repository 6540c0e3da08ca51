"""TensorFlow's ops that change only a tensor's shape or the order of its axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphfold.ir.graph import Node, Value
from graphfold.ops.families import reshaping
from graphfold.ops.graphdef.base import Varying
from graphfold.ops.graphdef.long_tail import Pure
from graphfold.ops.op import Op, axes_in
from graphfold.ops.params import Attr, Fixed, Ints, IntsOperand

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


class _Perm(IntsOperand):
    def _decode(self, value: Value) -> Ints | None:
        perm = value.ints
        return tuple(axes_in(perm, len(perm))) if perm and min(perm) < 0 else perm


class Transpose(reshaping.Transpose):
    perm = _Perm(1)


class ConjugateTranspose(Varying, Transpose):
    def variant(self) -> type[Op] | None:
        return Pure if self.x.dtype is None or self.x.dtype.kind == "complex" else None


class Reshape(reshaping.Reshape):
    zero_copies = Fixed(False)
    can_copy = False


class Squeeze(reshaping.Squeeze):
    axes = Attr[Ints]("squeeze_dims", ())


class _OneAxis(IntsOperand):
    """A scalar input, for a family that speaks of a list of axes."""

    def write(self, build: Builder, node: Node, setting: Any) -> None:
        (axis,) = setting
        super().write(build, node, axis)


class ExpandDims(reshaping.Unsqueeze):
    axes = _OneAxis(1)

    @classmethod
    def build(cls, build: Builder, x: Value, added: Sequence[int]) -> Value:
        if len(added) > 1 and x.shape is not None:
            shape = list(x.shape)
            for axis in added:
                shape.insert(axis, 1)
            if (target := Reshape.constant_target(x.shape, tuple(shape))) is not None:
                return build.reshape(x, target)
        for axis in added:
            x = build.make(ExpandDims, x, axes=(axis,))
        return x


TABLE: dict[str, type[Node]] = {
    "Transpose": Transpose,
    "ConjugateTranspose": ConjugateTranspose,
    "Reshape": Reshape,
    "Squeeze": Squeeze,
    "ExpandDims": ExpandDims,
}
