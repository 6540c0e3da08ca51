"""For each line of each table, a tiny graph that the consumer fails on."""

import numpy as np
from targets.graphdef.trying import Trial

from support.graphdef import FLAG, build, floats, raw, tf, weights

IMAGE, MATRIX, ROWS = floats(2, 6, 8, 4), floats(2, 4), floats(2, 5, 4)
SAME_SIZE = [1, 1, 1, 1]
UNEVEN = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
AROUND = [(0, 0), (1, 1), (1, 1), (0, 0)]


def conv(x, kernel=1, channels=4, padding="SAME", **attrs):
    return raw.Conv2D(input=x, filter=weights(kernel, kernel, 4, channels), strides=SAME_SIZE, padding=padding, **attrs)


def on(spec, function):
    return lambda: Trial(lambda x=spec: function(x))


def on_image(function):
    """Behind a convolution, which tells OpenCV where the channels are."""
    return on(IMAGE, lambda x: function(conv(x)))


def on_type(dtype, function):
    spec, feed = tf.TensorSpec([2, 3], dtype), {"x": np.arange(6).reshape(2, 3).astype(dtype)}
    return lambda: Trial(lambda x=spec: function(x), feed)


def unlowered(graph):
    """As TensorFlow freezes a loop for a converter."""
    for node in graph.node:
        node.attr.pop("_lower_using_switch_merge", None)
    return graph


def functional(spec, function):
    return lambda: Trial(unlowered(build(lambda x=spec: function(x), functional=True)))


def edited(spec, function, edit):
    def make():
        graph = build(lambda x=spec: function(x))
        edit(graph)
        return Trial(graph)

    return make


def between_blocks(x, middle, margins=((2, 2), (2, 2))):
    y = conv(tf.space_to_batch_nd(x, [2, 2], margins), 3, padding="VALID")
    return tf.tanh(tf.batch_to_space_nd(middle(y), [2, 2], [(0, 0), (0, 0)]))


def gelu(x):
    return 0.5 * x * tf.erfc(-x * 0.5**0.5)


def recurrent(x, *, lists, last_step=False):
    """Over the second axis, as Keras does with lists and as TensorFlow 1 did with arrays."""
    steps, size = tf.transpose(x, [1, 0, 2]), x.shape[1]
    item = [x.shape[0] or -1, 4]
    typed = {"element_shape": item, "element_dtype": tf.float32}
    if lists:
        written = raw.TensorListReserve(num_elements=1 if last_step else size, **typed)
        given = raw.TensorListFromTensor(tensor=steps, element_shape=item)
    else:
        written, given = tf.TensorArray(tf.float32, size), tf.TensorArray(tf.float32, size).unstack(steps)

    def trip(step, state, written):
        row = raw.TensorListGetItem(input_handle=given, index=step, **typed) if lists else given.read(step)
        state = tf.tanh(state @ weights(4, 4) * 0.5 + row)
        if lists:
            return (
                step + 1,
                state,
                raw.TensorListSetItem(input_handle=written, index=0 if last_step else step, item=state),
            )
        return step + 1, state, written.write(step, state)

    written = tf.while_loop(lambda step, *_: step < size, trip, [0, steps[0], written])[2]
    if not lists:
        return written.read(size - 1) if last_step else written.stack()
    stack = raw.TensorListStack(input_handle=written, num_elements=1 if last_step else size, **typed)
    return stack[-1] if last_step else stack


def counted(x):
    return tf.while_loop(lambda step, _: step < 3, lambda step, x: (step + 1, tf.tanh(x) * 2.0), [0, x])[1]


def fetched_exit():
    graph = build(lambda x=MATRIX: counted(x))
    return Trial(graph, outputs=[graph.node[-1].input[0]])


def any_rank():
    """In a graph of this age, a shape with no sizes is any shape."""
    graph = build(lambda x=IMAGE: conv(x))
    graph.node[0].attr["shape"].shape.ClearField("dim")
    graph.versions.producer = 21
    return Trial(graph, {"x": weights(2, 6, 8, 4)})


