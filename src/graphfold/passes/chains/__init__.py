"""Runs of ops that move data, made shorter."""

from graphfold.passes.chains import alike, broadcasts, concats, gathers, reshapes, slices, splits

RULES = [rule for module in (reshapes, slices, concats, splits, broadcasts, alike, gathers) for rule in module.RULES]
