"""What the JSON says of where each node came from, and where it went."""

import onnx
import pytest

import graphfold
from support.onnx import parse, weights
from support.reported import NORM, norm


class Record:
    def __init__(self, report):
        self.nodes = report.to_dict()["nodes"]

    def one(self, **fields):
        (found,) = [node for node in self.nodes if fields.items() <= node.items()]
        return found

    def names(self, ids):
        return {self.nodes[index]["name"] for index in ids}

    def origins(self, **fields):
        return self.names(self.one(fate="new", **fields)["origins"])


def record(text, **constants):
    return Record(graphfold.inspect(parse(text, **constants)))


def test_a_fused_node_lists_every_node_of_its_pattern():
    found = Record(graphfold.inspect(norm()))
    assert found.origins(op="LayerNormalization") >= set(NORM)
    fused = found.nodes.index(found.one(op="LayerNormalization", fate="new"))
    assert all(fused in found.one(name=name, fate="removed")["successors"] for name in NORM)


def test_a_step_that_stays_for_another_reader_is_part_of_the_fused_node_too():
    text = """g (float[2, 3, 4] x) => (float[] y, float[] z) {
        s = Sin(x) a = Transpose <perm = [1, 0, 2]> (s) y = Transpose <perm = [0, 2, 1]> (a) z = Cos(a)
    }"""
    assert Record(graphfold.inspect(parse(text), only=["transpose-chain"])).origins(name="y") == {"a", "y"}


def test_a_duplicate_names_the_node_that_survived_and_a_no_op_its_input():
    found = record("g (float[2] x) => (float[2] y) { a = Sin(x) b = Sin(x) c = Identity(b) y = Div(a, c) }")
    gone, survivor = found.one(op="Sin", fate="removed"), found.one(op="Sin", fate="kept")
    assert found.nodes[gone["merged_into"]] is survivor
    assert gone["successors"] == [gone["merged_into"]]
    assert found.nodes[found.one(name="c")["replaced_by"]]["op"] == "Sin"
    assert "successors" not in found.one(name="c")


def test_a_factor_is_part_of_the_layer_that_absorbed_it():
    text = "g (float[2, 4] x) => (float[4, 2] y) { p = MatMul(x, w) between = Transpose(p) y = Mul(between, k) }"
    assert record(text, k=2.0, w=weights(4, 4)).origins(op="MatMul") == {"p", "y", "k", "w"}


def test_merged_layers_are_all_part_of_the_one_that_is_left():
    layers = " ".join(f"{n}p = MatMul(x, {n}w) {n} = Add({n}p, {n}b)" for n in "qkv")
    constants = {n + part: weights(*shape, seed=ord(n)) for n in "qkv" for part, shape in (("w", (256, 8)), ("b", [8]))}
    found = record(f"g (float[2, 3, 256] x) => (float[] y) {{ {layers} g = Mul(q, k) y = Mul(g, v) }}", **constants)
    assert found.origins(op="MatMul") >= {"qp", "kp", "vp"}


def test_each_copy_of_a_function_stands_for_its_body():
    calls = " ".join(f"r{i + 1} = own.wave(r{i})" for i in range(100))
    found = record(f"""<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[4] r0) => (float[4] r100) {{ {calls} }}
        <domain: "own", opset_import: ["": 18]> wave (p) => (q) {{ m = Sin(p) q = Cos(m) }}""")
    assert [found.nodes[index]["op"] for index in found.one(name="m", fate="removed")["successors"]] == ["Sin"] * 100


def test_a_node_is_credited_to_the_rule_that_made_it_and_to_those_that_changed_it():
    made = Record(graphfold.inspect(norm())).one(op="LayerNormalization", fate="new")
    assert made["changed_by"] and made["made_by"] not in made["changed_by"]
    assert "LayerNormalization" not in graphfold.inspect(norm(), skip=[made["made_by"]]).after.ops
    assert "LayerNormalization" in graphfold.inspect(norm(), skip=made["changed_by"]).after.ops


def names_in(report):
    nodes = [node for node in Record(report).nodes if node["fate"] in ("kept", "new")]
    return {name for node in nodes for name in (node["name"], *node.get("outputs", ()), *node.get("written_as", ()))}


def test_every_name_of_a_written_onnx_file_is_in_the_report(tmp_path):
    onnx.save(norm(), tmp_path / "in.onnx")
    report = graphfold.optimize_file(tmp_path / "in.onnx", tmp_path / "out.onnx", target="opencv4")
    graph = onnx.load(tmp_path / "out.onnx").graph
    written = {name for node in graph.node for name in (node.name, *node.input, *node.output)} - {""}
    assert written <= names_in(report)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("target", ["frozen.pb", "saved"])
def test_every_name_of_a_written_tensorflow_graph_is_in_the_report(tmp_path, target):
    from support import graphdef, savedmodel

    tf, spec = graphdef.tf, graphdef.floats(2, 4)

    def layer(seed):
        return lambda x=spec: {"y": tf.sin(tf.matmul(x, weights(4, 4, seed=seed)) * 3.0 + 1.0 + float(seed))}

    source = savedmodel.export(tmp_path / "in", first=layer(1), second=layer(2))
    report = graphfold.optimize_file(source, tmp_path / target, signature=["first"] if "." in target else [])
    if "." in target:
        graph = tf.GraphDef.FromString((tmp_path / target).read_bytes())
    else:
        graph = savedmodel.meta_graphs(tmp_path / target)[0].graph_def
    written = {node.name for node in graph.node if node.op in ("MatMul", "Sin", "AddV2", "BiasAdd")}
    assert len(written) >= 2 and written <= names_in(report)
