"""How large each float may get: an estimate, where `ranges` has proofs.

Nothing bounds the activations of a network, so they are taken to be `ORDINARY`. What the graph itself makes
extreme, by a constant, a square or a long sum, stays so until an op brings it back.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from graphfold.ir.graph import Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.families import elementwise as ew
from graphfold.ops.families import fused
from graphfold.ops.families.calls import Call
from graphfold.ops.families.casts import Cast
from graphfold.ops.families.control import Conditional, Control, Loop, Recurrent
from graphfold.ops.families.generating import Fill
from graphfold.ops.families.linear import BatchNorm, Convolution, GlobalPool
from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.ops.families.reducing import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceProd
from graphfold.ops.op import Op
from graphfold.passes.analysis.ranges import Ranges

PRODUCTS = MatMul, Einsum, Convolution, Recurrent, fused.Attention
ORDINARY = 64.0
_SMALLEST, _LARGEST = 2.0**-11, 2.0**11
"""Between these, float16 has room to spare on both sides, and holds every integer."""
_GREAT = 2.0**16
"""An exponential, or an integer that nothing bounds."""
_INVERSE = math.inf
"""One over what may be tiny. It is there to scale something down, so its product with that is ordinary again."""
_DAMPING = 16
"""Weights were trained to give ordinary results, so each product brings an extreme so much nearer."""
_DYNAMIC_TERMS = 1024


def fits(magnitude: float) -> bool:
    return not magnitude or _SMALLEST <= magnitude <= _LARGEST


def terms(node: Reduce | GlobalPool) -> int:
    """How many elements of its input go into one of its result."""
    shape = node.x.shape or ()
    axes = node.reduced if isinstance(node, Reduce) else range(2, len(shape)) or None
    sizes = [None] if axes is None else [shape[axis] for axis in axes]
    return math.prod(size if isinstance(size, int) else _DYNAMIC_TERMS for size in sizes)


def least(tensor: Tensor) -> float:
    return min((float(np.abs(piece).min(initial=math.inf)) for piece in tensor.pieces()), default=math.inf)


class Magnitudes(dict[Value, float]):
    def __init__(self, nodes: Sequence[Node], ranges: Ranges, growing: Collection[str]) -> None:
        """`nodes` are in order. `growing` are the op types, in no family, that add up or multiply many elements."""
        self._ranges, self._growing = ranges, growing
        self._links = defaultdict[Value, list[Value]](list)
        for node in nodes:
            for value, source in _links(node) if isinstance(node, Control) else ():
                self._links[value].append(source)
        goes_round = any(isinstance(node, (Loop, Call)) or node.feeds_back for node in nodes)
        self.extreme: set[Value] = set()
        """The values that float16 may not hold."""
        while self._sweep(nodes) and goes_round:
            pass

    def _sweep(self, nodes: Sequence[Node]) -> bool:
        before = len(self.extreme)
        for value in (value for node in nodes for value in node.outputs):
            if value.dtype is None or value.dtype.kind in ("float", "complex", "handle"):
                self[value] = self._estimate(value)
                if not fits(self[value]):
                    self.extreme.add(value)
        return len(self.extreme) > before

    def _estimate(self, value: Value) -> float:
        proved = self._ranges.of(value).peak
        if (tensor := value.tensor) is not None and tensor.dtype.is_float:
            return proved if proved < math.inf else self.get(value) or _finite_peak(tensor)
        if value in self._links:
            return max((self[x] for x in self._links[value] if x in self), default=ORDINARY)
        return min(proved, self._of_result(value.producer))

    def _of_result(self, node: Node) -> float:
        given = [self[x] for x in node.inputs if x in self]
        first = given[0] if given else ORDINARY
        match node:
            case _ if node.op_type in self._growing:
                return max([_GREAT, *given])
            case Cast() if node.x not in self:
                return min(self._ranges.of(node.x).peak, _GREAT)
            case Fill() if node.element is not None and node.element.dtype.kind == "f":
                return float(np.abs(np.nan_to_num(node.element, posinf=0, neginf=0)))
            case ew.Mul() if len(given) == 2:
                return self._product(*node.inputs)
            case ew.Div() if len(given) == 2:
                return self._quotient(*node.inputs)
            case ew.Pow():
                return _power(first, node.inputs[1].scalar)
            case ew.Square() | fused.SquaredDifference():
                return _power(max(given, default=ORDINARY), 2)
            case ew.Sqrt():
                return _power(first, 0.5)
            case ew.Rsqrt() | ew.Reciprocal():
                return _INVERSE
            case ew.Exp():
                return _GREAT
            case fused.Log() | fused.Normalization() | BatchNorm():
                return ORDINARY
            case ew.Elementwise() if is_periodic(node):
                return 1
            case fused.Attention():
                return self.get(node.inputs[2], ORDINARY)
            case _ if isinstance(node, PRODUCTS):
                extreme = math.prod([size for size in given if not fits(size)] or [ORDINARY])
                return min(max(ORDINARY, extreme / _DAMPING), extreme * _DAMPING) if extreme < _INVERSE else ORDINARY
            case ReduceProd():
                return max(first, _GREAT)
            case Reduce() if not isinstance(node, (ReduceMean, ReduceMin, ReduceMax)):
                return _power(first, 2 if isinstance(node, fused.ReduceSumSquare) else 1) * terms(node)
            case Op() if node.moves_data or isinstance(node, (ew.Elementwise, Reduce)):
                return max(given, default=ORDINARY)
        return max([ORDINARY, *given])

    def _product(self, a: Value, b: Value) -> float:
        x, y = self[a], self[b]
        if not (x and y):
            return 0
        if a is b or a.tensor is not None or b.tensor is not None or min(x, y) <= 1:
            return x * y
        return ORDINARY if (x == _INVERSE) != (y == _INVERSE) else max(x, y, x * y / ORDINARY)

    def _quotient(self, a: Value, b: Value) -> float:
        if b.tensor is not None and not b.tensor.is_vast:
            return self[a] / (least(b.tensor) or _SMALLEST)
        if a.tensor is not None:
            return _INVERSE
        return max(self[a], ORDINARY) if fits(self[b]) else ORDINARY


def is_periodic(node: Node) -> bool:
    return isinstance(node, ew.Elementwise) and type(node).kernel in (np.sin, np.cos)


def _power(magnitude: float, exponent: float | None) -> float:
    if exponent is None:
        return max(magnitude, _GREAT)
    return _INVERSE if exponent < 0 else float(min(magnitude, 2.0**64) ** min(exponent, 8))


def _finite_peak(tensor: Tensor) -> float:
    """Infinities are no obstacle, since float16 has them too."""
    if tensor.is_vast:
        return _GREAT
    return max((float(np.abs(piece[np.isfinite(piece)]).max(initial=0)) for piece in tensor.pieces()), default=0)


def _links(node: Control) -> Iterator[tuple[Value, Value]]:
    """Each value on one side of a body's or a function's border, with one that it may be on the other."""
    if isinstance(node, Call):
        yield from zip(node.callee.inputs, node.arguments, strict=False)
        yield from zip(node.outputs, node.callee.outputs, strict=False)
    elif isinstance(node, Conditional) and node.bodies:
        yield from ((inner, outer) for outer, inner in node.passed())
        yield from ((value, result) for value in node.outputs for result in node.results(value.index))
    elif isinstance(node, Loop) and node.bodies:
        for state in node.carried:
            for value in (*node.arguments_of(state), state.final):
                yield from [(value, state.initial), (value, state.result)]
        yield from ((each.final, each.result) for each in node.collected)
        yield from ((value, x) for value, _ in node.given_types() for x in node.inputs[node.state_count :])
