"""One optimization of a model that has been read."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from graphfold import interface, passes, runtimes, targets
from graphfold.errors import unknown_name
from graphfold.formats.document import Document
from graphfold.formats.format import FORMATS
from graphfold.interface.names import by_entry
from graphfold.ir.graph import Node
from graphfold.options import Options
from graphfold.options.forms import Growth
from graphfold.passes.table import OTHER_NAMES
from graphfold.rewrite import driver
from graphfold.rewrite.budget import DEFAULT_SHARE, Budget
from graphfold.rewrite.context import Context
from graphfold.rewrite.index import Shelf
from graphfold.rewrite.rule import Rule
from graphfold.targets.target import Target

DIALECTS = tuple(dict.fromkeys(format.dialect for format in FORMATS))


class Run(NamedTuple):
    context: Context
    original: list[Node]
    """The nodes that were read, whether or not they are still there."""
    options: Options


def run_all(document: Document, options: Options, on_progress: Callable[[int, int], None]) -> dict[Document, Run]:
    """Optimize each entry point. They divide the allowance for growth between them."""
    growth = options.max_growth or Growth(share=DEFAULT_SHARE)
    allowance, runs = int(growth.nbytes + growth.share * document.model.nbytes), dict[Document, Run]()
    while not runs or document.start_over(allowance):
        shares, runs = by_entry(document, options), {}
        for entry, own in shares.items():
            own = own if len(shares) == 1 else own.replace(max_growth=allowance // len(shares))
            original = [node for graph in entry.model.graphs for node in graph.walk()]
            runs[entry] = Run(run(entry, own, on_progress=on_progress), original, own)
    return runs


def run(
    document: Document,
    options: Options,
    *,
    stop_after: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Context:
    shelves = chosen_rules(document.dialect.name, options)
    audience = targets.audience(document.dialect.name, options.target, own_targets(options))
    context = Context(document.model, document.dialect, audience)
    context.layout = options.layout
    context.on_progress = on_progress
    context.gates = passes.of_dialect(document.dialect.name).GATES
    context.evaluator = runtimes.evaluator(document)
    if (growth := options.max_growth) is not None:
        context.budget = Budget(int(growth.nbytes + growth.share * document.model.nbytes))
    interface.change(document, context, options)

    def optimize() -> None:
        """Only rules stop early: what the user asked for is never left half done."""
        context.stop_after = stop_after
        with document.sharing():
            driver.run(context, shelves)
        context.stop_after = None

    steps: list[Callable[[], None]] = [optimize] if shelves else []
    if options.opset is not None:
        from graphfold.passes.onnx.opsets import set_opset

        if lowering := set_opset(context, options.opset):
            steps += [lowering, *steps]
    if options.float16:  # It comes last, so that rules compute with all digits.
        from graphfold.passes.precision.halving import halve

        steps.append(partial(halve, context))
    for step in steps:
        if stop_after is None or len(context.journal.changes) < stop_after:
            step()
    return context


def own_targets(options: Options) -> list[Target]:
    return [item for item in options.extensions if isinstance(item, Target)]


def all_rules(options: Options, dialects: Sequence[str] = DIALECTS) -> list[Rule]:
    """A user's own rules come first, so that they see a node before graphfold's do."""
    return [*(item for item in options.extensions if isinstance(item, Rule)), *passes.rules(*dialects)]


def chosen_rules(dialect: str, options: Options) -> list[Shelf]:
    if not options.skip and options.only is None:
        own = Shelf(lambda: [item for item in options.extensions if isinstance(item, Rule)])
        return [own, *(Shelf(listed.rules, listed.needs.split()) for listed in passes.files(dialect))]
    skipped = _rule_names(options.skip, options)
    only = None if options.only is None else _rule_names(options.only, options)
    rules = [
        rule
        for rule in all_rules(options, [dialect])
        if not skipped & {rule.name, rule.group} and (only is None or only & {rule.name, rule.group})
    ]
    return [Shelf(lambda: rules)] if rules else []


def _rule_names(spellings: Sequence[str], options: Options) -> set[str]:
    """The other format's rules are known too, so that one command line serves both."""
    names = [spelling.replace("_", "-") for spelling in spellings]
    names = [name for other in names for name in OTHER_NAMES.get(other, [other])]
    known = [name for rule in all_rules(options) for name in (rule.name, rule.group)] if names else []
    for name in names:
        if name not in known:
            raise unknown_name("rule or pass", name, known)
    return set(names)
