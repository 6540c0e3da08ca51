"""Folds one node: by inferred elements, by NumPy kernels, and last in the format's own runtime."""

from collections.abc import Sequence

import numpy as np

from graphfold.ir import dtypes, order
from graphfold.ir.dtypes import Array
from graphfold.ir.graph import ABSENT, Constant, Node, Value
from graphfold.ir.tensor import SMALL_BYTES, ArrayTensor, Tensor
from graphfold.ops.op import Op
from graphfold.rewrite.budget import FREE_BYTES, freed_bytes
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, graph_rule, rule

_MAX_FELLOWS = 256


class _LeftToRuntime(dict[Node, bool]):
    """Nodes on constants that no kernel here computes, and whether the runtime has had its turn."""


@rule(Op, phase=Phase.PRUNE)
def fold_known_elements(node: Op, rw: Rewriter) -> Replacement:
    """A small integer tensor whose elements follow from shapes and constants is a constant."""
    for value in node.outputs:
        if value.entries is not None and value.tensor is None and value.uses and node.pure:
            ints, shape, dtype = value.ints, value.static_shape, value.dtype
            if ints is not None and shape is not None and dtype is not None and node.foldable:
                rw.replace(value, rw.constant(np.array(ints, dtype.numpy).reshape(shape)))
    return None


@rule(Op, reading=Constant)
def fold_constants(node: Op, rw: Rewriter) -> Replacement:
    """op(constants) = a constant, if the op is pure and the file does not grow past its budget."""
    if not _has_constant_inputs(node) or not node.pure or not node.foldable or node.forwarded(0) is not None:
        return None
    if any(value.tensor is not None and value.tensor.is_vast for value in node.inputs):
        rw.decline(node, "its input is too large to compute on")
        return None
    growth = _growth([node])
    if growth is not None and growth > FREE_BYTES and (together := _growth(_fellow_readers(node))) is not None:
        growth = min(growth, together)
    if growth is not None and not rw.may_grow(node, growth):
        return None
    results = None if growth is None else by_kernel(node)
    if results is None:
        rw.state(_LeftToRuntime).setdefault(node, False)
        rw.ran_at.pop(fold_in_runtime.name, None)
        return None
    return _as_constants(node, results, rw)


@graph_rule
def fold_in_runtime(rw: Rewriter) -> None:
    """op(constants) = a constant, computed by ONNX Runtime or TensorFlow where graphfold has no kernel."""
    tried, evaluator = rw.state(_LeftToRuntime), rw.context.evaluator
    # A loop may have had work moved out of it since, and then reads more than constants.
    nodes = [node for node, has_run in tried.items() if node.alive and not has_run and _has_constant_inputs(node)]
    if not nodes or evaluator is None:
        return
    tried.update(dict.fromkeys(nodes, True))
    for node, arrays in zip(nodes, evaluator(nodes), strict=True):
        rw.site = node
        if isinstance(arrays, str):
            rw.decline(node, arrays)
        elif node.alive:
            results = [None if array is None else ArrayTensor(array) for array in arrays]
            added = sum(
                result.nbytes for result, value in zip(results, node.outputs, strict=False) if result and value.uses
            )
            if rw.may_grow(node, added - freed_bytes(node.inputs, node)):
                rw.replace_outputs(node, _as_constants(node, results, rw) or ())
                rw.commit()
            else:
                tried[node] = not rw.context.budget.is_pending(node)


def _has_constant_inputs(node: Node) -> bool:
    for value in node.inputs:
        if value.tensor is None and value is not ABSENT:
            return False
    return not node.bodies or all(value.tensor is not None for value in order.captures(node))


def known_bytes(value: Value) -> int | None:
    size = value.size
    return value.dtype.bytes_for(size) if value.dtype is not None and isinstance(size, int) else None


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


def by_kernel(node: Op) -> Sequence[Tensor | None] | None:
    data = [value.tensor for value in node.data if value.tensor is not None]
    if len(data) < len(node.data):
        return None
    try:
        if any(tensor.nbytes > SMALL_BYTES for tensor in data) and (later := node.defer(*data)) is not None:
            return later if isinstance(later, list) else [later]
        arrays = node.evaluate(*(tensor.array() for tensor in data))
    except ValueError, IndexError, TypeError, OverflowError:
        return None  # The node can't run either, which is no error in a branch that is never taken.
    if arrays is None:
        return None
    return [ArrayTensor(np.asarray(array)) for array in (arrays if isinstance(arrays, list) else [arrays])]


def _as_constants(node: Node, results: Sequence[Tensor | None], rw: Rewriter) -> list[Value | None] | None:
    used = [value for value in node.outputs if value.uses]
    if len(results) != len(node.outputs) or not all(agrees(results[value.index], value) for value in used):
        rw.decline(node, "its computed result does not have the inferred count, type or shape")
        return None
    pairs = zip(node.outputs, results, strict=True)
    return [rw.constant(result) if value.uses and result is not None else None for value, result in pairs]


def agrees(result: Tensor | None, value: Value) -> bool:
    if result is None or value.dtype not in (None, result.dtype):
        return False
    if result.dtype is dtypes.STRING and not _holds_bytes(result.array()):
        return False
    if value.shape is None:
        return True
    sizes = zip(value.shape, result.shape, strict=False)
    return value.rank == len(result.shape) and all(size == found for size, found in sizes if isinstance(size, int))


def _holds_bytes(array: Array) -> bool:
    return all(isinstance(item, bytes) for item in array.flat)


RULES = [fold_known_elements, fold_constants, fold_in_runtime]
