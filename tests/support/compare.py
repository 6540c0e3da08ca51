"""Whether two results are the same, up to rounding."""

import numpy as np

TOLERANCES = {2: 2e-2, 4: 2e-4, 8: 1e-9, 16: 1e-9}


def assert_same(expected, found, name=""):
    if isinstance(expected, list):
        assert len(expected) == len(found), name
        for want, got in zip(expected, found, strict=True):
            assert_same(want, got, name)
        return
    expected, found = np.asarray(expected), np.asarray(found)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected, err_msg=name)
        return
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
