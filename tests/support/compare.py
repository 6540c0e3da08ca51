"""Whether two results are the same, up to rounding."""

import re

import numpy as np

TOLERANCES = {2: 2e-2, 4: 2e-4, 8: 1e-9, 16: 1e-9}
_LOOSE_ZEROS = re.compile("Conv|MatMul|Gemm|Einsum|Norm|Sum|Mean|Pool|Resize|Attention|Min|Max|Where")


def has_other_zeros(expected, found):
    return (
        expected.dtype.kind == "f"
        and ((expected == 0) & (found == 0) & (np.signbit(expected) ^ np.signbit(found))).any()
    )


def keeps_zero_signs(op_types):
    """The sign of a zero counts unless it may come out of a sum, or of an op on which runtimes differ."""
    return not any(_LOOSE_ZEROS.search(op_type) for op_type in op_types)


def assert_same(expected, found, name="", *, zero_signs=False):
    if isinstance(expected, list):
        assert len(expected) == len(found), name
        for want, got in zip(expected, found, strict=True):
            assert_same(want, got, name, zero_signs=zero_signs)
        return
    expected, found = np.asarray(expected), np.asarray(found)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected, err_msg=name)
        return
    assert not (zero_signs and has_other_zeros(expected, found)), f"{name} has a zero of the other sign"
    tolerance = TOLERANCES[expected.dtype.itemsize]
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale / 10, err_msg=name)


def random_array(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(0, 3, shape), dtype)
    return np.asarray(rng.standard_normal(shape), dtype)
