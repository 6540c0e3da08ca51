"""Shapes, kernels and axis maps of TensorFlow's ops, against TensorFlow."""

import inspect
import itertools
import math
import operator

import numpy as np
import pytest

import graphfold
from graphfold import formats
from graphfold.formats.document import Request
from graphfold.ops.axes import inverse, span
from graphfold.ops.graphdef.table import TABLE
from graphfold.ops.inference import Inference
from graphfold.ops.op import Op
from graphfold.rewrite.rule import rule
from graphfold.runtimes import graphdef_folding
from support.compare import assert_same
from support.graphdef import build, check, counts, ops, outputs_of, raw, run, tf, weights

X, Y, Z = weights(2, 4, 6), weights(2, 4, 6, seed=1), weights(2, 1, 6)
IMAGE, VOLUME = weights(2, 6, 8, 4), weights(1, 4, 5, 6, 2)
EDGES = np.float32([[-np.inf, -7.5, -2.5, -1, -0.5, -0.0], [0, 0.3, 1.5, 6.5, np.inf, np.nan]])
WHOLE = np.int32([[-7, -4, -1, 0], [1, 2, 5, 9]])
DIVISORS = np.int32([2, -3, 4, -1])
MASK = X > 0
ONES = [1, 1, 1, 1]


def op(name, *arguments, **attrs):
    """A raw op whose first inputs are given when it is called."""
    function = getattr(raw, name)
    names = list(inspect.signature(function).parameters)
    return lambda *data: function(**dict(zip(names, (*data, *arguments), strict=False)), **attrs)


def case(name, *data, given=(), label="", **attrs):
    return (f"{name}{label}", op(name, *given, **attrs), data)


UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Identity Inv IsFinite IsInf IsNan
    LeakyRelu Log Log1p Neg OnesLike PreventGradient Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
    Snapshot Softplus Softsign Sqrt Square StopGradient Tan Tanh ZerosLike
"""
BINARY = """
    Add AddV2 Atan2 Div DivNoNan Equal FloorDiv Greater GreaterEqual Less LessEqual Maximum Minimum Mul MulNoNan
    NotEqual Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod
