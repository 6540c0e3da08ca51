"""A run that only reorders rows commutes with a dense layer, and so can join the run on its other side."""

from graphfold.ir import dims
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Node, Value
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.matmul import MatMul
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.op import Op
from graphfold.passes.layout.local import runs
from graphfold.passes.layout.local.shuffle import Shuffle
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule

_MAX_BETWEEN = 4


@rule(Transpose, reading=(Reshaping, Elementwise, MatMul), phase=Phase.FINISH)
def transposes_around_rows(node: Transpose, rw: Rewriter) -> Replacement:
    """Transpose(dense(Transpose(x))) needs one Transpose, if one of the two leaves each row whole."""
    if not _keeps_last_axis(node):
        return None
    x = node.x
    while isinstance(x.producer, Reshaping) and len(x.uses) == 1:
        x = x.producer.x
    layer = _layer_before(x)
    if not layer or not isinstance(before := layer[0][1].producer, (Reshaping, Transpose)):
        return None
    last: Op = node
    while isinstance(reader := last.output.sole_reader, Reshaping) and reader.x is last.output:
        last = reader
    first, second = _whole_run(before, rw), _whole_run(last, rw)
    if first is None or second is None or second.x is not x or (y := _joined(rw, first, layer, second, last)) is None:
        return None
    rw.replace(last.output, y)
    return None


def _keeps_last_axis(node: Transpose) -> bool:
    """Joining any other would give a Transpose that scatters single elements, which is slower than two."""
    perm = node.perm
    return perm is not None and perm[-1:] == (len(perm) - 1,)


def _whole_run(last: Op, rw: Rewriter) -> runs.Run | None:
    whole = (run for run in runs.ending_at(last, rw, least=1) if run.is_owned and not run.pointwise)
    return next((run for run in whole if run.passes == 1 and run.shuffle.moves), None)


def _layer_before(y: Value) -> list[tuple[Op, Value]]:
    """The ops in a row that treat each row alike and that nothing else reads, each with its input."""
    layer: list[tuple[Op, Value]] = []
    while len(layer) < _MAX_BETWEEN and len(y.uses) == 1 and isinstance(node := y.producer, Op):
        if (x := _rows_of(node)) is None:
            break
        layer.insert(0, (node, x))
        y = x
    return layer if len(y.uses) == 1 else []


def _rows_of(node: Node) -> Value | None:
    if node.is_pinned or not isinstance(node, (MatMul, Elementwise)):
        return None
    x = next((value for value in node.data if value.tensor is None), None)
    if x is None or (x.rank or 0) < 2 or x.dtype is not node.output.dtype:
        return None
    if isinstance(node, MatMul):
        weights = node.inputs[1]
        return x if weights.tensor is not None and weights.rank == 2 and not node.has_flags else None
    return x if all(value is x or value.rank in (0, 1) for value in node.inputs) else None


def _joined(rw: Rewriter, first: runs.Run, layer: list[tuple[Op, Value]], second: runs.Run, last: Op) -> Value | None:
    result, narrow = last.output.shape, layer[0][1].shape
    if not result or not narrow or not first.source or not second.source:
        return None
    width, new_width, most = narrow[-1], second.source[-1], first.nodes + second.nodes
    if len(result) > 1 and result[-1] == new_width and (early := _with_width(second.shuffle, new_width, width)):
        both, shape = first.shuffle.then(early), (*result[:-1], width)
        if both is not None and (plan := runs.spelling(rw, both, first.source, shape, most)) and _is_fast(both):
            return runs.replay(rw, layer, runs.write(rw, first.x, first.source, plan, shape))
    if len(first.source) > 1 and first.source[-1] == width and (late := _with_width(first.shuffle, width, new_width)):
        both, shape = late.then(second.shuffle), (*first.source[:-1], new_width)
        if both is not None and (plan := runs.spelling(rw, both, shape, result, most)) and _is_fast(both):
            return runs.write(rw, runs.replay(rw, layer, first.x), shape, plan, result)
    return None


def _is_fast(shuffle: Shuffle) -> bool:
    return not shuffle.moves or shuffle.perm[-1] == len(shuffle.perm) - 1


def _with_width(shuffle: Shuffle, old: Dim, new: Dim) -> Shuffle | None:
    """The same order of rows for rows of another width. None if the shuffle takes rows apart."""
    rows = dims.exact_quotient(shuffle.factors[-1], old)
    if rows is None or not _is_fast(shuffle):
        return None
    return Shuffle.of((*shuffle.factors[:-1], rows * new), shuffle.perm)


RULES = [transposes_around_rows]
