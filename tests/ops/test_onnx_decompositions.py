"""Each decomposition of an op computes what the op does."""

import itertools

import onnx
import pytest

import graphfold
from graphfold.extend import rule
from graphfold.ops.op import Op
from support.compare import assert_same
from support.formulas import SIZES, model_of
from support.onnx import make_feed, session

X, IMAGE, ODD = "x[2, 3, 4]", "x[B, 4, 7, 8]", "Div(Sqrt(x[2, 3, 4]), Sign(Round(y[2, 3, 4])))"
FLAGS, OTHERS = f"Less({X}, 0.0)", "Less(y[3, 1], 0.0)"
HEADS = "x[B, 2, 3, 4], y[B, 2, 5, 4], z[B, 2, 5, 6]"

# The last op of each formula, and how many decompositions it has there.
CASES = {
    f"PRelu({X}, w[4])": 2,
    f"HardSigmoid({X}, alpha=0.7, beta=0.1)": 1,
    f"HardSwish({X})": 1,
    f"Mul({X}, Mul(0.5, y[4]))": 2,
    f"20: Gelu({X})": 1,
    f"20: Gelu({X}, approximate='tanh')": 1,
    f"Softplus(Mul({X}, 100.0))": 1,
    f"Softsign({X})": 1,
    f"Mish({X})": 1,
    f"24: Swish({X}, alpha=1.7)": 1,
    f"Mean({X}, y[4], z[3, 1])": 1,
    f"Max({X}, y[4], z[3, 1])": 1,
    f"IsNaN({ODD})": 2,
    f"Equal(v := {ODD}, v)": 2,
    f"IsInf({ODD})": 1,
    f"IsInf({ODD}, detect_positive=0)": 1,
    f"IsInf({ODD}, detect_negative=0)": 1,
    **{f"{op}({FLAGS}, {OTHERS})": 1 for op in ("And", "Or", "Xor", "Equal")},
    f"Where({FLAGS}, {X}, y[4])": 1,
    f"Cast({ODD}, to=BOOL)": 2,
    f"CastLike(i[3], {X})": 1,
    **{
        f"{op}({X}, [1], keepdims={keeps})": 2 for op in ("ReduceL1", "ReduceL2", "ReduceSumSquare") for keeps in (0, 1)
    },
    f"ReduceMean({X}, [-1])": 1,
    f"13: ReduceMax({X}, axes=[0, 2], keepdims=0)": 1,
    f"ReduceMin({X}, [0, 2])": 1,
    f"LogSoftmax({X}, axis=1)": 3,
    f"Hardmax({X}, axis=0)": 2,
    **{f"{op}({pair})": 1 for op in ("LessOrEqual", "GreaterOrEqual") for pair in (f"{ODD}, 0.0", "i[9], j[4, 1]")},
    **{f"{op}(i[9], j[4, 1])": 2 for op in ("Min", "Max")},
    f"Clip({ODD}, 0.3)": 1,
    "Clip(i[9], 1, 2)": 1,
    "Trilu(x[2, B, N], -1)": 1,
    f"Trilu({FLAGS}, upper=0)": 1,
    "11: LogSoftmax(x[B, N, N, 3])": 3,
    f"11: Softmax({X})": 2,
    f"17: LayerNormalization({X}, w[3, 4], axis=1, epsilon=0.3)": 2,
    f"17: LayerNormalization({X}, w[4], w[4])": 1,
    f"17: LayerNormalization({X}, w[4], w[4], outputs=2)": 0,
    f"23: RMSNormalization({X}, w[4], epsilon=0.3)": 1,
    f"InstanceNormalization({X}, w[3], w[3], epsilon=0.3)": 3,
    f"BatchNormalization({X}, w[3], w[3], w[3], p[3])": 1,
    "21: GroupNormalization(x[2, 6, N, N], w[6], w[6], num_groups=2)": 1,
    f"23: Attention({HEADS})": 1,
    f"23: Attention({HEADS}, is_causal=1, scale=0.9)": 1,
    f"23: Attention({HEADS}, flags[3, 5])": 0,
    **{f"DepthToSpace(x[B, 8, 3, 5], blocksize=2, mode='{mode}')": 1 for mode in ("DCR", "CRD")},
    "SpaceToDepth(x[B, 3, 4, 6], blocksize=2)": 1,
    f"MatMul({X}, w[4])": 1,
    "Gemm(x[4, 3], w[5, 4], w[3, 1], transA=1, transB=1, alpha=0.5, beta=2.0)": 1,
    "Einsum(x[B, 3, 2, 4], y[B, 5, 2, 4], equation='bihd,bjhd->bhij')": 1,
    "Einsum(x[2, 3, 2, 4], w[2, 4, 5], equation='...hd,hdk->...k')": 1,
    "Einsum(x[2, 3], y[1, 4], equation='bi,bj->jbi')": 1,
    "Einsum(x[2, 3], y[4, 5], equation='ab,cd->ac')": 0,
    "Einsum(x[2, 1], y[4, 5], equation='ab,bc->ac')": 0,
    "Shape(x[B, N, 3], start=1, end=2)": 1,
    f"Unsqueeze({X}, [4, 1])": 2,
    f"Slice({X}, [-1, 0], [-9, 9], [2, 1], [-2, 2])": 1,
    f"Slice({X}, [1], [2])": 2,
    f"Split({X}, axis=2, num_outputs=2, outputs=2)": 2,
    f"Gather({X}, [1, 2, -1, 0, 0], axis=2)": 2,
    f"GatherND({X}, [[[1, 2], [0, 1]]])": 1,
    f"Pad({X}, [1, -1, 0, 2], 0.5, [1, 2])": 3,
    "Pad(x[1, 5, 6, 3], [0, 1, 2, 0, 0, 2, 1, 0], mode='reflect')": 3,
    "10: Pad(x[5], pads=[1, 2], mode='edge')": 3,
    "Resize(x[B, 4, 5, 3], None, [2.0, 1.5], axes=[2, 1], mode='linear')": 3,
    f"Resize({X}, None, None, [2, 7, 4])": 3,
    f"Conv({IMAGE}, w[2, 4, 3, 3], strides=[2, 2], auto_pad='SAME_LOWER')": 3,
    f"10: MaxPool({IMAGE}, kernel_shape=[3, 3], pads=[1, 0, 0, 2])": 4,
    f"AveragePool({IMAGE}, kernel_shape=[2, 2], auto_pad='SAME_UPPER', count_include_pad=1)": 3,
    f"AveragePool({IMAGE}, kernel_shape=[3, 3], pads=[1, 0, 0, 2])": 2,
    f"MaxPool({IMAGE}, kernel_shape=[3, 3], ceil_mode=1)": 1,
}


def decomposed(model, number):
    """The model with that decomposition of its last node, if there is one."""
    last, found = model.graph.node[-1].output[0], []

    @rule(Op)
    def decompose(node, rw):
        if node.output.name == last and not found:
            found.append(next(itertools.islice(node.decompositions(rw), number, None), None))
            return found[0]
        return None

    result = graphfold.optimize(model, extensions=[decompose], only=["decompose"], target="onnxruntime")
    return found[0] and result


@pytest.mark.parametrize(("formula", "count"), CASES.items())
def test_decompositions_give_the_same_results(formula, count):
    model = model_of(formula)
    feed = make_feed(model, SIZES | {"B": 2}, {}, 1)
    results = list(itertools.takewhile(bool, (decomposed(model, number) for number in itertools.count())))
    assert len(results) == count
    for result in results:
        onnx.checker.check_model(result)
        assert_same(session(model).run(None, feed), session(result).run(None, feed))
    assert not results or results[-1] != model
