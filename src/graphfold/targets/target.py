"""What a consumer of models takes, as data."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.dialect import Dialect
from graphfold.targets.rates import ONNX_RUNTIME, Rate

_LONGEST_PATTERN = 6


def _always(*_: object) -> bool:
    return True


class Limit(NamedTuple):
    """A form that a consumer refuses or gets wrong."""

    name: str
    ops: str
    """The op types that can have the form, with spaces between them. Empty for all."""
    why: str
    """What the consumer does with it. It follows the consumer's name, as in "has no such op"."""
    applies: Callable[[Any], object] = _always
    """Whether a node of those ops has the form."""
    option: str = ""
    """One that may take the form out of a model, such as `--input-shape`."""
    consumer: str = ""
    """Filled in by its target."""
    is_fatal: bool = False
    """No model with the form works there, so a change that removes one is not held to the consumer's other limits."""
    is_certain: bool = True
    """False for one that only keeps new nodes on safe ground, and says nothing of those that a model has."""
    is_local: bool = True
    """False for one that asks what makes a node's inputs, and so can't be foreseen while those may change too."""

    def __str__(self) -> str:
        return f"{self.consumer} {self.why}"


class Pattern(NamedTuple):
    """Nodes that a consumer recognizes together, and only while they are spelt in its way."""

    name: str
    ops: str
    """The op types of its nodes, with spaces between them."""
    match: Callable[[Any], Collection[Node]]
    """The nodes of the instance that ends in this one, if there is any."""
    consumer: str = ""
    overwrites: str = ""
    """The op type of its nodes whose constants the consumer edits in place, so that they can't be shared."""

    @property
    def objection(self) -> str:
        return f"{self.consumer} would no longer recognize the {self.name}"

    def around(self, node: Node) -> Collection[Node]:
        """The instance that has this node. Within one, each node but the last has a single reader."""
        last: Node | None = node
        for _ in range(_LONGEST_PATTERN):
            if last is None or last.op_type not in self.ops.split():
                break
            if node in (members := self.match(last)):
                return members
            last = last.output.sole_reader
        return ()


class Traits(NamedTuple):
    """What a consumer does fast. These steer choices between forms that it takes."""

    transpose_ns_per_byte: float = 0.1
    """Other delays are weighed against this."""
    multiply_add_ns: float = 0.025
    moving_ns_per_byte: float = 0.05
    """For each byte that a node reads or writes."""
    node_ns: float = 500
    """What any node takes, however small."""
    scattering_ns_per_byte: float = 1.6
    """For a Transpose that moves the last axis and more than one."""
    rates: Sequence[Rate] = ONNX_RUNTIME
    """For the ops that are faster along some axes than along others."""
    prefers_channels_first: bool = False
    """An op that copies or broadcasts is never kept with its channels last at the price of a Transpose."""
    most_broadcast_axes: float = float("inf")
    """Above this rank it broadcasts only some patterns of axes, so none may be changed."""


class Target:
    """One consumer. It has the limits and patterns of those that it is `like`, less those that it `lifts`."""

    def __init__(
        self,
        name: str,
        limits: Iterable[Limit] = (),
        *,
        probed: str = "",
        like: Iterable[str] | str = (),
        lifts: Iterable[str] = (),
        fuses: Iterable[str] = (),
        patterns: Iterable[Pattern] = (),
        runs: Callable[[str, DType, int], bool] = _always,
        traits: Traits | None = None,
    ) -> None:
        self.name = name = name.lower()
        self.limits = [limit._replace(consumer=limit.consumer or name) for limit in limits]
        self.probed = probed
        """The release that its limits were seen in."""
        self.like = [like] if isinstance(like, str) else list(like)
        self.lifts = set(lifts)
        self.fuses = set(fuses)
        """The patterns that it recognizes by itself, and that must therefore stay as they are."""
        self.patterns = [pattern._replace(consumer=pattern.consumer or name) for pattern in patterns]
        """Those that the Rewriter keeps whole, whatever the rule."""
        self.runs = runs
        """For a format's own runtime: whether rules may bring in an op, on a type, at a version."""
        self.traits = traits
        """None for those of the first target that it is like, or else of the format's own runtime."""


class Audience:
    """All the targets that one run writes for. The last is the format's own runtime."""

    def __init__(self, targets: list[Target], named: Iterable[str], traits: Traits) -> None:
        self.named = list(named)
        """Those that the user chose. What they lack is decomposed; the others only keep new forms out."""
        self.limits = list(dict.fromkeys(limit for target in targets for limit in target.limits))
        self._runs = targets[-1].runs
        self.fuses = {pattern for target in targets for pattern in target.fuses}
        self.patterns: dict[str, dict[Pattern, None]] = {}
        """By the op types of their nodes."""
        for pattern in (pattern for target in targets for pattern in target.patterns):
            for op_type in pattern.ops.split():
                self.patterns.setdefault(op_type, {})[pattern] = None
        self.traits = traits

    def add(self, limit: Limit) -> None:
        self.limits.append(limit)
        vars(self).pop("by_op", None)

    def give_up_hopeless(self, nodes: Iterable[Node]) -> bool:
        """Stop writing for each consumer, unless it is named, that can't take these nodes. Say if there was one."""
        fatal = {op: [limit for limit in limits if limit.is_fatal] for op, limits in self.by_op.items()}
        lost, general = set[str](), fatal.get("", [])
        for node in nodes:
            for limit in fatal.get(node.op_type, []) + general:
                if limit.consumer not in lost and limit.consumer not in self.named and limit.applies(node):
                    lost.add(limit.consumer)
        if lost:
            self.limits = [limit for limit in self.limits if limit.consumer not in lost]
            for op_type, patterns in self.patterns.items():
                self.patterns[op_type] = {pattern: None for pattern in patterns if pattern.consumer not in lost}
            vars(self).pop("by_op", None)
        return bool(lost)

    @cached_property
    def by_op(self) -> Mapping[str, list[Limit]]:
        found: dict[str, list[Limit]] = {}
        for limit in self.limits:
            for op_type in limit.ops.split() or [""]:
                found.setdefault(op_type, []).append(limit)
        return found

    def supports(self, dialect: Dialect, family: type[Node], dtype: DType | None) -> bool:
        """Whether they all have the op, so that a rule can choose among spellings before it builds one."""
        op_type = dialect.native(family)
        if op_type is None or dtype is None or any(limit.applies is _always for limit in self.by_op.get(op_type, ())):
            return False
        return dialect.has(op_type) and self._runs(op_type, dtype, dialect.version)

    def refusals(self, node: Node) -> list[Limit]:
        limits = (*self.by_op.get(node.op_type, ()), *self.by_op.get("", ()))
        return [limit for limit in limits if limit.applies(node)]

    def lacks(self, node: Node) -> list[Limit]:
        """The refusals of the targets that the user chose."""
        found = self.refusals(node) if self.named else ()
        return [limit for limit in found if limit.is_certain and limit.consumer in self.named]
