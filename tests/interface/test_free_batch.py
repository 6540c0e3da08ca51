import numpy as np
import onnx
import pytest

import graphfold
from graphfold import OptionError
from support.compare import assert_same
from support.formulas import model_of
from support.onnx import make_feed, ops, parse, session

ATTENTION = "MatMul(Softmax(MatMul(q := Transpose({0}, perm=[1, 0, 2]), Transpose(q, perm=[0, 2, 1]))), q)"


def shapes(infos):
    return [[dim.dim_param or dim.dim_value or None for dim in info.type.tensor_type.shape.dim] for info in infos]


def freed(model, axis=0, **options):
    """The result, once three batches in one have given what the original gives for each."""
    result = graphfold.optimize(model, free_batch=True, **options)
    onnx.checker.check_model(result, full_check=True)
    rng, first = np.random.default_rng(0), make_feed(model, {}, {}, 5)
    feeds = [{name: rng.permuted(array) for name, array in first.items()} for _ in range(3)]
    alone = [session(model).run(None, feed) for feed in feeds]
    together = session(result).run(None, {name: np.concatenate([feed[name] for feed in feeds]) for name in first})
    for expected, found in zip(zip(*alone, strict=True), together, strict=True):
        assert_same(np.concatenate(expected, axis), found)
    single = session(result).run(None, {name: array[:1] for name, array in feeds[0].items()})
    for whole, found in zip(together, single, strict=True):
        assert_same(whole.take(range(found.shape[axis]), axis), found)
    return result


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    "formula",
    [
        "Gemm(Reshape(MaxPool(Conv(x[{n}, 2, 4, 4], w[3, 2, 1, 1]), kernel_shape=[2, 2]), [{n}, -1]), w[27, 2], w[2])",
        "Reshape(Gemm(Reshape(x[{n}, 3, 4], [{n} * 3, 4]), w[4, 2], w[2]), [{n}, 3, 2])",
        "Concat(np.tile(w[1, 1, 4], ({n}, 1, 1)), x[{n}, 3, 4], axis=1)",
        "Concat(Expand(w[1, 1, 400], [{n}, 30, 400]), x[{n}, 3, 400], axis=1)",
        "Add(x[{n}, 3], np.tile(w[1, 3], ({n}, 1)))",
        "Add(Reshape(x[{n}, 3, 4], [-1, 4]), np.tile(w[3, 4], ({n}, 1)))",
        "Expand(x[{n}, 1, 3], [{n}, 2, 3])",
        "Resize(x[{n}, 2, 3, 3], None, None, [{n}, 2, 6, 6])",
        "Slice(x[{n}, 5], [0, 1], [{n}, 3])",
        "Reshape(Softmax(Reshape(x[{n}, N, 4], [{n}, -1, 2, 2]), axis=1), Shape(x[{n}, N, 4]))",
        "Div(x[{n}, N], Cast(Size(x[{n}, N]), to=FLOAT))",
        "Mul(Gather(w[3, 4], Cast(Less(x[{n}, 5], 0.0), to=INT64)), Unsqueeze(y[{n}, 5], [2]))",
        "TopK(LayerNormalization(x[{n}, 3, 4], w[4]), [2], outputs=2)",
        "Einsum(x[{n}, 3, 4], y[{n}, 4], equation='bij,bj->bi')",
        "Split(Pad(x[{n}, 3], [0, 1, 0, 0]), axis=1, num_outputs=2, outputs=2)",
        "23: Attention(q := x[{n}, 2, 3, 4], q, q)",
        # As PyTorch does it: tokens first, and the batch with the heads.
        "Reshape("
        + ATTENTION.format("Reshape(Transpose(x[{n}, 3, 8], perm=[1, 0, 2]), [3, {n} * 2, 4])")
        + ", [{n}, 2, 3, 4])",
    ],
)
def test_each_row_gives_what_it_gave(formula, rows):
    result = freed(model_of(formula.format(n=rows)), verify=True)
    assert {shape[0] for shape in shapes(result.graph.input)} == {"batch"}
    assert {shape[0] for shape in shapes(result.graph.output)} <= {"batch", None}


@pytest.mark.parametrize(
    "formula",
    [
        "Reshape(" + ATTENTION.format("Reshape(x[1, 3, 8], [3, 2, 4])") + ", [1, 2, 3, 4])",
        "Unsqueeze(Add(Reshape(x[1, 2, 3, 3], [2, 3, 3]), y[1, 3, 3]), [0])",
        "Add(x[1, 3, 4], Gemm(Reshape(x[1, 3, 4], [3, 4]), w[4, 4]))",
        "GatherND(x[1, 4], [[[0, 3], [0, 1]]])",
        "Gather(Reshape(x[1, 2, N], [-1]), [[0, 3, 1]], axis=-1)",
        "Unsqueeze(MatMul(w[2, 3], Squeeze(x[1, 3, 4], [0])), [0])",
        "Unsqueeze(MatMul(Squeeze(x[1, 2, 3, 4]), w[2, 4, 5]), [0])",
    ],
)
def test_a_batch_of_one_that_has_lost_its_axis(formula):
    assert shapes(freed(model_of(formula)).graph.output)[0][0] == "batch"


