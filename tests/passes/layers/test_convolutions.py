import numpy as np
import pytest

from support import graphdef
from support.graphdef import floats, raw, tf
from support.onnx import check, nodes, parse, weights


def kernel_of(model):
    (conv,) = (node for node in nodes(model) if node.op_type == "Conv")
    return next(tuple(tensor.dims[2:]) for tensor in model.graph.initializer if tensor.name == conv.input[1])


def convolution(size, attributes, kernel=(3, 3), **constants):
    text = f"g (float[N,4,{size}] x) => (float[N,6,?,?] y) {{ y = Conv <{attributes}> (x, w, b) }}"
    return parse(text, **{"w": weights(6, 4, *kernel), "b": weights(6), **constants})


@pytest.mark.parametrize(
    ("size", "attributes", "kernel", "left"),
    [
        ("4,4", "dilations = [4,4], pads = [4,4,4,4], kernel_shape = [3,3]", (3, 3), (1, 1)),
        ("4,5", "dilations = [4,4], pads = [4,4,4,4]", (3, 3), (1, 3)),
        ("1,W", "pads = [1,1,1,1]", (3, 3), (1, 3)),
        ("2,2", "pads = [1,1,1,1], strides = [2,2]", (3, 3), (2, 2)),
        ("2,1", 'auto_pad = "SAME_UPPER"', (7, 5), (3, 1)),
        ("1,1", "pads = [2,0,0,2]", (3, 3), (1, 1)),
        ("1,1", "pads = [3,3,3,3], dilations = [2,2]", (4, 4), (4, 4)),
        ("1,1", 'auto_pad = "SAME_LOWER"', (2, 3), (2, 3)),
        ("H,W", "pads = [1,1,1,1]", (3, 3), (3, 3)),
    ],
)
def test_taps_that_read_only_padding_go(size, attributes, kernel, left):
    assert kernel_of(check(convolution(size, attributes, kernel))) == left


def test_every_small_window_keeps_its_result():
    for size, kernel, stride, dilation, before, after in np.ndindex(2, 3, 2, 2, 3, 3):
        if size + 1 + 2 * before + after > (kernel + 1) * (dilation + 1):
            attributes = f"pads = [{2 * before},0,{after},0], strides = [{stride + 1},1]"
            check(convolution(f"{size + 1},2", f"{attributes}, dilations = [{dilation + 1},1]", (kernel + 2, 1)))


def test_an_infinite_tap_stays():
    kernel = weights(6, 4, 3, 3)
    kernel[0, 0, 0, 0] = np.inf
    assert kernel_of(check(convolution("1,1", "pads = [1,1,1,1]", w=kernel))) == (3, 3)


def test_a_shared_kernel_is_not_copied_past_the_budget():
    text = """g (float[1,64,1,1] x, float[1,64,3,3] z) => (float[1,64,1,1] y, float[1,64,3,3] v) {
        y = Conv <pads = [1,1,1,1]> (x, w)  v = Conv <pads = [1,1,1,1]> (z, w) }"""
    assert len(check(parse(text, w=weights(64, 64, 3, 3))).graph.initializer) == 1


@pytest.mark.parametrize(
    ("layer", "left"),
    [
        (lambda x, w: raw.Conv2D(input=x, filter=w, strides=[1] * 4, padding="SAME", dilations=[1, 2, 2, 1]), [1, 1]),
        (lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"), [1, 3]),
    ],
)
def test_taps_go_in_a_graphdef(layer, left):
    result = graphdef.check(lambda x=floats(None, 1, 2, 4): layer(x, graphdef.weights(3, 3, 4, 2)))
    (shape,) = (node.attr["value"].tensor.tensor_shape for node in result.node if node.op == "Const")
    assert [dim.size for dim in shape.dim[:2]] == left
