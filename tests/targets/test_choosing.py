"""Naming targets, adding one, and being told what one refuses."""

import pytest

import graphfold
from graphfold import OptionError, targets
from graphfold.extend import Limit, Target
from support.command import call, refusal, saved
from support.onnx import check, ops, parse

SLOPED = parse("g (float[N] x) => (float[N] y) { s = Mul(x, k) m = Max(x, s) y = Erf(m) }", k=0.1)
CHIP = """
from graphfold.extend import Limit, Target

chip = Target("Chip", [Limit("erf", "Erf", "has no such op", option="--outputs")], probed="3.1")
"""


def test_a_target_keeps_a_form_out_and_the_report_says_which():
    options = {"target": "chip", "extensions": [Target("chip", [Limit("sloped", "LeakyRelu", "has no such op")])]}
    assert ops(check(SLOPED)) == "Erf LeakyRelu"
    assert "LeakyRelu" not in ops(check(SLOPED, **options))
    sloped = Limit("sloped", "LeakyRelu", "takes no such slope", lambda node: node.attrs["alpha"] < 0.2)
    report = graphfold.inspect(SLOPED, target=["onnxruntime", "chip"], extensions=[Target("chip", [sloped])])
    assert "it would make a LeakyRelu, and chip takes no such slope" in [item.reason for item in report.declined]


def test_a_target_of_ours_is_adjusted_by_one_of_its_name():
    stricter = Target("onnxruntime", [Limit("erf", "Erf", "has no such op")], like="onnxruntime", lifts=["no-kernel"])
    assert [limit.name for limit in targets.audience("onnx", ["onnxruntime"], [stricter]).limits] == ["erf"]
    assert "erf" in [limit.name for limit in targets.audience("onnx", [], [stricter]).limits]
    with pytest.raises(OptionError, match="did you mean 'no-kernel'"):
        targets.audience("onnx", ["chip"], [Target("chip", like="onnxruntime", lifts=["no-kernels"])])


def test_the_commands_say_what_is_refused(tmp_path):
    model, extension = saved(SLOPED, tmp_path / "model.onnx"), tmp_path / "chip.py"
    extension.write_text(CHIP)
    options = ["--target", "CHIP", "--extensions", extension]
    line = "Erf: chip has no such op; --outputs may help"
    assert call("inspect", model, *options).out.count(line) == 2
    assert call("optimize", model, tmp_path / "out.onnx", *options).out.count(line) == 1
    assert "No known limit of chip" in call("optimize", model, tmp_path / "out.onnx", *options, "--outputs", "m").out
    listed = call("targets", "--extensions", extension).out
    assert all(name in listed for name in [*targets.names("onnx"), *targets.names("graphdef"), "probed on 3.1"])


def test_an_unknown_target_is_named(tmp_path):
    assert "did you mean 'onnxruntime'" in refusal("inspect", saved(SLOPED, tmp_path / "m.onnx"), "--target", "onnxrt")


def test_the_api_takes_a_target(tmp_path):
    source = saved(SLOPED, tmp_path / "model.onnx")
    assert graphfold.optimize_file(source, tmp_path / "b.onnx", target="onnxruntime").to_dict()["targets"] == [
        "onnxruntime"
    ]
