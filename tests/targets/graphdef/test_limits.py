"""Each line of a table is seen in the real consumer, so a release that lifts it fails here."""

import inspect

import pytest
from targets.graphdef.probes import PROBES, on_image, one_op
from targets.graphdef.trying import CONSUMERS

from graphfold import targets
from graphfold.targets.graphdef import opencv4
from support.consumers import installed_version
from support.graphdef import check, raw, tf

LINES = [(name, limit) for name, probes in PROBES.items() for limit in probes]
MENDED = {
    "tflite": "missing-op lone-erf int64 bool explicit-pool tensor-array open-list",
    "tf2onnx": "missing-op lowered-list lowering compiled-call unknown-rank",
    "opencv4": """
        missing-op on-constants repeated-constant omitted-default constant-first broadcast false-bias lone-shift
        transposed-product dilations image-axis subscript expand-dims format-of-rows squeeze stack
    """,
}
"""The probes that work once the target is named."""


def table(name):
    return {limit.name: limit for limit in targets.built_in("graphdef", name).limits}


@pytest.mark.parametrize("name", CONSUMERS)
def test_each_limit_has_a_probe(name):
    assert set(table(name)) == set(PROBES[name])


def test_the_probed_releases_are_the_installed_ones():
    installed = [tf.__version__, installed_version("tf2onnx"), installed_version("opencv_python_headless", "opencv4")]
    assert [targets.built_in("graphdef", name).probed for name in CONSUMERS] == [
        v.rsplit(".", v.count(".") - 1)[0] for v in installed
    ]


@pytest.mark.parametrize(("name", "limit"), LINES)
def test_a_limit_is_foreseen_real_and_mended_where_it_can_be(name, limit):
    trial = PROBES[name][limit]()
    assert limit in trial.foreseen(name)
    assert trial.fault(name)
    if limit in MENDED[name].split():
        result = check(trial.graph, feeds=[trial.feed], target=name)
        assert (trial.fault(name, result), trial.foreseen(name, result)) == ("", set())


@pytest.mark.parametrize("name", ["tflite", "tf2onnx"])
def test_each_missing_op_is_missing(name):
    assert [op for op in table(name)["missing-op"].ops.split() if not one_op(op)().fault(name)] == []


def _is_unary(op):
    return [*inspect.signature(getattr(raw, op)).parameters] in (["x", "name"], ["features", "name"])


def test_opencv_has_each_function_that_its_table_says():
    unary = [op for op in sorted(opencv4.OPS) if _is_unary(op)]
    assert len(unary) > 25

    def all_of_them(x):
        results = [getattr(raw, op).__wrapped__(tf.sigmoid(x) + float(op == "Acosh")) for op in unary]
        return tf.concat(results, 3)

    assert on_image(all_of_them)().fault("opencv4") == ""
