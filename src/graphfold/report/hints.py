"""Options that would simplify a model further. Each hint promises only what the optimized graph proves."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Expr
from graphfold.ir.graph import Input
from graphfold.ops.families.generating import Measure
from graphfold.report.text import counted

if TYPE_CHECKING:
    from graphfold.report.account import Report


class Hint(NamedTuple):
    option: str
    """What to add to the command."""
    effect: str


def find(report: Report) -> list[Hint]:
    inputs = [node for node in report.context.model.graph.nodes if isinstance(node, Input)]
    return [*_defaults(inputs), *_shapes(report, inputs)]


def _defaults(inputs: list[Input]) -> Iterator[Hint]:
    if count := sum(node.default is not None for node in inputs):
        yield Hint("--freeze-defaults", f"makes {counted(count, 'input')} with a default value constant")


def _shapes(report: Report, inputs: list[Input]) -> Iterator[Hint]:
    """Counts the nodes that ask for sizes which follow from the inputs' sizes alone."""
    owners = {size: node for node in inputs for size in node.output.shape or () if isinstance(size, Expr)}
    count, needed = 0, set[Dim]()
    for node in report.remaining if owners else ():
        if isinstance(node, Measure) and node.output.entries is not None and not node.keep:
            symbols = _symbols(node.output.entries)
            if symbols and symbols <= owners.keys():
                count += 1
                needed |= symbols
    if count:
        wishes = [
            shlex.quote(f"{node.output.name}={','.join(map(_spelt, node.output.shape or ()))}")
            for node in inputs
            if needed.intersection(node.output.shape or ())
        ]
        option = " ".join(f"--input-shape {wish}" for wish in wishes)
        yield Hint(option, f"with a number for each <dim>, removes {counted(count, 'node')} that read a shape")


def _symbols(sizes: tuple[Dim, ...]) -> set[Dim]:
    pending = [atom for size in sizes for atom in dims.atoms(size)]
    seen = set(pending)
    for atom in pending:
        inner = {part for argument in atom.args for part in dims.atoms(argument)} - seen
        seen |= inner
        pending += inner
    return {atom for atom in seen if not atom.args}


def _spelt(size: Dim) -> str:
    return str(size) if isinstance(size, int) else f"<{size.label if size.label.isidentifier() else 'dim'}>"
