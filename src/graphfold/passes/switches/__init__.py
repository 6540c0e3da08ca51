"""Conditionals and loops made of Switch and Merge nodes, and control edges."""

from graphfold.passes.switches import branches, calls, edges, loops, unrolling
from graphfold.passes.switches.gates import FlowGates

__all__ = ["RULES", "FlowGates"]

RULES = [*edges.RULES, *branches.RULES, *unrolling.RULES, *loops.RULES, *calls.RULES]