def open_channels():
    return Trial(lambda x=floats(2, 6, 8, None): conv(x), {"x": weights(2, 6, 8, 4)})


def two_loops(x):
    return recurrent(x, lists=True) + recurrent(-x, lists=True)


def shared_list():
    graph = unlowered(build(lambda x=ROWS: two_loops(x), functional=True))
    first, second = (node.name for node in graph.node if node.op == "TensorListReserve")
    for node in graph.node:
        node.input[:] = [first if name == second else name for name in node.input]
    return Trial(graph)


def grouped(x):
    """Keras compiles each such convolution."""
    return tf.nn.conv2d(x, weights(3, 3, 2, 4), 1, "SAME")


def merge_index(x=MATRIX, p=FLAG):
    return raw.Merge(inputs=raw.Switch(data=x, pred=p))[1]


def omit_slope(graph):
    del next(node for node in graph.node if node.op == "LeakyRelu").attr["alpha"]


def one_op(op_type):
    """On numbers between 0 and 1."""
    call = getattr(raw, op_type).__wrapped__
    special = {
        "Acosh": lambda x: call(x + 1.0),
        "Bitcast": lambda x: call(x, tf.int32),
        "BroadcastArgs": lambda x: call(tf.shape(x), [1]),
        "ClipByValue": lambda x: call(x, 0.3, 0.6),
        "Cumprod": lambda x: call(x, 1),
        "EuclideanNorm": lambda x: call(x, 1),
        "FusedBatchNormV2": lambda x: call(x, *np.abs(weights(4, 4)), is_training=False)[0],
        "ShapeN": lambda x: call([x, -x])[1],
        **dict.fromkeys(["AvgPool3D", "MaxPool3D"], lambda x: call(x[:, None], [1, 1, 2, 2, 1], [1] * 5, "SAME")),
        **dict.fromkeys(["ResizeArea", "ResizeBicubic"], lambda x: call(x, [5, 7])),
        **dict.fromkeys("Mod MulNoNan Xdivy Xlogy".split(), lambda x: call(x, tf.tanh(x))),
    }
    return on(floats(None, 3, 3, 4), lambda x: special.get(op_type, call)(tf.sigmoid(x)))


TFLITE = {
    "missing-op": one_op("ClipByValue"),
    "lone-erf": on(MATRIX, lambda x: x * (0.5 * (1.0 + tf.erf(x / 2**0.5)))),
    "int64": on_type(np.int64, lambda x: tf.unstack(x)[1]),
    "bool": on_type(bool, lambda x: tf.split(x, [1, 2], 1)[1]),
    "int8": on_type(np.int8, lambda x: tf.tile(x, [1, 2])),
    "uint8": on_type(np.uint8, lambda x: tf.pad(x, [(0, 1), (1, 0)])),
    "int16": on_type(np.int16, tf.transpose),
    "float16": on_type(np.float16, tf.nn.relu),
    "float64": on_type(np.float64, tf.tanh),
    "six-axes": on(floats(2, 3, 2, 3, 2, 2), lambda x: tf.pad(x, [(0, 1)] * 6)),
    "seven-axes": on(floats(2, 3, 2, 3, 2, 2, 2), lambda x: x[:, 1:]),
    "explicit-pool": on_image(lambda x: raw.MaxPool(input=x, ksize=[1, 3, 3, 1], strides=SAME_SIZE, **UNEVEN)),
    "reverse-apart": on(ROWS, lambda x: tf.reverse(x, [0, 2])),
    "bias-in-dilation": on(IMAGE, lambda x: between_blocks(x, lambda y: tf.nn.bias_add(y, weights(4)))),
    "tensor-array": on(ROWS, lambda x: recurrent(x, lists=False, last_step=True)),
    "open-list": functional(floats(None, 5, 4), lambda x: recurrent(x, lists=True)),
    "fetched-exit": fetched_exit,
    "open-channels": open_channels,
    "unknown-rank": any_rank,
}

