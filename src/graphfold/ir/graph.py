"""Values, nodes and graphs.

Everything is a node: inputs, constants, and the sink that reads a graph's outputs. So every value
has a producer, and being an output is one more use. A nested graph reads outer values directly.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Shape, Space
from graphfold.ir.dtypes import Array, DType
from graphfold.ir.tensor import Tensor

MAX_ENTRIES = 64
"""Integer tensors up to this size are followed element by element."""
SMALL_CONSTANT_BYTES = 1024
ENTRY_TYPES = (dtypes.INT64, dtypes.INT32, dtypes.BOOL)


class Value:
    """One output of a node, and what is proved about it whenever it is computed."""

    __slots__ = ("dtype", "entries", "index", "name", "producer", "shape", "tensor", "uses")

    def __init__(self, producer: Node, index: int, name: str | None = None) -> None:
        self.producer = producer
        self.index = index
        self.name = name
        """None until a writer picks one; empty for an optional output that is not asked for."""
        self.uses: dict[Node, list[int]] = {}
        """Each reader, with the positions at which it reads this value."""
        self.dtype: DType | None = None
        self.shape: Shape | None = None
        self.tensor: Tensor | None = None
        self.entries: Shape | None = None
        """The elements of a small integer or bool tensor, flattened, as expressions."""

    def hold(self, tensor: Tensor) -> None:
        """Know it to be this tensor."""
        self.tensor, self.dtype, self.shape = tensor, tensor.dtype, tensor.shape
        is_followed = tensor.size <= MAX_ENTRIES and tensor.dtype in ENTRY_TYPES
        self.entries = tuple(map(int, tensor.array().ravel().tolist())) if is_followed else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return _all_ints(self.shape)

    @property
    def size(self) -> Dim | None:
        return None if self.shape is None else dims.product(self.shape)

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The flattened elements, if they are known integers."""
        entries = self.entries
        if entries is None and self.tensor is not None and self.tensor.dtype.is_integer:
            return tuple(self.tensor.array().ravel().tolist())
        return _all_ints(entries)

    @property
    def array(self) -> Array | None:
        return None if self.tensor is None else self.tensor.array()

    @property
    def scalar(self) -> Any:
        """The only element of a constant as a Python number, whatever its rank; otherwise None."""
        return self.tensor.array().item() if self.tensor is not None and self.tensor.size == 1 else None

    @property
    def is_small_constant(self) -> bool:
        """Small enough that a second copy of it is better than a node."""
        return self.tensor is not None and self.tensor.stored_bytes <= SMALL_CONSTANT_BYTES

    @property
    def sole_reader(self) -> Node | None:
        return next(iter(self.uses)) if len(self.uses) == 1 else None

    def made_by[N: Node](self, family: type[N], *, alone: bool = False) -> N | None:
        """Its producer if that is of this family, and with `alone`, if just one node reads it."""
        producer = self.producer
        return producer if isinstance(producer, family) and not (alone and len(self.uses) > 1) else None

    @property
    def is_output(self) -> bool:
        return self.producer.graph.sink in self.uses

    def __repr__(self) -> str:
        return f"{self.name or self.producer.op_type}: {self.dtype}{'' if self.shape is None else list(self.shape)}"


class Node:
    """An op with its native type and attributes. This base class is opaque; `ops` adds meaning."""

    pure: ClassVar[bool] = False
    """Its outputs depend on its inputs alone, and running it has no other effect."""
    feeds_back: ClassVar[bool] = False
    """Its output is read in a loop's next trip, so the edges from it close cycles."""

    graph: Graph
    domain = ""
    version = 0
    """The version of its op set, which can change what the op means."""
    name: str | None = None
    device = ""
    source: Any = None
    """What a format read it from, for the fields that the IR has no place for."""
    copy_of: Node | None = None
    """The node that it was made from, for reports."""
    edited = False
    """Its attributes may differ from those of `source`."""
    keep = False
    """The user or the file exempts it from every rewrite."""
    bodies: tuple[Graph, ...] = ()
    controls: tuple[Node, ...] = ()
    """Nodes that must run first."""
    dependents: Mapping[Node, None] = {}
    """Nodes that have this one among their `controls`."""
    order = 0
    """Never less than the order of a node that it depends on."""
    alive = False

    def __init__(self, op_type: str, inputs: list[Value], outputs: int, attrs: Mapping[str, Any]) -> None:
        self.op_type = op_type
        self.inputs = inputs
        self.outputs = [Value(self, 0)] if outputs == 1 else [Value(self, index) for index in range(outputs)]
        if outputs:
            self.output = self.outputs[0]
        self.attrs = attrs
        """Numbers, strings, tuples of them, dtypes, tensors, graphs, or a format's own objects."""

    @property
    def label(self) -> str:
        """What to call it in a message."""
        return self.name or next((value.name for value in self.outputs if value.name), self.op_type)

    @property
    def is_used(self) -> bool:
        for value in self.outputs:
            if value.uses:
                return True
        return bool(self.dependents)

    @property
    def is_pinned(self) -> bool:
        """Something other than its values holds it in its place."""
        return self.keep or bool(self.controls or self.dependents)

    def either_order(self) -> list[tuple[Value, Value]]:
        """Both pairings of its inputs, if there are two."""
        return [(self.inputs[0], self.inputs[1]), (self.inputs[1], self.inputs[0])] if len(self.inputs) == 2 else []

    def split_constant(self) -> tuple[Value, Value] | None:
        """Of two inputs, the one that varies and the one that is constant."""
        return next(((x, k) for x, k in self.either_order() if x.tensor is None and k.tensor is not None), None)

    def operand(self, index: int) -> Value | None:
        """An optional input."""
        value = self.inputs[index] if index < len(self.inputs) else ABSENT
        return None if value is ABSENT else value

    def set_input(self, index: int, value: Value) -> None:
        old = self.inputs[index]
        if old is not ABSENT:
            old.uses[self].remove(index)
            if not old.uses[self]:
                del old.uses[self]
        self.inputs[index] = value
        if value is not ABSENT:
            value.uses.setdefault(self, []).append(index)

    def set_inputs(self, inputs: Sequence[Value]) -> None:
        for value in self.inputs:
            value.uses.pop(self, None)
        self.inputs = list(inputs)
        self._register_uses()

    def set_controls(self, controls: Iterable[Node]) -> None:
        for control in self.controls:
            vars(control)["dependents"].pop(self, None)
        self.controls = tuple(dict.fromkeys(controls))
        for control in self.controls:
            vars(control).setdefault("dependents", {})[self] = None

    def set_bodies(self, bodies: Iterable[Graph]) -> None:
        self.bodies = tuple(bodies)
        for body in self.bodies:
            body.parent = self

    def _register_uses(self) -> None:
        for index, value in enumerate(self.inputs):
            if self in value.uses:
                value.uses[self].append(index)
            elif value is not ABSENT:
                value.uses[self] = [index]

    def __repr__(self) -> str:
        return f"{self.op_type}({self.label})"


