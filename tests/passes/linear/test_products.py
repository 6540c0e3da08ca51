import numpy as np
import pytest
from onnx import TensorProto, helper

from support import graphdef
from support.graphdef import floats, tf
from support.onnx import check, counts, nodes, ops, parse, weights

SIZES = [{"N": 2, "S": 3, "T": 5}, {"N": 1, "S": 1, "T": 1}, {"N": 2, "S": 0, "T": 2}, {"N": 2, "S": 2, "T": 0}]
GROUPS = [0, 0, 0, 1, 1, 1]
EXPAND = "u = Unsqueeze(k, at)  e = Expand(u, times)  r = Reshape(e, heads)"


def attention(repeat, length="T", outputs="", **constants):
    text = f"""g (float[N,6,S,64] q, float[N,2,{length},64] k) => (float[N,6,S,?] y{outputs}) {{
        {repeat}  t = Transpose <perm = [0,1,3,2]> (r)  y = MatMul(q, t) }}"""
    return parse(text, **constants)


@pytest.mark.parametrize(
    "model",
    [
        attention("r = Gather <axis = 1> (k, groups)", groups=GROUPS),
        attention("e = Gather <axis = 1> (k, groups)  r = Mul(e, each)", groups=GROUPS, each=weights(6, 1, 1) * 0 + 2),
        attention(EXPAND, 128, at=[2], times=[1, 1, 3, 1, 1], heads=[0, 6, 128, 64]),
        attention(EXPAND.replace("Expand", "Tile"), 128, at=[2], times=[1, 1, 3, 1, 1], heads=[0, 6, 128, 64]),
    ],
)
def test_the_queries_of_a_group_share_one_product(model):
    (product,) = (node for node in nodes(check(model, sizes=SIZES)) if node.op_type == "MatMul")
    assert product.input[0] != "q"


@pytest.mark.parametrize(
    "model",
    [
        attention("r = Gather <axis = 1> (k, groups)", groups=[0, 1, 0, 1, 0, 1]),
        attention("r = Gather <axis = 1> (k, groups)", outputs=", float[N,6,T,64] r", groups=GROUPS),
        attention(EXPAND, 128, at=[1], times=[1, 3, 1, 1, 1], heads=[0, 6, 128, 64]),
    ],
)
def test_other_repeats_stay(model):
    (product,) = (node for node in nodes(check(model)) if node.op_type == "MatMul")
    assert product.input[0] == "q"


def test_a_graphdef_does_not_repeat_its_keys():
    def graph(q=floats(None, 6, None, 64), k=floats(None, 2, 256, 64)):
        keys = tf.reshape(tf.tile(k[:, :, None], [1, 1, 3, 1, 1]), [-1, 6, 256, 64])
        return tf.matmul(q, keys, transpose_b=True)

    assert "Tile" not in graphdef.counts(graphdef.check(graph))


@pytest.mark.parametrize(
    ("a", "b", "left"),
    [("1,3,4", "5,4,2", "MatMul"), ("1,3,4", "1,4,2", "Expand MatMul"), ("5,1,4", "5,4,2", "Expand MatMul")],
)
def test_a_product_broadcasts_whole_matrices_by_itself(a, b, left):
    text = f"g (float[{a}] a, float[{b}] b) => (float[5,3,2] y) {{ e = Expand(a, full)  y = MatMul(e, b) }}"
    assert ops(check(parse(text, full=[5, 3, 4]))) == left


def cross_attention(rows, outputs="", **constants):
    def projected(name, perm):
        return f"""{name}0 = MatMul(x, w{name})  {name}1 = Add({name}0, b{name})  {name}2 = Reshape({name}1, heads)
            {name} = Transpose <perm = {perm}> ({name}2)"""

    text = f"""g (float[N,4,{rows},16] q, float[N,T,64] x) => (float[N,4,{rows},16] y{outputs}) {{
        {projected("k", [0, 2, 3, 1])}  {projected("v", [0, 2, 1, 3])}
        s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v) }}"""
    layers = {"wk": weights(64, 64) / 32, "wv": weights(64, 64, seed=1), "bk": weights(64), "bv": weights(64, seed=1)}
    return parse(text, **{"heads": [0, 0, 4, 16], **layers, **constants})


def projections(model):
    return sum(tuple(tensor.dims) == (64, 64) for tensor in model.graph.initializer)


@pytest.mark.parametrize(
    ("model", "left"),
    [
        (cross_attention(1), 0),
        (cross_attention(2), 0),
        (cross_attention(1, ", float[N,4,16,T] k"), 1),
        (cross_attention(1, wv=weights(64, 64) * np.float32(1e20)), 1),
        (cross_attention("S"), 2),
        (cross_attention(32), 2),
    ],
)
def test_few_queries_need_no_keys_or_values(model, left):
    assert projections(check(model, sizes=SIZES)) == left


def test_only_a_consumer_that_could_take_the_model_keeps_the_keys():
    model = cross_attention(1)
    assert "ReduceSum" not in counts(check(model, target="portable"))
    model.graph.node.append(helper.make_node("IsNaN", ["q"], ["flags"]))
    model.graph.output.append(helper.make_tensor_value_info("flags", TensorProto.BOOL, ["N", 4, 1, 16]))
    assert projections(check(model, target="portable")) == 0


def test_one_query_needs_no_keys_in_a_graphdef():
    def graph(q=floats(None, 4, 1, 16), x=floats(None, 100, 64)):
        keys = tf.reshape(x @ weights(64, 64) + weights(64), [-1, 100, 4, 16])
        return tf.matmul(q, tf.transpose(keys, [0, 2, 1, 3]) / 4, transpose_b=True)

    assert not any("MatMul" in node.op and node.input[0] == "x" for node in graphdef.check(graph).node)


def chain(body, **constants):
    text = f"g (float[64,64] x, float[64,1] v, float[1,64] u) => (float[?,?] y) {{ {body} }}"
    return parse(text, **{"w": weights(64, 64), **constants})


@pytest.mark.parametrize(
    ("body", "first"), [("p = MatMul(x, w)  y = MatMul(p, v)", "v"), ("p = MatMul(x, w)  y = MatMul(u, p)", "u")]
)
def test_the_vector_of_a_chain_goes_first(body, first):
    assert first in next(nodes(check(chain(body)))).input


@pytest.mark.parametrize(
    "model",
    [
        chain("p = MatMul(x, x)  y = MatMul(p, v)"),
        chain("p = MatMul(x, w)  y = MatMul(p, v)", w=weights(64, 64) * np.float32(1e20)),
        chain("p = MatMul(x, w)  q = MatMul(p, v)  y = Add(p, q)"),
        chain("p = MatMul(x, w)  q = MatMul(p, v)  y = Floor(q)"),
    ],
)
def test_a_chain_that_could_overflow_or_gains_nothing_stays(model):
    assert "v" not in next(nodes(check(model))).input


def test_an_operand_of_unknown_rank_is_left_alone():
    def model(a=floats(1, 2, 3, 4), b=tf.TensorSpec(None, tf.float32)):
        return tf.matmul(a, tf.transpose(tf.gather(b, [0, 0], axis=1), [0, 1, 3, 2]))

    result = graphdef.check(model, feeds=[{"b": weights(1, 1, 5, 4)}])
    assert graphdef.counts(result)["GatherV2"] == 1
