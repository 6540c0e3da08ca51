"""By default, what a consumer took it still takes, and what it recognized it still recognizes."""

import pytest
from targets.onnx.networks import DENSE, TO_FIRST, TO_LAST, joined
from targets.onnx.probes import IMAGE, LAST, LINEAR, NEAREST, POOL, STANDARDIZED, X
from targets.onnx.trying import CONSUMERS, Trial

from support.formulas import model_of
from support.onnx import check, ops, parse

IMAGE_IN_BRANCHES = """g (float[1, 1, 4] x) => (float[1, 4] y) <float[1, 1, 1] k = {2}, float limit = {99}> {
    total = ReduceSum <keepdims = 0> (x)  test = Less(total, limit)
    y = If (test) <then_branch = a () => (float[1, 4] p) { c = Conv <kernel_shape = [1]> (x, k)  p = Flatten(c) },
                   else_branch = b () => (float[1, 4] q) { d = Neg(x)  q = Flatten(d) }>
}"""
ONE_QUERY = """11: MatMul(y[{0}, 4, 1, 16], Transpose(
    Reshape(Add(MatMul(x[{0}, 99, 64], w[64, 64]), w[64]), [{0}, 99, 4, 16]), perm=[0, 2, 3, 1]))""".format
DOUBLED = f"Resize(x[1, 32, 8, 6], None, [1.0, 1.0, 2.0, 2.0], {NEAREST}='asymmetric')"
HALVES_FIRST = f"Transpose(Reshape({IMAGE}, [1, 2, 2, 7, 8]), perm=[1, 0, 2, 3, 4])"
TEMPTATIONS = [
    *((name, f"Conv({DOUBLED}, w[16, 32, 3, 3], w[16], pads=[1] * 4, kernel_shape=[3, 3])") for name in CONSUMERS),
    ("opencv4", ONE_QUERY(2)),
    ("ncnn", ONE_QUERY(1)),
    ("opencv4", TO_LAST(f"Resize({TO_FIRST(LAST)}, None, [1.0, 1.0, 2.0, 2.0], {LINEAR}='half_pixel')")),
    ("opencv4", f"AveragePool(Pad({IMAGE}, [0, 0, 1, 1] * 2), {POOL})"),
    ("opencv5", IMAGE_IN_BRANCHES),
    ("opencv5", f"13: Add(MatMul(n := Add(Mul({STANDARDIZED}, w[4]), w[4]), w[4, 4]), Add(n, w[4]))"),
    ("mnn", f"Mul({X}, Tanh(Softplus({X})))"),
    ("mnn", f"13: Mul(Clip(Add({STANDARDIZED}, 3.0), 0.0, 6.0), 1 / 6)"),
    ("mnn", "23: MatMul(Softmax(MatMul(x[1, 2, 3, 4], Transpose(y[1, 2, 5, 4], perm=[0, 1, 3, 2]))), z[1, 2, 5, 4])"),
    ("ncnn", TO_LAST(f"PRelu({TO_FIRST(LAST)}, w[4, 1, 1])")),
    ("ncnn", f"Mul(Gather(t := {HALVES_FIRST}, 0, axis=0), Gather(t, 1, axis=0))"),
    ("ncnn", f"13: Add(Mul({STANDARDIZED}, w[4]), w[4])"),
]


@pytest.mark.parametrize(("name", "formula"), TEMPTATIONS)
def test_a_consumer_takes_the_result(name, formula):
    trial = Trial.of(formula, name)
    assert trial.fault(name, check(trial.model, target="portable")) == ""


def test_a_limit_survives_a_branch_that_is_losing_an_output():
    model = parse("""g (float[2, 3] x, bool flag) => (float[?, ?] y) {
        unread, last = If (flag) <then_branch = a () => (float[] p, float[] q) { p = Sin(x)  q = Cos(x) },
                                  else_branch = b () => (float[] r, float[] s) { r = Cos(x)  s = Sin(x) }>
        y = Flatten <axis = 0> (last) }""")
    assert ops(check(model, target="portable", feeds=[{"flag": True}, {"flag": False}])) == "Cos Flatten If Sin"


