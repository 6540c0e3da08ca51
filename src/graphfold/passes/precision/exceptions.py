"""What stays float32, and why."""

from collections.abc import Collection, Iterator, Sequence

from graphfold.ir import dims
from graphfold.ir.graph import Constant, Model, Node, Sink, Value
from graphfold.ir.tensor import SMALL_BYTES
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families.calls import Call
from graphfold.ops.families.control import Control, Loop
from graphfold.ops.families.linear import AveragePool, BatchNorm, Convolution, GlobalAveragePool
from graphfold.ops.families.matmul import Gemm, MatMul
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMin
from graphfold.ops.families.selecting import Pad
from graphfold.ops.op import Op, origin
from graphfold.passes.analysis import rounding
from graphfold.passes.precision.magnitudes import PRODUCTS, Magnitudes, fits, is_periodic, least, terms

_LONG_SUM = 64
"""A runtime may add in float16, where a total soon stops noticing its terms."""


class Exceptions:
    def __init__(self, model: Model, nodes: Sequence[Node], growing: Collection[str]) -> None:
        angles = [node.inputs[0] for node in nodes if is_periodic(node)]
        sensitive, ranges = rounding.sensitive_values(model, angles)
        self._sensitive = _with_filters(sensitive)
        self._magnitudes = Magnitudes(nodes, ranges, growing)
        self._accumulating = _accumulating(nodes)

    def holds(self, value: Value) -> bool:
        return value not in self._magnitudes.extreme and value not in self._sensitive

    def reason(self, node: Node, inputs: Sequence[Value], outputs: Sequence[Value]) -> str | None:
        """Why the node can't have these as float16."""
        if not self._magnitudes.extreme.isdisjoint([*inputs, *outputs]) or _divides_by_little(node):
            return "its values may overflow or vanish in float16"
        if any(x in self._sensitive for x in (*outputs, *(inputs if isinstance(node, ew.Elementwise) else ()))):
            return "a step, a root, a divisor or an angle would amplify the rounding of float16"
        if isinstance(node, (ew.Add, ew.Sub)) and any(self._is_large_shift(x) for x in inputs):
            return "its constant would swallow the other addend in float16"
        if node in self._accumulating or (outputs and _is_long_sum(node)):
            return "a long sum would lose its terms in float16"
        return None

    def may_store_halved(self, weight: Value) -> bool:
        """Even where it is read as float32, through a Cast."""
        tensor = weight.tensor
        if tensor is None or weight.producer.keep or tensor.stored_bytes < tensor.nbytes // 2 or not self.holds(weight):
            return False
        return all(
            isinstance(reader, Op)
            and (reader.moves_data or isinstance(reader, (*PRODUCTS, ew.Add, ew.Sub, ew.Mul)))
            and self._sensitive.isdisjoint(reader.outputs)
            for reader in final_readers(weight)
        )

    def _is_large_shift(self, value: Value) -> bool:
        return value.tensor is not None and self._magnitudes[value] > rounding.LARGE_SHIFT


def is_weight(value: Value) -> bool:
    """A constant that is too large to have in both types."""
    return isinstance(value.producer, Constant) and value.producer.tensor.nbytes >= SMALL_BYTES


def copies(value: Value) -> list[Value]:
    """The value itself, and what it is passed on as, into branches, loops and functions."""
    found = {value: None}
    for each in (pending := [value]):
        for reader in each.uses:
            fresh = [copy for copy in _passed_on(reader, each) if copy not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
    return pending


def final_readers(value: Value) -> Iterator[Node]:
    for each in copies(value):
        for reader in each.uses:
            is_returned = isinstance(reader, Sink) and isinstance(reader.graph.parent, Loop)
            if not is_returned and not _passed_on(reader, each):
                yield reader


def _passed_on(reader: Node, value: Value) -> list[Value]:
    if isinstance(reader, Call):
        return [inner for outer, inner in zip(reader.arguments, reader.callee.inputs, strict=False) if outer is value]
    if isinstance(reader, Control):
        return [inner for outer, inner in reader.passed() if outer is value] if reader.bodies else []
    return [copy for copy in reader.outputs if isinstance(reader, Op) and reader.forwarded(copy.index) is value]


def _with_filters(sensitive: Collection[Value]) -> set[Value]:
    """A product that reads another directly is part of one filter, as in front of the logarithm of a spectrogram."""
    found = set(pending := list(sensitive))
    for value in pending:
        node = value.producer
        for x in node.inputs if _is_linear(node) else ():
            if x not in found and x.dtype is value.dtype and _is_linear(x.producer):
                found.add(x)
                pending.append(x)
    return found


def _is_linear(node: Node) -> bool:
    return isinstance(node, (MatMul, Convolution, Pad)) or (isinstance(node, Op) and node.moves_data)


def _is_long_sum(node: Node) -> bool:
    if isinstance(node, AveragePool):
        return not dims.at_most(dims.product(axis.kernel for axis in node.sliding or ()), _LONG_SUM)
    if isinstance(node, (ReduceMin, ReduceMax)):
        return False
    return isinstance(node, (Reduce, GlobalAveragePool)) and terms(node) > _LONG_SUM


def _divides_by_little(node: Node) -> bool:
    """The largest element of a constant says nothing of that."""
    if not isinstance(node, (ew.Div, BatchNorm)) or (divisor := node.inputs[-1].tensor) is None:
        return False
    return divisor.is_vast or not fits(least(divisor))


def _accumulating(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that renew a loop's state element by element, so that their rounding errors add up."""
    pending = [node.output for node in nodes if any(x.producer.feeds_back for x in node.inputs)]
    for loop in (node for node in nodes if isinstance(node, Loop) and node.bodies):
        pending += [state.argument for state in loop.carried if origin(state.result) is not state.argument]
    found: set[Node] = set()
    for value in pending:
        for reader in value.uses.keys() - found:
            is_bias = isinstance(reader, (Gemm, Convolution)) and reader.bias is value
            if is_bias or isinstance(reader, ew.Elementwise) or _passed_on(reader, value):
                found.add(reader)
                pending += reader.outputs
    return found
