"""Random networks, from the layers that people deploy and in the spellings that their exporters write.

Each layer is a formula that keeps the shape of `v`. `<a|b>` is a choice.
"""

import random
import re

CONV, DEPTHWISE = "w[8, 8, 1, 1] / 3, w[8], kernel_shape=[1, 1]", "w[8, 1, 3, 3] / 3, kernel_shape=[3, 3], group=8"
WINDOW = "kernel_shape=[3, 3], strides=[1, 1]"
DENSE = "Add(MatMul({}, w[8, 8] / 3), w[8])".format
HALVED = "kernel_shape=[2, 2], strides=[2, 2]"
DOUBLED = (
    "np.float32([]), [1.0, 1.0, 2.0, 2.0], <mode='nearest', nearest_mode='floor', coordinate_transformation_mode="
    "'asymmetric'|mode='linear', coordinate_transformation_mode='<half_pixel|align_corners>'>"
)

ANYWHERE = [
    "<Relu|Sigmoid|Tanh|LeakyRelu|Abs|Neg|Identity|HardSigmoid>(v)",
    "Clip(v, 0.0, 6.0)",
    "Min(<Relu(v)|Max(v, -1.0)>, 1.5)",
    "Max(v, Mul(v, 0.1))",
    "Mul(v, <Sigmoid(v)|Tanh(Softplus(v))|HardSigmoid(v, alpha=1 / 6, beta=0.5)>)",
    "<Div(Mul(v, Clip(Add(v, 3.0), 0.0, 6.0)), 6.0)|Mul(v, Div(Clip(Add(v, 3.0), 0.0, 6.0), 6.0))>",
    "Mul(Clip(Add(v, 3.0), 0.0, 6.0), 1 / 6)",
    "Mul(Mul(v, Add(Erf(Div(v, 2**0.5)), 1.0)), 0.5)",
    "Mul(Mul(v, 0.5), Add(Tanh(Mul(Add(v, Mul(Pow(v, 3.0), 0.044715)), 0.7978846)), 1.0))",
    "Div(v, Add(Abs(v), 1.0))",
    "<Add|Sub|Mul|Div>(<Add|Sub|Mul|Div>(v, <0.5|p[1]>), <-2.0|p[1]>)",
    "<Add|Sub|Mul>(<1.0|w[1]>, v)",
    "<Add|Sub|Mul>(v, Tanh(v))",
    "Pow(Tanh(v), 2.0)",
    "Mul(v, Reciprocal(Sqrt(Add(Mul(v, v), 1.0))))",
]

CHANNELS_FIRST = [
    *[f"Conv(v, {CONV})", f"Conv(v, w[8, 8, 3, 3] / 8, {WINDOW}, <pads=[1] * 4|auto_pad='SAME_UPPER'>)"] * 2,
    f"Conv(v, {DEPTHWISE}, <pads=[1] * 4|dilations=[2, 2], pads=[2] * 4>)",
    f"Conv(Pad(v, <[0, 0, 1, 1] * 2|[0, 0, 0, 0, 0, 0, 2, 2]>, mode='<constant|reflect>'), {DEPTHWISE})",
    f"<MaxPool|AveragePool>(Pad(Relu(v), <[0, 0, 1, 1] * 2|[0, 0, 0, 0, 0, 0, 2, 2]>, mode='constant'), {WINDOW})",
    f"<MaxPool|AveragePool>(v, {WINDOW}, pads=[1] * 4)",
    "BatchNormalization(v, w[8], w[8], w[8], p[8])",
    "InstanceNormalization(v, w[8], w[8])",
    f"Resize(<MaxPool(v, {HALVED})|AveragePool(v, {HALVED})|Conv(v, w[8, 8, 2, 2] / 5, {HALVED})>, {DOUBLED})",
    f"Conv(Resize(MaxPool(v, {HALVED}), {DOUBLED}), {CONV})",
    f"ConvTranspose(AveragePool(Conv(v, {CONV}), {HALVED}), w[8, 8, 2, 2] / 3, {HALVED})",
    f"Add(Add(Conv(v, {CONV}), Conv(v, w[8, 8, 3, 3] / 8, {WINDOW}, pads=[1] * 4)), v)",
    f"Mul(v, Sigmoid(Conv(<GlobalAveragePool(v)|ReduceMean(v, axes=[2, 3])|ReduceMax(v, axes=[2, 3])>, {CONV})))",
    "Concat(Conv(v, w[4, 8, 1, 1], kernel_shape=[1, 1]), Conv(v, w[4, 8, 1, 1], kernel_shape=[1, 1]), axis=1)",
]
"""On [B, 8, 6, 10]. An exporter from TensorFlow puts these between Transposes."""

