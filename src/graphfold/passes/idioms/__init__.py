"""What TensorFlow's Python layers spell out at length, and one op or none does as well."""

from graphfold.passes.idioms import biases, copies, dilation, fills, lists, subscripts

RULES = [*biases.RULES, *copies.RULES, *dilation.RULES, *fills.RULES, *lists.RULES, *subscripts.RULES]
