"""A cap that stops a rule shows in the report, and leaves the graph right."""

import numpy as np

import graphfold
from graphfold.passes.layout.solver import relayout, search
from support.onnx import parse


def reasons(model, rule):
    return [item.reason for item in graphfold.inspect(model).declined if item.rule == rule]


def split_and_summed(count, *, through="Identity"):
    parts, results = (", ".join(f"{letter}{i}" for i in range(count)) for letter in "pr")
    steps = " ".join(f"r{i} = {through}(p{i})" for i in range(count))
    text = f"""g (float[N,{count}] x) => (float[?,?] y) {{
        {parts} = Split <axis = 1> (x, sizes)  {steps}  y = Sum({results}) }}"""
    return parse(text, sizes=np.ones(count, np.int64))


def test_a_split_with_many_parts():
    assert reasons(split_and_summed(17, through="Sin"), "merge-ops-behind-split") == ["it has more than 16 parts"]
    assert not reasons(split_and_summed(16, through="Sin"), "merge-ops-behind-split")


def test_the_sizes_of_a_wide_split_are_known():
    graph = graphfold.inspect(split_and_summed(100)).context.model.graph
    assert graph.outputs[0].shape[1] == 1


TURNED = parse("""g (float[2,3] x, float[2,3] z) => (float[3,2] y) {
    a = Transpose(x)  b = Transpose(z)  c = Sin(a)  d = Cos(b)  y = Add(c, d) }""")


def test_the_layout_solver_runs_out_of_effort(monkeypatch):
    assert not reasons(TURNED, "solve-layout")
    monkeypatch.setattr(search, "_BASE_EFFORT", 0)
    monkeypatch.setattr(search, "_EFFORT_PER_NODE", 0)
    assert "limit on time" in reasons(TURNED, "solve-layout")[0]


def test_the_layout_solver_runs_out_of_solutions(monkeypatch):
    monkeypatch.setattr(relayout, "_MAX_SOLUTIONS", 1)
    assert "after 1 solutions" in reasons(TURNED, "solve-layout")[0]
