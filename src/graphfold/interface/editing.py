"""What the changes of an interface share."""

from collections.abc import Sequence

from graphfold.formats.document import Document
from graphfold.options import Options
from graphfold.rewrite import driver
from graphfold.rewrite.budget import Budget
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter


def editor(context: Context, *, is_checked: bool = False) -> Rewriter:
    """A Rewriter of the main graph, whose changes the report shows as the user's."""
    rw = Rewriter(context.model.graph, context, is_checked=is_checked)
    rw.rule = "change-interface"
    rw.nodes()
    return rw


def prepare(document: Document, context: Context, options: Options, passes: Sequence[str]) -> None:
    """Run these passes ahead of the others, for a change that follows values through the graph."""
    from graphfold.pipeline import chosen_rules

    budget, context.budget = context.budget, Budget(0)  # It is spent once all rules have had their say.
    with document.sharing():
        driver.run(context, chosen_rules(document.dialect.name, options.replace(only=passes)))
    context.budget = budget
