"""What TensorFlow's Python layers spell out at length, and one op or none does as well."""

from graphfold.passes.idioms import copies, dilation, fills, lists, subscripts

RULES = [*copies.RULES, *dilation.RULES, *fills.RULES, *lists.RULES, *subscripts.RULES]
