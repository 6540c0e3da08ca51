import gc
import os
import pty
import select
import signal
import sys
from pathlib import Path

import onnx
import pytest

import graphfold
from graphfold import passes, pipeline
from support.command import COMMAND, EXAMPLE, call, finish, refusal, saved, start
from support.onnx import ops, parse, weights

WAITING_RULE = """
import os, signal
from graphfold.extend import graph_rule

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs start out ignoring it.

@graph_rule
def wait(rw):
    os.read(0, 1)
"""
"""Holds a run until its standard input is written to or closed."""

WRONG_RULE = """
from graphfold.extend import rule
from graphfold.ops.families.elementwise import Relu

@rule(Relu)
def drop_relu(node, rw):
    return node.x
"""


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out.onnx"


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_optimize_writes_the_model_and_says_what_changed(target):
    status, out, err = call("optimize", EXAMPLE, target)
    assert (status, err) == (0, "")
    rows = {line.split()[0]: line.split()[1:3] for line in out.splitlines() if line.strip()}
    assert rows["If"] == ["1", "0"]
    assert rows["Nodes"] == ["27", str(len(ops(onnx.load(target)).split()))]
    assert "Changes by rule" not in out


def test_quiet_and_verbose(target):
    assert call("optimize", "-q", EXAMPLE, target) == (0, "", "")
    assert "decided-branch" in call("optimize", EXAMPLE, target, "--verbose").out


def test_external_data(tmp_path, target):
    source = saved(parse("g (float[999] x) => (float[999] y) { y = Mul(x, k) }", k=weights(999)), tmp_path / "in.onnx")
    assert call("optimize", source, target, "--external-data").status == 0
    assert target.stat().st_size < 999 < (tmp_path / "out.onnx.data").stat().st_size


def test_inspect_describes_without_writing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = call("inspect", EXAMPLE).out
    for fact in ("opset ai.onnx 17", "image  float32  [batch, 2, 32, 32]", "[batch, 3]", "Weights", "would give"):
        assert fact in out
    assert not list(tmp_path.iterdir())


def test_rules_lists_each_with_its_identity():
    out, rules = call("rules").out, passes.rules(*pipeline.DIALECTS)
    assert all(rule.identity and rule.identity in out and f" {rule.name} " in out for rule in rules)
    assert len({rule.name for rule in rules}) == len(rules)


