"""Rules for what only TensorFlow has."""

from graphfold.passes.graphdef.switches.gates import FlowGates
from graphfold.passes.graphdef.switches.hints import savings as savings
from graphfold.passes.table import Listed

GATES = FlowGates
TABLE = [
    Listed("switches", "graphdef.switches.edges"),
    Listed("switches", "graphdef.switches.branches"),
    Listed("switches", "graphdef.switches.unrolling"),
    Listed("switches", "graphdef.switches.loops"),
    Listed("idioms", "graphdef.idioms.biases"),
    Listed("idioms", "graphdef.idioms.conv1d"),
    Listed("idioms", "graphdef.idioms.copies"),
    Listed("idioms", "graphdef.idioms.dilation"),
    Listed("idioms", "graphdef.idioms.fills"),
    Listed("idioms", "graphdef.idioms.gelu"),
    Listed("idioms", "graphdef.idioms.lists"),
    Listed("idioms", "graphdef.idioms.spellings"),
    Listed("idioms", "graphdef.idioms.subscripts"),
]
opset_facts = newer_opsets = lambda *_: ()  # TensorFlow has none.
