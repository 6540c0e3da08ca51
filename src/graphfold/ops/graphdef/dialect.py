"""The table of TensorFlow ops."""

from collections.abc import Mapping
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.graph import Constant, Node
from graphfold.ops.dialect import Dialect
from graphfold.ops.graphdef import flow, functional, table


class GraphDefDialect(Dialect):
    name = "graphdef"
    constant_op = "Const"
    input_op = "Placeholder"
    index_dtype = dtypes.INT32
    runs_every_node = False
    names_nodes = True
    has_data_formats = True
    flushes_subnormals = True
    table = {**table.TABLE, **flow.TABLE, **functional.TABLE}

    def complete(self, node: Node) -> None:
        if not isinstance(node, Constant):
            table.complete(node)

    def signature(self, node: Node) -> Mapping[str, Any]:
        return table.signature(node)

    def tensor_name(self, name: str) -> str:
        return name.removesuffix(":0")
