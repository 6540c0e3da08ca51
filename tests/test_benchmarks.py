import sys

import pytest

import graphfold
from support.command import ROOT, finish, start


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
@pytest.mark.parametrize(
    ("name", "sizes"),
    [("tiny", {}), ("transformer", {"layers": 1, "width": 12}), ("weights_1gb", {"width": 4})],
)
def test_the_models_run_and_can_be_simplified(suffix, name, sizes, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.models import BUILDERS, MODELS

    builder = BUILDERS[suffix]()
    report = graphfold.inspect(builder.finish(MODELS[name](builder, **sizes)), verify=True)
    assert report.after.ops.get("Transpose", 0) < report.before.ops["Transpose"]


def test_the_command_prints_its_tables():
    pytest.importorskip("onnxruntime")
    arguments = ["--models", "tiny", "--formats", "onnx", "--no-peers", "--repeat", "1", "--limit", "100"]
    status, out, err = finish(start([sys.executable, "-m", "benchmarks", *arguments], cwd=ROOT))
    assert status == 0, err
    assert (out.count("| tiny.onnx"), out.count(" s, ")) == (3, 7)