MEAN = "ReduceMean({}, axes=[-1])".format
ON_LAST_AXIS = [
    *[DENSE("v")] * 2,
    "<Add|Sub|Mul|Div>(v, p[8])",
    "Add(Mul(v, w[8]), w[8])",
    "Add(Relu(v), Mul(Relu(Neg(v)), w[8]))",
    f"Add(Mul(Div(d := Sub(v, {MEAN('v')}), Sqrt(Add({MEAN('<Pow(d, 2.0)|Mul(d, d)>')}, 1e-3))), w[8]), w[8])",
    f"Div(d := Sub(v, {MEAN('v')}), Sqrt(Add({MEAN('Pow(d, 2.0)')}, 1e-3)))",
    f"Mul(w[8], Mul(v, <Reciprocal(|Div(1.0, >Sqrt(Add({MEAN('Pow(v, 2.0)')}, 1e-3)))))",
    "Div(v, Add(Sqrt(ReduceSum(Mul(v, v), axes=[-1])), 0.1))",
    "<Softmax(v, axis=-1)|Div(e := Exp(Tanh(v)), ReduceSum(e, axes=[-1]))>",
    "Concat(Neg(Slice(v, [4], [8], [-1], [1])), Slice(v, [0], [4], [-1], [1]), axis=-1)",
    "Mul((s := Split(MatMul(v, w[8, 16] / 3), split=[8, 8], axis=-1, outputs=2))[0], Sigmoid(s[1]))",
    f"Mul({DENSE('v')}, Sigmoid({DENSE('v')}))",
    "Add(MatMul(v, w[8, 8] / 3), Mul(MatMul(MatMul(v, w[8, 2]), w[2, 8]), 0.1))",
]

BATCH = "Unsqueeze(Gather(Shape(v), 0, axis=0), axes=[0])"
HEADS = f"Transpose(Reshape({DENSE('v')}, Concat({BATCH}, [-1, 2, 4], axis=0)), perm={{}})".format
SCORES = f"Div(MatMul({HEADS([0, 2, 1, 3])}, {HEADS([0, 2, 3, 1])}), 2.0)"
ATTENDED = f"MatMul(Softmax(<{SCORES}|Add({SCORES}, w[1, 1, 60, 60])>, axis=-1), {HEADS([0, 2, 1, 3])})"
TO_LAST, TO_FIRST = "Transpose({}, perm=[0, 2, 3, 1])".format, "Transpose({}, perm=[0, 3, 1, 2])".format

