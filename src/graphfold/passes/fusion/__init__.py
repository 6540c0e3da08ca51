"""Fusion: constants into weights, and spelt-out formulas into the standard op."""

from graphfold.passes.fusion import (
    activations,
    arithmetic,
    attention,
    clips,
    normalizations,
    padding,
    scales,
    siblings,
    splits,
)

RULES = [
    rule
    for module in (activations, attention, clips, normalizations, padding, scales, siblings, splits, arithmetic)
    for rule in module.RULES
]
