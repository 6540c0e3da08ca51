import json
from collections import Counter

import onnx
import pytest

import graphfold
from graphfold.report import text
from support.command import EXAMPLE, ROOT
from support.onnx import counts, parse, weights


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    graphfold.optimize_file(EXAMPLE, folder / "out.onnx", report=folder / "report.json", verify=True)
    return folder


@pytest.fixture
def record(folder):
    return json.loads((folder / "report.json").read_text())


def origins(record, name):
    (node,) = [node for node in record["nodes"] if node["name"] == name and node["fate"] == "new"]
    return {record["nodes"][origin]["name"] for origin in node["origins"]}


def test_the_figures_are_those_of_the_files(record, folder):
    assert record["before"]["ops"] == counts(parse(EXAMPLE.read_text()))
    assert record["after"]["ops"] == counts(onnx.load(folder / "out.onnx"))
    assert record["after"]["file_bytes"] == (folder / "out.onnx").stat().st_size
    assert record["before"]["transposed_bytes"] == 4 * (4 * 4 * 32 * 32 + 8 + 12)
    assert record["outputs"] == [{"name": "scores", "dtype": "float32", "shape": ["batch", 3]}]
    assert record["verification"]["outcome"] == "same"


def test_multiply_adds_are_counted_at_the_sizes_that_are_named():
    text = """g (float[n, length, 8] x, float[?, 2, 5, 5] image) => (float[] y, float[] z) {
        a = MatMul(x, w) b = MatMul(x, w) y = Mul(a, b) z = Conv(image, k)
    }"""
    report = graphfold.inspect(parse(text, w=weights(8, 4), k=weights(3, 2, 2, 2)))
    record, product, convolution = report.to_dict(), 128 * 8 * 4, 4 * 4 * 24
    assert record["before"]["multiply_adds_by_op"] == {"MatMul": 2 * product, "Conv": convolution}
    assert record["after"]["multiply_adds"] == product + convolution
    assert record["assumed_sizes"] == {"n": 1, "length": 128, "image[0]": 1}
    assert "Multiply-adds  8.58 k  4.48 k  -48%\n  in one inference with n=1, length=128, image[0]=1" in str(report)


def test_the_products_of_an_inlined_function_count_for_each_call():
    text = """<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[4, 4] x) => (float[4, 4] y) { a = own.square(x) y = own.square(a) }
        <domain: "own", opset_import: ["": 18]> square (p) => (q) { q = MatMul(p, p) }"""
    report = graphfold.inspect(parse(text))
    assert report.before.multiply_adds == report.after.multiply_adds == 2 * 4**3


def test_replaying_the_changes_leads_from_the_original_to_the_result(record):
    def having(*fates):
        return {index for index, node in enumerate(record["nodes"]) if node["fate"] in fates}

    alive = having("kept", "removed")
    for change in record["changes"]:
        assert alive >= set(change["removed"])
        alive = alive - set(change["removed"]) | set(change["added"])
    assert alive == having("kept", "new")
    assert {rule["name"]: rule["changes"] for rule in record["rules"]} == Counter(c["rule"] for c in record["changes"])


def test_a_new_node_names_the_originals_behind_it(record):
    assert {"conv1", "norm1"} <= origins(record, "conv1")
    assert {"product", "logits"} <= origins(record, "logits")
    assert "norm1" not in origins(record, "logits")


@pytest.mark.parametrize("length", [2, 20])
def test_each_node_of_a_moved_region_has_its_own_origin(length):
    chain = " ".join(f"r{i + 1} = Sin(r{i})" for i in range(length))
    text = f"g (float[2, 3] x) => (float[2, 3] y) {{ r0 = Transpose(x) {chain} y = Transpose(r{length}) }}"
    record = graphfold.inspect(parse(text)).to_dict()
    names = [{record["nodes"][i]["name"] for i in node["origins"]} for node in record["nodes"] if node["fate"] == "new"]
    assert sorted(len(found - {"r0", "y"}) for found in names) == [1] * length


def test_origins_are_limited():
    chain = " ".join(f"r{i + 1} = Sin(r{i})" for i in range(200))
    record = graphfold.inspect(parse(f"g () => (float r200) {{ {chain} }}", r0=1.0)).to_dict()
    assert len(origins(record, "r200")) == 64


def test_what_stays_is_explained():
    text = """g (float[1, 2, 2, 3] x) => (float[1, 3, 2, 2] y, int64[9999] big) {
        t = Transpose <perm = [0, 3, 1, 2]> (x) y = Conv(t, w) big = Range(a, b, c)
    }"""
    record = graphfold.inspect(parse(text, w=weights(3, 3, 1, 1), a=0, b=9999, c=1)).to_dict()
    (transpose,), declined = record["transposes"], record["declined"][0]
    assert (record["nodes"][transpose["node"]]["name"], transpose["bytes"]) == ("t", 48)
    assert "input 'x'" in transpose["reason"]
    assert record["nodes"][declined["node"]]["name"] == "big"
    assert "would grow" in declined["reason"]


def test_a_fold_that_would_take_too_long_is_put_down_to_a_cap():
    pytest.importorskip("onnxruntime")
    text = """g () => (float y) { y = Loop(trips, "", start) <body = b (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c) w = Sin(v)
    }> }"""
    declined = graphfold.inspect(parse(text, trips=10**6, start=1.0)).to_dict()["declined"]
    assert [(item["cause"], item["reason"]) for item in declined] == [("cap", "it runs 1,000,000 times")]


def test_every_field_is_documented(record):
    manual = (ROOT / "docs" / "reports.md").read_text()
    parts = [record, record["before"], record["verification"], *record["nodes"], *record["changes"], *record["rules"]]
    assert {field for part in parts for field in part if f"`{field}`" not in manual} == set()


@pytest.mark.parametrize(
    ("nbytes", "shown"), [(0, "0 B"), (999, "999 B"), (999_600, "1 MB"), (2_345_000_000, "2.35 GB")]
)
def test_sizes(nbytes, shown):
    assert text.size(nbytes) == shown


@pytest.mark.parametrize(
    ("after", "shown"), [(10**5, ""), (99_700, "-0.3%"), (1, "-99.9%"), (0, "-100%"), (150_000, "+50%")]
)
def test_a_change_is_never_rounded_to_all_or_nothing(after, shown):
    assert text.percent_change(10**5, after) == shown
