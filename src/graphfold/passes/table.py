"""The files of rules that serve every dialect, in the order in which their rules are tried on a node."""

from importlib import import_module
from typing import NamedTuple

from graphfold.rewrite.rule import Rule


class Listed(NamedTuple):
    group: str
    """The pass, as users name it in `--skip` and `--only`."""
    module: str

    def rules(self) -> list[Rule]:
        return [rule._replace(group=self.group) for rule in import_module(f"{__package__}.{self.module}").RULES]


TABLE = [
    Listed("folding", "folding.nodes"),
    Listed("folding", "folding.regions"),
    Listed("cleanup", "simplify.cleanup"),
    Listed("control", "control.branches"),
    Listed("control", "control.failing"),
    Listed("control", "control.loops"),
    Listed("control", "control.calls"),
    Listed("casts", "simplify.casts"),
    Listed("no-ops", "simplify.no_ops"),
    Listed("chains", "movement.reshapes"),
    Listed("chains", "movement.reshape_pairs"),
    Listed("chains", "movement.slices"),
    Listed("chains", "movement.concats"),
    Listed("chains", "movement.repeats"),
    Listed("chains", "movement.splits"),
    Listed("chains", "movement.broadcasts"),
    Listed("chains", "movement.alike"),
    Listed("chains", "movement.gathers"),
    Listed("shapes", "shapes.targets"),
    Listed("shapes", "shapes.rebuild"),
    Listed("algebra", "simplify.algebra"),
    Listed("fusion", "fusion.activations"),
    Listed("fusion", "fusion.attention"),
    Listed("fusion", "fusion.clips"),
    Listed("fusion", "fusion.normalizations"),
    Listed("fusion", "layers.padding"),
    Listed("fusion", "weights.scales"),
    Listed("fusion", "layers.siblings"),
    Listed("fusion", "layers.splits"),
    Listed("fusion", "fusion.arithmetic"),
    Listed("convolutions", "layers.convolutions"),
    Listed("layout", "layout.local.transposes"),
    Listed("layout", "layout.local.runs"),
    Listed("layout", "layout.local.merged"),
    Listed("layout", "layout.local.rows"),
    Listed("layout", "layout.local.unmoved"),
    Listed("layout", "layout.solver.relayout"),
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
