import numpy as np
import onnx
import pytest

import graphfold
from graphfold.cli import main
from graphfold.errors import OptionError, VerificationError
from graphfold.ops.families.elementwise import Tanh
from graphfold.rewrite.rule import rule
from graphfold.runtimes import isolation, onnx_session
from graphfold.runtimes.comparison import Tolerance, is_noise
from support.onnx import parse, weights

ORDERS = ("Greater", "GreaterOrEqual")
VECTORS = ("float[4] x", "float[4] y")
CONV = "g (float[N,3,H,W] x) => (float[N,4,H,W] y) { c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c) }"


def model(nodes, inputs="float[N,4] x", outputs="float[N,4] y", **constants):
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **constants)


def outcome(*models, **options):
    return graphfold.verify(*models, **options).outcome


@pytest.fixture
def feeds(monkeypatch):
    """Every feed that a model has run on."""
    accepted, run = [], onnx_session.OnnxSession.run

    def recording(self, feed, outputs):
        results = run(self, feed, outputs)
        accepted.append(feed)
        return results

    monkeypatch.setattr(onnx_session.OnnxSession, "run", recording)
    return accepted


@rule(Tanh)
def careless(node, rw):
    """tanh(x) = x, which holds only near zero."""
    return node.x if node.label == "b" else None


# The three outcomes


def test_each_outcome_has_its_exit_status(tmp_path, capsys):
    for name, nodes in {"a": "y = Relu(x)", "b": "y = Abs(x)", "c": "y = RandomNormalLike(x)"}.items():
        onnx.save(model(nodes), tmp_path / f"{name}.onnx")
    statuses = [main(["verify", *(str(tmp_path / f"{name}.onnx") for name in pair)]) for pair in ("aa", "ab", "cc")]
    assert statuses == [0, 1, 2]
    assert "output 'y' is off by up to" in capsys.readouterr().err


def test_a_difference_names_the_output_and_the_size_of_the_error():
    two = "float[N,4] y, float[N,4] z"
    verdict = graphfold.verify(*(model("y = Neg(x) z = Add(x, c)", outputs=two, c=c) for c in (1.0, 1.5)))
    assert (verdict.outcome, verdict.output, verdict.error) == ("different", "z", pytest.approx(0.5))


def test_one_weight_that_is_a_fifth_too_large_is_caught():
    right, wrong = weights(4, 3, 3, 3), weights(4, 3, 3, 3)
    wrong[1, 2, 0, 1] *= 1.2
    assert outcome(parse(CONV, w=right), parse(CONV, w=wrong)) == "different"


@pytest.mark.parametrize(
    ("nodes", "outputs"),
    [("y = Transpose(x)", "float[4,N] y"), ("y = Cast<to=11>(x)", "double[N,4] y"), ("z = Neg(x)", "float[N,4] z")],
)
def test_another_shape_type_or_name_is_a_difference(nodes, outputs):
    assert outcome(model("y = Identity(x)"), model(nodes, outputs=outputs)) == "different"


def test_a_second_model_that_fails_is_different():
    verdict = graphfold.verify(model("y = Neg(x)"), model("y = Reshape(x, s)", s=[7, 4]))
    assert (verdict.outcome, "second model fails" in verdict.message) == ("different", True)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = RandomUniformLike(x)", "'y' is random"),
        ("a = Abs(x) b = Sub(minus, a) y = Sqrt(b)", "'y' is all NaN"),
        ("n = IsNaN(x) i = NonZero(n) y = Cast<to=1>(i)", "'y' is empty"),
        ("y = Gather<axis=1>(x, far)", "the original does not run on any made-up input"),
    ],
)
def test_what_shows_nothing_is_not_checked(nodes, reason):
    same = model(nodes, outputs="float[?,?] y", minus=-1.0, far=[9])
    verdict = graphfold.verify(same, same)
    assert verdict.outcome == "unchecked"
    assert reason in verdict.message


def test_one_random_bit_is_never_taken_for_a_difference():
    coin = model("r = RandomUniform<shape=[1]>() y = Less(r, half)", "float[N] x", "bool[1] y", half=0.5)
    assert {outcome(coin, coin) for _ in range(8)} == {"unchecked"}


def test_a_custom_op_is_named():
    header = '<ir_version: 10, opset_import: ["": 18, "acme": 1]>'
    custom = parse(header + "g (float[2] x) => (float[2] y) { y = acme.Frob(x) }")
    verdict = graphfold.verify(custom, custom)
    assert (verdict.outcome, "custom op acme:Frob" in verdict.message) == ("unchecked", True)


