"""A quick, seeded slice of the long run."""

import random
import re
import sys
from itertools import chain

import pytest

from fuzz import damage, recipes
from fuzz.long_run import Workers, batches, examine, outcomes
from fuzz.properties import Fault, Setting, Subject
from fuzz.recipes import Recipe, drawn, fault_of, shrunk
from fuzz.sketch import DYNAMIC, F32
from graphfold import pipeline
from graphfold.ops.families.elementwise import Relu
from graphfold.rewrite.index import Shelf
from graphfold.rewrite.rule import rule


@pytest.mark.parametrize(("format", "count"), [("onnx", 300), ("graphdef", 40)])
def test_generated_graphs_keep_every_promise(format, count):
    pytest.importorskip({"onnx": "onnxruntime", "graphdef": "tensorflow"}[format])
    found = dict(outcomes(format, count, 1, Workers(1), Setting()))
    assert sum(not isinstance(outcome, str) for outcome in found.values()) > 0.8 * count
    assert {str(recipe): str(outcome) for recipe, outcome in found.items() if isinstance(outcome, Fault)} == {}


def test_careless_rounding_is_found():
    """A guard that is lost makes a logarithm infinite, and a threshold that is moved turns a comparison."""
    pytest.importorskip("onnxruntime")
    workers, unseen = Workers(1), {r"\(-inf for -\d", r"\((True for False|False for True)"}
    for recipe in chain.from_iterable(batches("onnx", 5000, 2)):
        if any(x.stands_alone for x in recipe.sketch().outputs):
            outcome = str(workers.call(examine, recipe, Setting(is_careless=True)))
            if seen := {symptom for symptom in unseen if re.search(symptom, outcome)}:
                assert not isinstance(workers.call(examine, recipe), Fault)
                if not (unseen := unseen - seen):
                    break
    assert not unseen


def test_results_can_be_run_in_another_consumer():
    loaded = []
    recipe = next(recipe for recipe in drawn("onnx", 10, 1) if Subject(recipe.sketch()).runs)
    sketch = recipe.sketch()
    setting = Setting("portable", lambda message: loaded.append(message) or sketch.session(message))
    subject = Subject(sketch, setting=setting)
    subject.check()
    assert (loaded[0], loaded[-1]) == (subject.message, subject.optimized()[1])


def test_a_wrong_rule_is_found_named_and_shrunk(monkeypatch):
    @rule(Relu)
    def careless(node, rw):
        return node.x

    names = {"sine": "Sin", "relu": "Relu", "tanh": "Tanh"}
    steps = {random.Random(f"start{step}").random(): name for step, name in names.items()}

    def one_op(g):
        g.op(steps[g.dice.random()], g.visible[-1] if g.visible else g.source(F32, [DYNAMIC[0], 6]))

    monkeypatch.setattr(pipeline, "chosen_rules", lambda *_: [Shelf(lambda: [careless])])
    monkeypatch.setattr(recipes, "add_motif", one_op)
    recipe = Recipe("onnx", "start", tuple(names))
    recipe, subject, fault = shrunk(recipe, fault_of(Subject(recipe.sketch())))
    assert (fault.kind, fault.rule, recipe.steps) == ("different", "careless", ("relu",))
    assert [node.op_type for node in subject.message.graph.node] == ["Relu"]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is set from /proc")
@pytest.mark.parametrize(("format", "count"), [("onnx", 20), ("graphdef", 10)])
def test_damaged_files_give_a_result_or_a_refusal(format, count):
    files = [file for recipe in drawn(format, count, 3) for file in damage.variants(recipe.sketch(), 20)]
    assert len(files) > 10 * count
    assert [str(fault) for file in files if (fault := damage.fault_of(*file))] == []


def test_the_result_does_not_depend_on_the_hash_seed(tmp_path):
    for format, count in {"onnx": 30, "graphdef": 15}.items():
        for recipe in drawn(format, count, 4):
            if (sketch := recipe.sketch()).outputs:
                (tmp_path / f"{recipe.start}.pb").write_bytes(sketch.message(sketch.outputs).SerializeToString())
    code = """
        import hashlib, pathlib, graphfold
        for path in sorted(pathlib.Path().glob("*.pb")):
            graphfold.optimize_file(path, "out", skip=["fold-in-runtime"])
            print(path, hashlib.sha256(pathlib.Path("out").read_bytes()).hexdigest())
    """
    first, second = (damage.capped(code, tmp_path, PYTHONHASHSEED=seed) for seed in "12")
    assert (first.stderr, first.stdout.count("\n") > 30) == ("", True)
    assert first.stdout == second.stdout
