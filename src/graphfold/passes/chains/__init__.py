"""Runs of ops that move data, made shorter."""

from graphfold.passes.chains import alike, broadcasts, gathers, reshapes, slices, splits

RULES = [*reshapes.RULES, *slices.RULES, *splits.RULES, *broadcasts.RULES, *alike.RULES, *gathers.RULES]