"""
ON_INTEGERS = "BitwiseAnd BitwiseOr BitwiseXor Div FloorDiv FloorMod Mod TruncateDiv TruncateMod"
SUBSCRIPTS = [
    np.s_[1:, ::2],
    np.s_[..., 1],
    np.s_[-1, None, :, 4:1:-2],
    np.s_[None, ..., None, -3:],
    np.s_[:, ::-1],
    np.s_[:9, -9:3, 5:2],
    np.s_[:, -9::-1],
]

MAPPED = [
    *(case(name, EDGES) for name in UNARY.split()),
    *(case(name, EDGES.reshape(-1, 1), EDGES.ravel()) for name in BINARY.split()),
    *(case(name, WHOLE, DIVISORS, label="-int") for name in ON_INTEGERS.split()),
    *(case(name, WHOLE, label="-int") for name in "Abs Invert Neg Relu6 Round Sign Square".split()),
    *(case(name, MASK, Z > 0) for name in ("LogicalAnd", "LogicalOr")),
    case("LogicalNot", MASK),
    case("Conj", X + 1j * Y),
    case("LeakyRelu", X, alpha=1.5, label="-steep"),
    case("ClipByValue", EDGES, given=[-1.0, 2.0]),
    case("Cast", X * 3, DstT=tf.int32),
    case("Bitcast", X, type=tf.int32),
    case("BiasAdd", X, given=[weights(6)]),
    case("BiasAdd", X, given=[weights(4)], data_format="NCHW", label="-NCHW"),
    case("Select", MASK, X, Y),
    case("SelectV2", MASK, Z, Y[0]),
    ("AddN", lambda a, b: tf.add_n([a, b, a]), (X, Y)),
    case("Squeeze", Z, axis=[-2]),
    case("ExpandDims", X, given=[-2]),
    case("Slice", X, given=[[0, 1, 2], [-1, 2, -1]]),
    *((f"StridedSlice-{index}", operator.itemgetter(key), (X,)) for index, key in enumerate(SUBSCRIPTS)),
    case("ReverseV2", X, given=[[0, -1]]),
    ("ConcatV2", lambda a, b: tf.concat([a, b], -2), (X, Z)),
    ("Concat", lambda a, b: raw.Concat(concat_dim=1, values=[a, b]), (X, Z)),
    ("Split", lambda x: tf.split(x, 3, -1), (X,)),
    ("SplitV", lambda x: tf.split(x, [1, -1, 2], 2), (X,)),
    ("Pack", lambda a, b: tf.stack([a, b], -2), (X, Y)),
    case("Unpack", X, num=4, axis=-2),
    case("Gather", X, given=[[1, 0, 1]]),
    case("GatherV2", X, given=[[[3, 0], [1, 1]], -2]),
    case("GatherV2", X, given=[2, 1], label="-scalar"),
    case("BroadcastTo", Z[0], given=[[3, 4, 6]]),
    case("Tile", X, given=[[1, 2, 3]]),
    case("Pad", X, given=[[[0, 1], [2, 0], [1, 3]]]),
    case("PadV2", X, given=[[[0, 1], [2, 0], [1, 3]], 1.5]),
    *(case("MirrorPad", X, given=[[[0, 1], [2, 0], [1, 3]]], mode=m, label=m) for m in ("REFLECT", "SYMMETRIC")),
    case("OneHot", WHOLE, given=[3, 2.0, -1.0], axis=1),
    *(case(name, X, given=[[0, -1]]) for name in "Max Mean Min Prod Sum".split()),
    case("Sum", X, given=[1], keep_dims=True, label="-keep"),
    *(case(name, MASK, given=[[0]]) for name in ("All", "Any")),
    case("ArgMax", X.round(), given=[1]),
    case("ArgMin", X.round(), given=[-1], output_type=tf.int32),
    *(case(name, X) for name in ("Softmax", "LogSoftmax")),
    case("Cumsum", X, given=[1], exclusive=True, reverse=True),
    case("Cumprod", X, given=[-1]),
]
"""They have a kernel and an axis map."""

EVALUATED = [
    case("Select", np.array([True, False]), X, Y, label="-rows"),
    case("Bitcast", X, type=tf.uint8, label="-narrow"),
    case("Transpose", X, given=[[-1, 0, 1]]),
    case("ConjugateTranspose", X, given=[[1, 0, 2]]),
    case("Reshape", X, given=[[-1, 3]]),
    case("GatherNd", X, given=[[[1, 3], [0, 0]]]),
    *(case(name, X) for name in ("Rank", "Shape", "Size")),
    ("ShapeN", lambda a, b: tf.shape_n([a, b], tf.int64), (X, Z[0])),
    ("Fill", lambda x: tf.fill(tf.shape(x), 2.5), (X,)),
    ("Range", lambda x: tf.range(1, tf.size(x), 5), (X,)),
    ("BroadcastArgs", lambda a, b: tf.zeros(raw.BroadcastArgs(s0=tf.shape(a), s1=tf.shape(b))), (X[0], Z)),
    ("InvertPermutation", lambda x: tf.transpose(x, raw.InvertPermutation(x=[1, 2, 0])), (X,)),
    ("ListDiff", lambda x: raw.ListDiff(x=[0, 1, 2], y=[1]), (X,)),
    case("EnsureShape", X, shape=[None, 4, 6]),
    case("MatMul", X[0], Y[0], transpose_a=True),
    case("BatchMatMul", X, Y, adj_y=True),
    case("BatchMatMulV2", X, Y[0], adj_x=True),
    case("BatchMatMulV3", X, Y, adj_x=True, Tout=tf.float32),
    ("Einsum", lambda a, b: tf.einsum("...ij,kj->...ki", a, b), (X, Y[0])),
]

TURNED = [
    ("StridedSlice-run-time", lambda x: x[..., None, 1 : tf.shape(x)[0] + tf.cast(x[0, 0, 0] > 9, tf.int32)], (X,)),
    case("TopKV2", X, given=[3]),
    case("ReverseSequence", X, given=[[2, 5]], seq_dim=2),
    case("FakeQuantWithMinMaxArgs", X),
]

SHAPED = [
    case("Conv2D", IMAGE, given=[weights(3, 2, 4, 5)], strides=[1, 2, 3, 1], padding="SAME"),
    case("Conv2D", IMAGE, given=[weights(2, 3, 4, 5), ONES, "VALID"], dilations=[1, 2, 3, 1], label="-dilated"),
    case(
        "Conv2D",
        IMAGE,
        given=[weights(3, 3, 2, 6), [1, 2, 2, 1], "EXPLICIT"],
        explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0],
        label="-explicit",
    ),
    case("Conv3D", VOLUME, given=[weights(2, 2, 3, 2, 3), [1, 1, 2, 2, 1], "VALID"]),
    case("DepthwiseConv2dNative", IMAGE, given=[weights(3, 3, 4, 2), [1, 2, 2, 1], "VALID"]),
    *(
        (f"Conv2DBackpropInput-{len(s)}", lambda x, s=s: op("Conv2DBackpropInput")(s, *backprop(x)), (IMAGE,))
        for s in ([2, 12, 15, 3], [11, 16])
    ),
    case("MaxPool", IMAGE, given=[[1, 3, 2, 1], [1, 2, 2, 1], "VALID"]),
    case("AvgPool", IMAGE, given=[[1, 3, 3, 1], [1, 4, 3, 1], "SAME"]),
    case("MaxPool3D", VOLUME, given=[[1, 2, 2, 2, 1], [1, 2, 2, 2, 1], "SAME"]),
    ("FusedBatchNormV3", lambda x: op("FusedBatchNormV3", *np.abs(weights(4, 4)), is_training=False)(x)[:3], (IMAGE,)),
    *(case(f"Resize{name}", IMAGE, given=[[5, 9]]) for name in "Area Bicubic Bilinear NearestNeighbor".split()),
    case("CropAndResize", IMAGE, np.abs(weights(3, 4)), given=[[0, 1, 0], [2, 5]]),
    *(case(name, IMAGE, block_size=2) for name in ("DepthToSpace", "SpaceToDepth")),
    case("SpaceToBatchND", IMAGE, given=[[2, 3], [[1, 1], [0, 1]]]),
    case("BatchToSpaceND", IMAGE, given=[[2], [[1, 2]]]),
    case("GatherV2", X, np.int32([[1, 2, 0], [0, 0, 5]]), given=[2], batch_dims=1, label="-batch"),
    case("ClipByValue", X, Y - 1, Y + 1, label="-tensors"),
    case("ComplexAbs", np.complex64(X)),
    case("LRN", IMAGE),
    ("ScatterNd", lambda x: raw.ScatterNd(indices=[[0], [2]], updates=x, shape=[3, 4, 6]), (X,)),
    ("LinSpace", lambda x: raw.LinSpace(start=0.0, stop=1.0, num=tf.size(x)), (X,)),
    ("RandomUniform", lambda x: tf.random.uniform(tf.shape(x)), (X,)),
    ("StatelessRandomNormal", lambda x: raw.StatelessRandomNormal(shape=tf.shape(x), seed=[1, 2]), (X,)),
]


def backprop(x):
    return weights(3, 3, 3, 4), x, [1, 2, 2, 1], "SAME"


def cases(*tables):
    rows = [pytest.param(function, data, id=name) for table in tables for name, function, data in table]
    return pytest.mark.parametrize(("function", "data"), rows)


def on_inputs(function, data, *, is_dynamic=False):
    """The graph, and a feed for it."""
    feed = {f"x{index}": array for index, array in enumerate(data)}

    def placeholder(name, array):
        return tf.placeholder(array.dtype, [None] * array.ndim if is_dynamic else array.shape, name)

    return build(lambda: function(*itertools.starmap(placeholder, feed.items()))), feed


FUNCTIONS = {
    "floordiv": operator.floordiv,
    "min": min,
    "max": max,
    "broadcast": max,
    "size": int,
    "product": operator.mul,
}


def number(size, known):
    """What a symbolic size comes to, given those of the inputs. NaN if it depends on more."""
    if isinstance(size, int):
        return size
    if not size.function:
        terms = size.terms.items()
        return sum(factor * math.prod(number(size.space.atoms[n], known) for n in term) for term, factor in terms)
    if not size.args:
        return known.get(size, math.nan)
    arguments = [number(argument, known) for argument in size.args]
    return math.nan if any(map(math.isnan, arguments)) else FUNCTIONS[size.function](*arguments)


@cases(MAPPED, EVALUATED, TURNED[1:], SHAPED)
def test_shapes_follow_from_those_of_the_inputs(function, data):
    graph, feed = on_inputs(function, data)
    (results,) = run(graph, outputs_of(graph), [feed])
    for is_dynamic in (False, True):
        graph, _ = on_inputs(function, data, is_dynamic=is_dynamic)
        model = formats.from_message(graph, Request(outputs_of(graph))).model
        Inference(model.space).infer_graph(model.graph)
        known = {}
        for value in model.graph.inputs:
            known.update(zip(value.shape, feed[value.name].shape, strict=True))
        for value, result in zip(model.graph.outputs, results, strict=True):
            assert value.dtype.numpy == result.dtype
            assert tuple(number(size, known) for size in value.shape) == result.shape


@cases(MAPPED, EVALUATED)
def test_kernels_need_no_tensorflow(function, data, monkeypatch):
    monkeypatch.setattr(graphdef_folding, "evaluate", lambda _, nodes: ["not installed"] * len(nodes))
    graph = build(lambda: function(*map(tf.constant, data)))
    outputs = outputs_of(graph)
    result = graphfold.optimize(graph, outputs=outputs, only=["folding", "cleanup", "proved-copy"], max_growth="1MB")
    assert set(counts(result)) <= {"Identity"}
    (expected,), (found,) = (run(each, outputs, [{}]) for each in (graph, result))
    assert_same(expected, found)
    if data[0] is EDGES and expected[0].dtype.kind == "f":
        zeros = expected[0] == 0
        assert np.array_equal(np.signbit(expected[0][zeros]), np.signbit(found[0][zeros]))


def in_order(node, order, rw):
    """The node's outputs, computed with its axes in this order."""
    axis_map, inputs = node.axis_map(), list(node.inputs)

    def perm(labels):
        return [labels.index(label) for label in order if label in labels]

    for position, labels in enumerate(axis_map.inputs):
        if labels is not None:
            if axis_map.broadcasts:
                inputs[position], labels = (
                    rw.unsqueeze(inputs[position], span(axis_map.rank - len(labels))),
                    span(axis_map.rank),
                )
            inputs[position] = rw.transpose(inputs[position], perm(labels))
    results = zip(node.permuted(rw, order, inputs), axis_map.outputs, strict=False)
    return [rw.transpose(value, inverse(perm(labels))) for value, labels in results]


