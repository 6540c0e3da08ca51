"""Conditionals and loops made of Switch and Merge nodes, and control edges."""

from graphfold.rewrite.gates import Gates as FlowGates
from graphfold.rewrite.rule import Rule

__all__ = ["RULES", "FlowGates"]

RULES: list[Rule] = []
