"""Fusion: constants into weights, and spelt-out formulas into the standard op."""

from graphfold.passes.fusion import activations, arithmetic, normalizations, padding, rotary, scales, siblings, splits

RULES = [
    rule
    for module in (activations, normalizations, padding, rotary, scales, siblings, splits, arithmetic)
    for rule in module.RULES
]