def turned(graph, op_type, **options):
    """The graph with its nodes of this type each in another of the orders that they accept."""
    done = []

    @rule(Op)
    def turn(node, rw):
        if node.op_type != op_type or not (node.name or "").startswith("copy") or node.edited or node.name in done:
            return None
        axis_map = node.axis_map()
        orders = list(itertools.permutations(range(axis_map.rank)))[1:]
        orders = [order for order in orders if axis_map.accepts is None or axis_map.accepts(order)]
        if not orders:
            return None
        done.append(node.name)
        return in_order(node, orders[len(done) * 7 % len(orders)], rw)

    result = graphfold.optimize(graph, outputs=outputs_of(graph), extensions=[turn], only=["turn"], **options)
    assert done
    return result


def copies(function, count):
    def repeated(*inputs):
        with tf.name_scope("copy"):
            return [function(*inputs) for _ in range(count)]

    return repeated


@cases(MAPPED[len(UNARY.split()) - 1 :], TURNED)
def test_axis_maps(function, data, request):
    op_type = max((name for name in TABLE if request.node.callspec.id.startswith(name)), key=len)
    graph, feed = on_inputs(copies(function, 5), data)
    assert_same(*(run(each, outputs_of(graph), [feed]) for each in (graph, turned(graph, op_type))))