TF2ONNX = {
    "missing-op": on(MATRIX, gelu),
    "float-division": on(MATRIX, lambda x: raw.TruncateDiv(x=x, y=0.3)),
    "float64": on_type(np.float64, tf.nn.softplus),
    "bicubic": one_op("ResizeBicubic"),
    "lowered-list": on(ROWS, lambda x: recurrent(x, lists=True, last_step=True)),
    "lowering": lambda: Trial(build(lambda x=ROWS: recurrent(x, lists=True), functional=True)),
    "compiled-call": on(IMAGE, tf.function(grouped, autograph=False, jit_compile=True)),
    "shared-list": shared_list,
    "unknown-rank": any_rank,
}


OPENCV4 = {
    "missing-op": on_image(lambda x: tf.squared_difference(x, tf.tanh(x))),
    "sizes-and-switches": lambda: Trial(lambda x=MATRIX, p=FLAG: tf.cond(p, lambda: tf.tanh(x), lambda: tf.abs(x))),
    "merge-index": lambda: Trial(merge_index),
    "on-constants": on_image(lambda x: x * tf.tanh(weights(4))),
    "computed-parameter": lambda: Trial(lambda x=floats(3, 4), w=floats(4, 5): tf.tanh(tf.tanh(x) @ tf.tanh(w))),
    "int64": on(ROWS, lambda x: tf.transpose(x, np.array([0, 2, 1], np.int64))),
    "copied-output": on(MATRIX, lambda x: x),
    "repeated-constant": on_image(lambda x: tf.nn.bias_add(x, tf.constant(2.0, shape=[4]))),
    "omitted-default": edited(MATRIX, tf.nn.leaky_relu, omit_slope),
    "constant-first": on_image(lambda x: 0.5 - tf.tanh(x)),
    "broadcast": on(ROWS, lambda x: tf.tanh(x) * weights(4)),
    "false-bias": on(MATRIX, lambda x: x @ weights(4, 4) + x),
    "lone-shift": on_image(lambda x: tf.tanh(x) - weights(4)),
    "transposed-product": on(MATRIX, lambda x: tf.matmul(x, weights(3, 4), transpose_b=True)),
    "dilations": on_image(lambda x: conv(x, 3, dilations=[1, 2, 2, 1], **UNEVEN)),
    "uneven-dilation": on(IMAGE, lambda x: between_blocks(x, tf.identity, [(2, 2), (4, 0)])),
    "padded-twice": on_image(lambda x: conv(tf.pad(x, AROUND), 3)),
    "symmetric-pad": on_image(lambda x: tf.pad(x, AROUND, "SYMMETRIC")),
    "reduction": on_image(lambda x: tf.reduce_mean(x, [2, 3])),
    "image-axis": on_image(lambda x: raw.Softmax(logits=x)),
    "subscript": on_image(lambda x: x[..., 1:3]),
    "image-transpose": on_image(lambda x: tf.transpose(x, [0, 2, 1, 3])),
    "reshape-to-image": on(floats(2, 24), lambda x: conv(tf.reshape(x @ weights(24, 24), [-1, 2, 3, 4]))),
    "expand-dims": on_image(lambda x: tf.expand_dims(x, 1)),
    "format-of-rows": on(ROWS, lambda x: tf.nn.bias_add(tf.reshape(x, [-1, 4]) @ weights(4, 3), weights(3))),
    "squeeze": on(IMAGE, lambda x: tf.squeeze(conv(x, channels=1))),
    "stack": on(MATRIX, lambda x: tf.stack([x, tf.tanh(x)], 1)),
}

PROBES = {"tflite": TFLITE, "tf2onnx": TF2ONNX, "opencv4": OPENCV4}
