"""Conditionals, loops and calls."""

from graphfold.passes.control import branches, loops

RULES = [*branches.RULES, *loops.RULES]
