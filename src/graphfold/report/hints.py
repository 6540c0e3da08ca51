"""Options that would simplify a model further. Each hint promises only what the optimized graph shows."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Expr
from graphfold.ir.graph import Constant, Graph, Input, Node, Value
from graphfold.ops import axes
from graphfold.ops.families.control import Conditional
from graphfold.ops.families.elementwise import Elementwise
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.matmul import MatMul, PackedMatMul
from graphfold.ops.families.reducing import Reduce
from graphfold.ops.families.reshaping import Reshaping, Transpose
from graphfold.ops.op import Op
from graphfold.options import flag
from graphfold.passes import of_dialect
from graphfold.passes.analysis.sizes import Sizes
from graphfold.passes.fusion.missed import missed_savings
from graphfold.passes.layout.solver.audit import layout_hints
from graphfold.report.text import amount, counted, size
from graphfold.runtimes.availability import Lack

if TYPE_CHECKING:
    from graphfold.report.account import Report

_MOST_STEPS = 16
"""How far a search goes. Every run pays for its hints, so they must cost next to nothing."""
_LEAST_BYTES = 1024
_VOCABULARY_RATIO = 4
_LAYOUT_NAMES: dict[tuple[int, ...], str] = {(0, 3, 1, 2): "NHWC:NCHW", (0, 2, 3, 1): "NCHW:NHWC"}


class Hint(NamedTuple):
    option: str
    """What to add to the command, with <angle brackets> around what the user must choose; or how to get a runtime."""
    effect: str


def find(report: Report) -> list[Hint]:
    finders = _flags, _defaults, _shapes, _layouts, _last_position, _opset, _runtime
    return [hint for finder in finders for hint in finder(report)]


def _flags(report: Report) -> Iterator[Hint]:
    """Whichever way a conditional is decided, it goes with one branch, which is at least its smallest."""
    savings = Counter[Value]()
    for node in report.context.model.graph.nodes:
        if isinstance(node, Conditional) and not node.keep and (source := _sole_input(node.condition)) is not None:
            savings[source] += 1 + min(map(_op_count, node.graphs), default=0)
    for predicate, if_false, if_true in of_dialect(report.context.dialect.name).savings(report.context.model.graph):
        if (source := _sole_input(predicate)) is not None:
            is_false = source is predicate and source.dtype is dtypes.BOOL
            savings[source] = max(savings[source], if_false if is_false else min(if_false, if_true))
    for value, nodes in savings.most_common(3):
        option = _option("bind", value.name, "false" if value.dtype is dtypes.BOOL else "<value>")
        yield Hint(option, f"decides a conditional, which removes at least {counted(nodes, 'node')}")


def _sole_input(condition: Value) -> Value | None:
    """The one input, a scalar or of undeclared shape, from which the condition is computed."""
    pending, inputs = [condition], set()
    for value in pending:
        node = value.producer
        if isinstance(node, Input):
            inputs.add(value)
        elif value.tensor is None:
            if not node.pure or node.bodies or isinstance(node, (Measure, Reduce)) or len(pending) > _MOST_STEPS:
                return None
            pending += [operand for operand in node.inputs if operand.producer.alive]
    return inputs.pop() if len(inputs) == 1 and all(value.size in (1, None) for value in inputs) else None


def _op_count(graph: Graph) -> int:
    return sum(not isinstance(node, (Constant, Input)) for node in graph.walk())


def _defaults(report: Report) -> Iterator[Hint]:
    if count := sum(node.default is not None and node.is_used for node in _inputs(report)):
        yield Hint("--freeze-defaults", f"turns {counted(count, 'input')} with a default value into constants")


def _shapes(report: Report) -> Iterator[Hint]:
    if not any(isinstance(node, Measure) for node in report.remaining):
        return
    deciders, count, needed = _deciders(report), 0, set[Node]()
    for node in report.remaining:
        if isinstance(node, Op) and node.outputs and (entries := node.output.entries) and node.forwarded(0) is None:
            atoms = [atom for entry in entries for atom in dims.atoms(entry)]
            if atoms and node.pure and node.foldable and all(atom in deciders for atom in atoms):
                count += 1
                needed.update(*(deciders[atom] for atom in atoms))
    if count:
        options = [_shape_option(node.output, report) for node in _inputs(report) if node in needed]
        yield Hint(" ".join(options), f"with numbers filled in, folds {counted(count, 'node')} of shape arithmetic")


def _deciders(report: Report) -> dict[Dim, set[Node]]:
    """For each atom that follows from the shapes of inputs alone, those inputs."""
    found = defaultdict[Dim, set[Node]](set)
    for node in _inputs(report):
        for dim in node.output.shape or ():
            found[dim].add(node)
    for atom in report.context.model.space.atoms:  # An atom comes after its arguments.
        parts = [part for argument in atom.args for part in dims.atoms(argument)]
        if parts and all(part in found for part in parts):
            found[atom].update(*(found[part] for part in parts))
    return dict(found)


def _shape_option(value: Value, report: Report) -> str:
    def spelt(dim: Dim) -> str:
        return f"<{dim.label if dim.label.isidentifier() else 'size'}>" if isinstance(dim, Expr) else str(dim)

    shape = value.shape or ()
    if (perm := report.options.input_layout.get(value.name or "")) is not None:
        shape = axes.permute(shape, axes.inverse(perm))  # The option speaks of the original's axes.
    return _option("input_shape", value.name, ",".join(map(spelt, shape)))


def _layouts(report: Report) -> Iterator[Hint]:
    graph = report.context.model.graph
    if report.after.transposed_bytes < _LEAST_BYTES or not any(map(_is_near_transpose, graph.inputs + graph.outputs)):
        return
    for keyword, name, perm, saved in layout_hints(report.context):
        if saved >= _LEAST_BYTES and name not in getattr(report.options, keyword):
            option = _option(keyword, name, _LAYOUT_NAMES.get(tuple(perm)) or ",".join(map(str, perm)))
            yield Hint(option, f"changes that tensor's layout, and transposes {size(saved)} less in each inference")


def _is_near_transpose(port: Value) -> bool:
    """A cheap sign that the solver is worth asking: a few ops that pass axes on lead from here to a Transpose."""
    found = [port] if (port.rank or 0) > 2 else []
    for value in found:
        for node in (value.producer, *islice(value.uses, _MOST_STEPS)):
            if isinstance(node, Transpose):
                return True
            if len(found) < _MOST_STEPS and isinstance(node, Op) and node.axis_map() is not None:
                around = (*node.inputs[:_MOST_STEPS], *node.outputs[:_MOST_STEPS])
                found += [new for new in around if new.rank == port.rank and new.tensor is None and new not in found]
    return False


def _last_position(report: Report) -> Iterator[Hint]:
    """A model of tokens that scores a vocabulary, far wider than its state, at each position."""
    model = report.context.model
    if not any(value.rank == 2 and value.dtype in (dtypes.INT32, dtypes.INT64) for value in model.graph.inputs):
        return
    for name, value in zip(model.graph.output_names, model.graph.outputs, strict=True):
        shape, product = value.shape or (), _last_product(value)
        if len(shape) != 3 or shape[1] == 1 or product is None or name in model.sliced or name in model.relaid:
            continue
        sizes = Sizes(model)
        work = sum(map(sizes.count, product.multiply_adds()))
        if isinstance(shape[2], int) and 0 < work * _VOCABULARY_RATIO <= sizes.count(shape) * shape[2]:
            saved = amount(work - work // sizes.count(shape[1:2]))
            yield Hint(
                _option("output_slice", name, "[:, -1:]"), f"scores only the last token: {saved} multiply-adds less"
            )


def _last_product(value: Value) -> Op | None:
    """The one that gives this value, but for a bias, a scale or a change of shape that nothing else reads."""
    for _ in range(_MOST_STEPS):
        node = value.producer
        if node.keep or len(value.uses) > 1:
            break
        if isinstance(node, (MatMul, PackedMatMul)):
            return node
        data = [x for x in node.data if x.tensor is None] if isinstance(node, (Elementwise, Reshaping)) else []
        if len(data) != 1:
            break
        value = data[0]
    return None


def _opset(report: Report) -> Iterator[Hint]:
    """The oldest opset that has every op that the run would have liked to build."""
    dialect, savings = report.context.dialect, missed_savings(report.context)
    if report.options.opset is not None and any(node.version > dialect.version for node in report.original):
        return  # The user has had it lowered.
    supports = report.context.audience.supports
    saved = {
        newer.version: sum(count for wanted, count in savings.items() if supports(newer, *wanted))
        for newer in of_dialect(dialect.name).newer_opsets(dialect)
    }
    if any(saved.values()):
        best = max(saved, key=saved.__getitem__)
        yield Hint(f"--opset {best}", f"allows fused ops that save about {counted(saved[best], 'node')}")


def _runtime(report: Report) -> Iterator[Hint]:
    for lack, count in Counter(item.reason for item in report.declined if isinstance(item.reason, Lack)).items():
        yield Hint(lack.remedy, f"folds {counted(count, 'node')} that graphfold has no kernel for: {lack}")


def _inputs(report: Report) -> list[Input]:
    return [node for node in report.context.model.graph.nodes if isinstance(node, Input)]


def _option(keyword: str, name: str | None, setting: str) -> str:
    text = f"{name}={setting}"
    return f"{flag(keyword)}={shlex.quote(text)}" if text[0] == "-" else f"{flag(keyword)} {shlex.quote(text)}"
