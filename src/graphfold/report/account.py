"""The report of one optimization. Each part is worked out from the journal when it is first asked for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphfold.formats import output
from graphfold.formats.document import Document
from graphfold.ir.graph import Constant, Input, Model, Node, Value
from graphfold.ir.tensor import Tensor
from graphfold.ops.families.reshaping import Transpose
from graphfold.passes.layout.solver import audit
from graphfold.report import hints, work
from graphfold.report.text import Style, amount, percent_change, size
from graphfold.rewrite.context import Context
from graphfold.rewrite.rule import Rule
from graphfold.targets.target import Limit

if TYPE_CHECKING:
    from graphfold.options import Options
    from graphfold.runtimes.verification import Verdict


class Census(NamedTuple):
    """A model in figures. Constants and inputs do not count as nodes; subgraphs and functions do."""

    nodes: int
    ops: dict[str, int]
    file_bytes: int | None
    weight_bytes: int
    transposed_bytes: int
    """What the Transposes write in one inference."""
    multiply_adds: int
    multiply_adds_by_op: dict[str, int]


class Port(NamedTuple):
    """An input or an output, with its inferred type."""

    name: str
    dtype: str | None
    shape: list[int | str] | None


class Declined(NamedTuple):
    node: Node
    rule: str
    reason: str


class Report:
    target: Path | None = None
    written: int | None = None
    """The size of the result's files, if it was written."""
    verdict: Verdict | None = None
    """The outcome of `verify=True`."""
    signatures: Mapping[str, Report] = {}
    """For a model that has any, the report of each."""

    def __init__(
        self,
        document: Document,
        context: Context,
        original: list[Node],
        rules: Callable[[], list[Rule]],
        options: Options,
    ) -> None:
        self.format, self.source, self.notes = document.format, document.origin, document.notes
        self.written_names = document.written_names
        self.context = context
        self.options = options
        self.original = original
        """The nodes that were read, whether or not they are still there."""
        self.known_rules = cache(lambda: {rule.name: rule for rule in rules()})
        """A call loads them all, which a run does not."""

    def read_weights(self) -> None:
        """Work out the parts that may read weights, for a report that outlives the model's file."""
        if self._has_transposes:
            _ = self.transposes, self.hints

    @cached_property
    def remaining(self) -> list[Node]:
        return all_nodes(self.context.model)

    @cached_property
    def before(self) -> Census:
        model = self.context.model
        return _census(model, self.original, work.as_run(self.original, self.context.journal.changes), model.nbytes)

    @property
    def after(self) -> Census:
        return self._unwritten._replace(file_bytes=self.written)

    @cached_property
    def _unwritten(self) -> Census:
        return _census(self.context.model, self.remaining, self.remaining, None)

    @property
    def original_weights(self) -> list[Tensor]:
        return list(dict.fromkeys(weights(self.original)))

    @property
    def totals(self) -> list[tuple[str, str, str, str]]:
        """The headline figures as they are shown: what is measured, before, after, and the change."""
        before, after = self.before, self.after
        amounts = [("Weights", before.weight_bytes, after.weight_bytes)]
        if before.file_bytes is not None and after.file_bytes is not None:
            amounts = [("File size", before.file_bytes, after.file_bytes)]
        if before.transposed_bytes or after.transposed_bytes:
            amounts.append(("Transposed", before.transposed_bytes, after.transposed_bytes))
        nodes = "Nodes", f"{before.nodes:,}", f"{after.nodes:,}", percent_change(before.nodes, after.nodes)
        rows = [nodes, *((name, size(old), size(new), percent_change(old, new)) for name, old, new in amounts)]
        if any(counts := (before.multiply_adds, after.multiply_adds)):
            rows.append(("Multiply-adds", amount(counts[0]), amount(counts[1]), percent_change(*counts)))
        return rows

    @property
    def assumed_sizes(self) -> dict[str, int]:
        """The numbers that stand for the inputs' dynamic dims in the totals."""
        return work.assumed_sizes(self.context.model)

    @property
    def inputs(self) -> list[Port]:
        nodes = self.context.model.graph.nodes
        return [_port(node.output.name, node.output) for node in nodes if isinstance(node, Input)]

    @property
    def outputs(self) -> list[Port]:
        graph = self.context.model.graph
        return list(map(_port, graph.output_names, graph.outputs))

    @property
    def rules(self) -> dict[str, int]:
        """How many changes each rule made, the busiest first."""
        return dict(Counter(change.rule for change in self.context.journal.changes).most_common())

    @property
    def declined(self) -> list[Declined]:
        """Why nodes that a rule might have removed are still there."""
        reasons = self.context.journal.declined
        found = [Declined(node, rule, reason) for (node, rule), reason in reasons.items() if node.alive]
        return found + self.misfits

    @property
    def misfits(self) -> list[Declined]:
        """Nodes whose inputs or attributes do not fit them, so that they will probably fail if they run."""
        rejected = self.context.inference.rejected
        return [Declined(node, "inference", f"it may not run: {reason}") for node, reason in rejected if node.alive]

    @property
    def refused_before(self) -> list[tuple[Node, Limit]]:
        """The nodes of the original that a named target refuses or gets wrong."""
        return [(node, limit) for node, limits in self.context.journal.lacked.items() for limit in limits]

    @cached_property
    def refused(self) -> list[tuple[Node, Limit]]:
        """Those of the result."""
        return [(node, limit) for node in self.remaining for limit in self.context.audience.lacks(node)]

    @property
    def _has_transposes(self) -> bool:
        return any(isinstance(node, Transpose) for node in self.remaining)

    @cached_property
    def transposes(self) -> list[audit.Remaining]:
        """The remaining Transposes with their bytes and why they stay, the largest first."""
        found = audit.remaining_transposes(self.context) if self._has_transposes else []
        return sorted(found, key=lambda item: -(item.nbytes or 0))

    @cached_property
    def hints(self) -> list[hints.Hint]:
        """Options that would simplify this model further."""
        return hints.find(self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        from graphfold.report import record

        return record.build(self)

    def to_html(self) -> str:
        from graphfold.report import page

        return page.render(self)

    def save(self, path: str | Path) -> None:
        """Write the report as JSON if the suffix says so, and otherwise as a page."""
        import json

        text = json.dumps(self.to_dict()) + "\n" if Path(path).suffix.lower() == ".json" else self.to_html()
        output.write(Path(path), [text.encode()])

    def __str__(self) -> str:
        from graphfold.report import terminal

        return terminal.summary(self, Style())


def all_nodes(model: Model) -> list[Node]:
    return [node for graph in model.graphs for node in graph.walk()]


def op_name(node: Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain not in ("", "ai.onnx") else str(node.op_type)


def weights(nodes: Sequence[Node]) -> list[Tensor]:
    tensors = [node.tensor for node in nodes if isinstance(node, Constant)]
    return tensors + [node.default for node in nodes if isinstance(node, Input) and node.default is not None]


def _census(model: Model, nodes: list[Node], running: list[Node], file_bytes: int | None) -> Census:
    ops = [op_name(node) for node in nodes if not isinstance(node, (Constant, Input))]
    weight_bytes = sum(tensor.stored_bytes for tensor in weights(nodes))
    products = Counter[str]()
    for node, count in work.multiply_adds(model, running).items():
        products[op_name(node)] += count
    return census(Counter(ops), file_bytes, weight_bytes, audit.transposed_bytes(model, nodes), products)


def census(ops: Counter[str], file_bytes: int | None, stored: int, transposed: int, products: Counter[str]) -> Census:
    by_op = dict(products.most_common())
    return Census(ops.total(), dict(ops.most_common()), file_bytes, stored, transposed, products.total(), by_op)


def _port(name: str | None, value: Value) -> Port:
    shape = None if value.shape is None else [size if isinstance(size, int) else repr(size) for size in value.shape]
    return Port(str(name or value.name), None if value.dtype is None else value.dtype.name, shape)
