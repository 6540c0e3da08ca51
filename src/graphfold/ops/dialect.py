"""What a format's ops are called, and how new ones are made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from graphfold.ir.dtypes import Array, DType
from graphfold.ir.graph import Node

type Evaluator = Callable[[Sequence[Node]], Sequence[Sequence[Array | None] | str]]
"""Runs nodes with constant inputs in a format's own runtime: each one's outputs, or why not."""


class Capped(str):
    """A reason why not, where it is a cap on the cost."""


class Dialect:
    name: ClassVar[str]
    constant_op: ClassVar[str]
    input_op: ClassVar[str] = "Input"
    index_dtype: ClassVar[DType]
    """The type of the shapes and axes that graphfold writes."""
    table: ClassVar[Mapping[str, type[Node]]]
    """The standard ops. Where several are of one family, the first is the one that is built."""
    runs_every_node: ClassVar[bool]
    """Every node of the main graph runs on every input, so what one requires holds throughout."""
    names_nodes: ClassVar[bool] = False
    """A tensor is named after its node, so only a first output can be given any name."""
    flushes_subnormals: ClassVar[bool] = False
    """Its arithmetic reads and writes a subnormal float as zero."""
    has_data_formats: ClassVar[bool] = False
    """Its convolutions, pools and batch norms each say where their channels are."""
    matmul_takes_any_rank: ClassVar[bool] = False

    def __init__(self, version: int) -> None:
        self.version = version
        self.custom: dict[tuple[str, str], type[Node]] = {}
        """Ops that the user has described, by domain and type."""
        self._natives: dict[type[Node], str | None] = {}

    def classify(self, op_type: str, domain: str = "") -> type[Node]:
        """The class for a node from a file: plain `Node` for an op that is not known."""
        if self.custom and (domain, op_type) in self.custom:
            return self.custom[domain, op_type]
        return Node if domain else self.table.get(op_type, Node)

    def native(self, family: type[Node]) -> str | None:
        """The op that new nodes of this family are."""
        if family not in self._natives:
            members = (op_type for op_type, kind in self.table.items() if issubclass(kind, family))
            self._natives[family] = next(members, None)
        return self._natives[family]

    def has(self, op_type: str) -> bool:
        """Whether an op of the table exists at this version."""
        return True

    def flaw(self, node: Node) -> str | None:
        """Why the format's own rules do not allow this node, at this version."""
        return None

    def complete(self, node: Node) -> None:
        """Fill in the attributes of a new node that follow from its inputs and inferred outputs."""

    def tensor_name(self, name: str) -> str:
        """A tensor's name as a user may spell it, in the form that `Value.name` has."""
        return name

    def signature(self, node: Node) -> Mapping[str, Any]:
        """The attributes that decide what a node computes."""
        return node.attrs
