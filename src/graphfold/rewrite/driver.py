"""Applies rules until none fires.

A round sweeps over every node once; a change then queues only its neighbours. Each phase brings its rules in
with a round of their own. The run ends when every rule has seen the graph as it stands, so a second run has
nothing to do either.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphfold.errors import RuleCycleError
from graphfold.ir import order
from graphfold.ir.graph import Graph, Node, Value
from graphfold.rewrite.context import Context
from graphfold.rewrite.index import RuleIndex, Shelf
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import LimitReached, Rewriter, is_removable
from graphfold.rewrite.rule import Rule

DEAD_CODE = "dead-code"
_CHANGES_PER_NODE = 50
_MAX_ROUNDS = 100
_PROGRESS_EVERY = 2048


def run(context: Context, shelves: Sequence[Shelf]) -> None:
    """Optimize the main graph, then each function that is still there."""
    model, index = context.model, RuleIndex(shelves)
    orders = {graph: graph.nodes.copy() for outermost in model.graphs for graph in outermost.nested()}
    try:
        with np.errstate(all="ignore"):
            while True:
                _Driver(model.graph, context, index).run()
                before = len(context.journal.changes)
                for key in list(model.functions):
                    if key in model.functions:
                        _Driver(model.functions[key], context, index).run()
                if len(context.journal.changes) == before:  # Otherwise one may now be worth inlining.
                    break
    except LimitReached:
        pass
    if not model.is_edited:  # A change that was undone has moved its nodes to the end.
        for graph, nodes in orders.items():
            graph.nodes = nodes


class _Driver:
    def __init__(self, graph: Graph, context: Context, index: RuleIndex) -> None:
        self.rw = Rewriter(graph, context, is_checked=True)
        self.context = context
        self.changes = context.journal.changes
        self.index = index
        self.joined = 0
        """The phases so far, whose rules are tried on a node near a change."""
        self.seen_at: dict[Phase | str, int] = {}
        """How many changes there had been when each phase or graph rule last began to look at the whole graph."""
        self.visits = self.rounds = self.inferred_at = 0
        self.cap = self.capped_at = 0

    def run(self) -> None:
        rw, context = self.rw, self.context
        self._remove_unreachable()
        self._infer()
        if context.audience.named and rw.graph not in context.journal.surveyed:
            context.journal.surveyed.add(rw.graph)
            context.journal.lacked |= {node: found for node in rw.graph.walk() if (found := rw.audience.lacks(node))}
        self.cap = len(self.changes) + 1000 + _CHANGES_PER_NODE * sum(len(g.nodes) for g in context.model.graphs)
        self.cap += _CHANGES_PER_NODE * len(rw.nodes())
        self.index.notice(rw.nodes())
        for node in reversed(rw.nodes()):
            if node.alive and (rules := self.index.of_node(node, Phase.PRUNE.value)):
                self._visit(node, rules)
        self._join(Phase.PRUNE | Phase.SIMPLIFY)
        if rw.graph is context.model.graph and context.audience.give_up_hopeless(rw.graph.walk()):
            self.seen_at.clear()
            for node, _ in context.journal.declined:  # What they refused gets its turn before the next phase hides it.
                rw.revisit(node, infer=False)
            self._drain()
        self._join(Phase.FINISH)
        self._settle()
        self._join(Phase.LEGALIZE)
        self._settle()

    def _join(self, phases: Phase) -> None:
        self.joined |= phases.value
        self._round(phases)

    def _settle(self) -> None:
        while True:
            self._settle_budget()
            if not (due := sum(each for each in Phase(self.joined) if self.seen_at.get(each) != len(self.changes))):
                return
            self._round(Phase(due))
            self.rounds += 1

    def _infer(self) -> None:
        """Also after changes, since the graph as it now stands may prove more, as it would to a second run."""
        graph, model = self.rw.graph, self.context.model
        always_runs = self.context.dialect.runs_every_node and graph is model.graph
        if self.context.inference.infer_graph(graph, always_runs=always_runs) or model.space.is_outdated:
            self.seen_at.clear()
        if model.space.is_outdated:
            self.context.inference.infer_graph(graph, always_runs=always_runs)
            model.space.is_outdated = False
        self.inferred_at = len(self.changes)

    def _settle_budget(self) -> None:
        """Grant what is asked, and then what that leads to, without a round in between."""
        while granted := self.context.budget.settle():
            self.seen_at.clear()
            for node in granted:
                self.rw.revisit(node, infer=False)
            self._drain()
        self._catch_up()

    def _round(self, phases: Phase) -> None:
        """Try the rules of these phases on every node, and then the graph rules."""
        rw = self.rw
        rw.worklist.clear()
        self.seen_at |= dict.fromkeys(phases, len(self.changes))
        self.index.notice(rw.nodes())
        self._drain(rw.nodes(), phases.value)
        for rule in self.index.of_graph(self.joined):
            if self.seen_at.get(rule.name) != len(self.changes):
                self.seen_at[rule.name] = len(self.changes)
                rw.rule, rw.site = rule.name, rw.graph.sink
                rule.function(rw)
                rw.commit()
                self._drain()
        self._catch_up()

    def _catch_up(self) -> None:
        if len(self.changes) != self.inferred_at:
            self._remove_unreachable()
            self._check_for_cycle()
            self._infer()

    def _drain(self, sweep: Sequence[Node] = (), phases: int = 0) -> None:
        worklist, on_progress = self.rw.worklist, self.context.on_progress
        stale, rules_of = self.rw.stale, self.index.of_node
        for node, is_near_change in worklist.drain(sweep):
            if node.alive:
                if node in stale:
                    self._refresh(node)
                if found := rules_of(node, self.joined if is_near_change else phases):
                    self._visit(node, found)
            self.visits += 1
            if not self.visits % _PROGRESS_EVERY:
                self._check_for_cycle()
                if on_progress is not None:
                    on_progress(self.visits, len(worklist))

    def _refresh(self, node: Node) -> None:
        self.rw.stale.remove(node)
        if self.context.inference.update(node):
            for value in node.outputs:
                for reader in value.uses:
                    self.rw.revisit(reader)

    def _visit(self, node: Node, rules: Sequence[Rule]) -> None:
        rw = self.rw
        for rule in () if node.keep else rules:
            rw.rule, rw.site = rule.name, node
            result = rule.function(node, rw)
            if result is not None:
                rw.replace_outputs(node, [result] if isinstance(result, Value) else result)
            if (rw.is_editing and rw.commit()) or not node.alive:
                return

    def _remove_unreachable(self) -> None:
        """Counting readers finds most dead nodes as they die, but not a loop that reads only itself."""
        rw = self.rw
        nodes = list(rw.graph.walk())
        kept = [node for node in nodes if node.keep]
        for node in kept:  # The list grows: a kept node holds the nodes that own its graph.
            if node.graph.parent is not None:
                kept.append(node.graph.parent)
        needed = order.needed([rw.graph.sink, *kept, *(value.producer for value in rw.graph.inputs)])
        rw.rule, rw.site = DEAD_CODE, rw.graph.sink
        rw.remove(node for node in reversed(nodes) if node.alive and node not in needed and is_removable(node))
        rw.commit()

    def _check_for_cycle(self) -> None:
        if len(self.changes) > self.cap:  # Copies of a body, as of an unrolled loop, bring work of their own.
            copies = (node for change in self.changes[self.capped_at :] for node in change.added if not node.edited)
            self.cap += _CHANGES_PER_NODE * sum(node.source is not None for node in copies)
            self.capped_at = len(self.changes)
        if len(self.changes) > self.cap or self.rounds > _MAX_ROUNDS:
            busiest = Counter(change.rule for change in self.changes[-200:]).most_common(4)
            raise RuleCycleError(f"these rules keep undoing each other: {', '.join(name for name, _ in busiest)}")