def test_argmax_is_not_asked_to_keep_its_axis():
    graph, feed = on_inputs(lambda x: tf.expand_dims(tf.argmax(x, 1), 1), [X])
    assert ops(check(graph, feeds=[feed])) == "ArgMax ExpandDims"


def test_softmax_is_built_along_the_last_axis():
    def spelt_out(x):
        exponentials = tf.exp(x - tf.reduce_max(x, 2, True))
        return exponentials / tf.reduce_sum(exponentials, 2, True)

    assert ops(check(on_inputs(spelt_out, [X])[0])) == "Softmax"


WITH_FORMAT = {
    "Conv2D": lambda x, axes, **given: raw.Conv2D(
        input=x,
        filter=weights(3, 2, 4, 5),
        strides=axes(1, 2, 3, 1),
        padding="EXPLICIT",
        explicit_paddings=np.ravel(axes((0, 0), (1, 2), (0, 1), (0, 0))).tolist(),
        **given,
    ),
    "Conv2DBackpropInput": lambda x, axes, **given: tf.nn.conv2d_transpose(
        x, weights(3, 3, 3, 4), axes(2, 12, 8, 3), axes(1, 2, 1, 1), **given
    ),
    "MaxPool": lambda x, axes, **given: tf.nn.max_pool(x, axes(1, 3, 2, 1), axes(1, 2, 1, 1), "SAME", **given),
    "FusedBatchNormV3": lambda x, _, **given: op("FusedBatchNormV3", *np.abs(weights(4, 4)), **given)(x)[0],
    "DepthToSpace": lambda x, _, **given: tf.depth_to_space(x, 2, **given),
}


@pytest.mark.parametrize("op_type", WITH_FORMAT)
def test_channels_first_becomes_channels_last(op_type):
    def channels_first(x):
        y = WITH_FORMAT[op_type](tf.transpose(x, [0, 3, 1, 2]), lambda n, h, w, c: [n, c, h, w], data_format="NCHW")
        return tf.transpose(y, [0, 2, 3, 1])

    graph, feed = on_inputs(copies(channels_first, 1), [IMAGE])
    reference, _ = on_inputs(lambda x: WITH_FORMAT[op_type](x, lambda *sizes: list(sizes)), [IMAGE])
    result = turned(graph, op_type)
    assert [node.attr["data_format"].s for node in result.node if node.op == op_type] == [b"NHWC"]
    assert_same(*(run(each, ["y"], [feed]) for each in (reference, result)))
