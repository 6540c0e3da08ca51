from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphfold
from graphfold.errors import ModelError, OptionError
from graphfold.formats.onnx import reader, signatures
from graphfold.ops.onnx.dialect import NEWEST_OPSET
from support import onnx_signatures
from support.onnx import check, ops, parse

UNKNOWN_FIELD = b"\xf8\x7f\x2a"
RICH = """<ir_version: 10, opset_import: ["": 18, "f": 1], producer_name: "p", metadata_props: ["k": "v"]>
g (float[N,2] x, bool c, seq(float[2]) s, map(int64, float) m, optional(float[2]) o, float[2] d = {1, 2})
  => (float[N,2] y, seq(float[2]) s, map(int64, float) m, bool has) <float[2] w = {3, 4}, float[N,2] a> {
    k = Constant <value_floats = [1.0, 2.0]> ()
    a = Identity (x)
    b = f.F <alpha = 0.5> (a, w)
    has = OptionalHasElement (o)
    y = If (c) <then_branch = t () => (float[N,2] r) { r = Mul (b, k) },
                else_branch = e () => (float[N,2] r) <float[2] v = {5, 6}> { r = Sum (b, v, d) }>
}
<domain: "f", opset_import: ["": 18]> F <alpha, spare: int = 3> (p, q) => (r) {
    t = Elu <alpha: float = @alpha> (p) r = Sub (t, q) }"""


def untouched(model):
    return graphfold.optimize(model, only=[])


def graph(nodes, **arguments):
    return parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", **arguments)


def test_round_trip_with_unknown_fields():
    model = parse(RICH)
    branch = model.graph.node[-1].attribute[1]
    parts = [model, model.graph, *model.graph.node, *model.graph.input, *model.graph.initializer, *model.functions]
    for message in (*parts, branch, branch.g, branch.g.initializer[0], model.graph.node[0].attribute[0]):
        message.MergeFromString(UNKNOWN_FIELD)
        message.doc_string = "é"
    assert untouched(model).SerializeToString() == model.SerializeToString()


@pytest.mark.parametrize("code", [code for code in TensorProto.DataType.values() if code])
def test_round_trip_of_every_type(code):
    model = graph("y = Neg (x)")
    items = np.array([b"a", b"", b"c"], object) if code == TensorProto.STRING else np.array([1, 2, 1])
    array = items.astype(helper.tensor_dtype_to_np_dtype(code))
    model.graph.initializer.extend(
        [numpy_helper.from_array(array, "raw"), helper.make_tensor("listed", code, [3], array)]
    )
    assert untouched(model) == model


def test_a_sparse_initializer_survives():
    model = graph("a = Identity (x) y = Add (a, w)")
    values, indices = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([1]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    assert untouched(model) == model
    assert check(model).graph.sparse_initializer == model.graph.sparse_initializer


def test_training_keeps_its_weights_and_what_it_reads():
    model = graph("a = Neg (w) b = Neg (k) unread = Sin (x) c = Mul (x, a) y = Sub (c, b)", w=[1.0, 1.0], k=[2.0, 3.0])
    info = model.training_info.add(algorithm=onnx.parser.parse_graph("t () => (float[2] n) { n = Sub (w, unread) }"))
    info.update_binding.add(key="w", value="n")
    assert untouched(model) == model
    result = graphfold.optimize(model)
    assert result.training_info == model.training_info
    assert model.graph.initializer[0] in result.graph.initializer
    assert {"a", "unread"} <= {node.output[0] for node in result.graph.node}
    assert "b" not in {node.output[0] for node in result.graph.node}


def test_a_mark_keeps_a_node():
    model = graph("a = Identity (x) y = Neg (a)")
    model.graph.node[0].metadata_props.add(key="graphfold.keep", value="1")
    assert ops(check(model)) == "Identity Neg"


def test_nodes_out_of_order():
    assert [node.op_type for node in untouched(graph("y = Neg (a) a = Sin (x)")).graph.node] == ["Sin", "Neg"]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Neg (b) b = Neg (a) y = Neg (x)", "cycle"),
        ("y = If (x) <then_branch = t () => (r) { r = Neg (y) }, else_branch = e () => (r) { r = Neg (x) }>", "cycle"),
        ("y = If (x) <then_branch = t () => (y) { }, else_branch = e () => (x) { }>", "cycle"),
        ("y = Neg (a)", "'a' is read by node 'y', but nothing defines it"),
        ("a = Neg (x)", "'y' is an output, but nothing defines it"),
        ("y = Neg (x) y = Sin (x)", "defines 'y' twice"),
        ("x = Neg (x) y = Sin (x)", "defines 'x' twice"),
        ("y = Elu <alpha = 1.0, alpha = 2.0> (x)", "one attribute twice"),
    ],
)
@pytest.mark.parametrize("optimize", [graphfold.optimize, untouched])
def test_refusals(nodes, message, optimize):
    with pytest.raises(ModelError, match=message):
        optimize(graph(nodes))


