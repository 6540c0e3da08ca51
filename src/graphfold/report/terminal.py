"""What the commands print."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphfold import targets
from graphfold.formats.format import FORMATS
from graphfold.ir.graph import Node
from graphfold.ir.tensor import Tensor
from graphfold.passes import of_dialect
from graphfold.report.text import Style, counted, listed, printable, size, table
from graphfold.rewrite.rule import Rule
from graphfold.targets.target import Limit, Target

if TYPE_CHECKING:
    from graphfold.report.account import Port, Report

_MOST_ROWS = 15
"""A longer list is cut short unless the user asks for all of it."""
_MOST_NODES = 3
_MOST_SIZES = 4


def summary(report: Report, style: Style, *, verbose: bool = False) -> str:
    title = " -> ".join(str(path) for path in (report.source, report.target) if path is not None)
    head = [style("bold", printable(title))] if title else []
    if not (report.format.declares_outputs or report.options.outputs):
        names = listed([port.name for port in report.outputs], _MOST_ROWS)
        head.append(printable(f"The end nodes were taken as outputs, which --outputs overrides: {names}"))
    head += map(printable, report.notes)
    return _joined([head, *_outcome(report, style, verbose)])


def description(report: Report, style: Style, *, verbose: bool = False) -> str:
    """The model as it was read, and then what optimizing it gives."""
    dialect, most = report.context.dialect, None if verbose else _MOST_ROWS
    facts = [report.format.title, size(report.before.file_bytes), counted(report.before.nodes, "node")]
    facts += of_dialect(dialect.name).opset_facts(dialect, report.original)
    ops = [(op, f"{count:,}") for op, count in report.before.ops.items()]
    return _joined(
        [
            [style("bold", printable(str(report.source))), printable(", ".join(facts))],
            *(
                _section(printable(side + place), list(map(_port, ports)), "<<<", style, most)
                for place, part in (
                    {f" of {key}": part for key, part in report.signatures.items()} or {"": report}
                ).items()
                for side, ports in (("Inputs", part.inputs), ("Outputs", part.outputs))
            ),
            _section("Ops", ops, "<>", style),
            _section("Weights", _weights(report.original_weights), "<>>", style),
            _refusals(report, report.refused_before, "as it is", style, verbose),
            [style("bold", "Optimizing it would give"), *map(printable, report.notes)],
            *_outcome(report, style, verbose),
        ]
    )


def catalogue(rules: Sequence[Rule], style: Style) -> str:
    passes: dict[str, list[tuple[str, str]]] = {}
    for rule in rules:
        passes.setdefault(rule.group, []).append((rule.name, rule.identity))
    return _joined([_section(name, rows, "<<", style) for name, rows in passes.items()])


def target_list(own: Sequence[Target], style: Style) -> str:
    def row(target: Target) -> tuple[str, str]:
        return target.name, f"probed on {target.probed}" if target.probed else ""

    parts = []
    for dialect in dict.fromkeys(format.dialect for format in FORMATS):
        rows = [row(targets.built_in(dialect, name)) for name in targets.names(dialect) if name != targets.PORTABLE]
        title = " and ".join(format.title for format in FORMATS if format.dialect == dialect)
        parts.append(_section(title, [(targets.PORTABLE, "the default: suits all of these"), *rows], "<<", style))
    return _joined([*parts, _section("From extensions", list(map(row, own)), "<<", style)])


def _refusals(
    report: Report, refused: Sequence[tuple[Node, Limit]], when: str, style: Style, verbose: bool
) -> list[str]:
    if not (named := printable(", ".join(report.context.audience.named))):
        return []
    if not refused:
        return [style("green", f"No known limit of {named} is met {when}")]
    groups: dict[tuple[str, Limit], list[str]] = {}
    for node, limit in refused:
        groups.setdefault((node.op_type, limit), []).append(str(node.label))
    lines = [style("yellow", f"Refused or computed wrongly by {named} {when}")]
    for (op_type, limit), labels in groups.items():
        advice = f"; {limit.option} may help" if limit.option else ""
        lines.append(printable(f"  {op_type}: {limit}{advice}"))
        lines.append(printable(f"      {listed(labels, len(labels) if verbose else _MOST_NODES)}"))
    return lines


def _outcome(report: Report, style: Style, verbose: bool) -> list[list[str]]:
    hints = [f"  {style('cyan', printable(hint.option))}\n      {printable(hint.effect)}" for hint in report.hints]
    parts = [_comparison(report, style, verbose), _refusals(report, report.refused, "in the result", style, verbose)]
    if verbose:
        rules = [(name, f"{count:,}") for name, count in report.rules.items()]
        declined = [(str(item.node.label), item.rule, item.reason) for item in report.declined]
        transposes = [(str(node.label), size(nbytes), reason) for node, nbytes, reason in report.transposes]
        parts += [
            _section("Changes by rule", rules, "<>", style),
            _section("Left alone", declined, "<<<", style, 100),
            _section("Remaining Transposes", transposes, "<><", style, 100),
        ]
    if report.options.input_shape or report.options.bind:  # A wrong size or value shows nowhere else.
        misfits = [item for item in report.misfits if item.node.graph is report.context.model.graph][:3]
        parts.append(
            [style("yellow", printable(f"Check node {item.node.label!r}, as {item.reason}")) for item in misfits]
        )
    if report.verdict is not None:
        parts.append([style("green", f"Verified: {printable(report.verdict.message)}")])
    return [*parts, [style("bold", "To go further"), *hints] if hints else []]


def _comparison(report: Report, style: Style, verbose: bool) -> list[str]:
    before, after = report.before, report.after
    counts = [(op, before.ops.get(op, 0), after.ops.get(op, 0)) for op in before.ops | after.ops]
    counts.sort(key=lambda row: (-abs(row[2] - row[1]), row[0]))
    shown = counts if verbose else [row for row in counts if row[1] != row[2]][:_MOST_ROWS]
    if rest := counts[len(shown) :] if shown else []:
        shown.append((counted(len(rest), "other op"), sum(row[1] for row in rest), sum(row[2] for row in rest)))
    ops = [(op, f"{old:,}", f"{new:,}", f"{new - old:+,}" if new != old else "") for op, old, new in shown]

    header, *lines = table([("", "before", "after", ""), *ops, *report.totals], "<>>>")
    bottom = [style("bold", line) for line in lines[len(ops) :]]
    assumed = [f"{name}={number}" for name, number in report.assumed_sizes.items()]
    if assumed and any(census.multiply_adds or census.transposed_bytes for census in (before, after)):
        most = len(assumed) if verbose else _MOST_SIZES
        bottom.append(style("dim", printable(f"  in one inference with {listed(assumed, most)}")))
    return [style("dim", header), *lines[: len(ops)], *([""] if ops else []), *bottom]


def _weights(tensors: Sequence[Tensor]) -> list[tuple[str, str, str]]:
    counts, nbytes = Counter(tensor.dtype.name for tensor in tensors), Counter[str]()
    for tensor in tensors:
        nbytes[tensor.dtype.name] += tensor.stored_bytes
    return [(dtype, counted(counts[dtype], "tensor"), size(total)) for dtype, total in nbytes.most_common()]


def _port(port: Port) -> tuple[str, str, str]:
    return port.name, port.dtype or "?", "any shape" if port.shape is None else f"[{', '.join(map(str, port.shape))}]"


def _section(
    title: str, rows: Sequence[Sequence[str]], alignments: str, style: Style, most: int | None = None
) -> list[str]:
    more = [f"  and {len(rows) - most:,} more"] if most is not None and len(rows) > most else []
    return [style("bold", title), *table(rows[:most], alignments), *more] if rows else []


def _joined(parts: Sequence[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
