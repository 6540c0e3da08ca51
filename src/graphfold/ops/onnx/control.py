"""ONNX's If, Loop and Scan."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes, order
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import permute, without
from graphfold.ops.families import control as family
from graphfold.ops.families.control import Collected, truth
from graphfold.ops.families.selecting import as_size
from graphfold.ops.op import Op, TensorType, agreed, axis_in, origin
from graphfold.ops.trials import infer_loop

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder
    from graphfold.ops.inference import Inference


class If(family.Conditional):
    def infer(self) -> Sequence[TensorType]:
        if len(self.inputs) != 1 or any(b.inputs or len(b.outputs) != len(self.outputs) for b in self.branches):
            raise ValueError("its branches do not fit its inputs and outputs")
        return super().infer()


class Loop(family.Loop):
    """Before the state come a limit and a condition. The body gets a counter and the condition, and renews that."""

    first_initial = first_argument = 2
    first_result = 1
    _is_blind = False

    @property
    def needs_state(self) -> bool:
        return self.version < 11

    @property
    def state_count(self) -> int:
        return len(self.body.inputs) - 2

    @property
    def limit(self) -> Dim | None:
        limit = self.operand(0)
        return limit.entries[0] if limit is not None and limit.entries else None

    @property
    def starts(self) -> bool | None:
        """Whether the condition holds at first."""
        condition = self.operand(1)
        return True if condition is None else truth(condition)

    @property
    def goes_on(self) -> bool | None:
        """Whether the condition holds after each trip."""
        condition = origin(self.body.outputs[0])
        return True if condition is self.body.inputs[1] else truth(condition)

    @property
    def running(self) -> Value | None:
        return None if self.operand(1) is None else self.body.inputs[1]

    @property
    def is_entered(self) -> bool:
        limit = self.limit
        return bool(self.starts) and (self.operand(0) is None or (limit is not None and dims.at_least(limit, 1)))

    @property
    def trips(self) -> Dim | None:
        limit = self.limit
        if self.starts is False or (limit is not None and dims.at_most(limit, 0)):
            return 0
        # Without a condition among the inputs, the standard ignores the body's, but ONNX Runtime obeys it.
        if self.is_entered and (limit == 1 or (self.goes_on is False and self.operand(1) is not None)):
            return 1
        if not (self.starts and self.goes_on) or limit is None:
            return None
        return as_size(limit) if dims.is_bounded(limit) else None

    @property
    def stacks_results(self) -> bool:
        return self.is_entered

    def first_arguments(self, build: Builder) -> list[Value] | None:
        counter, condition = (value.static_shape or () for value in self.body.inputs[:2])
        first = build.constant(np.zeros(counter, np.int64)), build.constant(np.ones(condition, bool))
        return [*first, *self.inputs[2:]]

    def given_types(self) -> list[tuple[Value, TensorType]]:
        counter, condition = self.body.inputs[:2]
        return [(counter, (dtypes.INT64, None)), (condition, (dtypes.BOOL, None))]

    def infer_inside(self, inference: Inference) -> None:
        count = self.state_count
        if len(self.inputs[2:]) != count or not count <= len(self.outputs) == len(self.body.outputs) - 1:
            raise ValueError("its body does not fit its inputs and outputs")
        if self.is_entered or self.body.sink.attrs.get("is_sized") or not self.collected:
            infer_loop(self, inference)
        elif not self._is_blind:
            self._is_blind = True
            self._hide_computed_sizes()
            inference.infer_graph(self.body)

    def _hide_computed_sizes(self) -> None:
        """After no trip, ONNX Runtime collects a tensor with 0 for each size that it has not been told or inferred.

        So it must not come to know more: not from the shapes of the state, nor from sizes that became constants.
        """
        leading = order.needed(result.producer for result, _, _ in self.collected)
        nodes = [node for node in self.body.walk() if node in leading and isinstance(node, Op) and node.outputs]
        sizes = [x for node in nodes if node.output.entries is None for x in node.inputs if _is_computed_size(x)]
        for node in nodes if sizes else ():
            for value in node.outputs:
                value.shape, value.entries = (None, None) if value.tensor is None else (value.shape, value.entries)
        for value in sizes:
            value.producer.keep, value.entries = True, None


class Scan(family.Loop):
    """After the state come tensors of which the body gets one slice in each trip."""

    returns_arguments = False  # ONNX Runtime would leave that output unwritten.

    @property
    def needs_state(self) -> bool:
        return False

    @property
    def state_count(self) -> int:
        return len(self.inputs) - int(self.attrs["num_scan_inputs"])

    @property
    def scanned(self) -> list[tuple[Value, int]]:
        """Each such tensor with the axis that it is sliced along."""
        tensors = self.inputs[self.state_count :]
        return list(zip(tensors, self.attrs.get("scan_input_axes") or [0] * len(tensors), strict=True))

    @property
    def collected(self) -> list[Collected]:
        values, axes = super().collected, self.attrs.get("scan_output_axes")
        return [value._replace(axis=axis) for value, axis in zip(values, axes, strict=True)] if axes else values

    @property
    def trips(self) -> Dim | None:
        lengths = [x.shape[axis] for x, axis in self.scanned if x.shape is not None]
        return agreed(lengths) if lengths else None

    def first_arguments(self, build: Builder) -> list[Value] | None:
        if self.trips != 1 or any(x.rank is None for x, _ in self.scanned):
            return None
        slices = [build.squeeze(x, [axis_in(axis, x.rank or 0)]) for x, axis in self.scanned]
        return [*self.inputs[: self.state_count], *slices]

    def attrs_without(self, collected: Sequence[int]) -> dict[str, object]:
        attrs = dict(self.attrs)
        for name in ("scan_output_axes", "scan_output_directions"):
            if settings := attrs.pop(name, ()):
                attrs[name] = permute(settings, without(len(settings), collected))
        return {name: setting for name, setting in attrs.items() if setting != ()}

    def given_types(self) -> list[tuple[Value, TensorType]]:
        types: list[TensorType] = [
            (x.dtype, x.shape and permute(x.shape, without(len(x.shape), [axis_in(axis, len(x.shape))])))
            for x, axis in self.scanned
        ]
        return list(zip(self.body.inputs[self.state_count :], types, strict=True))

    def infer_inside(self, inference: Inference) -> None:
        if self.version < 9:
            raise ValueError("before opset 9 it has a batch axis")
        if not 0 <= self.state_count <= len(self.outputs) == len(self.body.outputs):
            raise ValueError("its body does not fit its inputs and outputs")
        infer_loop(self, inference)


def _is_computed_size(value: Value) -> bool:
    is_known = any(isinstance(entry, int) for entry in value.entries or ())
    return is_known and value.tensor is None and value.dtype is dtypes.INT64 and value.rank == 1


TABLE: dict[str, type[Node]] = {"If": If, "Loop": Loop, "Scan": Scan}
