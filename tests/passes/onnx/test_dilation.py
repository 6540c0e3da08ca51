import pytest

from support.onnx import check, counts, ops, parse, weights

EVEN = [{"N": 1, "H": 4, "W": 6}, {"N": 3, "H": 6, "W": 4}]


def dilated(attributes="", back="blocksize = 2"):
    return parse(
        f"""g (float[N,H,W,2] x) => (float[?,?,?,?] y) {{
            a = Transpose <perm = [3,0,1,2]> (x)  b = SpaceToDepth <blocksize = 2> (a)
            c = Transpose <perm = [1,2,3,0]> (b)  d = Transpose <perm = [0,3,1,2]> (c)
            e = Conv {attributes} (d, w, bias)  f = Transpose <perm = [1,0,2,3]> (e)
            g = DepthToSpace <{back}> (f)  y = Transpose <perm = [1,2,3,0]> (g) }}""",
        w=weights(3, 2, 2, 2),
        bias=weights(3),
    )


@pytest.mark.parametrize("attributes", ["", "<pads = [1,0,2,1], dilations = [2,1]>"])
def test_blocks_in_the_batch_are_a_dilation(attributes):
    assert ops(check(dilated(attributes), sizes=EVEN)) == "Conv Transpose Transpose"


@pytest.mark.parametrize(
    "model",
    [dilated("<strides = [2,2]>"), dilated('<auto_pad = "SAME_UPPER">'), dilated(back='blocksize = 2, mode = "CRD"')],
)
def test_other_blocks_are_no_dilation(model):
    assert counts(check(model, sizes=EVEN))["SpaceToDepth"] == 1
