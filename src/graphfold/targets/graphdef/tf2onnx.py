"""tf2onnx at opset 17, and ONNX Runtime to run what it writes."""

from graphfold.ir.dtypes import FLOAT64
from graphfold.ir.graph import Node
from graphfold.ops.families.control import Loop
from graphfold.ops.families.elementwise import Identity
from graphfold.ops.graphdef.flow import Enter, Exit, Switch
from graphfold.ops.graphdef.functional import LOWERING
from graphfold.ops.graphdef.lists import ListOp
from graphfold.targets.target import Limit, Pattern, Target

_MISSING = """
    Bitcast BroadcastArgs Erfc EuclideanNorm Expm1 Inv Lgamma Log1p MulNoNan PreventGradient ShapeN Snapshot Xdivy Xlogy
"""
_LIST_USES = "TensorListGetItem TensorListSetItem TensorListStack"


def _is_on_floats(node: Node) -> bool:
    return node.output.dtype is not None and node.output.dtype.is_float


def _list_source(node: Node) -> Node:
    while node.inputs and isinstance(node := node.inputs[0].producer, Identity):
        pass
    return node


def _is_in_lowered_loop(node: Node) -> bool:
    return isinstance(_list_source(node), (Enter, Exit, Switch))


def _lowers_lists(node: Node) -> bool:
    return bool(node.attrs.get(LOWERING)) and any(isinstance(value.producer, ListOp) for value in node.inputs)


def _is_compiled(node: Node) -> bool:
    return bool(node.attrs.get("_XlaMustCompile"))


def _shares_a_list(node: Node) -> bool:
    lists = [value for value in node.inputs if value.producer.op_type == "TensorListReserve"]
    return any(sum(map(len, value.uses.values())) > 1 for value in lists)


def _last_step(node: Node) -> list[Node]:
    """Keras writes every step to a list of one item. tf2onnx stacks them all, and only a subscript picks the last."""
    stack = node.inputs[0].producer if node.op_type == "StridedSlice" and node.inputs else node
    is_single = stack.op_type == "TensorListStack" and stack.attrs.get("num_elements") == 1
    return [stack, node] if is_single and stack is not node and isinstance(_list_source(stack), Loop) else []


LIMITS = [
    Limit("missing-op", _MISSING, "has no such op"),
    Limit("float-division", "Mod TruncateDiv", "gets it wrong for floats", _is_on_floats),
    Limit("float64", "Softplus Softsign", "does not have it for float64", lambda node: node.output.dtype is FLOAT64),
    Limit("bicubic", "ResizeBicubic", "takes other samples"),
    Limit("lowered-list", _LIST_USES, "has lists only in a While", _is_in_lowered_loop, is_fatal=True),
    Limit("lowering", "While StatelessWhile", "lowers it as it asks, and then lacks its lists", _lowers_lists),
    Limit("shared-list", "While StatelessWhile", "needs a TensorListReserve for each list", _shares_a_list),
    Limit("compiled-call", "PartitionedCall StatefulPartitionedCall", "does not inline it", _is_compiled),
    Limit("unknown-rank", "Placeholder", "needs its rank", lambda node: node.output.shape is None, "--input-shape"),
]

TARGET = Target(
    "tf2onnx", LIMITS, probed="1.17", patterns=[Pattern("last step", "TensorListStack StridedSlice", _last_step)]
)
