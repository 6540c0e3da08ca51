"""Folds one node: by inferred elements, by NumPy kernels, and last in the format's own runtime."""

from collections.abc import Iterable, Sequence

import numpy as np

from graphfold.ir import order
from graphfold.ir.graph import ABSENT, Constant, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.dialect import Capped
from graphfold.ops.op import Op
from graphfold.passes.folding.computing import Results, agrees, by_kernel, in_runtime, known_bytes, overflows
from graphfold.rewrite.budget import FREE_BYTES, freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Cue, Replacement, graph_rule, rule

_MAX_FELLOWS = 256
_FREE_STEPS = 16
_MAX_CHAINED_BYTES = 128 << 20


class _Chains(dict[Tensor, int]):
    """How many folds in a row each tensor has come from. A constant that is built step by step is copied in each."""

    spent = 0
    """The bytes of the results that lie past the free steps."""

    def steps(self, node: Node) -> int:
        return 1 + max((self.get(value.tensor, 0) for value in node.inputs if value.tensor is not None), default=0)

    def record(self, node: Node, results: Iterable[Tensor]) -> None:
        steps = self.steps(node)
        for result in results:
            self[result] = steps
            self.spent += result.nbytes if steps > _FREE_STEPS else 0


class _Tried(set[Node]):
    """The nodes that the runtime has had its turn on."""


@rule(Op, phase=Phase.PRUNE, cue=Cue.KNOWN_ENTRIES)
def fold_known_elements(node: Op, rw: Rewriter) -> Replacement:
    """A small integer tensor whose elements follow from shapes and constants is a constant."""
    for value in node.outputs:
        if value.entries is not None and value.tensor is None and value.uses and node.pure:
            ints, shape, dtype = value.ints, value.static_shape, value.dtype
            if ints is not None and shape is not None and dtype is not None and node.foldable:
                rw.replace(value, rw.constant(np.array(ints, dtype.numpy).reshape(shape)))
    return None


@rule(Op, reading=Constant, cue=Cue.CONSTANT_INPUTS)
def fold_constants(node: Op, rw: Rewriter) -> Replacement:
    """op(constants) = a constant, if the op is pure and the file does not grow past its budget."""
    if not is_on_constants(node):
        return None
    if (reason := _too_costly(node, rw)) is not None:
        rw.decline(node, reason, "cap")
        return None
    results = by_kernel(node, rw.dialect) if rw.may_grow(node, _expected_growth(node)) else None
    return None if results is None else _as_constants(node, results, rw)


@graph_rule
def fold_in_runtime(rw: Rewriter) -> None:
    """op(constants) = a constant, computed by ONNX Runtime or TensorFlow where graphfold has no kernel.

    What that makes constant is folded in the same sweep, by either means, so a chain takes one round.
    """
    tried, behind = rw.state(_Tried), set[Node]()
    for node in rw.nodes():
        if node in behind and node.alive:
            rw.context.inference.update(node)
            if isinstance(node, Op) and node.forwarded(0) is not None:
                behind.update(node.output.uses)
        if not isinstance(node, Op) or not is_on_constants(node) or not node.alive or node.keep or node in tried:
            continue
        if _too_costly(node, rw) or not rw.context.budget.allows(node, _expected_growth(node)):
            continue
        rw.site, results = node, by_kernel(node, rw.dialect)
        if results is None:
            results = _runtime_results(node, rw)
        elif node not in behind:
            continue
        if results is not None:
            behind.update(reader for value in node.outputs for reader in value.uses)
            rw.replace_outputs(node, _as_constants(node, results, rw) or ())
            rw.commit()


def _runtime_results(node: Op, rw: Rewriter) -> Results | None:
    """Their size may be known only now. If the budget is yet to decide on it, the node gets another turn."""
    results, tried = in_runtime(node, rw.context.evaluator), rw.state(_Tried)
    tried.add(node)
    if isinstance(results, str):
        rw.decline(node, results, "cap" if isinstance(results, Capped) else "rule")
        return None
    if rw.may_grow(node, _actual_growth(node, results)):
        return results
    if rw.context.budget.is_pending(node):
        tried.remove(node)
    return None


def is_on_constants(node: Op) -> bool:
    return _has_constant_inputs(node) and node.pure and node.foldable and node.forwarded(0) is None


def _too_costly(node: Op, rw: Rewriter) -> str | None:
    if any(value.tensor is not None and value.tensor.is_vast for value in node.inputs):
        return "its input is too large to compute on"
    chains = rw.state(_Chains)
    if chains.spent > _MAX_CHAINED_BYTES and chains.steps(node) > _FREE_STEPS:
        return f"constants that are built step by step have taken {_MAX_CHAINED_BYTES >> 20} MiB already"
    return None


def _expected_growth(node: Node) -> int:
    """Nothing, where it can't be told beforehand."""
    growth = _growth([node]) or 0
    if growth > FREE_BYTES and (together := _growth(_fellow_readers(node))) is not None:
        return min(growth, together)
    return growth


def _actual_growth(node: Node, results: Sequence[Tensor | None]) -> int:
    added = sum(result.nbytes for result, value in zip(results, node.outputs, strict=False) if result and value.uses)
    return added - freed_bytes(node.inputs, node)


def _has_constant_inputs(node: Node) -> bool:
    for value in node.inputs:
        if value.tensor is None and value is not ABSENT:
            return False
    return not node.bodies or all(value.tensor is not None for value in order.captures(node))


def _growth(nodes: Sequence[Node]) -> int | None:
    """By how much folding these nodes grows the file, if their sizes are known."""
    sizes = [known_bytes(value) for node in nodes for value in node.outputs if value.uses]
    freed = freed_bytes((value for node in nodes for value in node.inputs), *nodes)
    return None if None in sizes else sum(filter(None, sizes)) - freed


def _fellow_readers(node: Node) -> list[Node]:
    """The slices of one weight each keep it alive, but free it if they all fold."""
    largest = max(node.inputs, key=lambda value: value.tensor.nbytes if value.tensor else 0, default=ABSENT)
    readers = list(largest.uses) if len(largest.uses) <= _MAX_FELLOWS else []
    will_fold = all(isinstance(reader, Op) and reader.moves_data and _has_constant_inputs(reader) for reader in readers)
    return readers if readers and will_fold else [node]


def _as_constants(node: Node, results: Sequence[Tensor | None], rw: Rewriter) -> list[Value | None] | None:
    used = [value for value in node.outputs if value.uses]
    if len(results) != len(node.outputs) or not all(agrees(results[value.index], value) for value in used):
        rw.decline(node, "its computed result does not have the inferred count, type or shape")
        return None
    if overflows(node, results):
        rw.decline(node, "its result is too large for float16, and a runtime may hand it on in a wider type")
        return None
    rw.state(_Chains).record(node, filter(None, results))
    pairs = zip(node.outputs, results, strict=True)
    return [rw.constant(result) if value.uses and result is not None else None for value, result in pairs]


RULES = [fold_known_elements, fold_constants, fold_in_runtime]
