"""Conditionals, loops and calls."""

from graphfold.passes.control import branches, failing, functions, loops

RULES = [*branches.RULES, *failing.RULES, *loops.RULES, *functions.RULES]
