"""Names for the values of an ONNX graph: their own wherever possible, and unique among those in sight."""

from collections.abc import Iterable

from graphfold.formats.document import Namespace
from graphfold.ir.graph import ABSENT, Graph, Node, Value
from graphfold.ops.families.control import needs_copy_in_body


class Names:
    def __init__(self) -> None:
        self.of: dict[Value, str] = {ABSENT: ""}
        self.of_nodes: dict[Node, str] = {}
        self._taken = Namespace()
        self._opened: list[list[str]] = []

    def enter(self, graph: Graph) -> list[str]:
        """Name the graph's values and return the names of its outputs.

        An output whose name differs from its value's needs a copy under that name.
        """
        self._opened.append([])
        of = self.of
        for value in graph.inputs:
            of[value] = self._claim(value.name or "input")
        for value, name in zip(graph.outputs, graph.output_names, strict=True):
            if name is not None and name not in self._taken:
                of.setdefault(value, self._claim(name))
        self._name_values([value for node in graph.nodes for value in node.outputs if value not in of])
        names, returned = [], set()
        for value, name in zip(graph.outputs, graph.output_names, strict=True):
            if name is None:
                is_own = value.producer.graph is graph and not needs_copy_in_body(value)
                name = of[value] if is_own and value not in returned else self._claim(f"{of[value]}_out")
            returned.add(value)
            names.append(name)
        return names

    def leave(self) -> None:
        """A graph's names are free again for its siblings."""
        self._taken.difference_update(self._opened.pop())

    def _claim(self, wish: str) -> str:
        name = self._taken.claim(wish)
        self._opened[-1].append(name)
        return name

    def _name_values(self, values: Iterable[Value]) -> None:
        of, taken, opened, unnamed = self.of, self._taken, self._opened[-1], []
        for value in values:
            name = value.name
            if name == "" and not value.uses:
                of[value] = ""
            elif not name or name in taken:
                unnamed.append(value)
            else:
                of[value] = name
                taken.add(name)
                opened.append(name)
        for value in unnamed:
            of[value] = self._claim(value.name or value.producer.op_type.lower())
