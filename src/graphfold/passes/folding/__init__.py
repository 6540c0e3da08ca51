"""Constant folding."""

from graphfold.passes.folding import nodes, regions

RULES = [*nodes.RULES, *regions.RULES]
