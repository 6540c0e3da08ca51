"""Fusion: constants into weights, and spelt-out formulas into the standard op."""

from graphfold.passes.fusion import (
    activations,
    arithmetic,
    attention,
    normalizations,
    padding,
    scales,
    siblings,
    splits,
)

RULES = [
    rule
    for module in (activations, attention, normalizations, padding, scales, siblings, splits, arithmetic)
    for rule in module.RULES
]