@pytest.mark.parametrize("name", [b"inner", b"label", b"Sigmoid", b"batch"])
def test_names_must_be_text(name):
    data = parse("g (float[batch] x) => (y) { [label] inner = Sigmoid (x) y = Neg (inner) }").SerializeToString()
    with pytest.raises(ModelError, match="not valid UTF-8"):
        graphfold.optimize(onnx.ModelProto.FromString(data.replace(name, b"\xff" + name[1:])))


def test_limits(monkeypatch):
    with pytest.raises(ModelError, match="65 axes"):
        graphfold.optimize(parse(f"g (float[{','.join('1' * 65)}] x) => (y) {{ y = Neg (x) }}"))
    nodes = "y = Neg (x)"
    for _ in range(reader.MAX_NESTING + 1):
        nodes = f"y = If (x) <then_branch = t () => (y) {{ {nodes} }}, else_branch = e () => (x) {{ }}>"
    with pytest.raises(ModelError, match="nested more than"):
        graphfold.optimize(graph(nodes))
    monkeypatch.setattr(reader, "MAX_NODES", 1)
    with pytest.raises(ModelError, match="more than 1 nodes"):
        graphfold.optimize(graph("a = Neg (x) y = Neg (a)"))


@pytest.mark.parametrize(
    "node",
    [
        "a = Add (k)",
        "a = Neg (k, k)",
        "a, b = Neg (k)",
        'a = Add (k, "")',
        'a = Identity ("")',
        'a = Concat <axis = "first"> (k, k)',
        "a = Transpose <perm = 0> (k)",
        "a = Neg <saturate = 1> (k)",
        "a = If (k)",
        "a = Loop (k, k)",
    ],
)
def test_a_node_that_does_not_fit_its_op_is_left_alone(node):
    model = graph(f"{node} c = Identity (a) y = Sub (c, x)", k=[1.0, 2.0])
    assert list(graphfold.optimize(model).graph.node)[:-1] == [model.graph.node[0]]


def test_a_newer_opset_is_optimized_and_kept():
    result = graphfold.optimize(graph("a = Identity (x) y = Unheard (a)", opset=NEWEST_OPSET + 5))
    assert (ops(result), result.opset_import[0].version) == ("Unheard", NEWEST_OPSET + 5)


def test_an_inner_tensor_as_the_output():
    model = graph("a = Sin (x) y = Neg (a)")
    result = graphfold.optimize(model, outputs=["a"])
    onnx.checker.check_model(result, full_check=True)
    assert (ops(result), [info.name for info in result.graph.output]) == ("Sin", ["a"])
    with pytest.raises(OptionError, match="no tensor 'b'"):
        graphfold.optimize(model, outputs=["b"])


@pytest.mark.skipif(onnx.defs.onnx_opset_version() != NEWEST_OPSET, reason="the table is of another release of onnx")
def test_the_signatures_are_those_of_the_standard():
    assert Path(signatures.__file__).with_suffix(".txt").read_text().splitlines()[1:] == list(onnx_signatures.lines())


