"""The graph as the solver sees it: Transposes are gone, and a tensor pays for each extra layout it is needed in.

It is explored from the Transposes outward, so what is far from them costs no time.
"""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from graphfold.ir import dims
from graphfold.ir.graph import Graph, Input, Node, Sink, Value
from graphfold.ops.axes import inverse, is_identity, permute, span, without
from graphfold.ops.families.control import Conditional, Loop
from graphfold.ops.families.generating import Measure
from graphfold.ops.families.linear import BatchNorm, Conv
from graphfold.ops.families.matmul import Einsum, MatMul
from graphfold.ops.families.quantizing import Converting
from graphfold.ops.families.reshaping import Reshape, Reshaping, Transpose
from graphfold.ops.op import Op
from graphfold.passes.analysis.rehearsal import would_refuse
from graphfold.passes.analysis.sizes import Sizes
from graphfold.passes.layout.movers import borders, flattened, products
from graphfold.passes.layout.movers.charges import BARRED, NODE, Charges
from graphfold.passes.layout.movers.choices import MAX_TRANSPOSED_RANK, Choice, Layout, Mover, with_unit_axes_in_place
from graphfold.passes.layout.movers.mapped import Mapped
from graphfold.passes.layout.movers.reshapes import Regrouping
from graphfold.passes.layout.movers.scaling import scaling_for
from graphfold.rewrite.rewriter import Rewriter

NOMINAL_TRIPS = 8

# A model has few different perms, and the solver meets them over and over.
_composed = lru_cache(maxsize=1024)(permute)
_inverse = lru_cache(maxsize=1024)(inverse)


class End:
    """Where a choice meets a net."""

    __slots__ = ("_states", "choice", "layout", "net", "perm", "port")

    def __init__(self, net: Net, choice: Choice, port: int, perm: Layout) -> None:
        self.net = net
        self.choice = choice
        self.port = port
        self.perm = perm
        """The layout that it has in the graph."""
        self.layout = perm
        """The layout that it has in the best solution so far."""
        self._states: dict[Layout, Any] = {}

    def layout_in(self, state: object) -> Layout:
        return _composed(self.perm, self.choice.layout(state, self.port))

    def state_for(self, layout: Layout) -> Any:
        """A state of the choice that gives this end the layout, or at least its order of elements. Or None."""
        if layout not in self._states:
            choice, wanted = self.choice, _composed(_inverse(self.perm), layout)
            state = choice.propose(self.port, wanted)
            if state is None and self.net.long is not None:
                shape = choice.ports[self.port].value.shape or ()
                state = choice.propose(self.port, with_unit_axes_in_place(wanted, shape))
            self._states[layout] = state
        return self._states[layout]


class Net:
    """A tensor with all its transposed copies. Layouts are relative to `root`, which no Transpose writes."""

    __slots__ = ("ends", "layouts", "long", "pins", "root", "size", "users", "weight")

    def __init__(self, root: Value) -> None:
        self.root = root
        shape = root.shape or ()
        self.long = tuple([axis for axis, size in enumerate(shape) if size != 1]) if 1 in shape else None
        """The axes whose order decides that of the elements, if not all."""
        self.ends: list[End] = []
        self.pins: list[tuple[Node, Layout]] = []
        """The nodes that need it as it is."""
        self.users: dict[Layout, int] = {}
        """How many ends and pins need each copy."""
        self.layouts: dict[Layout, int] = {}
        """The same for each layout that is in use."""
        self.size = 0
        self.weight = 0

    def copies(self, layout: Layout) -> tuple[Layout, ...]:
        """What a layout needs: a node, and a pass over the elements, which it shares with those in the same order."""
        return (layout,) if self.long is None else _copies(layout, self.long)

    def changes(self, old: Layout, new: Layout) -> list[tuple[Layout, Layout]]:
        """Each copy that an end leaves for another, when it goes from one layout to the other."""
        if self.long is None:
            return [] if old == new else [(old, new)]
        return [pair for pair in zip(self.copies(old), self.copies(new), strict=True) if pair[0] != pair[1]]

    def price(self, copy: Layout) -> int:
        if self.long is None:
            return self.weight + NODE
        return self.weight if len(copy) == len(self.long) else BARRED if self.weight == BARRED else NODE

    def price_between(self, old: Layout, new: Layout) -> int:
        """What a copy in the new layout costs beside one in the old."""
        return sum(self.price(copy) for _, copy in self.changes(old, new))

    def count(self, layout: Layout, change: int) -> None:
        self.size += change
        for copy in self.copies(layout):
            self.users[copy] = self.users.get(copy, 0) + change
        self.layouts[layout] = self.layouts.get(layout, 0) + change
        if not self.layouts[layout]:
            del self.layouts[layout]


