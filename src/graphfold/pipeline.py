"""One optimization of a model that has been read."""

from __future__ import annotations

from graphfold import interface, passes, runtimes
from graphfold.formats.document import Document
from graphfold.options import Options
from graphfold.rewrite import driver
from graphfold.rewrite.context import Context


def run(document: Document, options: Options, *, stop_after: int | None = None) -> Context:
    interface.bind(document, options.bind)
    interface.keep(document, options.keep)
    context = Context(document.model, document.dialect)
    context.stop_after, document.dialect.preferred_layout = stop_after, options.layout
    context.gates = passes.gates(document.dialect.name)
    context.evaluator = runtimes.evaluator(document)
    rules = [
        rule
        for rule in passes.rules(document.dialect.name)
        if not {rule.name, rule.group} & {*options.skip}
        and (options.only is None or {rule.name, rule.group} & {*options.only})
    ]
    if rules:
        driver.run(context, rules)
    return context
