import pytest

import graphfold
from graphfold.extend import Op, custom_op
from support.onnx import parse


def test_a_fault_in_an_op_is_not_taken_for_an_unknown_shape():
    @custom_op("Mine", domain="my")
    class Mine(Op):
        def infer_shape(self):
            return self.x.shape + 1

    model = parse('<ir_version: 8, opset_import: ["": 18, "my": 1]> g (float[2] x) => (float[2] y) { y = my.Mine(x) }')
    with pytest.raises(TypeError):
        graphfold.optimize(model, extensions=[Mine])


@pytest.mark.parametrize("setting", ['s: "a"', "f: 1.5", "i: 1", 'list { s: "a" }', "list { f: 0.5 }", "type: DT_BOOL"])
def test_an_attribute_of_another_kind_makes_a_node_opaque(setting, tmp_path):
    pytest.importorskip("tensorboard")
    (tmp_path / "in.pbtxt").write_text(f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
               attr {{ key: "shape" value {{ shape {{ dim {{ size: 1 }} }} }} }} }}
        node {{ name: "y" op: "Squeeze" input: "x" attr {{ key: "T" value {{ type: DT_FLOAT }} }}
               attr {{ key: "squeeze_dims" value {{ {setting} }} }} }}""")
    graphfold.optimize_file(tmp_path / "in.pbtxt", tmp_path / "out.pbtxt")
    assert "Squeeze" in (tmp_path / "out.pbtxt").read_text()
