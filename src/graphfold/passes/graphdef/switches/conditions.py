"""Under which conditions each value of a graph is live, and after which effects it comes.

Both are a set of tokens, held as the bits of an integer. A token is one of:

- a side of a predicate, which the outputs of a Switch add;
- a trip of a loop, which the Merge nodes of its header add;
- "this node has run", for a node with an effect, and for one whose liveness has no simpler account.

A node has the tokens of all its inputs and controls, and a Merge those that all of its inputs share.
So two values with the same tokens in the same frame are live together, and one can stand for the other.
Tokens are worked out on demand and forgotten downstream of an edit, which in a pass over the graph
in order costs about one visit of each node.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, reduce
from operator import and_, or_
from typing import NamedTuple

from graphfold.ir.graph import Graph, Input, Node, Value
from graphfold.ops.families.elementwise import Identity, Not
from graphfold.ops.graphdef.flow import ControlTrigger, Enter, Exit, Flow, LoopCond, Merge, Switch, has_effect
from graphfold.ops.graphdef.functional import runs_functions
from graphfold.ops.graphdef.signatures import is_reference

Tokens = int
type Edge = Value | Node
"""A value that is read, or a node that is waited for."""


class Frame:
    """One loop, or with no parent everything outside of loops."""

    def __init__(self, parent: Frame | None = None, entry: Enter | None = None) -> None:
        self.parent = parent
        self.entry = entry
        """Any Enter that has led into it, as a pattern for others."""
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.tokens = 0
        """Those that mean something only within one trip."""
        self.anchor: Node | None = None


class Facts(NamedTuple):
    tokens: Tokens
    """What holds once the node has run."""
    frame: Frame
    """Where its outputs are."""
    own: Tokens = 0
    """The token that only a path through this very node gives, if it has one."""
    sides: tuple[Tokens, ...] = ()
    """For a Switch or a call, what each output adds."""
    hidden: Tokens = 0
    """What a control edge from it gives and its outputs do not."""


class Conditions:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.root = Frame()
        self.branches = 0
        """The tokens that stand for a side of a predicate or a trip of a loop."""
        self.doubtful = 0
        """The tokens of nodes that may be dead for a reason that no other token states."""
        self._facts: dict[Node, Facts] = {}
        self._tokens: dict[Hashable, Tokens] = {}
        self._frames: dict[str, Frame] = {}
        self._all_sides: dict[Tokens, Tokens] = {}
        self._nothing = Facts(0, self.root)

    def facts(self, node: Node) -> Facts:
        known = self._facts
        pending = [node]
        while node not in known:
            current = pending[-1]
            missing = [before for before in _sources(current) if before not in known]
            if missing:
                pending += missing
            elif pending.pop() not in known:
                known[current] = self._derive(current)
        return known[node]

    def of(self, edge: Edge) -> Tokens:
        if isinstance(edge, Node):
            return self.facts(edge).tokens
        facts = self.facts(edge.producer)
        return facts.tokens & ~facts.hidden | facts.sides[edge.index] if facts.sides else facts.tokens

    def of_all(self, edges: Iterable[Edge]) -> Tokens:
        tokens = 0
        for edge in edges:
            more = self.of(edge)
            tokens = tokens | more if tokens and more else tokens or more  # Sharing the integer saves memory.
        return tokens

    def brought_by(self, edge: Edge) -> Tokens:
        """The tokens that start at this edge, so that nothing upstream can make up for it."""
        facts = self.facts(source(edge))
        if isinstance(edge, Node) or not facts.sides:
            return facts.own
        return facts.own & ~facts.hidden | facts.sides[edge.index] & ~facts.tokens

    def implied(self, node: Node, edges: Iterable[Edge]) -> Tokens:
        """What these edges of the node give to all of it. A call's inputs each reach only a part of its function."""
        return self.of_all((edge for edge in edges if isinstance(edge, Node)) if runs_functions(node) else edges)

    def before(self, node: Node) -> Tokens:
        """What holds when a node other than a Merge starts."""
        return self.of_all(edges_of(node))

    def frame(self, edge: Edge) -> Frame:
        return self.facts(source(edge)).frame

    def inner_frame(self, edges: Iterable[Edge]) -> Frame:
        return max(map(self.frame, edges), key=lambda frame: frame.depth, default=self.root)

    def forget(self, nodes: Iterable[Node]) -> None:
        """These nodes' tokens may have changed."""
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if self._facts.pop(node, None) is not None and not node.feeds_back:
                pending += successors(node)

    def forget_all(self) -> None:
        self._facts.clear()

    def taken(self, switch: Switch) -> int | None:
        """The live output of a Switch whose predicate is constant, or was decided by an enclosing one."""
        if switch.taken is not None:
            return switch.taken
        facts = self.facts(switch)
        return next((index for index, side in enumerate(facts.sides) if side & facts.tokens), None)

    @cached_property
    def after_effects(self) -> set[Node]:
        """The nodes that an effect may lead to, in this or a later trip."""
        pending = [node for node in self.graph.nodes if is_effect(node) or isinstance(node, ControlTrigger)]
        found = set(pending)
        for node in pending:
            for reader in successors(node):
                if reader not in found:
                    found.add(reader)
                    pending.append(reader)
        return found

    def _derive(self, node: Node) -> Facts:
        edges = edges_of(node)
        if isinstance(node, Input) and not node.inputs:  # What is fed takes its place, controls and all.
            return self._nothing
        if isinstance(node, Merge):
            return self._merge(node)
        tokens, frame = self.of_all(edges), self.frame(edges[0]) if edges else self.root
        stands_alone = is_effect(node)
        if isinstance(node, (Input, ControlTrigger)):  # It may be live although what it waits for is not.
            tokens, stands_alone = 0, bool(tokens)
        elif runs_functions(node):
            # TensorFlow may inline it. A result then waits for the call's controls, but not for every input.
            certain = self.of_all(node.controls) | tokens & (self.branches | self.doubtful)
            tokens, stands_alone = certain, stands_alone or certain != tokens
        elif isinstance(node, Enter):
            frame = self._frames.get(node.frame_name) or self._frames.setdefault(node.frame_name, Frame(frame, node))
            stands_alone |= not node.is_constant
        elif isinstance(node, Exit):
            switch = node.x.producer
            is_regular = isinstance(switch, Switch) and switch.is_in_loop_header and not node.controls
            stands_alone |= not is_regular or node in self.after_effects
            tokens, frame = tokens & ~frame.tokens, frame.parent or frame
        facts = self._with_own(node, tokens, frame) if stands_alone else Facts(tokens, frame)
        if facts.own and runs_functions(node):
            # Inlined, it runs only the effects that the edges in use lead back to.
            sides = tuple(self._token(value, frame, is_branch=False) for value in node.outputs)
            return facts._replace(sides=sides, hidden=facts.own)
        return facts._replace(sides=self._sides(node)) if isinstance(node, Switch) else facts

    def _merge(self, node: Merge) -> Facts:
        forward = [value for value in node.inputs if not value.producer.feeds_back]
        if not forward:
            return self._with_own(node, 0, self.root)
        frame, each = self.frame(forward[0]), [self.of(value) for value in forward]
        tokens = reduce(and_, each)
        if len(forward) < len(node.inputs):
            trip = self._token(frame, frame, is_branch=True)
            tokens = tokens & ~self.facts(forward[0].producer).own | trip
            is_simple = len(forward) == 1 and not self._carries_effects(node)
        else:
            rest = reduce(or_, each) & ~tokens
            is_simple = len(each) == 1 or all(self._all_sides.get(own & ~tokens) == rest for own in each)
        if is_simple and not self.of_all(node.controls) and not is_effect(node):
            return Facts(tokens, frame)
        return self._with_own(node, tokens, frame)

    def _carries_effects(self, merge: Merge) -> bool:
        return any(value.producer.feeds_back and value.producer in self.after_effects for value in merge.inputs)

    def _sides(self, node: Switch) -> tuple[Tokens, ...]:
        predicate, is_negated = deciding(node.predicate)
        count, frame = len(node.outputs), self.frame(predicate)
        sides = [self._token((predicate, node.op_type == "_SwitchN", count, i), frame, True) for i in range(count)]
        self._all_sides.update(dict.fromkeys(sides, reduce(or_, sides)))
        if is_negated:
            sides.reverse()
        if node.taken is not None and not node.is_in_loop_header:
            sides[node.taken] = 0
        return tuple(sides)

    def _with_own(self, node: Node, tokens: Tokens, frame: Frame) -> Facts:
        own = self._token(node, frame, is_branch=False)
        if isinstance(node, (Flow, Input)):
            self.doubtful |= own
        return Facts(tokens | own, frame, own)

    def _token(self, key: Hashable, frame: Frame, is_branch: bool) -> Tokens:
        token = self._tokens.get(key)
        if token is None:
            token = self._tokens[key] = 1 << len(self._tokens)
            if frame is not self.root:
                frame.tokens |= token
            if is_branch:
                self.branches |= token
        return token


