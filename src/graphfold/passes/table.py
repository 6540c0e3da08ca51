"""The files of rules that serve every dialect, in the order in which their rules are tried on a node."""

from importlib import import_module
from typing import NamedTuple

from graphfold.rewrite.rule import Rule


class Listed(NamedTuple):
    group: str
    """The pass, as users name it in `--skip` and `--only`."""
    module: str
    needs: str = ""
    """The file is loaded only for a model with one of these families, if any are named."""

    def rules(self) -> list[Rule]:
        return [rule._replace(group=self.group) for rule in import_module(f"{__package__}.{self.module}").RULES]


TABLE = [
    Listed("folding", "folding.nodes"),
    Listed("folding", "folding.regions"),
    Listed("cleanup", "simplify.cleanup"),
    Listed("control", "control.branches", "Conditional"),
    Listed("control", "control.failing", "Conditional"),
    Listed("control", "control.loops", "Loop"),
    Listed("control", "control.calls"),
    Listed("casts", "simplify.casts", "Cast Bitcast"),
    Listed("no-ops", "simplify.no_ops"),
    Listed("chains", "movement.reshapes", "Reshaping"),
    Listed("chains", "movement.reshape_pairs", "Reshaping"),
    Listed("chains", "movement.slices", "Slice Gather"),
    Listed("chains", "movement.concats", "Concat Stack"),
    Listed("chains", "movement.repeats"),
    Listed("chains", "movement.splits", "Slice Gather"),
    Listed("chains", "movement.broadcasts"),
    Listed("chains", "movement.alike", "Concat Split"),
    Listed("chains", "movement.gathers"),
    Listed("chains", "movement.scatters", "ScatterND"),
    Listed("shapes", "shapes.targets", "Reshape"),
    Listed("shapes", "shapes.rebuild"),
    Listed("algebra", "simplify.algebra"),
    Listed("fusion", "fusion.activations", "Erf Tanh Div Clip HardSigmoid"),
    Listed("fusion", "fusion.attention", "Softmax"),
    Listed("fusion", "fusion.clips", "Relu Clip Minimum Maximum Where"),
    Listed("fusion", "fusion.einsums", "Einsum"),
    Listed("fusion", "fusion.normalizations", "Sqrt Rsqrt Pow Exp"),
    Listed("fusion", "layers.padding", "Pad"),
    Listed("fusion", "weights.scales"),
    Listed("fusion", "layers.siblings"),
    Listed("fusion", "layers.splits", "Split"),
    Listed("fusion", "fusion.arithmetic"),
    Listed("demand", "demand.narrowing", "Slice Gather Lookup Split Unstack Windowed"),
    Listed("convolutions", "layers.blocks", "Concat Conv"),
    Listed("convolutions", "layers.convolutions", "Conv"),
    Listed("convolutions", "linear.resizing", "Resize"),
    Listed("linear", "linear.merging", "Add Sub Conv MatMul"),
    Listed("linear", "linear.averaging", "AveragePool GlobalAveragePool ReduceMean"),
    Listed("linear", "linear.products", "MatMul"),
    Listed("layout", "layout.local.transposes", "Transpose Resize"),
    Listed("layout", "layout.local.runs", "Reshaping Transpose BlockShuffle"),
    Listed("layout", "layout.local.merged", "Transpose"),
    Listed("layout", "layout.local.rows", "Transpose"),
    Listed("layout", "layout.local.unmoved", "Transpose"),
    Listed("layout", "layout.solver.relayout", "Transpose"),
    Listed("legalizing", "legalizing"),
]

OTHER_NAMES = {
    "decided-if": ["decided-branch"],
    "short-while": ["loop-without-trips", "loop-of-one-trip"],
    "unchanged-state": ["unchanging-state"],
    "known-arguments": ["constant-argument"],
    "inline-call": ["inline-function"],
    "drop-functions": ["unused-function"],
}
"""What else `--skip` and `--only` take for some rules."""