@pytest.mark.parametrize(("target", "mean"), [("portable", "ReduceMean"), ("onnxruntime", "GlobalAveragePool")])
def test_a_mean_becomes_a_global_pool_only_where_that_is_faster(target, mean):
    model = model_of(f"17: Conv(ReduceMean({IMAGE}, axes=[2, 3]), w[4, 4, 1, 1], kernel_shape=[1, 1])")
    assert ops(check(model, target=target)) == f"Conv {mean}"


def test_a_layer_norm_between_transposes_changes_its_layout():
    layer = f"Transpose([v := Transpose(x[1, 8, 40], perm=[0, 2, 1]), {NORM('v', ROOT)}][1], perm=[0, 2, 1])"
    assert "Transpose" not in ops(check(model_of(f"14: {layer}"), target="portable"))


@pytest.mark.parametrize(("opset", "expected"), [(13, "Add Clip Div Mul"), (14, "HardSwish")])
def test_hard_swish_is_fused_whole_or_not_at_all(opset, expected):
    model = model_of(f"{opset}: Div(Mul({X}, Clip(Add({X}, 3.0), 0.0, 6.0)), 6.0)")
    assert ops(check(model, target="portable")) == expected


NORM = "Add(Mul(Div(d := Sub(s := {}, ReduceMean(s, axes=[-1])), {}), w[8]), w[8])".format
ROOT = "Sqrt(Add(ReduceMean(Pow(d, 2.0), axes=[-1]), 1e-5))"
SPLIT = "Transpose(Reshape({}, [0, 0, 2, 4]), perm={})".format
ERF = "Mul(Mul(h := {}, Add(Erf(Div(h, 2**0.5)), 1.0)), 0.5)".format
TANH = "Mul(Mul(h := {}, 0.5), Add(Tanh(Mul(Add(h, Mul(Pow(h, 3.0), 0.044715)), 0.7978846)), 1.0))".format
EMBEDDED = "Add(Gather(w[3, 8], i[B, N]), Gather(w[3, 8], j[B, N]))"


def attention(x):
    queries, keys, values = (SPLIT(DENSE(x), perm) for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    mask = "Unsqueeze(Mul(Sub(1.0, Cast(j[B, N], to=FLOAT)), -1e4), [1, 2])"
    heads = f"MatMul(Softmax(Add(Div(MatMul({queries}, {keys}), 2.0), {mask}), axis=-1), {values})"
    return DENSE(f"Reshape(Transpose({heads}, perm=[0, 2, 1, 3]), [0, 0, 8])")


BLOCKS = {
    "bert": [NORM(f"Add({attention('v')}, v)", ROOT), NORM(f"Add({DENSE(ERF(DENSE('v')))}, v)", ROOT)],
    "gpt2": [
        f"[n := {NORM('v', ROOT)}, Add(v, {attention('n')})][1]",
        f"Add(v, {DENSE(TANH(DENSE(NORM('v', ROOT))))})",
    ],
}


@pytest.mark.parametrize("opset", [14, 17])
@pytest.mark.parametrize("kind", BLOCKS)
def test_the_transformer_optimizer_finds_its_fusions(kind, opset):
    from onnxruntime.transformers.optimizer import FusionOptions, optimize_by_fusion

    options = FusionOptions(kind)
    options.enable_shape_inference = False  # It needs SymPy.

    def fusions(model):
        found = optimize_by_fusion(model, kind, 2, 8, options).get_fused_operator_statistics()
        return found["SkipLayerNormalization"], sum(count for op, count in found.items() if "Gelu" in op)

    model = model_of(joined(opset, [EMBEDDED, *BLOCKS[kind] * 2]))
    after, before = fusions(check(model, target="portable")), fusions(model)
    assert after == before
    assert min(before) >= 2
