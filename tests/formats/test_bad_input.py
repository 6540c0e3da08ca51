"""Bad input gets one clear line, exit status 2 and no output file. Sloppy input works."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from fuzz.damage import GRAPHDEF_TEXT, capped
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

import graphfold
from graphfold.cli import main
from support.onnx import check, ops, parse, session, weights

TEXT = '<ir_version: 10, opset_import: ["": 18]>\ng (float[2] x) => (float[2] y) {\n a = Identity(x)\n y = Relu(a)\n}\n'


def weighted():
    return parse("g (float[600] x) => (float[600] y) { a = Identity(x) y = Add(a, w) }", w=weights(600))


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return buffer.getvalue()


@pytest.fixture
def refusal(tmp_path, capsys):
    """Optimizes a file with this content, and returns the one line that it is refused with."""

    def refuse(content, name="model.onnx", target="out.pb"):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        before = set(tmp_path.iterdir())
        assert main(["optimize", str(tmp_path / name), str(tmp_path / target)]) == 2
        assert set(tmp_path.iterdir()) == before
        (line,) = capsys.readouterr().err.splitlines()
        assert "internal error" not in line
        return line

    return refuse


STRANGERS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(40),
    "PyTorch checkpoint": zipped("archive/data.pkl"),
    "zip archive": zipped("model.onnx"),
    "gzip": gzip.compress(b"model", mtime=0),
    "pickle": pickle.dumps({}),
    "web page": b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "JSON": b'{\n  "architectures": []\n}',
    "safetensors": b'\x10\0\0\0\0\0\0\0{"w":{}}',
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "must end in .onnxtxt": TEXT.encode(),
    "must end in .pbtxt": GRAPHDEF_TEXT.encode(),
    "SavedModel": b"\x08\x01\x12\x80\x01\x0a" + bytes(127),
    "cut short": weighted().SerializeToString()[:1500],
}


@pytest.mark.parametrize("name", ["model.onnx", "model.pb"])
@pytest.mark.parametrize("what", STRANGERS)
def test_another_kind_of_file_is_named_for_what_it_is(refusal, what, name):
    assert what in refusal(STRANGERS[what], name)


def test_folders_and_missing_files(refusal, tmp_path):
    assert "no such file" in refusal(None)
    (tmp_path / "export").mkdir()
    (tmp_path / "export/net.onnx").touch()
    assert "it is a folder; did you mean" in refusal(None, "export")
    (tmp_path / "export/saved_model.pb").touch()
    assert "saved_model.pb, it is empty" in refusal(None, "export")
    assert "checkpoint" in refusal(b"\n\0", "model.ckpt.meta")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Neg(y) y = Add(a, x)", "cycle"),
        ("y = Add(x, ghost)", "'ghost' is read by node 'y', but nothing defines it"),
        ("y = Neg(x) y = Abs(x)", "defines 'y' twice"),
    ],
)
def test_a_graph_that_is_not_one(refusal, nodes, message):
    assert message in refusal(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


@pytest.mark.parametrize(
    ("dims", "message"),
    [([601], "has 2,400 bytes"), ([2**20, 2**20], "needs 4,398"), ([-600], "negative"), ([1] * 65, "64")],
)
def test_a_tensor_whose_bytes_do_not_match_its_dims(refusal, dims, message):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    assert message in refusal(model)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "missing"),
        ({"location": "w.bin", "offset": "8"}, "too short"),
        ({"location": "w.bin", "offset": "-8"}, "no number"),
        ({"location": "w.bin", "length": "16"}, "has 16 bytes"),
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "/w.bin"}, "outside the model's folder"),
        ({"location": "..\\w.bin"}, "outside the model's folder"),
        ({"location": "w\0.bin"}, "missing"),
        ({}, "names no file"),
    ],
)
def test_bad_external_data(refusal, tmp_path, entries, message):
    model = weighted()
    tensor = model.graph.initializer[0]
    (tmp_path / "w.bin").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.extend(onnx.StringStringEntryProto(key=key, value=value) for key, value in entries.items())
    assert message in refusal(model)


@pytest.mark.parametrize("content", [TEXT.replace("Relu(a)", "Relu(a"), "g " + "(" * 100_000, "\udcff"], ids=range(3))
def test_bad_text(refusal, content):
    assert "cannot read" in refusal(content.encode(errors="surrogateescape"), "model.onnxtxt")


def test_a_target_that_names_the_other_format(refusal):
    assert "name for a GraphDef" in refusal(weighted(), target="out.PBTXT")
    assert "name for an ONNX model" in refusal(GRAPHDEF_TEXT.encode(), "model.pbtxt", target="out.onnx")


def nested(depth):
    model = parse("g (bool c) => (bool y) { y = Identity(c) }")
    graph = model.graph
    for _ in range(depth):
        graph.node[0].op_type = "If"
        graph = graph.node[0].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.node.add(op_type="Identity", input=["c"], output=["y"])
        graph.output.add(name="y")
    return model


@pytest.mark.parametrize("depth", [30, 500])
def test_nesting_past_the_limit(refusal, depth):
    assert "nested" in refusal(nested(depth))


def test_limits_and_huge_constants_under_a_cap_on_memory_and_time(tmp_path):
    """Refusing too many nodes, and optimizing around a terabyte, both take little of either."""
    crowd = parse("g () => (float y) { y = Constant<value_float=1.0>() }").SerializeToString()
    nodes = b"\x0a\0" * 5_000_001
    (tmp_path / "crowd.onnx").write_bytes(crowd + b"\x3a\x82\xad\xe2\x04" + nodes)
    huge = """g (float[1] x) => (float[?,?] y, float[?,?] z, int64 n) {
        zeros = ConstantOfShape(sizes) ones = Expand(one, sizes) steps = Range(first, last, first)
        wide = Tile(ones, two)
        sum = Add(zeros, ones) y = Mul(sum, x) z = Transpose(wide)
        n = ReduceMax<keepdims=0>(steps) }"""
    onnx.save(parse(huge, sizes=[2**19, 2**19], one=1.0, first=1, last=2**37, two=[1, 2]), tmp_path / "huge.onnx")
    splat = "dtype: DT_FLOAT tensor_shape { dim { size: 524288 } dim { size: 524288 } } float_val: 2"
    (tmp_path / "huge.pbtxt").write_text(GRAPHDEF_TEXT.replace("dtype: DT_FLOAT tensor_shape { } float_val: 2", splat))
    code = """
        from graphfold.cli import main
        for name in ["crowd.onnx", "huge.onnx", "huge.pbtxt"]:
            print(main(["optimize", "--quiet", name, "out.pb"]))
    """
    result = capped(code, tmp_path)
    assert (result.stdout.split(), "5,000,000" in result.stderr) == (["2", "0", "0"], True), result.stderr
    assert (tmp_path / "out.pb").stat().st_size < 10_000


# Sloppy input


def test_nodes_out_of_order_with_missing_and_repeated_names_and_stale_annotations():
    model = parse(
        "g (float[N,2] x) => (float[N,2] y) <float[7,7,7] a> { y = Neg(c) c = Sin(b) b = Identity(a) a = Abs(x) }"
    )
    model.graph.node[0].name = model.graph.node[1].name = "twin"
    result = graphfold.optimize(model)
    onnx.checker.check_model(result, full_check=True)
    x = weights(3, 2)
    np.testing.assert_allclose(session(result).run(None, {"x": x})[0], -np.sin(np.abs(x)), rtol=1e-5)


def test_an_opset_from_the_future():
    result = graphfold.optimize(parse(TEXT.replace("18", "99")))
    assert (ops(result), result.opset_import[0].version) == ("Relu", 99)


@pytest.mark.parametrize("name", ["MODEL.ONNX", "my modèle 模型.onnx", "model.pb", "model"])
def test_any_name_for_an_onnx_model(tmp_path, name):
    onnx.save(weighted(), tmp_path / name, "protobuf")
    graphfold.optimize_file(tmp_path / name, tmp_path / f"new {name}", external_data=True, verify=True)
    assert ops(onnx.load(tmp_path / f"new {name}", "protobuf")) == "Add"


@pytest.mark.parametrize("name", ["GRAPH.PB", "graph.onnx", "graph"])
def test_any_name_for_a_graphdef(tmp_path, name):
    (tmp_path / name).write_bytes(text_format.Parse(GRAPHDEF_TEXT, GraphDef()).SerializeToString())
    graphfold.optimize_file(tmp_path / name, tmp_path / "out.pb")
    assert "Identity" not in [node.op for node in GraphDef.FromString((tmp_path / "out.pb").read_bytes()).node]


@pytest.mark.parametrize(("suffix", "text"), [(".ONNXTXT", TEXT), (".PBTXT", GRAPHDEF_TEXT)], ids=["onnx", "graphdef"])
def test_text_as_windows_saves_it(tmp_path, suffix, text):
    for name, content in {"plain": text, "windows": "\ufeff" + text.replace("\n", "\r\n")}.items():
        (tmp_path / f"{name}{suffix}").write_bytes(content.encode())
        graphfold.optimize_file(tmp_path / f"{name}{suffix}", tmp_path / f"{name}.pb")
    assert (tmp_path / "windows.pb").read_bytes() == (tmp_path / "plain.pb").read_bytes()


def test_text_keeps_every_bit_of_a_weight(tmp_path):
    onnx.save(weighted(), tmp_path / "in.onnx")
    graphfold.optimize_file(tmp_path / "in.onnx", tmp_path / "out.onnxtxt")
    written = check(onnx.parser.parse_model((tmp_path / "out.onnxtxt").read_text()))
    assert np.array_equal(onnx.numpy_helper.to_array(written.graph.initializer[0]), weights(600))
