import numpy as np
import pytest

from support import graphdef
from support.graphdef import floats, tf
from support.onnx import assert_stays, check, ops, parse


def box(*runs):
    return np.stack(np.meshgrid(*runs, indexing="ij"), -1)


def scatter(shape, indices, attributes=""):
    indices = np.asarray(indices)
    updates = ",".join(map(str, [*indices.shape[:-1], *shape.split(",")[indices.shape[-1] :]]))
    text = f"g (float[{shape}] x, float[{updates}] u) => (float[{shape}] y) {{ y = ScatterND {attributes} (x, i, u) }}"
    return parse(text, i=indices)


@pytest.mark.parametrize(
    ("shape", "indices", "left"),
    [
        ("2,N", [[0], [1]], "Identity"),
        ("2,6", box([0, 1], [0, 1]), "Concat Slice"),
        ("2,6", box([0, 1], [-2, -1]).reshape(4, 2), "Concat Reshape Slice"),
        ("3,6", box([0, 1], [4, 5]), "Concat Concat Slice Slice"),
        ("N,4", [[0]], "Concat Slice"),
        ("5,4", [2], "Concat Reshape Slice Split"),
    ],
)
def test_a_box_is_joined_with_what_lies_around_it(shape, indices, left):
    assert set(ops(check(scatter(shape, indices))).split()) <= set(left.split())


def test_positions_may_be_too_many_to_store():
    text = """g (float[60,60,4] x, float[60,60,2] u) => (float[60,60,4] y) {
        a = Expand (rows, all)  b = Expand (columns, all)  c = Expand (some, all)
        i = Concat <axis = -1> (a, b, c)  y = ScatterND (x, i, u) }"""
    runs = {"rows": np.arange(60).reshape(-1, 1, 1, 1), "columns": np.arange(60).reshape(-1, 1, 1), "some": [[0], [1]]}
    assert ops(check(parse(text, all=[60, 60, 2, 1], **runs))) == "Concat Slice"


@pytest.mark.parametrize(
    "model",
    [
        scatter("4,2", [[0], [2]]),
        scatter("4,2", [[1], [0]]),
        scatter("4,2", [[0], [2], [1], [3]]),
        scatter("N,2", [[-1]]),
        scatter("4,2", [[0], [1]], '<reduction = "add">'),
        scatter("400,400", [[0]]),
    ],
)
def test_other_writes_stay(model):
    assert_stays(model)


def test_tensorflow():
    def assigned(x=floats(4, None), u=floats(2, None)):
        return tf.tensor_scatter_nd_update(x, [[2], [3]], u)

    assert "TensorScatterUpdate" not in graphdef.ops(graphdef.check(assigned))
