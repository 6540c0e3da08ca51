import pytest

from support.onnx import check, counts, parse, weights

CENTRED = "m = ReduceMean (f, one)  d = Sub (f, m)  r = Mul (d, row)"
CONSTANTS = {"one": [1], "row": weights(20), "tall": weights(2, 1, 1), "shape": [2, 3, 4, 5], "means": [2, 3, 1, 1]}


def around(body, *, opening="f = Flatten <axis=2> (t)", inputs="", outputs=""):
    """`body` takes `f`, a matrix of 6 by 20, to `r`."""
    text = f"""g (float[3,4,5,2] x {inputs}) => (float[3,4,5,2] y {outputs}) {{
        t = Transpose <perm=[3,0,1,2]> (x)  {opening}  {body}
        u = Reshape (r, shape)  y = Transpose <perm=[1,2,3,0]> (u) }}"""
    return parse(text, **CONSTANTS, matrix=[4, 30])


def test_the_reshapes_and_the_transposes_go():
    assert set(counts(check(around(CENTRED)))) == {"Mul", "ReduceMean", "Sub"}


def test_a_statistic_may_leave_by_a_reshape_of_its_own():
    model = around(
        f"{CENTRED}  k = Reshape (m, means)  z = Transpose <perm=[1,2,3,0]> (k)", outputs=", float[3,1,1,2] z"
    )
    assert set(counts(check(model))) == {"Mul", "ReduceMean", "Sub"}


def test_dynamic_axes():
    model = parse(
        """g (float[4,5,N] x) => (float[4,5,N] y) {
            t = Transpose <perm=[2,0,1]> (x)  f = Flatten <axis=2> (t)  m = ReduceMax (f, one)  r = Sub (f, m)
            u = Reshape (r, shape)  y = Transpose <perm=[1,2,0]> (u) }""",
        one=[1],
        shape=[-1, 4, 5],
    )
    assert set(counts(check(model, sizes=[{"N": 3}, {"N": 1}]))) == {"ReduceMax", "Sub"}


@pytest.mark.parametrize(
    "model",
    [
        around("m = ReduceMean (f, one)  r = Sub (f, m)", opening="f = Reshape (t, matrix)"),
        around("m = ArgMax <axis=1> (f)  c = Cast <to=1> (m)  r = Sub (f, c)"),
        around("c = Mul (f, row)  r = CumSum (c, one)"),
        around("r = Mul (f, k)", inputs=", float[20] k"),
        around(CENTRED, outputs=", float[6,1] m"),
        around("zero = Sub (one, one)  a = Add (f, tall)  r = ReduceSum (a, zero)"),
    ],
    ids=["splits an axis", "gives positions", "other op", "computed operand", "read merged", "higher rank"],
)
def test_stays(model):
    assert counts(check(model))["Transpose"] == 2