@lru_cache(maxsize=1024)
def _copies(layout: Layout, long: Layout) -> tuple[Layout, Layout]:
    """Axes of size 1 are all alike, so it takes no node to swap them."""
    units = iter(without(len(layout), long))
    node = tuple([axis if axis in long else next(units) for axis in layout])
    return node, tuple([axis for axis in layout if axis in long])


def is_relabelling(node: Node) -> bool:
    """Whether it is a Transpose that the solver may look through."""
    return isinstance(node, Transpose) and not node.is_pinned and node.x.shape is not None and node.perm is not None


def origin(value: Value) -> tuple[Value, Layout]:
    """The root of a value's net, and the value's layout."""
    layout = span(value.rank or 0)
    while isinstance(node := value.producer, Transpose) and is_relabelling(node):
        value, layout = node.x, permute(node.perm or (), layout)
    return value, layout


class Problem:
    def __init__(self, build: Rewriter) -> None:
        model = build.context.model
        self.build = build
        self.charges = Charges(Sizes(model), build.traits)
        self.nets: dict[Value, Net] = {}
        self.movers: dict[Node, Mover | None] = {}
        self._ports: dict[Value | tuple[Node, int], tuple[Choice, int]] = {}
        """By the value that is written, or by the reader and its position."""
        self._ends: dict[Choice, list[End]] = {}
        self._charged: dict[tuple[Choice, Hashable], int] = {}
        self._end_at: dict[tuple[Choice, int], End] = {}

    def net(self, value: Value) -> Net:
        root, _ = origin(value)
        if root not in self.nets:
            self.nets[root] = self._explore(root)
        return self.nets[root]

    def transposed_nets(self, nodes: Iterable[Node]) -> list[Net]:
        return list({self.net(node.x): None for node in nodes if isinstance(node, Transpose) and is_relabelling(node)})

    def ends(self, choice: Choice) -> list[End]:
        """Those whose layout matters. A small constant is simply repacked."""
        if choice not in self._ends:
            for port in choice.ports:
                if not port.value.is_small_constant:
                    self.net(port.value)
            found = (self._end_at.get((choice, port)) for port in range(len(choice.ports)))
            self._ends[choice] = [end for end in found if end is not None]
        return self._ends[choice]

    def surcharge(self, net: Net, copy: Layout) -> int:
        """For a new copy that it takes a slow Transpose to reach, unless the tensor has one already."""
        if len(copy) != net.root.rank or net.root.tensor is not None:
            return 0
        first, *others = net.layouts
        if any(self.charges.for_scattering(net.root, first, other) for other in others):
            return 0
        return max(self.charges.for_scattering(net.root, layout, copy) for layout in net.layouts)

    def extra_charge(self, choice: Choice, state: Hashable) -> int:
        """What this state costs more than the present one, besides Transposes."""
        return self._charge(choice, state) - self._charge(choice, choice.state)

    def _charge(self, choice: Choice, state: Hashable) -> int:
        if state == choice.start:
            return 0
        if (choice, state) not in self._charged:
            is_refused = self._is_refused(choice, state)
            self._charged[choice, state] = BARRED if is_refused else choice.mover.charge(choice, state, self.charges)
        return self._charged[choice, state]

    def _is_refused(self, choice: Choice, state: Hashable) -> bool:
        """One form that a target refuses would undo a whole move."""
        mover = choice.mover
        if not mover.only_builds or mover.node.op_type not in self.build.audience.by_op:
            return False

        def rebuild(build: Any) -> None:
            inputs = list(mover.node.inputs)
            for index, (value, _, reader, position) in enumerate(choice.ports):
                if reader is not None:
                    inputs[position] = _stand_in(value, choice.layout(state, index))
            mover.rebuild(build, inputs)

        present, choice.state = choice.state, state
        is_refused = would_refuse(self.build, mover.node, rebuild)
        choice.state = present
        return is_refused

    def _explore(self, root: Value) -> Net:
        net, is_grouped = Net(root), isinstance(root.producer, Converting)
        if root.tensor is None:  # A constant can be stored in any one layout.
            self._attach(net, root.producer, root, span(root.rank or 0))
        has_transpose = False
        for reader, position, layout in _readers(root):
            self._attach(net, reader, (reader, position), layout)
            has_transpose |= not is_identity(layout)
            is_grouped |= isinstance(reader, Converting) and root.tensor is None
        net.weight = self.charges.sizes.nbytes(root) * _runs_per_inference(root.producer.graph)
        can_transpose = self.build.supports(Transpose, root.dtype) and (root.rank or 0) <= MAX_TRANSPOSED_RANK
        if not has_transpose and (is_grouped or not can_transpose):
            net.weight = BARRED
        return net

    def _attach(self, net: Net, node: Node, key: Value | tuple[Node, int], layout: Layout) -> None:
        owner = node.graph.parent if isinstance(node, (Input, Sink)) else node
        if owner is not None and owner not in self.movers:
            self.add(owner, mover_for(owner, self.build))
        if key in self._ports:
            end = self._end_at[self._ports[key]] = End(net, *self._ports[key], layout)
            net.ends.append(end)
        else:
            net.pins.append((node, layout))
        net.count(layout, 1)

    def add(self, node: Node, mover: Mover | None) -> None:
        self.movers[node] = mover
        for choice in () if mover is None else mover.choices:
            for index, port in enumerate(choice.ports):
                self._ports[port.value if port.reader is None else (port.reader, port.position)] = choice, index