def source(edge: Edge) -> Node:
    return edge if isinstance(edge, Node) else edge.producer


def edges_of(node: Node) -> list[Edge]:
    return [*node.inputs, *node.controls]


def successors(node: Node) -> Iterator[Node]:
    for value in node.outputs:
        yield from value.uses
    yield from node.dependents


def is_effect(node: Node) -> bool:
    """A Switch that takes the value of a variable reads it at that moment, like any other node."""
    if isinstance(node, Flow):
        return not node.op_type.startswith("Ref") and any(map(is_reference, node.inputs))
    return has_effect(node)


def _sources(node: Node) -> list[Node]:
    sources = [value.producer for value in node.inputs]
    if isinstance(node, Merge):
        sources = [before for before in sources if not before.feeds_back]
    return [*sources, *node.controls]


def deciding(predicate: Value) -> tuple[Value, bool]:
    """The value that a predicate is a copy of, and whether it is its negation."""
    is_negated = False
    while True:
        node = predicate.producer
        is_copy = isinstance(node, (Identity, Switch)) or (isinstance(node, Enter) and node.is_constant)
        if isinstance(node, LoopCond) or not (is_copy or isinstance(node, Not)) or is_effect(node):
            return predicate, is_negated
        predicate, is_negated = node.inputs[0], is_negated != isinstance(node, Not)
