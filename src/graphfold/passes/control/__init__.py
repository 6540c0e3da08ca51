"""Conditionals, loops and calls. The rules of `onnx_functions` are registered for that format alone."""

from graphfold.passes.control import branches, failing, loops

RULES = [*branches.RULES, *failing.RULES, *loops.RULES]
