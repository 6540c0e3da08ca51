import pytest

from support import graphdef
from support.graphdef import floats, tf
from support.onnx import check, nodes, parse, weights

POOL = "y = AveragePool <kernel_shape = [2,2], strides = [2,2]{}> (p)"


def averages_first(model):
    (first,) = (node for node in nodes(model) if "x" in node.input)
    return first.op_type not in ("Conv", "MatMul")


@pytest.mark.parametrize(
    ("conv", "average", "moves"),
    [
        ("", POOL.format(""), True),
        ("", POOL.format(", pads = [1,1,1,1]"), True),
        ("", "y = GlobalAveragePool(p)", True),
        ("", "y = ReduceMean(p, spatial)", True),
        ("", "m = ReduceMean <keepdims = 0> (p, spatial)  r = Softmax(m)  y = Unsqueeze(r, spatial)", True),
        ("", POOL.format(", pads = [1,1,1,1], count_include_pad = 1"), False),
        ("", POOL.format(", ceil_mode = 1, count_include_pad = 1"), False),
        ("", "y = ReduceMean(p, channels)", False),
        ("", "y = MaxPool <kernel_shape = [2,2], strides = [2,2]> (p)", False),
        ("", "q = Mul(p, columns)  y = GlobalAveragePool(q)", False),
        ("", "q = GlobalAveragePool(p)  y = Add(p, q)", False),
        ("", "q = GlobalAveragePool(p)  y = Floor(q)", False),
        ("<pads = [1,1,1,1]>", "y = GlobalAveragePool(p)", False),
    ],
)
def test_an_average_runs_before_a_pointwise_convolution(conv, average, moves):
    text = f"g (float[N,32,9,9] x) => (float[?,?,?,?] y) {{ p = Conv {conv} (x, w, b)  {average} }}"
    model = parse(text, w=weights(32, 32, 1, 1), b=weights(32), spatial=[2, 3], channels=[1], columns=weights(9))
    assert averages_first(check(model)) == moves


@pytest.mark.parametrize(("length", "columns", "moves"), [(7, 16, True), ("S", 16, False)])
def test_a_mean_of_rows_runs_before_a_product_unless_there_may_be_none(length, columns, moves):
    text = f"""g (float[N,{length},16] x) => (float[N,?] y) {{
        p = MatMul(x, w)  q = Add(p, b)  y = ReduceMean <keepdims = 0> (q, rows) }}"""
    assert averages_first(check(parse(text, w=weights(16, columns), b=weights(columns), rows=[1]))) == moves


def test_a_shift_in_front_still_goes_into_the_layer():
    text = f"g (float[N,32,8,8] x) => (float[N,32,4,4] y) {{ t = Add(x, b)  p = Conv(t, w)  {POOL.format('')} }}"
    result = check(parse(text, w=weights(32, 32, 1, 1), b=weights(32, 1, 1)))
    assert [node.op_type for node in nodes(result)] == ["AveragePool", "Conv"]


@pytest.mark.parametrize("average", [POOL.format(""), "y = GlobalAveragePool(p)"])
def test_a_shift_that_is_stored_for_each_pixel_shrinks_with_the_image(average):
    text = f"g (float[N,32,8,8] x) => (float[?,?,?,?] y) {{ t = Add(x, ones)  p = Conv(t, w)  {average} }}"
    model = parse(text, w=weights(32, 32, 1, 1), ones=weights(8) * 0 + 1)
    assert [node.op_type for node in nodes(check(model, only=["average-first"]))][1:] == ["Add", "Conv"]


def test_a_graphdef_pools_before_it_convolves():
    def graph(x=floats(None, 9, 9, 32)):
        y = tf.nn.bias_add(tf.nn.conv2d(x, weights(1, 1, 32, 32), 1, "SAME"), weights(32))
        return tf.nn.avg_pool(y, 2, 2, "SAME")

    assert any(node.op == "AvgPool" and node.input[0] == "x" for node in graphdef.check(graph).node)
