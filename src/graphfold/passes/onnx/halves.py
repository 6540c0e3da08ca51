"""Which ONNX ops compute in float16, and the attributes that say so."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphfold.ir import dtypes
from graphfold.ir.graph import ABSENT, Node
from graphfold.ir.tensor import ArrayTensor
from graphfold.ops.families.quantizing import Converting
from graphfold.ops.families.resizing import Resize
from graphfold.ops.onnx import sampling, sequences, signal
from graphfold.ops.onnx.dialect import SCHEMAS, is_standard
from graphfold.ops.onnx.movement import ConstantOfShape
from graphfold.ops.onnx.types import CODES
from graphfold.ops.op import Op

GROWING = "Cosh CumProd CumSum Det DFT Expm1 Range Sinh STFT".split()
_UNFIT = {
    *GROWING,
    *(*sampling.TABLE, *sequences.TABLE, *signal.TABLE),
    # They square or add up inside.
    *"GlobalLpPool LinearAttention LogCumSumExp LpNormalization LpPool LRN MeanVarianceNormalization".split(),
    *"NegativeLogLikelihoodLoss ReduceL2 ReduceLogSum ReduceLogSumExp SoftmaxCrossEntropyLoss".split(),
    # They take floats for places, bits or types, or tell them apart.
    *"BitCast CastLike DeformConv Dropout EyeLike MaxRoiPool NonZero OneHot Unique".split(),
}


def slots(node: Op) -> tuple[Sequence[int], Sequence[int]] | None:
    form = SCHEMAS[node.op_type, node.version] if is_standard(node) else None
    if form is None or node.op_type in _UNFIT or isinstance(node, Converting):
        return None
    if any(value.dtype is None and value is not ABSENT for value in node.inputs):
        return None
    inputs = range(1 if isinstance(node, Resize) else len(node.inputs))
    outputs = range(1 if "stash_type" in form.attributes else len(node.outputs))
    for places, values, types in (inputs, node.inputs, form.inputs), (outputs, node.outputs, form.outputs):
        for place in places:
            if values[place].dtype is dtypes.FLOAT32 and "float16" not in types[min(place, len(types) - 1)]:
                return None
    return inputs, outputs


def restated(node: Node) -> Mapping[str, Any]:
    if node.op_type == "Cast" and (dtype := node.outputs[0].dtype) is not None:
        return {**node.attrs, "to": CODES[dtype]}
    if isinstance(node, ConstantOfShape):
        return {"value": ArrayTensor(node.element.astype("float16").reshape(1))}
    return node.attrs
