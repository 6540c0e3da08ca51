"""Reading and writing GraphDefs."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import graphfold
from graphfold import formats
from graphfold.errors import ModelError, OptionError
from graphfold.formats.document import Request
from graphfold.ir.tensor import StoredTensor
from support.graphdef import FLAG, build, check, counts, floats, ops, raw, run, tf, weights

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


def parse(text):
    return text_format.Parse(text, tf.GraphDef())


def node(name, op, *inputs, attrs=FLOAT):
    return f'node {{ name: "{name}" op: "{op}" input: {list(inputs)} {attrs} }}'


def constant(dtype, shape, content):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    value = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims} }} {content} }}"
    return node(
        "c",
        "Const",
        attrs=f'attr {{ key: "dtype" value {{ type: {dtype} }} }} attr {{ key: "value" value {{ {value} }} }}',
    )


def by_name(graph):
    return {node.name: node for node in graph.node}


def test_an_unedited_graph_is_written_back_equal():
    def graph(x=floats(2, 300), p=FLAG):
        with tf.device("/cpu:0"):
            return tf.cond(p, lambda: x @ weights(300, 4), lambda: x[:, :4])

    original = tf.GraphDef.FromString(build(graph, functional=True).SerializeToString() + b"\xf8\x07\x05")
    document = formats.from_message(original, Request())
    assert tf.GraphDef.FromString(document.to_bytes()) == original
    document.model.is_edited = True
    assert tf.GraphDef.FromString(document.to_bytes()) == original


def test_weights_stay_in_the_file_and_tensorflow_is_not_imported(tmp_path):
    source, target = tmp_path / "in.pb", tmp_path / "out.pbtxt"
    source.write_bytes(build(lambda x=floats(2, 300): x @ weights(300, 4)).SerializeToString())
    (tensor,) = (node.output.tensor for node in formats.load(source, Request()).model.graph.nodes if node.output.tensor)
    assert isinstance(tensor, StoredTensor)
    script = "import sys, graphfold; graphfold.optimize_file(*sys.argv[1:]); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, source, target], check=True, cwd=Path(graphfold.__file__).parents[1])
    assert ops(parse(target.read_text())) == "MatMul"


def test_text_may_have_a_byte_order_mark_and_windows_line_ends(tmp_path):
    source = tmp_path / "MODEL.PBTXT"
    source.write_bytes("\ufeff".encode() + "\r\n".join([node("y", "Tanh", "x:0"), X]).encode())
    assert formats.load(source, Request()).model.graph.output_names == ["y"]


@pytest.mark.parametrize(
    ("dtype", "content"),
    [
        ("DT_FLOAT", "float_val: [1, 2]"),
        ("DT_FLOAT", "float_val: -0.0"),
        ("DT_FLOAT", ""),
        ("DT_DOUBLE", "double_val: [1, 2, 3, 4, 5, 6]"),
        ("DT_HALF", "half_val: [15360, 49152]"),
        ("DT_HALF", "half_val: 15360"),
        ("DT_BFLOAT16", "half_val: [16256, 49152]"),
        ("DT_INT8", "int_val: [-3, 4]"),
        ("DT_UINT16", "int_val: 65535"),
        ("DT_UINT32", "uint32_val: [4000000000, 1]"),
        ("DT_UINT64", "uint64_val: 18000000000000000000"),
        ("DT_INT64", "int64_val: [-5, 6]"),
        ("DT_BOOL", "bool_val: [false, true]"),
        ("DT_COMPLEX64", "scomplex_val: [1, 2, 3, 4]"),
        ("DT_COMPLEX128", "dcomplex_val: [1, 2]"),
        ("DT_STRING", 'string_val: ["a", "\\377"]'),
        ("DT_UINT8", 'tensor_content: "abcdef" int_val: 9'),
    ],
)
def test_every_encoding_folds_to_what_tensorflow_reads(dtype, content):
    perm = constant("DT_INT32", [2], "int_val: [1, 0]").replace('"c"', '"perm"')
    turned = node("y", "Transpose", "c", "perm", attrs=FLOAT.replace("DT_FLOAT", dtype))
    graph = parse(constant(dtype, [2, 3], content) + perm + turned)
    result = graphfold.optimize(graph)
    (((want,),), ((got,),)) = run(graph, ["y"], [{}]), run(result, ["y"], [{}])
    assert (ops(result), got.dtype, got.shape) == ("", want.dtype, want.shape)
    assert got.tolist() == want.tolist() if dtype == "DT_STRING" else got.tobytes() == want.tobytes()


def test_a_terabyte_of_one_value_is_never_built():
    huge = constant("DT_FLOAT", [1 << 20, 1 << 18], "float_val: 2")
    axes = constant("DT_INT32", [2], "int_val: [1, 0]").replace('"c"', '"axes"')
    readers = [node("y", "Mul", "x", "c"), node("y1", "Sum", "twin", "axes"), node("y2", "Transpose", "c", "axes")]
    graph = parse("".join([X, huge, huge.replace('"c"', '"twin"'), axes, node("y3", "Neg", "c"), *readers]))
    assert graphfold.optimize(graph).ByteSize() < 1000


def test_a_computed_tensor_of_one_value_is_written_as_that_value():
    result = check(lambda x=floats(20000): x * tf.sqrt(np.full(20000, 4, np.float32)))
    assert all(not node.attr["value"].tensor.tensor_content for node in result.node if node.op == "Const")


def test_fetched_names_survive():
    def graph(x=floats(4)):
        a, b = raw.Split(axis=0, value=tf.constant([1.0, 2.0]), num_split=2, name="parts")
        raw.IdentityN(input=[x, tf.tanh(x)], name="pair")
        return x, tf.tanh(x), tf.tanh(x), a + b, a + b

    result = check(graph, outputs=["y", "y1:0", "y2", "y3", "y4", "parts:1", "pair:1", "pair:0"])
    assert counts(result)["Tanh"] == 1


def test_the_node_that_names_several_outputs_hides_nothing_from_a_second_run():
    graph = build(lambda x=floats(3): raw.Merge(inputs=[tf.concat([x, x], 0)], name="m"))
    outputs = ["m", "m:1"]
    result = check(graph, outputs=outputs)
    assert ops(result) == "ConcatV2 IdentityN"
    assert [value.producer.op_type for value in formats.from_message(result, Request(outputs)).model.graph.outputs] == [
        "ConcatV2",
        "Const",
    ]


def test_the_default_outputs_are_the_ends_and_variables_stay():
    def graph(x=floats(3), p=FLAG, unread=floats()):
        scale = tf.get_variable("scale", initializer=weights(3))
        tf.global_variables_initializer()
        return tf.cond(p, lambda: x * scale * tf.sqrt(1.0), lambda: x)

    original = build(graph)
    result = graphfold.optimize(original)
    assert {"init", "unread", "y"} <= by_name(result).keys()
    assert (counts(result)["Mul"], counts(result)["Sqrt"]) == (1, 0)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(result, name="")
        session.run("init")
        np.testing.assert_array_equal(session.run("y:0", {"x:0": [1, 1, 1], "p:0": True}), weights(3))


def test_the_loose_ends_of_a_loop_are_no_outputs():
    def graph(x=floats(3)):
        return tf.while_loop(lambda i, _: i < 3, lambda i, _: (i + 1, x), [0, x])[1]

    assert formats.from_message(build(graph), Request()).model.graph.output_names == ["while/Exit", "y"]


def test_only_the_inputs_that_the_outputs_read_stay():
    def graph(x=floats(3), dropped=floats(3), other=floats(3)):
        return tf.where_v2(True, tf.tanh(x), dropped), tf.exp(other)

    assert [node.name for node in check(graph, outputs=["y"]).node if node.op == "Placeholder"] == ["x", "dropped"]


def test_hints_are_kept_true():
    def graph(x=floats(2, 3)):
        root = tf.sqrt(4.0)
        with tf.colocate_with(root), tf.device("/cpu:0"):
            return tf.transpose(tf.tanh(tf.transpose(x * root)))

    original = build(graph)
    for item in original.node:
        if item.op == "Tanh":
            item.attr["_output_shapes"].list.shape.append(tf.TensorShape([3, 2]).as_proto())
    result = check(original)
    assert result.versions == original.versions
    assert [dim.size for dim in by_name(result)["y"].attr["_output_shapes"].list.shape[0].dim] == [2, 3]


def test_a_marked_node_is_kept():
    graph = build(lambda x=floats(3): x + tf.sqrt(4.0))
    by_name(graph)["Sqrt"].attr["_grappler_do_not_remove"].b = True
    assert ops(check(graph)) == "AddV2 Sqrt"


@pytest.mark.parametrize(("producer", "left"), [(21, "Rank"), (22, "")])
def test_an_old_placeholder_without_dims_has_any_shape(producer, left):
    x = X.replace("} } }", '} } attr { key: "shape" value { shape {} } } }')
    assert ops(graphfold.optimize(parse(f"{x} {node('y', 'Rank', 'x')} versions {{ producer: {producer} }}"))) == left


def test_unknown_ops_and_recursive_functions_are_passed_on():
    signature = 'signature { name: "F" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }'
    recursive = (
        f'function {{ {signature} node_def {{ name: "f" op: "F" input: "a" }} ret {{ key: "b" value: "f:b:0" }} }}'
    )
    unread = recursive.replace('name: "F"', 'name: "G"').replace('op: "F"', 'op: "Custom"')
    nodes = [node("u", "Custom", "x"), node("i", "Identity", "u:2"), node("f", "F", "i", attrs=""), node("y", "G", "f")]
    graph = parse(f"{X} {' '.join(nodes)} library {{ {recursive} {unread} }}")
    result = graphfold.optimize(graph)
    assert (by_name(result)["f"].input, result.library) == (["u:2"], graph.library)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("versions { producer: 1 }", "no nodes"),
        (X + X, "defines node 'x' twice"),
        (node("y", "Tanh", "x"), "'x' is read by node 'y', but nothing defines it"),
        (X + node("y", "Tanh", "x:1"), "nothing defines it"),
        (X + node("y", "Tanh", "x:-1"), "nothing defines it"),
        (X + node("u", "Custom") + node("y", "Tanh", "u:2147483647"), "nothing defines it"),
        (X + node("y", "Tanh", "x", "^gone"), "nothing defines it"),
        (node("a", "Tanh", "b") + node("b", "Tanh", "a"), "a cycle"),
        (node("a", "NextIteration", "b") + node("b", "Tanh", "a"), "only a Merge"),
        (X + node("y", "Switch", "x"), "lacks an input"),
        (X + node("y", "Unpack", "x", attrs='attr { key: "num" value { i: 2000000000 } }'), "the limit is"),
        (constant("DT_FLOAT", [2], 'tensor_content: "abc"'), "holds 3 bytes"),
        (constant("DT_FLOAT", [-1], ""), "impossible shape"),
        (constant("DT_FLOAT", [1 << 40] * 2, ""), "impossible shape"),
        (constant("DT_FLOAT", [1] * 65, ""), "rank 65"),
        ("node { name: ", "not a GraphDef"),
        ("meta_graphs { meta_info_def {} }", "SavedModel"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, text, complaint):
    source = tmp_path / "model.pbtxt"
    source.write_text(text)
    with pytest.raises(ModelError, match=complaint) as raised:
        formats.load(source, Request())
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(("name", "complaint"), [("z", "no tensor 'z'"), ("x:1", "has 1 output")])
def test_an_output_must_exist(name, complaint):
    with pytest.raises(OptionError, match=complaint):
        graphfold.optimize(parse(X), outputs=[name])


def test_the_freezing_recipe_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3], "x")
        tf.identity(x * tf.get_variable("scale", initializer=weights(3), use_resource=True), "y")
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "./model.ckpt")
    Path("meta.pb").write_bytes(Path("model.ckpt.meta").read_bytes())
    with pytest.raises(ModelError, match="MetaGraph, not a frozen graph"):
        graphfold.optimize_file("meta.pb", "out.pb")
    page = (Path(__file__).parents[2] / "docs" / "graphdef.md").read_text()
    (recipe,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    with pytest.raises(ModelError, match="freeze"):
        graphfold.optimize_file("model.ckpt.meta", "out.pb")
    exec(recipe, {})
    graphfold.optimize_file("frozen.pb", "out.pb")
    assert ops(tf.GraphDef.FromString(Path("out.pb").read_bytes())) == "Mul"
