"""The report of a model with several entry points, each of which was optimized by itself."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property

from graphfold.formats.document import Document
from graphfold.ir.graph import Node
from graphfold.options import Options
from graphfold.passes.layout.solver import audit
from graphfold.report.account import Census, Declined, Report, census, weights
from graphfold.report.hints import Hint
from graphfold.rewrite.journal import Journal


class JointReport(Report):
    """Its `inputs` and `outputs` are those of the first."""

    def __init__(self, document: Document, parts: Sequence[Report], options: Options) -> None:
        self._parts, first = parts, parts[0]
        self.format, self.source, self.notes = document.format, document.origin, document.notes
        self.written_names = document.written_names
        self.options, self.known_rules = options, first.known_rules
        self.original = [node for part in parts for node in part.original]
        self.context = copy(first.context)
        self.context.journal = journal = Journal()
        for part in parts:
            journal.changes += part.context.journal.changes
            journal.declined |= part.context.journal.declined
            journal.causes |= part.context.journal.causes
            journal.lacked |= part.context.journal.lacked

    @cached_property
    def remaining(self) -> list[Node]:
        return [node for part in self._parts for node in part.remaining]

    @cached_property
    def before(self) -> Census:
        return _total([part.before for part in self._parts], self.original)

    @cached_property
    def _unwritten(self) -> Census:
        return _total([part.after for part in self._parts], self.remaining)

    @property
    def assumed_sizes(self) -> dict[str, int]:
        return {name: size for part in self._parts for name, size in part.assumed_sizes.items()}

    @property
    def misfits(self) -> list[Declined]:
        return [item for part in self._parts for item in part.misfits]

    @cached_property
    def transposes(self) -> list[audit.Remaining]:
        return sorted((item for part in self._parts for item in part.transposes), key=lambda item: -(item.nbytes or 0))

    @cached_property
    def hints(self) -> list[Hint]:
        return list({hint.option: hint for part in self._parts for hint in part.hints}.values())


def _total(parts: Sequence[Census], nodes: Sequence[Node]) -> Census:
    ops = sum((Counter(part.ops) for part in parts), Counter[str]())
    weight_bytes = sum(tensor.stored_bytes for tensor in dict.fromkeys(weights(nodes)))
    transposed_bytes = sum(part.transposed_bytes for part in parts)
    products = sum((Counter(part.multiply_adds_by_op) for part in parts), Counter[str]())
    return census(ops, parts[0].file_bytes, weight_bytes, transposed_bytes, products)
