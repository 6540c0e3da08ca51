"""Adds the nodes that make and restore variables to a graph that has been written."""

from collections.abc import Sequence

import numpy as np

from graphfold.formats.document import Namespace
from graphfold.formats.graphdef import attributes
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.payloads import Payloads
from graphfold.formats.savedmodel import graphs
from graphfold.formats.savedmodel.schema import NodeDef, VariableDef
from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.graphdef.types import ShapeAttr

_ENTERS = ("Enter", "RefEnter")
_FRAME = ("frame_name", "parallel_iterations")


class Editor:
    def __init__(self, graph: Proto, payloads: Payloads) -> None:
        self.graph, self.payloads = graph, payloads
        self._nodes = {node.name: node for node in graph.node}
        self._has_loops = any(node.op in _ENTERS for node in graph.node)
        self.names = Namespace(self._nodes)
        self._reads: dict[str, str] = {}
        """By variable, a node that gives its value at any time."""

    def put(self, node: Proto, name: str, op: str, *inputs: str, **attrs: object) -> Proto:
        node.CopyFrom(NodeDef(name=name, op=op, input=inputs, device=node.device))
        for key, setting in attrs.items():
            attributes.encode(node.attr[key], setting, self.payloads)
        return node

    def add(self, wish: str, op: str, *inputs: str, **attrs: object) -> str:
        name = self.names.claim(wish)
        self._nodes[name] = self.put(self.graph.node.add(), name, op, *inputs, **attrs)
        return name

    def strings(self, wish: str, texts: Sequence[str]) -> str:
        value = ArrayTensor(np.array([text.encode() for text in texts], object), dtypes.STRING)
        return self.add(wish, "Const", dtype=dtypes.STRING, value=value)

    def store(self, constants: Sequence[Proto], tensor: Tensor) -> str:
        """Make these constants read a new variable, and return its name."""
        name, dtype = self.names.claim(f"{constants[0].name}/variable"), tensor.dtype
        self._nodes[name] = self.put(
            self.graph.node.add(), name, "VarHandleOp", dtype=dtype, shape=ShapeAttr(tensor.shape), shared_name=name
        )
        for node in constants:
            if not node.input:
                self._reads[name] = self.put(node, node.name, "ReadVariableOp", name, dtype=dtype).name
                continue
            source = self._read(name, dtype, is_resource=True)
            for enter in self._loops_around(node):
                frame = {
                    key: attributes.decode(enter.attr[key], self.payloads, name) for key in _FRAME if key in enter.attr
                }
                source = self.add(f"{name}/Enter", "Enter", source, T=dtype, is_constant=True, **frame)
            self.put(node, node.name, "Identity", source, *node.input, T=dtype)
        return name

    def _loops_around(self, node: Proto) -> list[Proto]:
        """An Enter of each, the outermost first. All inputs of a node are in one loop, so any path back will do."""
        enters, skipped = [], 0
        while node.input and self._has_loops:
            before = [self._nodes[graphs.node_name(reference)] for reference in node.input]
            node = next((other for other in before if not other.op.endswith("NextIteration")), NodeDef())
            if node.op in ("Exit", "RefExit"):
                skipped += 1
            elif node.op in _ENTERS and skipped:
                skipped -= 1
            elif node.op in _ENTERS:
                enters.append(node)
        return enters[::-1]

    def _read(self, name: str, dtype: DType, *, is_resource: bool) -> str:
        if name not in self._reads:
            op, key = ("ReadVariableOp", "dtype") if is_resource else ("Identity", "T")
            self._reads[name] = self.add(f"{name}/read", op, name, **{key: dtype})
        return self._reads[name]

    def assignment(self, tensor: Tensor) -> Proto:
        return self.put(NodeDef(), "", "AssignVariableOp", dtype=tensor.dtype)

    def variable(self, name: str, assignment: Proto, tensor: Tensor) -> Proto:
        """What Python's loader makes a variable of, and what converters look for."""
        is_resource = assignment.op == "AssignVariableOp"
        return VariableDef(
            variable_name=f"{name}:0",
            initializer_name=assignment.name,
            snapshot_name=f"{self._read(name, tensor.dtype, is_resource=is_resource)}:0",
            is_resource=is_resource,
        )
