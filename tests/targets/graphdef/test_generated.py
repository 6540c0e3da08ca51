"""Works before, works after: a seeded slice of generated graphs in each consumer."""

import numpy as np
import pytest
from fuzz.properties import Subject
from fuzz.recipes import drawn
from targets.graphdef.networks import network
from targets.graphdef.trying import Trial

import graphfold


def faults(name, trials, target="portable"):
    """Of the results whose original works, and how many results work."""
    found = {
        key: trial.fault(name, graphfold.optimize(trial.graph, outputs=trial.outputs, target=target))
        for key, trial in trials.items()
    }
    return {key: fault for key, fault in found.items() if fault and not trials[key].fault(name)}, [
        *found.values()
    ].count("")


@pytest.mark.parametrize(
    ("name", "target", "seeds"),
    [
        ("opencv4", "portable", range(60)),
        ("opencv4", "opencv4", range(60, 90)),
        ("tflite", "portable", range(90, 96)),
        ("tf2onnx", "portable", range(96, 102)),
    ],
)
def test_image_networks(name, target, seeds):
    broken, working = faults(name, {seed: Trial(network(seed)) for seed in seeds}, target)
    assert (broken, working > 0.8 * len(seeds)) == ({}, True)


def ordinary(recipe):
    """A consumer need not agree with TensorFlow on empty tensors, infinities or NaN."""
    subject = Subject(recipe._replace(steps=recipe.steps[:3]).sketch())
    for run in subject.runs:
        arrays = run.values.values()
        if run.feed and all(a.size and (a.dtype.kind != "f" or np.isfinite(a).all()) for a in arrays):
            return Trial(subject.message, run.feed, subject.names)
    return None


@pytest.mark.parametrize(("name", "seed"), [("tflite", 5), ("tf2onnx", 6)])
def test_graphs_of_all_motifs(name, seed):
    trials = {str(recipe): trial for recipe in drawn("graphdef", 16, seed) if (trial := ordinary(recipe))}
    broken, working = faults(name, trials)
    assert (broken, working > 5) == ({}, True)
