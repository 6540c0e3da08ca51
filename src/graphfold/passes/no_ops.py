"""The no_ops pass."""

from graphfold.rewrite.rule import Rule

RULES: list[Rule] = []
