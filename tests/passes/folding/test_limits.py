"""Each folding rule works alone, and none takes time or memory out of proportion."""

import numpy as np
import pytest

import graphfold
from graphfold.passes.folding import nodes
from support.onnx import assert_stays, check, counts, ops, parse, weights


def chain(steps, count, **constants):
    body = " ".join(f"v{i + 1} = {steps[i % len(steps)].format(f'v{i}')}" for i in range(count))
    return parse(f"g (float x) => (float[?,?,?,?] y) {{ {body} y = Sub(x, v{count}) }}", **constants)


def test_the_runtime_folds_alone_and_only_what_has_no_kernel():
    model = parse("g (float x) => (float y) { d = Det(w)  n = Neg(k)  y = Sum(x, d, n) }", w=weights(3, 3), k=2.0)
    assert ops(check(model, only=["fold-in-runtime"])) == "Neg Sum"


def test_a_region_folds_alone():
    text = "g (float x) => (float[1,1] y) { wide = Mul(a, b)  top = ReduceMax(wide)  y = Sub(x, top) }"
    assert ops(check(parse(text, a=weights(64, 1), b=weights(1, 64)), only=["fold-constant-region"])) == "Sub"


@pytest.mark.parametrize("between", [[], ["Sin({})", "Identity({})"]])
def test_a_long_chain_that_takes_the_runtime(between):
    steps = ["LRN <size = 3> ({})", *between]
    assert ops(check(chain(steps, 110 * len(steps), v0=weights(1, 1, 2, 2)))) == "Sub"


def test_a_constant_that_is_built_step_by_step_has_an_allowance(monkeypatch):
    monkeypatch.setattr(nodes, "_MAX_CHAINED_BYTES", 10_000)
    report = graphfold.inspect(chain(["Sin({})"], 40, v0=weights(1, 1, 32, 32)), skip=["fold-constant-region"])
    assert any("step by step" in item.reason for item in report.declined)
    model = chain(["Sin({})"], 40, v0=weights(1, 1, 32, 32))
    assert counts(graphfold.optimize(model, skip=["fold-constant-region"]))["Sin"] == 40 - 16 - 3


@pytest.mark.parametrize("step", ["Gemm <alpha = 0.01> (a, a)", "Mean(b, b)", "Sum(b, b, c)"])
def test_float16_does_not_overflow_within_a_kernel(step):
    a, b, c = (np.full((1, 1), number, np.float16) for number in (300, 60000, -59000 - 2000))
    result = check(parse(f"g () => (float16[1,1] y) {{ y = {step} }}", a=a, b=b, c=c))
    assert ops(result) == ""


def test_float16_does_not_overflow_between_kernels():
    text = "g (float16[1] x) => (float16[1] y) { p = Mul(a, a)  q = Sqrt(p)  y = Max(x, q) }"
    assert_stays(parse(text, a=np.array([300], np.float16)))


def test_a_node_that_stays_is_reported_once():
    text = "g (float x) => (float[64,64] y) { wide = Mul(a, b)  y = Sub(x, wide) }"
    report = graphfold.inspect(parse(text, a=weights(64, 1), b=weights(1, 64)))
    assert [item.rule for item in report.declined] == ["fold-constants"]
