"""Spelt-out formulas, as the one op that they are."""
