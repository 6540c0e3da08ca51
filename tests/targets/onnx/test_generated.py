"""Works before, works after: a seeded slice of generated graphs in each consumer."""

import pytest
from targets.onnx.networks import network
from targets.onnx.trying import CONSUMERS, Trial

import graphfold


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("name", CONSUMERS)
def test_networks(name, is_named):
    count = 5 if name == "ncnn" else 20
    first = 100 * CONSUMERS.index(name) + 50 * is_named
    trials = {formula: Trial.of(formula, name) for formula in map(network, range(first, first + count))}
    target = name if is_named else "portable"
    faults = {key: trial.fault(name, graphfold.optimize(trial.model, target=target)) for key, trial in trials.items()}
    assert {key: fault for key, fault in faults.items() if fault and not trials[key].fault(name)} == {}
    assert [*faults.values()].count("") > count / 2
