"""What a result declares: no new name for a dim, and no annotation that the file has no room for."""

import onnx
import pytest
from onnx import helper

import graphfold
from support.onnx import check, ops, parse, weights

UNUSED = weights(500)
"""It goes, which makes room."""
CHAIN = "v0 = Identity(x) " + " ".join(f"v{i + 1} = Sin(v{i})" for i in range(30)) + " y = Cos(v30)"


def dims(infos):
    return {
        info.name: [dim.dim_param or dim.dim_value or None for dim in info.type.tensor_type.shape.dim] for info in infos
    }


def annotated(model, **shapes):
    model.graph.value_info.extend(helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items())
    return model


@pytest.mark.parametrize("shape", ["absent", None, [None] * 4, ["N", 8, 16, 16]], ids=str)
def test_annotations_do_not_grow_a_file(shape):
    model = parse(f"g (float[N,8,16,16] x) => (float[N,8,16,16] y) {{ {CHAIN} }}")
    old = annotated(model, **{f"v{i}": shape for i in range(1, 31) if shape != "absent"}).graph.value_info
    result = graphfold.optimize(model)
    assert result.ByteSize() < model.ByteSize()
    assert result.graph.value_info == old


def test_every_inner_tensor_is_annotated_where_there_is_room():
    result = check(parse(f"g (float[N,8] x) => (float[N,8] y) {{ {CHAIN} }}", unused=UNUSED))
    assert dims(result.graph.value_info) == {f"v{i}": [None, 8] for i in range(1, 31)}


def test_an_old_name_stays_only_on_sizes_that_are_equal():
    body = "i = Identity(x) a = Sin(i) b = Concat<axis=0>(a, z) c = Cos(b) d = Tanh(z) y = Concat<axis=0>(c, d)"
    model = parse(f"g (float[N,2] x, float[M,2] z) => (float[?,2] y) {{ {body} }}")
    annotated(model, a=["N", 7], b=["both", "W"], c=["N", 2], d=["both", 2])
    expected = {"a": ["N", 2], "b": ["both", 2], "c": [None, 2], "d": [None, 2]}
    assert dims(graphfold.optimize(model).graph.value_info) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"y": ["rows", "columns"], "z": [None, 2]}),
        ({"input_shape": {"x": [3, 2]}}, {"y": [3, 2], "z": [6, 2]}),
        ({"outputs": ["a", "b"]}, {"a": ["N", 2], "b": [None, 2]}),
    ],
)
def test_outputs_keep_their_names_and_get_no_new_ones(options, expected):
    body = "i = Identity(x) a = Sin(i) y = Cos(a) b = Concat<axis=0>(a, x) z = Cos(b)"
    model = parse(f"g (float[N,2] x) => (float[rows,columns] y, float[?,?] z) {{ {body} }}")
    assert dims(graphfold.optimize(model, **options).graph.output) == expected


@pytest.mark.parametrize("is_annotated", [False, True])
def test_the_runtime_is_not_led_to_fuse_a_sum_into_a_layer_norm(tmp_path, is_annotated):
    runtime = pytest.importorskip("onnxruntime")
    body = """i = Identity(x) s = Shape(i) f = Reshape(i, flat) m = MatMul(f, w) t = Tanh(m) r = Reshape(t, s)
        a = Add(r, x) n = LayerNormalization(a, scale) y = Sin(n)"""
    constants = {"flat": [-1, 4], "w": weights(4, 4), "scale": weights(4), "unused": UNUSED}
    model = parse(f"g (float[B,T,4] x) => (float[B,T,4] y) {{ {body} }}", **constants)
    if is_annotated:
        model.graph.value_info.add(name="r", type=model.graph.input[0].type)
    result = graphfold.optimize(model)

    def is_fused():
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        runtime.InferenceSession(result.SerializeToString(), options)
        return "SkipLayerNormalization" in ops(onnx.load(tmp_path / "fused.onnx"))

    assert not is_fused()
    (addend,) = (info for info in result.graph.value_info if info.name == "r")
    addend.type.CopyFrom(result.graph.input[0].type)
    assert is_fused(), "names on the addends are what it takes"
