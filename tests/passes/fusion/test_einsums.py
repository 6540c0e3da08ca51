import pytest

from support import graphdef
from support.graphdef import floats, tf
from support.onnx import check, ops, parse, weights


def einsum(equation, a, b):
    result = ",".join("?" * len(equation.partition("->")[2].replace("...", "ab")))
    text = f'g (float[{a}] a, float[{b}] b) => (float[{result}] y) {{ y = Einsum <equation = "{equation}"> (a, b) }}'
    return parse(text)


@pytest.mark.parametrize(
    ("equation", "a", "b", "left"),
    [
        ("btd,df->btf", "N,4,3", "3,2", "MatMul"),
        ("df,btd->btf", "3,2", "N,4,3", "MatMul"),
        ("...ij,...jk->...ik", "N,1,4,3", "1,2,3,2", "MatMul"),
        ("bhid,bhjd->bhij", "N,2,4,3", "N,2,5,3", "MatMul Transpose"),
        ("bdi,bjd->bij", "N,3,4", "N,5,3", "Einsum"),
        ("bij,bjk->ibk", "N,4,3", "N,3,2", "Einsum"),
        ("bij,bjk->ik", "N,4,3", "N,3,2", "Einsum"),
        ("abij,ajk->abik", "2,2,4,3", "2,3,2", "Einsum"),
        ("ij,jk->ik", "4,1", "3,2", "Einsum"),
        ("ii,ik->ik", "3,3", "3,2", "Einsum"),
    ],
)
def test_a_plain_product_is_a_matmul(equation, a, b, left):
    assert ops(check(einsum(equation, a, b))) == left


@pytest.mark.parametrize(
    ("equation", "stored", "before", "behind", "left"),
    [
        ("abc,cd->abd", (3, 3), (3,), (3,), "Einsum"),
        ("abc,dec->abde", (3, 3, 3), (3,), (3,), "Einsum"),
        ("abc,cde->abde", (3, 3, 3), (), (), "Einsum"),
        ("abc,cd->adb", (3, 3), (3,), (3,), "Einsum Mul"),
        ("abc,bd->adc", (3, 3), (3, 1), (), "Einsum Mul"),
    ],
)
def test_scales_fold_into_its_weights(equation, stored, before, behind, left):
    def layer(x=floats(None, 3, 3)):
        return tf.nn.relu(tf.einsum(equation, x * weights(*before, seed=1), weights(*stored)) * weights(*behind))

    assert graphdef.ops(graphdef.check(layer)) == f"{left} Relu"
