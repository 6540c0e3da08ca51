"""The benchmark's own workings, on a model of the user's and without peers that it would have to install."""

import sys

import numpy as np
import pytest

from support.command import EXAMPLE, ROOT, finish, saved, start
from support.onnx import make_feed, parse


def benchmark(*arguments):
    return finish(start([sys.executable, "-m", "benchmarks", *arguments], cwd=ROOT))


def test_the_command_prints_its_tables(tmp_path):
    pytest.importorskip("onnxruntime")
    model = parse(EXAMPLE.read_text())
    np.savez(tmp_path / "own.npz", **make_feed(model, {}, {}, 1))
    chosen = ["--models", saved(model, tmp_path / "own.onnx"), "--peers", "onnxruntime", "--consumers", "opencv5"]
    status, out, err = benchmark(*chosen, "--cache", tmp_path)
    assert status == 0, err
    assert "| opencv5 | 1 | 1 | 1 | 1 |" in out and "| own | 27 | " in out
    assert out.count("| own | ") == 6 and "fails" not in out


def test_an_unknown_model_is_named():
    status, _, err = benchmark("--models", "resnet")
    assert status == 2 and "resnet is neither a known model" in err


def test_failures_show_and_stay_out_of_the_means(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import tables

    rows = {"a": {"original": 8, "graphfold": 2, "peer": 4}, "b": {"original": 8, "graphfold": 8}}
    assert "| b | 8 | 8 | fails |\n| mean over original | **1.00** | **0.50** | **0.50** |" in tables.figures(
        "Nodes", rows, ["graphfold", "peer"]
    )
    cells = {("a", "chip"): {"original": True, "graphfold": True}, ("b", "chip"): {"aimed": True}}
    assert "| chip | 1 | 1 | 2 | 0 (breaks a) |" in tables.consumers("Working", cells, ["graphfold", "peer"])
