"""Calls of a model's own functions, whose nodes may take attributes from the call."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from graphfold.ir import dtypes
from graphfold.ir.graph import ABSENT, Constant, Node, Value
from graphfold.ir.tensor import ArrayTensor, Tensor
from graphfold.ops.families import calls
from graphfold.ops.inference import Inference

_LISTED_CONSTANTS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


class Reference:
    """Stands for an attribute of the call. A node that has one is opaque until it is inlined."""

    name: str
    kind: type[Node]
    """The node's class once it has no references."""


class Call(calls.Call):
    defaults: ClassVar[Mapping[str, Any]] = {}
    fits_model: ClassVar[bool] = False
    """The function imports no op set that the model lacks or has another version of."""

    @property
    def arguments(self) -> list[Value]:
        return self.inputs + [ABSENT] * (len(self.callee.inputs) - len(self.inputs))

    @property
    def may_inline(self) -> bool:
        function, settings = self.callee, {**self.defaults, **self.attrs}.values()
        if not self.fits_model or self.bodies or len(self.outputs) > len(function.outputs):
            return False
        if len(self.inputs) > len(function.inputs):
            return False
        pairs = zip(function.inputs, self.arguments, strict=True)
        if any(given is ABSENT and formal.is_output for formal, given in pairs):
            return False
        return all(isinstance(setting, (int, float, str, tuple, Tensor)) for setting in settings)

    def infer_inside(self, inference: Inference) -> None:
        if self.may_inline:
            super().infer_inside(inference)

    def instance(self, node: Node) -> Node:
        references = [setting for setting in node.attrs.values() if isinstance(setting, Reference)]
        if not references:
            return super().instance(node)
        given = {**self.defaults, **self.attrs}
        attrs = {
            name: given[setting.name] if isinstance(setting, Reference) else setting
            for name, setting in node.attrs.items()
            if not isinstance(setting, Reference) or setting.name in given
        }
        if node.op_type == "Constant" and not node.domain and (content := constant_content(attrs)) is not None:
            constant = Constant(node.op_type, [], 1, {})
            constant.tensor = content
            return constant
        copy = references[0].kind(node.op_type, [], len(node.outputs), attrs)
        copy.source, copy.edited, copy.copy_of = node.source, True, node
        return copy


def constant_content(attrs: Mapping[str, Any]) -> Tensor | None:
    """What a Constant node with these attributes holds."""
    if len(attrs) != 1:
        return None
    ((name, setting),) = attrs.items()
    if isinstance(setting, Tensor):
        return setting
    if name in _LISTED_CONSTANTS and np.asarray(setting).dtype.kind in "if":
        return ArrayTensor(np.array(setting, _LISTED_CONSTANTS[name]))
    if name in ("value_string", "value_strings") and np.asarray(setting).dtype.kind == "U":
        encode = np.frompyfunc(lambda text: text.encode(errors="surrogateescape"), 1, 1)
        return ArrayTensor(np.array(encode(np.array(setting, object)), object), dtypes.STRING)
    return None