# Inputs


def test_inputs_are_seeded_and_come_in_several_sizes(feeds):
    convolution = parse(CONV, w=weights(4, 3, 3, 3))
    assert outcome(convolution, convolution) == outcome(convolution, convolution) == "same"
    first, second = feeds[: len(feeds) // 2], feeds[len(feeds) // 2 :]
    assert all(np.array_equal(a["x"], b["x"]) for a, b in zip(first, second, strict=True))
    assert all(len({feed["x"].shape[axis] for feed in feeds}) >= 2 for axis in (0, 2, 3))


def test_sizes_are_found_that_the_file_does_not_state(feeds):
    nodes = "m = MatMul(x, w) y = Add(m, state)"
    loose = model(nodes, "float[?,?] x, float[5,?,7] state", "float[5,?,7] y", w=weights(37, 7))
    assert outcome(loose, loose) == "same"
    assert len({feed["x"].shape for feed in feeds}) >= 2


def test_token_ids_cover_their_table_and_stay_inside_it(feeds):
    table, changed = weights(1000, 2), weights(1000, 2)
    changed[500:] += 1
    nodes, inputs = "u = Unsqueeze(ids, one) y = Gather(table, u)", "int64[N,T] ids"
    pair = (model(nodes, inputs, "float[N,1,T,2] y", table=rows, one=[1]) for rows in (table, changed))
    assert outcome(*pair) == "different"


@pytest.mark.parametrize("wrong_side", ["Where(on, x, n)", "Where(on, n, x)"])
def test_a_flag_takes_both_values(wrong_side):
    inputs = "float[N,4] x, bool on"
    assert outcome(model("y = Identity(x)", inputs), model(f"n = Neg(x) y = {wrong_side}", inputs)) == "different"


def test_an_integer_takes_the_value_that_it_is_compared_with():
    nodes, inputs = "is = Equal(rate, high) s = Mul(x, gain) y = Where(is, s, x)", "float[N,4] x, int64 rate"
    assert outcome(*(model(nodes, inputs, high=16000, gain=gain) for gain in (2.0, 3.0))) == "different"


def test_a_default_that_was_taken_for_a_constant_is_caught():
    inputs = "float[N,4] x, float gain"
    assert (
        outcome(model("y = Mul(x, gain)", inputs, gain=1.0), model("y = Identity(x)", inputs, gain=1.0)) == "different"
    )


def test_real_data_reaches_what_made_up_data_does_not(tmp_path):
    pair = model("y = Identity(x)"), model("y = Min(x, cap)", cap=1e5)
    np.savez(tmp_path / "real.npz", x=np.full((2, 4), 5e5))
    assert (outcome(*pair), outcome(*pair, verify_data=tmp_path / "real.npz")) == ("same", "different")


def test_bad_data_is_a_bad_option(tmp_path):
    np.savez(tmp_path / "misnamed.npz", xx=np.zeros((2, 4)))
    (tmp_path / "text.npz").write_text("1, 2, 3")
    for name, message in {"misnamed": "did you mean 'x'", "text": "not an .npz", "absent": "No such file"}.items():
        with pytest.raises(OptionError, match=message):
            graphfold.verify(model("y = Neg(x)"), model("y = Neg(x)"), verify_data=tmp_path / f"{name}.npz")


@pytest.mark.parametrize(
    "options",
    [
        {"bind": {"gain": 3.0}},
        {"input_shape": {"x": [2, 3, "S", "S"]}},
        {"outputs": ["c"]},
        {"input_layout": {"x": [0, 2, 3, 1]}, "output_layout": {"y": [0, 2, 3, 1]}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_changes_of_the_interface_are_accounted_for(options):
    nodes = "c = Conv(x, w) y = Mul(c, gain)"
    original = model(nodes, "float[N,3,H,W] x, float gain", "float[N,4,H,W] y", w=weights(4, 3, 1, 1))
    assert outcome(original, graphfold.optimize(original, verify=True, **options), **options) == "same"


def test_a_binding_that_is_not_repeated_is_asked_for():
    original = model("y = Mul(x, gain)", "float[N,4] x, float gain")
    verdict = graphfold.verify(original, graphfold.optimize(original, bind={"gain": 3.0}))
    assert (verdict.outcome, "--bind" in verdict.message) == ("unchecked", True)


# Scales and edges


@pytest.mark.parametrize(
    ("right", "wrong", "k"),
    [
        ("y = Min(x, k)", "y = Identity(x)", 50.0),
        ("y = Identity(x)", "y = Min(x, k)", 50.0),
        ("d = Sub(x, k) y = Relu(d)", "y = Sub(x, x)", 3e4),
        ("d = Mul(x, k) f = Round(d) y = Abs(f)", "y = Sub(x, x)", 1e-5),
        ("g = Greater(x, k) y = Cast<to=1>(g)", "g = GreaterOrEqual(x, k) y = Cast<to=1>(g)", 0.3),
        ("a = Abs(x) g = Add(a, k) y = Log(g)", "a = Abs(x) y = Log(a)", 1e-12),
        ("n = ReduceL2(x) g = Max(n, k) y = Div(x, g)", "n = ReduceL2(x) y = Div(x, n)", 1e-12),
    ],
)
def test_a_difference_that_normal_values_never_reach_is_found(right, wrong, k):
    a, b = (model(nodes, "float[5,4] x", k=k) for nodes in (right, wrong))
    assert (outcome(a, a), outcome(a, b)) == ("same", "different")


def test_a_threshold_is_tried_in_a_model_that_is_costly_to_run():
    nodes = "g = {}(x, k) c = Cast<to=1>(g) y = MatMul(c, w)"
    pair = (model(nodes.format(op), "float[N,600] x", "float[N,600] y", k=0.3, w=weights(600, 600)) for op in ORDERS)
    assert outcome(*pair) == "different"


def test_ids_take_the_value_that_they_are_compared_with():
    nodes = "is = Equal(ids, pad) y = Where(is, a, b)"
    pair = (model(nodes, "int64[N,T] ids", "float[N,T] y", pad=50256, a=a, b=1.0) for a in (0.0, 2.0))
    assert outcome(*pair) == "different"


def test_rounding_that_a_probe_magnifies_is_no_difference():
    w, inputs, outputs = weights(32, 32), "float[N,32] x", "float[N,32] y, int64[N,1] best"
    head = "n = LayerNormalization<epsilon=1e-12>(m, ones) y = Softmax(n) best = ArgMax<axis=1>(m)"
    orders = ("s = Mul(x, k) m = MatMul(s, w)", "s = MatMul(x, w) m = Mul(s, k)")
    w = w - w.mean(axis=0)  # Equal inputs leave nothing but rounding errors.
    pair = (model(f"{nodes} {head}", inputs, outputs, w=w, k=0.7, ones=np.ones(32, np.float32)) for nodes in orders)
    assert outcome(*pair) == "same"


def test_a_cache_is_tried_empty_and_not_under_a_mask_that_covers_it(feeds):
    inputs = "float[N,P,4] past, float[N,T,4] new, float[N,L] mask"
    nodes = "all = Concat<axis=1>(past, new) u = Unsqueeze(mask, one) y = MatMul(u, all)"
    step = model(nodes, inputs, "float[N,1,4] y", one=[1])
    assert outcome(step, step) == "same"
    assert {feed["past"].shape[1] > 0 for feed in feeds if feed["new"].shape[1] > 1} == {False, True}


def test_an_output_that_is_proved_empty_needs_no_values():
    branches = """then_branch = t () => (float[0,4] a) { a = Constant<value = float[0,4] {}>() },
                  else_branch = e () => (float[N,4] b) { b = Neg(x) }"""
    gated = model(f"y = If(cached) <{branches}>", "float[N,4] x, bool cached", "float[?,4] y")
    assert graphfold.inspect(gated, verify=True, bind={"cached": True}).verdict.outcome == "same"


@pytest.mark.parametrize(("kind", "code"), [("float", 1), ("bfloat16", 16)])
def test_bfloat16_is_fed_and_fetched(kind, code):
    nodes = "f = Cast<to=1>(x) g = {}(f) y = Cast<to={}>(g)"
    a, b = (model(nodes.format(op, code), "bfloat16[N,4] x", f"{kind}[N,4] y") for op in ("Neg", "Abs"))
    assert (outcome(a, a), outcome(a, b)) == ("same", "different")


# Loops


def looping(body):
    inner = f"b (int64 i, bool go, float[4] v) => (bool go, float[4] {'w' if body else 'v'}) {{ {body} }}"
    return model(f"y = Loop({'trips' if body else '""'}, yes, x) <body = {inner}>", *VECTORS, trips=3, yes=True)


def test_loops_are_compared():
    a, b = looping("w = Neg(v)"), looping("w = Abs(v)")
    assert (outcome(a, a), outcome(a, b)) == ("same", "different")


def test_a_loop_with_no_op_to_stop_at_is_ended(monkeypatch):
    monkeypatch.setattr(isolation, "FIRST_SECONDS", 0.5)
    verdict = graphfold.verify(looping(""), looping(""))
    assert (verdict.outcome, "a loop in it may never end" in verdict.message) == ("unchecked", True)


# Tolerances


@pytest.mark.parametrize("axis", [0, 1])
def test_a_small_column_is_judged_at_its_own_scale(axis):
    nodes = f"boxes = Mul(x, side) scores = Mul(x, k) y = Concat<axis={axis}>(boxes, scores)"
    a, b, c = (model(nodes, "float[20,20] x", "float[?,?] y", side=640.0, k=k) for k in (1.0, 1.00001, 1.02))
    assert (outcome(a, b), outcome(a, c)) == ("same", "different")


def test_noise_excuses_no_new_infinity():
    expected, noisy = np.float32([1, 2]), np.float32([1e30, np.inf])
    verdicts = [is_noise(expected, np.float32([1, last]), [noisy], Tolerance(), 4) for last in (3, np.inf, np.nan)]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize(
    ("kind", "dtype", "factor", "expected"),
    [
        ("float16", np.float16, 1.002, "same"),
        ("float", np.float32, 1.002, "different"),
        ("float", np.float32, 1.000001, "same"),
        ("double", np.float64, 1.000001, "different"),
    ],
)
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_tolerances_follow_the_type_and_the_scale(kind, dtype, factor, expected, scale):
    pair = (model("y = Mul(x, c)", f"{kind}[N,4] x", f"{kind}[N,4] y", c=dtype(c)) for c in (scale, scale * factor))
    assert outcome(*pair) == expected


def test_a_huge_mask_value_excuses_nothing():
    mask = np.array([0, 0, -3e38, -3e38], np.float32)
    assert outcome(*(model("y = Add(x, mask)", mask=mask + shift) for shift in (0, 0.1))) == "different"


def test_tolerances_can_be_set():
    pair = [model("y = Add(x, c)", c=c) for c in (1.0, 1.01)]
    assert [outcome(*pair, **given) for given in ({}, {"atol": 0.02}, {"atol": 0.001, "rtol": 0})] == [
        "different",
        "same",
        "different",
    ]


def test_integers_are_compared_exactly():
    assert outcome(*(model("y = Add(x, c)", "int64[N] x", "int64[N] y", c=2**60 + c) for c in (0, 1))) == "different"


def test_sequences_are_compared_item_by_item():
    outputs = "seq(float[N,4]) y"
    a, b = (model(f"n = {op}(x) y = SequenceConstruct(x, n)", outputs=outputs) for op in ("Neg", "Abs"))
    assert (outcome(a, a), outcome(a, b)) == ("same", "different")


# Verifying an optimization


def test_a_wrong_rule_is_named_with_its_node_and_nothing_is_written(tmp_path):
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model("i = Identity(x) a = Tanh(i) b = Tanh(a) j = Identity(b) n = Neg(j) m = Neg(n) y = Sin(m)"), source)
    with pytest.raises(VerificationError, match="Rule careless caused it at node 'b'; --skip careless avoids it"):
        graphfold.optimize_file(source, target, verify=True, extensions=[careless])
    assert not target.exists()
    graphfold.optimize_file(source, target, verify=True, extensions=[careless], skip=["careless"])
    assert target.exists()


def test_skipping_is_not_advised_where_it_does_not_help():
    @rule(Tanh)
    def just_as_careless(node, rw):
        """tanh(x) = x again."""
        return node.x

    with pytest.raises(VerificationError, match="but --skip careless is not enough"):
        graphfold.optimize(model("b = Tanh(x) y = Sin(b)"), verify=True, extensions=[careless, just_as_careless])


def test_nothing_is_written_if_it_could_not_be_checked(tmp_path):
    onnx.save(model("y = RandomNormalLike(x)"), tmp_path / "in.onnx")
    assert main(["optimize", str(tmp_path / "in.onnx"), str(tmp_path / "out.onnx"), "--verify"]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
