"""Rules for what only TensorFlow has."""

from graphfold.passes.graphdef.switches.gates import FlowGates
from graphfold.passes.graphdef.switches.hints import savings as savings
from graphfold.passes.table import Listed

GATES = FlowGates
TABLE = [
    Listed("switches", "graphdef.switches.edges"),
    Listed("switches", "graphdef.switches.branches", "Switch Merge"),
    Listed("switches", "graphdef.switches.unrolling", "LoopCond"),
    Listed("switches", "graphdef.switches.loops", "Enter LoopCond"),
    Listed("idioms", "graphdef.idioms.biases"),
    Listed("idioms", "graphdef.idioms.conv1d", "Conv"),
    Listed("idioms", "graphdef.idioms.copies"),
    Listed("idioms", "graphdef.idioms.dilation", "BatchToSpace"),
    Listed("idioms", "graphdef.idioms.fills"),
    Listed("idioms", "graphdef.idioms.gelu", "Erf Erfc"),
    Listed("idioms", "graphdef.idioms.lists", "ListItem ListStack ArrayRead ArrayGather ArraySize NewArray"),
    Listed("idioms", "graphdef.idioms.spellings"),
    Listed("idioms", "graphdef.idioms.subscripts", "StridedSlice"),
    Listed("idioms", "graphdef.idioms.whiles", "While"),
]
opset_facts = newer_opsets = lambda *_: ()  # TensorFlow has none.