def _stand_in(value: Value, layout: Layout) -> Value:
    """What is known of a value in another layout."""
    other = Value(value.producer, value.index)
    other.dtype, other.shape = value.dtype, permute(value.shape or (), layout)
    other.tensor = value.tensor and value.tensor.transposed(layout)
    return other


def _readers(root: Value) -> Iterator[tuple[Node, int, Layout]]:
    """Each read of the tensor's elements, through any Transposes."""
    pending = [(root, span(root.rank or 0))]
    for value, layout in pending:
        for reader, positions in value.uses.items():
            if isinstance(reader, Transpose) and reader.x is value and is_relabelling(reader):
                pending.append((reader.output, permute(layout, reader.perm or ())))
            elif not isinstance(reader, Measure):
                yield from ((reader, position, layout) for position in positions)


def _runs_per_inference(graph: Graph) -> int:
    runs = 1
    while (owner := graph.parent) is not None:
        runs, graph = runs * (NOMINAL_TRIPS if isinstance(owner, Loop) else 1), owner.graph
    return runs


def mover_for(node: Node, build: Rewriter) -> Mover | None:
    """None for a node whose layout is fixed."""
    if not isinstance(node, Op) or node.is_pinned:
        return None
    if isinstance(node, (Conditional, Loop)):
        return None if not node.bodies else borders.Looping(node) if isinstance(node, Loop) else borders.Branching(node)
    if (axis_map := node.axis_map()) is not None:
        if isinstance(node, BatchNorm) and (scaling := scaling_for(node, build)) is not None:
            return scaling
        return Mapped(node, axis_map, build)
    if node.output.shape is None:
        return None
    if isinstance(node, MatMul):
        return products.for_product(node, build)
    if isinstance(node, Conv):
        return products.for_convolution(node, build)
    # ONNX Runtime's Einsum crashes on an empty operand with some orders of its axes.
    if isinstance(node, Einsum) and (terms := node.terms) and all(dims.at_least(x.size or 0, 1) for x in node.inputs):
        return products.Contracting(node, terms)
    if isinstance(node, Reshaping) and (source := node.x.shape) is not None and build.supports(Reshape, node.x.dtype):
        result = node.output.shape
        if 0 not in source:
            return flattened.for_reshape(node, source, result, build) or Regrouping(node, source, result, build)
    return None
