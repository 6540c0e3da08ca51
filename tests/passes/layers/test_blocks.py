import pytest

from support import graphdef
from support.graphdef import floats, tf
from support.onnx import assert_stays, check, counts, ops, parse, weights

BY_ROWS, BY_COLUMNS = [(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 0), (1, 0), (0, 1), (1, 1)]
EVEN = [{"N": 1, "H": 4, "W": 6}, {"N": 3, "H": 6, "W": 4}]
UNSHUFFLED = "r = Reshape (x, apart)  t = Transpose <perm = [0,1,3,5,2,4]> (r)  u = Reshape (t, joined)"


def sliced(corners, end=2**62):
    parts = [
        f"s{i} = Constant <value_ints = [{row},{column}]> ()  p{i} = Slice (x, s{i}, e, axes, steps)"
        for i, (row, column) in enumerate(corners)
    ]
    return f"e = Constant <value_ints = [{end},{end}]> ()  {'  '.join(parts)}  u = Concat <axis = 1> (p0, p1, p2, p3)"


def image(stacking, reading, shape="N,3,4,6"):
    sizes = {"axes": [2, 3], "steps": [2, 2], "apart": [-1, 3, 2, 2, 3, 2], "joined": [-1, 12, 2, 3]}
    filters = {"w": weights(4, 12, 2, 3), "b": weights(4), "grouped": weights(4, 6, 1, 1), "step": 0.1}
    filters["large"] = weights(4, 12, 3, 3)
    return parse(f"g (float[{shape}] x) => (float[?,?,?,?] y) {{ {stacking}  {reading} }}", **sizes, **filters)


@pytest.mark.parametrize("shape", ["N,3,4,6", "N,3,H,W"])
def test_slices_are_a_space_to_depth(shape):
    assert ops(check(image(sliced(BY_ROWS), "y = Relu (u)", shape), sizes=EVEN)) == "Relu SpaceToDepth"


@pytest.mark.parametrize("stacking", [sliced(BY_COLUMNS), sliced([(0, 0), *BY_ROWS[:3]]), sliced(BY_ROWS, end=4)])
def test_other_slices_stay(stacking):
    assert "Concat" in counts(check(image(stacking, "y = Relu (u)")))


@pytest.mark.parametrize("attributes", ["", "<pads = [1,0,0,2], strides = [2,1]>", '<auto_pad = "SAME_LOWER">'])
@pytest.mark.parametrize("stacking", [sliced(BY_ROWS), sliced(BY_COLUMNS), UNSHUFFLED])
def test_a_convolution_reads_the_image_itself(stacking, attributes):
    assert ops(check(image(stacking, f"y = Conv {attributes} (u, w, b)"))) == "Conv"


@pytest.mark.parametrize(
    "reading",
    [
        "y = Conv <group = 2> (u, grouped)",
        "y = Conv <dilations = [2,1], pads = [1,1,1,1]> (u, w)",
        "y = Conv <pads = [1,1,1,1]> (u, large)",
        "c = Conv (u, w)  m = ReduceMax (u)  y = Add (c, m)",
        "c = Conv (u, w)  q = QuantizeLinear (c, step)  y = DequantizeLinear (q, step)",
    ],
)
def test_other_readers_keep_the_stack(reading):
    assert_stays(image(UNSHUFFLED, reading))


@pytest.mark.parametrize(
    ("corners", "convolves", "left"), [(BY_ROWS, False, "SpaceToDepth"), (BY_COLUMNS, True, "Conv2D")]
)
def test_tensorflow(corners, convolves, left):
    def model(x=floats(None, 4, 6, 3)):
        y = tf.concat([x[:, row::2, column::2] for row, column in corners], -1)
        return tf.nn.conv2d(y, weights(1, 3, 12, 4), 1, "SAME") if convolves else y

    assert graphdef.ops(graphdef.check(model)) == left
