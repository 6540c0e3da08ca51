"""Conditionals, loops and calls."""

from graphfold.passes import constant_regions
from graphfold.passes.control import branches, failing, functions, loops

RULES = [*branches.RULES, *failing.RULES, *loops.RULES, *functions.RULES, *constant_regions.RULES]
