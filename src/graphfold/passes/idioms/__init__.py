"""What TensorFlow's Python layers spell out at length, and one op or none does as well."""

from graphfold.passes.idioms import biases, conv1d, copies, dilation, fills, lists, subscripts

RULES = [*biases.RULES, *conv1d.RULES, *copies.RULES, *dilation.RULES, *fills.RULES, *lists.RULES, *subscripts.RULES]