def test_help_and_version():
    assert call("--version") == (0, f"graphfold {graphfold.__version__}\n", "")
    assert "verify A B" in call("--help").out
    assert call("help", "inspect") == call("inspect", "-h")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "start with a command"),
        ("IN OUT", "start with a command"),
        ("optimise IN OUT", "did you mean 'optimize'"),
        ("optimize IN", "required: OUT"),
        ("optimize IN OUT --input-shapes x=1", "did you mean '--input-shape'"),
        ("optimize IN OUT --input-shape a:1 b:2", "repeat it"),
        ("optimize IN OUT --bind", "expected one argument"),
        ("optimize IN OUT --bind image=missing.npy", "missing.npy"),
        ("optimize missing.onnx OUT", "missing.onnx"),
        ("optimize . OUT", "."),
        ("optimize IN .", "folder"),
        ("optimize IN nowhere/out.onnx", "nowhere"),
        ("optimize IN out.pbtxt", "out.pbtxt"),
        ("optimize IN OUT --report nowhere/r.json", "no folder nowhere"),
        ("optimize IN r.json --report r.json", "take the place of the model"),
        ("optimize IN OUT --extensions missing.py", "cannot load missing.py"),
        ("inspect IN --verify", "no option '--verify'"),
    ],
)
def test_bad_arguments_get_one_line_and_leave_no_file(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert complaint in refusal(*({"IN": EXAMPLE, "OUT": "out.onnx"}.get(word, word) for word in arguments.split()))
    assert not list(tmp_path.iterdir())


def test_a_fault_of_our_own_is_not_taken_for_a_difference(target, monkeypatch):
    monkeypatch.setattr(pipeline, "run", lambda *_, **__: 1 / 0)
    status, _, err = call("optimize", EXAMPLE, target)
    assert (status, err.count("\n")) == (2, 1)
    assert "Traceback" in call("optimize", EXAMPLE, target, "-v").err


def test_names_stay_text_in_the_terminal(tmp_path):
    model = parse("g (float[n] x) => (int64[1] y) { y = Shape(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "\x1b[2J\u202e[red]\n"
    source = saved(model, tmp_path / "in.onnx")
    for text in call("inspect", source, "-v").out, refusal("inspect", source, "--bind", "[red]=1"):
        assert r"\x1b[2J\u202e[red]\n" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_api_leaves_the_collector_as_it_found_it(was_enabled, target):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(graphfold.OptionError):
            graphfold.optimize_file(EXAMPLE, target, keep="nothing")
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


def test_nothing_slow_is_imported_without_need(tmp_path, target):
    def imported(*arguments):
        lines = finish(start([sys.executable, "-X", "importtime", *arguments])).err.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    assert "numpy" not in imported("-m", "graphfold", "optimize", "--help")
    source = saved(parse(EXAMPLE.read_text()), tmp_path / "in.onnx")
    found = imported("-m", "graphfold", "optimize", source, target)
    assert "numpy" in found
    assert not found & {"onnx", "onnxruntime", "rich", "ml_dtypes", "tensorboard", "scipy", "difflib"}


def test_a_closed_pipe_is_no_failure(target):
    reader, writer = os.pipe()
    os.close(reader)
    assert finish(start([*COMMAND, "optimize", EXAMPLE, target], stdout=writer)) == (0, None, "")
    os.close(writer)
    assert target.exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_cannot_be_written_gets_one_line():
    with Path("/dev/full").open("w") as full:
        assert finish(start([*COMMAND, "--version"], stdout=full)) == (2, None, "graphfold: No space left on device\n")


@pytest.mark.parametrize(("env", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals_that_want_it(env, has_colour):
    terminal, device = pty.openpty()
    process = start([*COMMAND, "rules"], env=env, stdout=device)
    assert (b"\x1b[" in read_until(terminal, b"fold-constants")) == has_colour
    os.close(terminal), os.close(device)
    finish(process)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_long_work_shows_progress_and_can_be_interrupted(ending, tmp_path, target):
    (tmp_path / "wait.py").write_text(WAITING_RULE)
    (terminal, device), (reader, writer) = pty.openpty(), os.pipe()
    arguments = ["optimize", EXAMPLE, target, "--extensions", tmp_path / "wait.py"]
    process = start([*COMMAND, *arguments], stdin=reader, stderr=device)
    os.close(device)
    read_until(terminal, b"Optimizing")
    process.send_signal(ending)
    last_words = read_until(terminal, b"graphfold: interrupted")
    assert (finish(process).status, target.exists()) == (130, False)
    assert b"\x1b[?25h" in last_words, "the cursor is shown again"
    assert b"Traceback" not in last_words
    for descriptor in terminal, reader, writer:
        os.close(descriptor)


def test_verify_has_three_outcomes(tmp_path):
    def model(name, node):
        return saved(parse(f"g (float[3] x) => (float[3] y) {{ y = {node} }}"), tmp_path / f"{name}.onnx")

    a, b, odd = model("a", "Sin(x)"), model("b", "Cos(x)"), model("odd", "Unknown(x)")
    assert [call("verify", *pair).status for pair in ((a, a), (a, b), (odd, a))] == [0, 1, 2]
    assert "output 'y'" in call("verify", a, b).err
    assert call("verify", a, b, "--atol", "2").status == 0
    assert graphfold.verify(onnx.load(a), b).outcome == "different"


def test_verification_follows_a_changed_interface(tmp_path, target):
    text = "g (float[n, 2, 4, 3] x, float k) => (float[n, 2, 4, 3] y) { y = Mul(x, k) }"
    source = saved(parse(text), tmp_path / "in.onnx")
    options = ["--bind", "k=2", "--input-shape", "x=5,2,4,3", "--input-layout", "x=NHWC:NCHW"]
    options += ["--output-layout", "NHWC:NCHW"]
    assert "Verified" in call("optimize", source, target, "--verify", *options).out
    assert call("verify", source, target, *options).status == 0
    assert graphfold.inspect(target).outputs == [("y", "float32", [5, 3, 2, 4])]


def test_a_wrong_result_is_traced_to_its_rule_and_not_written(tmp_path, target):
    (tmp_path / "wrong.py").write_text(WRONG_RULE)
    arguments = ["--verify", "--extensions", tmp_path / "wrong.py", "--report", tmp_path / "report.json"]
    status, _, err = call("optimize", EXAMPLE, target, *arguments)
    assert (status, target.exists(), (tmp_path / "report.json").exists()) == (1, False, True)
    assert "--skip drop-relu" in err
    assert call("optimize", EXAMPLE, target, *arguments, "--skip", "drop-relu").status == 0
    with pytest.raises(graphfold.VerificationError) as raised:
        graphfold.optimize(parse(EXAMPLE.read_text()), verify=True, extensions=tmp_path / "wrong.py")
    assert raised.value.is_different


def test_verifying_leaves_no_temporary_files(tmp_path, target):
    pytest.importorskip("onnxruntime")
    (scratch := tmp_path / "scratch").mkdir()
    assert finish(start([*COMMAND, "optimize", EXAMPLE, target, "--verify"], env={"TMPDIR": str(scratch)})).status == 0
    assert not list(scratch.glob("graphfold*"))


def test_a_shape_that_the_model_cannot_take_is_pointed_out(tmp_path, target):
    text = "g (float[1, 1, n] x) => (float[1, 1, ?] y) { y = Conv(x, w) }"
    source = saved(parse(text, w=weights(1, 1, 6)), tmp_path / "in.onnx")
    assert "Check node 'y'" in call("optimize", source, target, "--input-shape", "1,1,2").out
    assert "Check node" not in call("optimize", source, target, "--input-shape", "1,1,6").out
