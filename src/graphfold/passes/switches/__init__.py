"""The switches pass."""

from graphfold.rewrite.rule import Rule

RULES: list[Rule] = []
