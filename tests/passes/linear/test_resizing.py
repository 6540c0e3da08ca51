import numpy as np
import pytest

from support import graphdef
from support.graphdef import floats, raw, tf
from support.onnx import assert_stays, check, counts, nodes, ops, parse, session, weights

ENLARGE = 'r = Resize <mode = "linear"> (x, "", s)'


def head(body, inputs="", channels=16, outputs="", **constants):
    text = f"g (float[N,16,3,W] x{inputs}) => (float[N,?,?,?] y{outputs}) {{ {body} }}"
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
    body = f"{ENLARGE}  c = Concat <axis=1> (r, p)  d = Conv(c, w)  e = Relu(d)  y = Conv <pads = [2,49,2,49]> (e, k)"
    assert_stays(head(body, ", float[N,2,6,V] p", 18, k=weights(64, 4, 5, 99)), sizes=[{"W": 3, "V": 6}])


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


FLOOR = '<nearest_mode = "floor", coordinate_transformation_mode = "asymmetric">'


def repeating(resize=FLOOR, conv="pads = [1,1,1,1]", opset=18, **constants):
    defaults = {"roi": weights(0), "s": [1.0, 1.0, 2.0, 2.0], "w": weights(8, 32, 3, 3), "b": weights(8)}
    text = f"""g (float[N,32,H,W] x) => (float[N,8,?,?] y) {{
        r = {f"Resize {resize} (x, roi, s)" if opset > 10 else "Upsample (x, s)"}  y = Conv <{conv}> (r, w, b) }}"""
    return parse(text, opset, **defaults | constants)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"opset": 9},
        {"resize": ""},
        {"resize": '<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">', "opset": 11},
        {"resize": '<coordinate_transformation_mode = "asymmetric">'},
        {"resize": '<coordinate_transformation_mode = "pytorch_half_pixel", nearest_mode = "round_prefer_ceil">'},
        {"conv": 'auto_pad = "SAME_UPPER"'},
        {"conv": "pads = [2,1,2,1]", "w": weights(8, 32, 5, 3)},
        {"conv": "pads = [1,2,2,3]", "w": weights(8, 32, 4, 5)},
        {"conv": "pads = [3,3,3,3]", "w": weights(8, 32, 7, 7), "s": [1.0, 1.0, 4.0, 1.0]},
    ],
)
def test_repeated_pixels_are_convolved_once(settings):
    assert ops(check(repeating(**settings))) == "AveragePool ConvTranspose"


def test_an_infinite_pixel_spoils_no_more_results():
    x = weights(1, 32, 5, 5)
    x[0, 0, 2, 2] = np.inf
    before, after = (session(model).run(None, {"x": x})[0] for model in (repeating(), check(repeating())))
    assert (np.isfinite(before) == np.isfinite(after)).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"resize": '<mode = "linear">'},
        {"resize": '<nearest_mode = "floor">'},
        {"resize": '<coordinate_transformation_mode = "align_corners">'},
        {"resize": '<coordinate_transformation_mode = "asymmetric", nearest_mode = "round_prefer_ceil">'},
        {"s": [1.0, 1.0, 2.5, 2.0]},
        {"s": [1.0, 1.0, 4.0, 4.0]},
        {"s": [2.0, 1.0, 2.0, 2.0]},
        {"conv": "pads = [2,2,2,2]"},
        {"conv": "pads = [2,2,2,2], dilations = [2,2]"},
        {"conv": "pads = [1,1,1,1], strides = [2,2]"},
        {"conv": "pads = [1,1,1,1], group = 2", "w": weights(8, 16, 3, 3)},
        {"w": weights(8, 32, 3, 3) * np.float32(1e20)},
    ],
)
def test_a_wide_kernel_stays_behind_any_other_resize(settings):
    assert_stays(repeating(**settings))


@pytest.mark.parametrize(("corners", "moves"), [(False, True), (True, False)])
def test_a_graphdef_convolves_repeated_pixels_once(corners, moves):
    def graph(x=floats(None, 8, 6, 64), p=floats(None, 16, 12, 2)):
        large = raw.ResizeNearestNeighbor(images=x, size=[16, 12], align_corners=corners)
        return tf.nn.conv2d(tf.concat([large, p], 3), graphdef.weights(3, 3, 66, 8), 1, "SAME")

    assert graphdef.counts(graphdef.check(graph))["Conv2DBackpropInput"] == moves