def test_the_batch_is_not_moved_where_it_can_stay():
    formula = "Reshape(Softmax(Reshape(x[1, 3, 8], [3, 8])), [1, 3, 8])"
    assert "Transpose" not in ops(freed(model_of(formula), skip="layout"))


def test_a_recurrent_layer_has_the_batch_second():
    operands = "Transpose(x[1, 3, 2], perm=[1, 0, 2]), w[1, 8, 2], w[1, 8, 2], None, None, w[1, 1, 2]"
    model = model_of(f"LSTM({operands}, hidden_size=2, outputs=3)[1]")
    assert shapes(freed(model, axis=1, verify=True).graph.output) == [[1, "batch", 2]]


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        ("Softmax(x[1, 3], axis=0)", r"node 'v0_0' \(Softmax\) mixes the rows"),
        ("ReduceMean(x[1, 3])", r"\(ReduceMean\) mixes"),
        ("Concat(x[1, 3], w[1, 3], axis=0)", r"\(Concat\) mixes"),
        ("Gather(x[1, 3], 0)", r"\(Gather\) mixes"),
        ("Tile(x[1, 3], [2, 1])", r"\(Tile\) mixes"),
        ("Pad(x[2, 3], [1, 0, -1, 0])", r"\(Pad\) mixes"),
        ("Slice(x[2, 3], [-1], [-3], [0], [-1])", r"\(Slice\) mixes"),
        ("MatMul(x[1, 3], Transpose(x[1, 3]))", r"\(MatMul\) mixes"),
        ("Reshape(x[4, 3], [2, 6])", r"\(Reshape\) mixes"),
        ("Conv(w[1, 1, 4], x[1, 1, 2])", r"\(Conv\) mixes"),
        ("BatchNormalization(x[2, 3], w[3], w[3], w[3], p[3], training_mode=1, outputs=3)[0]", "mixes"),
        ("DynamicQuantizeLinear(x[1, 3], outputs=3)[0]", r"\(DynamicQuantizeLinear\) is not known to keep"),
        ("NonZero(x[1, 3])", r"\(NonZero\) is not known to keep"),
        ("Add(x[1, 3], RandomNormal(shape=[1, 3]))", r"\(RandomNormal\) draws random numbers"),
        ("Add(x[2, 3], w[2, 3])", r"\(Add\) has an operand that is not known to be the same for each row"),
        ("Reshape(Transpose(x[2, 3]), [6])", "an output would have the batch scattered"),
        ("Relu(x[()])", "needs an input with a leading dim"),
    ],
)
def test_what_mixes_rows_is_refused(formula, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(model_of(formula), free_batch=True)


def test_a_branch_that_reads_the_batch_is_refused():
    text = """g (float[1, 3] x, bool p) => (float[1, 3] y) {
        y = If(p) <then_branch = t () => (a) { a = Relu(x) }, else_branch = e () => (b) { b = Neg(x) }> }"""
    with pytest.raises(OptionError, match=r"'y' \(If\) has the batch in a body"):
        graphfold.optimize(parse(text), free_batch=True)
    assert ops(graphfold.optimize(parse(text), free_batch=True, bind={"p": True}, verify=True)) == "Relu"


def test_a_dynamic_batch_stays_as_it_is():
    model = model_of("Softmax(x[B, 3], axis=0)")
    assert graphfold.optimize(model, free_batch=True, verify=True) == model


def test_other_inputs_keep_their_sizes():
    result = graphfold.optimize(model_of("Add(x[1, 3], y[3])"), free_batch=True, verify=True)
    assert shapes(result.graph.input) == [["batch", 3], [3]]


def test_a_kept_node_may_carry_the_batch_but_not_change():
    model = model_of("Reshape(Identity(x[1, 4]), [1, 2, 2])")
    assert ops(freed(model, keep="v0_0")) == "Identity Reshape"
    with pytest.raises(OptionError, match="--keep forbids"):
        graphfold.optimize(model, free_batch=True, keep="v1_0")


def test_verification_notices_rows_that_mix():
    original = model_of("Sub(x[1, 3], ReduceMean(x[1, 3], [1]))")
    right, wrong = (model_of(f"Sub(x[B, 3], ReduceMean(x[B, 3], {axes}))") for axes in ([1], [0, 1]))
    outcomes = [graphfold.verify(original, other, free_batch=True).outcome for other in (right, wrong, original)]
    assert outcomes == ["same", "different", "different"]
