"""Runs of ops that move data, made shorter."""

from graphfold.passes.chains import (
    alike,
    broadcasts,
    concats,
    gathers,
    repeats,
    reshape_pairs,
    reshapes,
    slices,
    splits,
)

_MODULES = reshapes, reshape_pairs, slices, concats, repeats, splits, broadcasts, alike, gathers
RULES = [rule for module in _MODULES for rule in module.RULES]
