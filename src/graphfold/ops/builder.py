"""Makes nodes by family, in the terms of the model's own format and version."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import ABSENT, Constant, Node, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops import axes
from graphfold.ops.dialect import Dialect
from graphfold.ops.families.reshaping import Reshape, Squeeze, Transpose, Unsqueeze
from graphfold.ops.families.selecting import Gather
from graphfold.ops.op import Op


class Builder:
    """A subclass says where the nodes go."""

    def __init__(self, dialect: Dialect, layout: str = "NHWC") -> None:
        self.dialect = dialect
        self.layout = layout
        """The one layout that an op with a choice of them may be changed to."""

    def insert(self, node: Node) -> None:
        """Add a new node to the graph and infer its outputs."""
        raise NotImplementedError

    def supports(self, family: type[Node], dtype: DType | None) -> bool:
        """Whether a new node of this family, on this type, runs wherever the model does."""
        raise NotImplementedError

    def constant(self, content: Tensor | Array) -> Value:
        node = Constant(self.dialect.constant_op, [], 1, {})
        node.tensor = content if isinstance(content, Tensor) else ArrayTensor(np.asarray(content))
        self.insert(node)
        return node.output

    def ints(self, content: int | Sequence[Any], dtype: DType | None = None) -> Value:
        return self.constant(np.array(content, (dtype or self.dialect.index_dtype).numpy))

    def scalar(self, number: float, dtype: DType) -> Value:
        return self.constant(np.array(number, dtype.numpy))

    def make(self, family: type[Op], *data: Value, **params: Any) -> Value:
        """The output of a new node of this family."""
        return self.make_node(family, data, 1, **params).output

    def make_node[F: Op](self, family: type[F], data: Sequence[Value], outputs: int, /, **params: Any) -> F:
        op_type = self.dialect.native(family)
        assert op_type is not None, f"{self.dialect.name} has no {family.__name__}"
        kind = cast(type[F], self.dialect.table[op_type])
        slots = kind.data_slots
        node = kind(op_type, [*[ABSENT] * slots.start, *data, *[ABSENT] * -min(slots.stop or 0, 0)], outputs, {})
        node.version = self.dialect.version
        return self._finish(node, params)

    def clone[N: Node](self, node: N, inputs: Sequence[Value] | None = None, outputs: int = 0, /, **params: Any) -> N:
        """A copy of the node with other inputs, parameters or output count. It takes over the bodies."""
        copy = type(node)(
            node.op_type, list(node.inputs if inputs is None else inputs), outputs or len(node.outputs), node.attrs
        )
        copy.domain, copy.version, copy.source, copy.device = node.domain, node.version, node.source, node.device
        copy.copy_of = node
        if not outputs:
            for new, old in zip(copy.outputs, node.outputs, strict=True):
                new.name = "" if old.name == "" else None
        if node.bodies:
            self._hand_over_bodies(node, copy)
        return self._finish(copy, params)

    def with_data[F: Op](self, node: F, *data: Value, **params: Any) -> Value:
        """The first output of a copy of the node that reads other data."""
        inputs = list(node.inputs)
        inputs[node.data_slots] = data
        return self.clone(node, inputs, **params).output

    def _hand_over_bodies(self, node: Node, copy: Node) -> None:
        copy.set_bodies(node.bodies)
        node.bodies = ()

    def _finish[N: Node](self, node: N, params: dict[str, Any]) -> N:
        node.edited = True
        for name, setting in params.items():
            getattr(type(node), name).write(self, node, setting)
        while node.inputs and node.inputs[-1] is ABSENT:
            node.inputs.pop()
        self.insert(node)
        return node

    # Shorthands that build nothing when there is nothing to do.

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return x if axes.is_identity(perm) else self.make(Transpose, x, perm=tuple(perm))

    def reshape(self, x: Value, target: Sequence[int]) -> Value:
        """A Reshape to a constant target, such as `Reshape.constant_target` finds."""
        return x if x.shape == tuple(target) else self.make(Reshape, x, target=tuple(target))

    def squeeze(self, x: Value, dropped: Sequence[int]) -> Value:
        return self.make(Squeeze, x, axes=tuple(dropped)) if dropped else x

    def unsqueeze(self, x: Value, added: Sequence[int]) -> Value:
        """`added` are positions in the result, none of them negative."""
        return self.native(Unsqueeze).build(self, x, sorted(added)) if added else x

    def pick(self, x: Value, positions: Sequence[int]) -> Value:
        """These items along the first axis, which is how a per-axis parameter is reordered."""
        if x.tensor is not None:
            return self.constant(x.tensor.array()[list(positions)])
        return self.make(Gather, x, self.ints(positions), axis=0)

    def native[F: Op](self, family: type[F]) -> type[F]:
        """The dialect's class for a family, for the class methods that differ by format."""
        return cast(type[F], self.dialect.table[self.dialect.native(family) or ""])
