"""Naming a consumer makes models work there that did not."""

import pytest
from targets.onnx.probes import FLAGS, HEADS, IMAGE, LAST, LINEAR, ODD, OTHERS, POOL, TRUTH, X
from targets.onnx.trying import Trial

from support.onnx import check

MENDED = {
    "opencv4": [
        TRUTH(f"IsNaN({ODD})"),
        TRUTH(f"And({FLAGS}, {OTHERS})"),
        f"Where(flags[3, 4], {X}, 0.0)",
        f"GatherND({X}, [[[0, 2], [0, 1]]])",
        f"23: Attention({HEADS})",
        f"Slice({IMAGE}, [-1], [-99], [3], [-1])",
        f"AveragePool({IMAGE}, {POOL}, pads=[1] * 4, count_include_pad=1)",
        f"PRelu({LAST}, w[4])",
    ],
    "opencv5": [
        f"Mul({X}, Mul(0.5, Add(Erf(Div({X}, 2**0.5)), 1.0)))",
        f"Resize({LAST}, None, [1.0, 2.0, 2.0, 1.0], {LINEAR}='half_pixel')",
        "13: Split(x[4, 3], outputs=2)",
    ],
    "mnn": [
        TRUTH(f"IsNaN({ODD})"),
        f"Mish({X})",
        f"23: RMSNormalization({X}, w[4])",
        f"BatchNormalization({IMAGE}, w[4], w[4], w[4], p[4] * 1e-5)",
    ],
    "ncnn": [f"MaxPool({IMAGE}, {POOL}, pads=[0, 0, 1, 1])", f"Einsum({X}, w[4, 5], equation='...d,dk->...k')"],
    "tract": [f"Pad({IMAGE}, [0, 0, -1, 0, 0, 0, 0, 0])"],
    "openvino": [f"HardSigmoid({X}, alpha=0.7, beta=0.0)"],
}


@pytest.mark.parametrize(("name", "formula"), [(name, each) for name, formulas in MENDED.items() for each in formulas])
def test_what_a_consumer_lacks_is_rewritten(name, formula):
    trial = Trial.of(formula, name)
    result = check(trial.model, target=name)
    assert trial.fault(name)
    assert (trial.fault(name, result), trial.foreseen(name, result)) == ("", set())