LAYERS = {
    "first": [
        *CHANNELS_FIRST,
        "<Add|Sub|Mul|Div>(v, p[<1, |>8, 1, 1])",
        "PRelu(v, w[8, 1, 1])",
        "Reshape(Transpose(Reshape(v, [-1, 2, 4, 6, 10]), perm=[0, 2, 1, 3, 4]), [-1, 8, 6, 10])",
        "Concat(Relu(Slice(v, [3], [8], [1], [1])), Slice(v, [0], [3], [1], [1]), axis=1)",
        "Mul(v, Sigmoid(<ReduceMean|ReduceMax|ReduceSum>(v, axes=[1])))",
        "Mul(v, Reshape(Gemm(Flatten(GlobalAveragePool(v)), w[8, 8], w[8], transB=1), [-1, 8, 1, 1]))",
        "Reshape(InstanceNormalization(Reshape(v, [0, 2, -1]), [1.0, 1.0], [0.0, 0.0]), Shape(v))",
        "Div(d := Sub(v, ReduceMean(v, axes=[1])), Sqrt(Add(ReduceMean(Pow(d, 2.0), axes=[1]), 1e-3)))",
        "Reshape(Transpose(Reshape(Conv(v, w[32, 8, 2, 2] / 5, kernel_shape=[2, 2], strides=[2, 2]), "
        "[-1, 8, 2, 2, 3, 5]), perm=[0, 1, 4, 2, 5, 3]), [-1, 8, 6, 10])",
        "Resize(Conv(Concat(*[Slice(v, a, [99, 99], [2, 3], [2, 2]) for a in ([0, 0], [1, 0], [0, 1], [1, 1])], "
        f"axis=1), w[8, 32, 1, 1] / 5, kernel_shape=[1, 1]), {DOUBLED})",
    ],
    "last": [
        *(TO_LAST(f"[v := {TO_FIRST('v')}, {layer}][1]") for layer in CHANNELS_FIRST),
        *ON_LAST_AXIS,
        f"Mul(v, Reshape({DENSE('ReduceMean(v, axes=[1, 2], keepdims=0)')}, [-1, 1, 1, 8]))",
        "Slice(Pad(v, [0, 1, 1, 0, 0, 0, 0, 0], mode='constant'), [0, 0], [6, 10], [1, 2], [1, 1])",
    ],
    "tokens": [
        *ON_LAST_AXIS,
        *[f"Add(v, {DENSE(f'Reshape(Transpose({ATTENDED}, perm=[0, 2, 1, 3]), Shape(v))')})"] * 4,
        "Add(v, w[<1, |>60, 8])",
        "Reshape(Gemm(Reshape(v, [-1, 8]), w[8, 8] / 3, w[8]), Shape(v))",
        "Transpose(MatMul(Transpose(v, perm=[0, 2, 1]), w[60, 60] / 8), perm=[0, 2, 1])",
        "Transpose(Conv(Pad(Transpose(v, perm=[0, 2, 1]), [0, 0, <2, 0, 0, 0|1, 0, 0, 1>], mode='constant'), "
        "w[8, 8, 3] / 5, w[8], kernel_shape=[3]), perm=[0, 2, 1])",
    ],
}
SHAPES = {"first": "8, 6, 10", "last": "6, 10, 8", "tokens": "60, 8"}
CROSSINGS = {
    "first": {"last": TO_LAST("v"), "tokens": "Transpose(Reshape(v, [0, 8, -1]), perm=[0, 2, 1])"},
    "last": {"first": TO_FIRST("v"), "tokens": "Reshape(v, [-1, 60, 8])"},
    "tokens": {"first": "Reshape(Transpose(v, perm=[0, 2, 1]), [-1, 8, 6, 10])", "last": "Reshape(v, [-1, 6, 10, 8])"},
}
CLASSIFIED = "<Softmax|Tanh|Identity>(<Gemm({0}, w[5, {1}], w[5], transB=1)|Add(MatMul({0}, w[{1}, 5]), w[5])>)".format
ENDS = {
    "first": [CLASSIFIED("Flatten(GlobalAveragePool(v))", 8), CLASSIFIED("ReduceMean(v, axes=[2, 3], keepdims=0)", 8)],
    "last": [CLASSIFIED("Reshape(v, [-1, 480])", 480), CLASSIFIED("ReduceMean(v, axes=[1, 2], keepdims=0)", 8)],
    "tokens": [CLASSIFIED("Gather(v, <0|-1>, axis=1)", 8), CLASSIFIED("ReduceMean(v, axes=[1], keepdims=0)", 8)],
}


def steps(seed):
    """The opset, and the formulas from the input to the output."""
    dice = random.Random(seed)
    layout = dice.choice([*LAYERS])
    found = [f"x[<1|1|B>, {SHAPES[layout]}]"]
    for _ in range(dice.randint(3, 7)):
        if dice.random() < 0.15:
            layout, crossing = dice.choice([*CROSSINGS[layout].items()])
            found.append(crossing)
        found.append(dice.choice(ANYWHERE if dice.random() < 0.3 else LAYERS[layout]))
    found.append(dice.choice([*ENDS[layout], "v", "v"]))
    text = "\n".join(found)
    while "<" in text:
        text = re.sub("<([^<>]*)>", lambda choice: dice.choice(choice[1].split("|")), text)
    return dice.choice([11, 13, 14, 17, 18, 20, 23]), text.splitlines()


def joined(opset, formulas):
    return f"{opset}: [{', '.join(f'v := {formula}' for formula in formulas)}][-1]"


def network(seed):
    return joined(*steps(seed))
