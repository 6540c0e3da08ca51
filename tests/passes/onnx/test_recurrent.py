import numpy as np
import pytest

from support.onnx import check, nodes, ops, parse, weights

SIZES = "s = Shape <start = 1, end = 2> (x)  t = Concat <axis = 0> (one, s, two)"


def layer(op, states, making):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    return parse(
        f"""g (float[T,N,2] x, float[1,N,2] given) => (float[T,1,N,2] y, float[1,N,2] last) {{
            {SIZES}  {making}  y, last = {op} <hidden_size = 2> (x, w, r, "", "", {states}) }}""",
        w=weights(1, 2 * gates, 2),
        r=weights(1, 2 * gates, 2, seed=1),
        one=[1],
        two=[2],
        first=[0],
        zeros=np.zeros((2, 1, 2), np.float32),
        nearly=np.float32([[[0, 1e-3]]]),
    )


@pytest.mark.parametrize(("op", "states"), [("RNN", "z"), ("GRU", "z"), ("LSTM", "z, z")])
@pytest.mark.parametrize("making", ["z = ConstantOfShape (t)", "e = Expand (zeros, t)  z = Slice (e, first, one)"])
def test_zeros_are_the_default_state(op, states, making):
    assert ops(check(layer(op, states, making))) == op


def test_each_state_goes_by_itself():
    (lstm,) = nodes(check(layer("LSTM", "z, given", "z = ConstantOfShape (t)")))
    assert lstm.input[5:] == ["", "given"]


@pytest.mark.parametrize("making", ["z = ConstantOfShape <value = float[1] {1}> (t)", "z = Expand (nearly, t)"])
def test_another_state_stays(making):
    assert "Shape" in ops(check(layer("GRU", "z", making)))