class Input(Node):
    """A value that the caller, or the node that owns the graph, supplies."""

    default: Tensor | None = None
    """Used when the caller supplies nothing, so not a constant."""


class Constant(Node):
    """A known tensor, however the format stores it."""

    pure = True

    @property
    def tensor(self) -> Tensor:
        tensor = self.outputs[0].tensor
        assert tensor is not None
        return tensor

    @tensor.setter
    def tensor(self, tensor: Tensor) -> None:
        self.outputs[0].hold(tensor)

    def copy(self) -> Constant:
        """A constant of the same content, in no graph yet."""
        twin = Constant(self.op_type, [], 1, self.attrs)
        own, value = self.outputs[0], twin.outputs[0]
        value.tensor, value.dtype, value.shape, value.entries = own.tensor, own.dtype, own.shape, own.entries
        return twin


class Sink(Node):
    """Reads a graph's outputs. Its controls are the nodes that must run for their effects."""


class Graph:
    """Nodes in no particular order; `ir.order` sorts them."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.nodes: dict[Node, None] = {}
        self.inputs: list[Value] = []
        """The inputs that stay even if nothing reads them."""
        self.output_names: list[str | None] = []
        """One for each output. A writer makes each output carry its name; None leaves it free."""
        self.parent: Node | None = None
        self.source: Any = None
        self.sink = Sink("Sink", [], 0, {})
        self.sink.graph, self.sink.alive = self, True

    @property
    def outputs(self) -> list[Value]:
        return self.sink.inputs

    def add(self, node: Node) -> None:
        node.graph, node.alive = self, True
        self.nodes[node] = None
        node._register_uses()

    def remove(self, node: Node) -> None:
        """Unlink the node. It still lists its inputs, for reports and deferred tensors."""
        node.alive = False
        self.nodes.pop(node, None)
        for value in node.inputs:
            value.uses.pop(node, None)
        if node.controls:
            node.set_controls(())

    def walk(self) -> Iterator[Node]:
        """Every node, each after those of its bodies."""
        for node in self.nodes:
            for body in node.bodies:
                yield from body.walk()
            yield node

    def nested(self) -> Iterator[Graph]:
        """This graph and every graph inside it."""
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.nested()

    def encloses(self, other: Graph) -> bool:
        """Whether `other` can read this graph's values."""
        while other is not self and other.parent is not None:
            other = other.parent.graph
        return other is self


class Model:
    """A main graph and the functions that it may call."""

    def __init__(self, graph: Graph, space: Space) -> None:
        self.graph = graph
        self.space = space
        self.functions: dict[Any, Graph] = {}
        """By the key that the format calls them with."""
        self.source: Any = None
        self.nbytes = 0
        """The size of its files."""
        self.relaid: dict[str, Sequence[int]] = {}
        """For each input or output that the user has given another layout: its old axes in their new order."""
        self.sliced: dict[str, Mapping[int, slice | int]] = {}
        """For each output of which the user wants a part: what is taken of those of its old axes that are cut."""
        self.freed: dict[str | None, int] = {}
        """For each input or output that has a batch which the user has made dynamic: its axis, once sliced."""
        self.old_names: dict[str, str] = {}
        """What the file and the three above call an input or output that the user has renamed."""
        self.is_edited = False
        """Until it is, a writer gives back the message that was read."""

    @property
    def graphs(self) -> list[Graph]:
        return [self.graph, *self.functions.values()]

    def redeclared[T](self, name: str, sizes: Sequence[T], unknown: T) -> list[T]:
        """What is left of the sizes that the file declares for an input or output, after the user's changes."""
        name = self.old_names.get(name, name)
        taken, perm = self.sliced.get(name, {}), self.relaid.get(name, ())
        kept = [unknown if a in taken else size for a, size in enumerate(sizes) if not isinstance(taken.get(a), int)]
        kept = [unknown if axis == self.freed.get(name) else size for axis, size in enumerate(kept)]
        return [kept[axis] for axis in perm] if len(perm) == len(kept) else kept


ABSENT = Value(Node("Absent", [], 0, {}), 0, "")
"""Stands for an optional input that is left out."""
ABSENT.producer.graph = Graph()


def _all_ints(items: Shape | None) -> tuple[int, ...] | None:
    if items is None:
        return None
    for item in items:
        if type(item) is not int:
            return None
    return items  # type: ignore[return-value]
