"""Matmul and einsum, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import weft
from support import EPSILON, FLOATS, assert_close, assert_like_numpy, assert_same, laid_out, run, sample


@settings(max_examples=200)
@given(st.data(), arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=4))
def test_matmul_broadcasts_any_layouts(data, shapes):
    a, b = (data.draw(laid_out(sample(shape, "int16", seed))) for seed, shape in enumerate(shapes.input_shapes))
    assert_same(run(weft.matmul, a, b), a @ b)


@pytest.mark.parametrize("dtype", [*FLOATS, weft.int32], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 257, 65), (7, 33, 130), (65, 129, 31), (256, 192, 320)])
def test_products_in_either_layout_with_an_epilogue(real_device, dtype, m, k, n):
    a, b, bias = (sample(shape, dtype, seed) for seed, shape in enumerate([(m, k), (k, n), n]))

    def function(a, b, bias, a_columns, b_columns):
        return weft.relu(a @ b + bias), a @ b_columns.T, a_columns.T @ b

    tensors = [weft.asarray(x, dtype, real_device) for x in (a, b, bias, a.T.copy(), b.T.copy())]
    product = a.astype(np.float64) @ b
    tolerance = EPSILON.get(dtype, 0) * (2 if dtype.itemsize == 2 else 16)
    results = weft.jit(function, device=real_device)(*tensors)
    for actual, expected in zip(results, [np.maximum(product + bias, 0), product, product], strict=True):
        assert actual.dtype == dtype
        assert_close(actual, expected, tolerance)


def test_einsum(device):
    shapes = {
        "ij,jk->ik": [(3, 4), (4, 5)],
        "ij,kj": [(3, 4), (5, 4)],
        "bij,bjk->kbi": [(2, 3, 4), (2, 4, 5)],
        "...ij,...j->...i": [(2, 1, 3, 4), (5, 4)],
        "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "i,j->ij": [(3,), (4,)],
        "ij,ij->": [(3, 4), (3, 4)],
        "ij, jk, kl -> li": [(2, 3), (3, 4), (4, 5)],
        "ijk,k->j": [(2, 3, 4), (4,)],
        "ii": [(4, 4)],
        "iji->ij": [(3, 2, 3)],
        "ba": [(2, 3)],
    }
    operands = {key: [sample(shape, seed=seed) for seed, shape in enumerate(value)] for key, value in shapes.items()}
    cases = {key: lambda xp, operands, key=key: xp.einsum(key, *operands[key]) for key in shapes}
    assert_like_numpy(cases, operands, device=device, tolerance=1e-14)


def test_shapes_that_do_not_multiply():
    with pytest.raises(weft.Error, match=r"matmul.*2, 3.*2, 3"):
        run(lambda x: x @ x, np.zeros((2, 3)))
    with pytest.raises(weft.Error, match="einsum"):
        run(lambda x: weft.einsum("ij,jk", x, x), np.zeros((2, 3)))
