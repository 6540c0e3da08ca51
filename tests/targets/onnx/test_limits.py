"""Each line of a table is seen in the real consumer, so a release that lifts it fails here."""

from functools import cache

import pytest
from targets.onnx.probes import PROBES
from targets.onnx.trying import CONSUMERS, Trial

from graphfold import targets
from support.consumers import installed_version


@cache
def trials(name):
    """For each probe, the limits that the table finds in it."""
    found = {formula: Trial.of(formula, name) for formula in PROBES}
    return {key: (trial, trial.foreseen(name)) for key, trial in found.items() if name != "ncnn" or trial.has_one_image}


def test_the_probed_releases_are_the_installed_ones():
    opencv = "opencv_python_headless"
    places = {"opencv4": (opencv, "opencv4"), "opencv5": (opencv,), "ncnn": ("pnnx",)}
    for name in CONSUMERS:
        assert installed_version(*places.get(name, (name,))).startswith(targets.built_in("onnx", name).probed)


@pytest.mark.parametrize("name", CONSUMERS)
def test_each_limit_is_real(name):
    """It is seen on a probe with as few other limits as any has."""
    for limit in (limit for limit in targets.built_in("onnx", name).limits if limit.is_certain):
        probes = [(trial, found) for trial, found in trials(name).values() if limit.name in found]
        fewest = min((len(found) for _, found in probes), default=0)
        assert any(trial.fault(name) for trial, found in probes if len(found) == fewest), limit.name


@pytest.mark.parametrize("name", CONSUMERS)
def test_the_other_forms_work(name):
    """ncnn's converter is slow to start, so it gets a sample."""
    plain = [(formula, trial) for formula, (trial, found) in trials(name).items() if not found]
    assert [formula for formula, trial in plain[:: 12 if name == "ncnn" else 1] if trial.fault(name)] == []
