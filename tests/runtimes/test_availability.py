"""A runtime that is missing, or that fails to import, costs only what needs it."""

import sys

import pytest

from support.command import finish, start

MODELS = {
    "onnxruntime": (
        "model.onnxtxt",
        '<ir_version: 8, opset_import: ["": 17]> g () => (float y) <float[2,2] k = {1, 2, 3, 4}> { y = Det(k) }',
    ),
    "tensorflow": (
        "model.pbtxt",
        """
        node { name: "k" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape {} float_val: 3 } } } }
        node { name: "y" op: "Lgamma" input: "k" attr { key: "T" value { type: DT_FLOAT } } }
        """,
    ),
}


@pytest.mark.parametrize("is_installed", [False, True])
@pytest.mark.parametrize("runtime", MODELS)
def test_optimizing_goes_on_and_verifying_gives_the_reason(runtime, is_installed, tmp_path):
    name, text = MODELS[runtime]
    (model := tmp_path / name).write_text(text)
    (tmp_path / f"{runtime}.py").write_text("raise TypeError('built for another NumPy')")
    if is_installed:
        setup, reason = f"sys.path.insert(0, {str(tmp_path)!r})", "fails to import (TypeError: built for another NumPy)"
    else:
        setup = f"sys.modules[{runtime!r}] = None"
        reason = "needs Python 3.14" if sys.version_info >= (3, 15) else f"pip install 'graphfold[{runtime}]'"
    command = [sys.executable, "-c", f"import sys; {setup}; from graphfold.__main__ import run; run()"]

    status, out, err = finish(start([*command, "optimize", model, tmp_path / f"out-{name}"]))
    assert (status, err) == (0, "")
    assert reason in out
    status, _, err = finish(start([*command, "verify", model, model]))
    assert status == 2
    assert "could not be checked" in err
    assert reason in err
