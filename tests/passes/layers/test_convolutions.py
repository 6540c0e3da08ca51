import numpy as np
import pytest

from support import graphdef
from support.graphdef import floats, raw, tf
from support.onnx import assert_stays, check, counts, nodes, ops, parse, weights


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


ENLARGE = 'r = Resize <mode = "linear"> (x, "", s)'


def head(body, inputs="", channels=16, outputs="", **constants):
    text = f"g (float[N,16,3,W] x{inputs}) => (float[N,4,?,?] y{outputs}) {{ {body} }}"
    return parse(text, **{"s": [1.0, 1.0, 2.0, 2.0], "w": weights(4, channels, 1, 1), "b": weights(4), **constants})


def convolves_first(model):
    return any(node.op_type == "Conv" and node.input[0] == "x" for node in nodes(model))


@pytest.mark.parametrize(
    "resize",
    [
        ENLARGE,
        'r = Resize (x, "", s)',
        'r = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, "", s)',
        'n = Shape <end = 2> (x)  t = Concat <axis = 0> (n, hw)  r = Resize <mode = "linear"> (x, "", "", t)',
        'r = Resize <mode = "linear", axes = [2,3]> (x, "", "", hw)',
    ],
)
def test_a_pointwise_convolution_runs_before_the_resize(resize):
    assert convolves_first(check(head(f"{resize}  y = Conv(r, w, b)", hw=[7, 300])))


def test_infinities_and_nans_spread_as_before():
    x = weights(1, 16, 3, 9)
    x[0, 0, 0, 0], x[0, 1, 0, 1], x[0, 2, 2, 4], x[0, 3, 1, 8] = np.inf, -np.inf, np.nan, np.inf
    assert convolves_first(check(head(f"{ENLARGE}  y = Conv(r, w, b)"), feeds=[{"x": x}]))


@pytest.mark.parametrize(("parts", "convs"), [("r, p, q", 2), ("p, r, q", 3), ("p, q, r", 2)])
def test_each_part_of_a_concat_gets_its_own_convolution(parts, convs):
    body = f"{ENLARGE}  c = Concat <axis = 1> ({parts})  y = Conv(c, w, b)"
    result = check(head(body, ", float[N,2,6,V] p, float[N,3,6,V] q", 21), sizes=[{"W": 3, "V": 6}])
    assert convolves_first(result) and counts(result)["Conv"] == convs


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ('r = Resize <mode = "cubic"> (x, "", s)  y = Conv(r, w)', {}),
        ('r = Resize <mode = "linear", antialias = 1> (x, "", s)  y = Conv(r, w)', {}),
        (
            'r = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, s) '
            "y = Conv(r, w, b)",
            {"roi": [0.0, 0, -1, -1, 1, 1, 2, 2]},
        ),
        ('r = Resize (x, "", s)  y = Conv(r, w)', {"s": [1.0, 2.0, 2.0, 2.0], "channels": 32}),
        (f"{ENLARGE}  y = Conv(r, w)", {"s": [1.0, 1.0, 0.5, 1.0]}),
        (f"{ENLARGE}  y = Conv(r, w)", {"w": weights(4, 16, 2, 1)}),
        (f"{ENLARGE}  y = Conv(r, w)", {"w": np.full((4, 16, 1, 1), np.inf, np.float32)}),
        (f"{ENLARGE}  y = Conv <strides = [2,2]> (r, w)", {}),
        (f"{ENLARGE}  y = Conv <pads = [1,0,0,0]> (r, w, b)", {}),
        (f"{ENLARGE}  y = Conv <group = 2> (r, w)", {"channels": 8}),
        (f"{ENLARGE}  y = Conv(r, w)", {"outputs": ", float[N,16,?,?] r"}),
        (f"{ENLARGE}  c = Concat <axis = 2> (r, r)  y = Conv(c, w)", {}),
        (
            f"{ENLARGE}  c = Conv(r, w)  q = QuantizeLinear(c, step)  y = DequantizeLinear(q, step)",
            {"step": 0.1},
        ),
    ],
)
def test_a_convolution_that_does_not_commute_stays_behind_the_resize(body, settings):
    assert not convolves_first(check(head(body, **settings)))


def test_a_small_gain_is_not_worth_more_nodes():
    body = f"{ENLARGE}  c = Concat <axis = 1> (r, p)  d = Conv(c, w)  e = Relu(d)  y = Conv <pads = [5,49,5,49]> (e, k)"
    assert_stays(head(body, ", float[N,2,6,V] p", 18, k=weights(4, 4, 11, 99)), sizes=[{"W": 3, "V": 6}])


def test_a_resize_of_many_more_channels_is_not_worth_it():
    text = f"g (float[N,2,3,W] x) => (float[N,64,?,?] y) {{ {ENLARGE}  y = Conv(r, w) }}"
    result = check(parse(text, s=[1.0, 1.0, 2.0, 2.0], w=weights(64, 2, 1, 1)))
    assert ops(result) == "Conv Resize" and not convolves_first(result)


@pytest.mark.parametrize("resize", [raw.ResizeBilinear, raw.ResizeNearestNeighbor])
def test_a_graphdef_convolves_before_it_resizes(resize):
    def graph(x=floats(None, 2, 2, 16), p=floats(None, 8, 8, 2)):
        joined = tf.concat([p, resize(images=x, size=[8, 8])], 3)
        return tf.nn.conv2d(joined, graphdef.weights(1, 1, 18, 4), 1, "SAME")

    assert any(node.op == "Conv2D" and node.input[0] == "x" for node in graphdef.check(graph).node)