def field(number, content):
    """A field of bytes, for a number below 16."""
    return bytes([number << 3 | 2]) + TensorProto(raw_data=content).SerializeToString()[1:]


def with_initializer(model, tensor):
    """A second `graph` field, which a parser merges into the first."""
    return model.SerializeToString() + field(7, field(5, tensor))


def optimized_file(folder, content):
    (folder / "in.onnx").write_bytes(content)
    graphfold.optimize_file(folder / "in.onnx", folder / "out.onnx")
    return onnx.load(folder / "out.onnx")


@pytest.mark.parametrize("op", ["Identity", "Neg"])
@pytest.mark.parametrize("cuts", [[256], [300], [2], [598], [1, 300, 301]], ids=str)
@pytest.mark.parametrize(("name", "kind"), [("float", np.float32), ("double", np.float64)])
def test_a_packed_field_in_several_runs_is_joined(tmp_path, name, kind, cuts, op):
    array = np.arange(1, 601, dtype=kind)
    parts = [TensorProto(**{f"{name}_data": run}) for run in np.split(array, cuts)]
    head = TensorProto(name="w", dims=[600], data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    model = parse(f"g ({name}[600] x) => ({name}[600] y) {{ v = {op} (w) y = Max (x, v) }}")
    result = optimized_file(tmp_path, with_initializer(model, b"".join(p.SerializeToString() for p in [head, *parts])))
    assert np.array_equal(numpy_helper.to_array(result.graph.initializer[0]), -array if op == "Neg" else array)


def test_an_unknown_group_is_passed_on_unread(tmp_path):
    start, end = b"\xa3\x06", b"\xa4\x06"
    group = start + start + b"\x08\x01" + end + field(9, b"\xff" * 2000) + end
    tensor = numpy_helper.from_array(np.arange(600, dtype=np.float32), "w").SerializeToString()
    model = parse("g (float[600] x) => (float[600] y) { v = Identity (x) y = Max (v, w) }")
    result = optimized_file(tmp_path, with_initializer(model, group + tensor) + group)
    assert result.graph.initializer[0].SerializeToString() == tensor + group
    assert result.SerializeToString().endswith(group)
    with pytest.raises(ModelError, match="damaged"):
        optimized_file(tmp_path, with_initializer(model, tensor) + start)


@pytest.mark.parametrize("code", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2, TensorProto.INT4, TensorProto.UINT2])
def test_narrow_elements_in_a_list_are_read(tmp_path, code):
    array = (np.arange(5001) % 4).astype(helper.tensor_dtype_to_np_dtype(code))
    model = parse("g () => (float[5001] y) { y = com.example.Use (w) }")
    model.graph.initializer.append(helper.make_tensor("w", code, array.shape, array))
    onnx.save(model, tmp_path / "in.onnx")
    graphfold.optimize_file(tmp_path / "in.onnx", tmp_path / "out.onnx", external_data=True)
    assert (tmp_path / "out.onnx.data").read_bytes() == numpy_helper.from_array(array).raw_data


def test_external_data_with_a_length_of_zero_has_the_length_of_its_shape(tmp_path):
    model = graph("v = Neg (w) y = Max (x, v)")
    place = [{"key": key, "value": value} for key, value in {"location": "w", "offset": "4", "length": "0"}.items()]
    model.graph.initializer.add(name="w", data_type=1, dims=[2], data_location="EXTERNAL", external_data=place)
    (tmp_path / "w").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    result = optimized_file(tmp_path, model.SerializeToString())
    assert numpy_helper.to_array(result.graph.initializer[0]).tolist() == [-2, -3]


def test_standard_ops_whose_opset_is_not_imported_are_left_alone():
    model = graph("a = Identity (x) y = ai.onnx.ml.Scaler <offset = [0.5], scale = [2.0]> (a)")
    del model.opset_import[:]
    with pytest.raises(ModelError, match="imports no opset at all"):
        graphfold.optimize(model)
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    assert graphfold.optimize(model) == model
