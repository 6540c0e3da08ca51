"""Fusion: constants into weights, and spelt-out formulas into the standard op."""

from graphfold.passes.fusion import activations, normalizations, padding, scales

RULES = [*activations.RULES, *normalizations.RULES, *padding.RULES, *scales.RULES]
