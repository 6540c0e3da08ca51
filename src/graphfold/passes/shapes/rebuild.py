"""Plans all shape arithmetic anew from the values that it must give, and keeps the plan if it is shorter.

Deciding one value at a time would miss most of the gain: a computation that many values share goes
only when the last of them stops reading it.
"""

from collections import Counter
from collections.abc import Iterator

from graphfold.ir.graph import ABSENT, Node, Value
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.reshaping import Reshape, Transpose
from graphfold.ops.op import Op
from graphfold.passes.shapes.recipes import Cookbook, Form, Recipe, form_of
from graphfold.passes.shapes.targets import equal_targets
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import graph_rule

_MAX_DEPTH = 12
_EXISTING_TRIED = 2
_MAX_REPEATS = 3


class _Applied(Counter[tuple[int, ...]]):
    """How often a plan has been applied, by the counts of nodes that led to it."""


@graph_rule
def shape_arithmetic(rw: Rewriter) -> None:
    """Each computed shape comes from the fewest nodes that give its symbolic value, shared by all."""
    nodes = rw.nodes()
    arithmetic = {node: None for node in nodes if _is_arithmetic(node)}
    if not arithmetic:
        return
    readers = {reader: None for node in arithmetic for value in node.outputs for reader in value.uses}
    plan = _Plan(rw, nodes, arithmetic, [reader for reader in readers if reader not in arithmetic])
    # The gates that new nodes need can eat up a gain, which then shows as the same counts again and again.
    applied, counts = rw.state(_Applied), (plan.count, len(arithmetic), len(nodes))
    if plan.count < len(arithmetic) + len(plan.only_measured) and applied[counts] < _MAX_REPEATS:
        applied[counts] += 1
        plan.apply()


def _is_arithmetic(node: Node) -> bool:
    if not node.outputs or node.outputs[0].entries is None or not isinstance(node, Op) or not node.pure or node.bodies:
        return False
    if not node.foldable or node.controls or node.forwarded(0) is not None:
        return False
    if node.outputs[0].tensor is not None or node.dependents or any(value.entries is None for value in node.outputs):
        return False
    return isinstance(node, Measure) or all(value.entries is not None or value is ABSENT for value in node.inputs)


class _Plan(Cookbook):
    def __init__(self, rw: Rewriter, nodes: list[Node], arithmetic: dict[Node, None], roots: list[Node]) -> None:
        super().__init__(rw)
        self.arithmetic = arithmetic
        self.count = 0
        self.only_measured = self._find_sources(nodes)
        self.existing: dict[Form, list[Value]] = {}
        self.recipes: dict[Value, Recipe] = {}
        """For each value that is needed; under the result of a Reshape, for its target."""
        self._kept: set[Node] = set()
        self._wanted: list[Value] = []
        for value in (value for node in arithmetic for value in node.outputs):
            if (form := form_of(value)) is not None:
                self.existing.setdefault(form, []).append(value)
        roots.sort(key=lambda node: node.order)
        choices = {node: self._target_forms(node) for node in roots if isinstance(node, Reshape)}
        self._popularity = Counter(form for forms in choices.values() for form in forms)
        for node in roots:
            has_target = isinstance(node, Reshape) and self._plan_target(node, choices[node])
            self._wanted += node.inputs[:1] if has_target else node.inputs
            while self._wanted:
                self._plan_value(self._wanted.pop())

    def _find_sources(self, nodes: list[Node]) -> set[Node]:
        """Offers the tensors that are needed for their elements, and returns the nodes that are not."""
        only_measured: set[Node] = set()
        for node in reversed(nodes):
            if node.pure and node.inputs and node not in self.arithmetic and not node.dependents:
                readers = (reader for value in node.outputs for reader in value.uses)
                if all(r in only_measured or (isinstance(r, Measure) and r in self.arithmetic) for r in readers):
                    only_measured.add(node)
        # A new reader would keep a Transpose, or a value in the middle of a pattern, from going.
        tensors = [
            value
            for node in nodes
            if node not in only_measured and node not in self.arithmetic and not isinstance(node, Transpose)
            for value in node.outputs
            if value.uses and value.shape and value.static_shape is None
        ]
        for tensor in tensors:
            self.add_source(tensor)
        return only_measured

    def _target_forms(self, node: Reshape) -> list[Form]:
        given, shape = form_of(node.inputs[1]), node.output.shape
        if given is None or shape is None or node.inputs[1].producer not in self.arithmetic:
            return []
        targets = equal_targets(node.x.shape, shape, zero_copies=node.zero_copies, nonzero=list(node.nonzero_sizes()))
        return list(dict.fromkeys([given, *map(given.vector, targets)]))

    def _plan_target(self, node: Reshape, forms: list[Form]) -> bool:
        self.move_to(node, node.order)
        recipes = list(filter(None, map(self.at_no_cost, forms))) or list(filter(None, map(self.find, forms)))
        if not recipes:
            return False
        recipe = min(recipes, key=lambda way: way.cost / max(self._popularity[way.form], 1))  # type: ignore[index]
        self.recipes[node.output] = self.choose(recipe, node.output)
        return True

    def _plan_value(self, value: Value) -> None:
        if value.producer not in self.arithmetic or value in self.recipes:
            return
        self.move_to(value.producer, min(reader.order for reader in value.uses))
        if value.producer not in self._kept:
            form = form_of(value)
            recipe = (form and self.find(form)) or self._as_it_is(value, _MAX_DEPTH)
            self.recipes[value] = self.choose(recipe, value)

    def note_chosen(self, recipe: Recipe) -> None:
        if recipe.existing is None:
            self.count += recipe.nodes
        else:
            self._keep(recipe.existing.producer)

    def _keep(self, node: Node) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            if node not in self._kept:
                self._kept.add(node)
                self.count += 1
                self._wanted += node.inputs
                pending += [value.producer for value in node.inputs if value.producer in self.only_measured]

    def ways(self, form: Form, depth: int) -> Iterator[Recipe | None]:
        yield from super().ways(form, depth)
        for value in self.existing.get(form, ())[:_EXISTING_TRIED]:
            if self.is_at_hand(value) and value not in self.recipes:
                yield self._as_it_is(value, depth)

    def _as_it_is(self, value: Value, depth: int) -> Recipe:
        """Keeps the node. Its parts only estimate what its inputs will cost."""
        node, parts, nodes = value.producer, [], 1
        for operand in node.inputs if depth < _MAX_DEPTH else ():
            form = form_of(operand) if operand.producer in self.arithmetic else None
            if form is not None and (part := self.find(form, depth)) is not None:
                parts.append(part)
            elif form is not None or operand.producer in self.only_measured:
                nodes += 3
        recipe = Recipe(form_of(value), lambda *_: value, parts, nodes=nodes)
        recipe.existing, recipe.ready = value, node.order
        return recipe

    def apply(self) -> None:
        rw, built = self.rw, dict[Recipe, Value]()

        def build(recipe: Recipe) -> Value:
            if recipe not in built:
                built[recipe] = recipe.existing or recipe.build(*map(build, recipe.parts))
            return built[recipe]

        for value, recipe in self.recipes.items():
            rw.site = value.producer
            build(recipe)
        for value, recipe in self.recipes.items():
            rw.site = node = value.producer
            if node in self.arithmetic:
                rw.replace(value, built[recipe])
            elif isinstance(node, Reshape) and built[recipe] is not node.inputs[1]:
                rw.replace(value, rw.with_data(node, node.x, target=built[recipe]))


RULES = [shape_arithmetic]
