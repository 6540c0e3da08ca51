"""A dense layer takes the axes that are flattened before it in any order, and gives those split behind it in any."""

from collections.abc import Sequence

from graphfold.ir.dims import Shape
from graphfold.ir.graph import Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.axes import Order, permute
from graphfold.ops.builder import Builder
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reshaping import Reshaping
from graphfold.passes.layout.movers.choices import Choice, Mover, Port
from graphfold.passes.layout.movers.products import is_own_constant
from graphfold.passes.layout.movers.reshapes import can_reshape, groups, reshaped
from graphfold.rewrite.rewriter import Rewriter


def for_reshape(node: Reshaping, source: Shape, result: Shape, build: Builder) -> Mover | None:
    merged, split = groups(source, result)[-1]
    reader, producer = node.output.sole_reader, node.x.producer
    if len(merged) > 1 and split == [len(result) - 1] and _is_dense(reader) and isinstance(reader, MatMul):
        if reader.x is node.output and len(reader.x.uses[reader]) == 1 and not reader.transpose_a:
            return _Flattening(node, reader, merged, build)
    elif len(split) > 1 and merged == [len(source) - 1] and _is_dense(producer) and isinstance(producer, MatMul):
        bias = producer.bias if isinstance(producer, Gemm) else None
        if len(node.x.uses) == 1 and (bias is None or (is_own_constant(bias) and bias.shape == source[-1:])):
            return _Splitting(node, producer, split, build)
    return None


def _is_dense(node: object) -> bool:
    if not isinstance(node, MatMul) or node.is_pinned:
        return False
    return node.inputs[1].rank == 2 and is_own_constant(node.inputs[1])


class _AtDenseLayer(Mover):
    """The mover of the Reshape, which rebuilds the dense layer with it."""

    node: Reshaping

    def __init__(self, node: Reshaping, dense: MatMul, features: list[int], build: Builder) -> None:
        super().__init__(node)
        self.dense = dense
        self.features = features
        """The axes that are one axis to the dense layer."""
        self.build = build
        port = self.port()
        self.shape = port.value.shape or ()
        if all(isinstance(self.shape[axis], int) for axis in features):
            self.choices = [Choice(self, len(self.shape), [port], self._accepts)]

    @property
    def is_current(self) -> bool:
        return super().is_current and self.dense.alive and self.dense.is_used

    def port(self) -> Port:
        raise NotImplementedError

    def shapes(self, order: Order) -> tuple[Shape, Shape]:
        """Before and after the new Reshape."""
        raise NotImplementedError

    def _accepts(self, order: Order) -> bool:
        long = [axis for axis in order if self.shape[axis] != 1]
        rows = sorted(long)[: -len(self.features)]
        return long[: len(rows)] == rows and can_reshape(self.build, *self.shapes(order))

    def reordered(self, constant: Value, axis: int) -> Value:
        """The constant with the features along this axis in their new order."""
        tensor: Tensor | None = constant.tensor
        assert tensor is not None
        sizes = [size for size in permute(self.shape, self.features) if isinstance(size, int)]
        moved = [axis + self.features.index(label) for label in self.choices[0].state if label in self.features]
        apart = tensor.reshaped([*tensor.shape[:axis], *sizes, *tensor.shape[axis + 1 :]])
        perm = [*range(axis), *moved, *range(axis + len(moved), len(apart.shape))]
        return self.build.constant(apart.transposed(perm).reshaped(tensor.shape))


class _Flattening(_AtDenseLayer):
    def port(self) -> Port:
        return self.reads(0)

    def shapes(self, order: Order) -> tuple[Shape, Shape]:
        return permute(self.shape, order), self.node.output.shape or ()

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        dense = self.dense
        x = reshaped(rw, inputs[0], *self.shapes(self.choices[0].state))
        rw.site = dense
        rw.replace(dense.output, rw.with_data(dense, x, self.reordered(dense.inputs[1], bool(dense.transpose_b))))
        return []


class _Splitting(_AtDenseLayer):
    def port(self) -> Port:
        return self.writes()

    def shapes(self, order: Order) -> tuple[Shape, Shape]:
        return self.node.x.shape or (), permute(self.shape, order)

    def rebuild(self, rw: Rewriter, inputs: list[Value]) -> Sequence[Value]:
        dense = self.dense
        x, weights, *bias = dense.inputs
        operands = [
            x,
            self.reordered(weights, not dense.transpose_b),
            *(self.reordered(value, 0) for value in bias if value.tensor),
        ]
        return [reshaped(rw, rw.clone(dense, operands).output, *self.shapes(self.choices[0].state))]
