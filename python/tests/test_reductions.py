"""Reductions, running sums and normalisations, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import weft
from support import EPSILON, FLOATS, assert_close, assert_like_numpy, assert_same, laid_out, rounded, run, sample


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x), axis=axis, keepdims=keepdims))


def norm(x, axis=None, keepdims=False):
    return np.linalg.vector_norm(x, axis=axis, keepdims=keepdims)


ORACLES = {name: getattr(np, name) for name in ("all", "any", "max", "mean", "min", "prod", "std", "sum", "var")}
ORACLES |= {"logsumexp": logsumexp, "norm": norm}
ALONG_ONE_AXIS = ("argmax", "argmin", "cumprod", "cumsum")


@settings(max_examples=400)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4), st.sampled_from(list(ORACLES)), st.booleans())
def test_any_axes_of_any_layout(data, shape, name, keepdims):
    x, axis = data.draw(laid_out(sample(shape))), data.draw(st.none() | arrays.valid_tuple_axes(len(shape)))
    actual = run(lambda x: getattr(weft, name)(x, axis=axis, keepdims=keepdims), x)
    assert_close(actual, ORACLES[name](x, axis=axis, keepdims=keepdims), 1e-13)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((67, 131), 1), ((131, 67), 0), ((5, 33, 7), (0, 2)), ((70001,), None)])
def test_rows_columns_and_splits(device, dtype, shape, axis):
    x = rounded(sample(shape) + 0.25, dtype)  # a sum that cancels has no bound on its relative error
    names = [name for name in ORACLES if name != "prod"]
    tensor = weft.asarray(x, dtype, device)
    results = run(lambda x: [getattr(weft, name)(x, axis=axis) for name in names], tensor, device=device)
    for name, actual in zip(names, results, strict=True):
        tolerance = EPSILON[dtype] * (1 if dtype.itemsize == 2 else 64)
        assert_close(actual, ORACLES[name](x.astype(np.float64), axis=axis), tolerance, name)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float64"])
def test_exact_results_and_their_types(device, dtype):
    cases = {
        (name, axis): lambda xp, x, name=name, axis=axis: getattr(x, name)(axis=axis)
        for name in ("all", "any", "max", "min", "prod", "sum", *ALONG_ONE_AXIS)
        for axis in (0, -1)
    }
    cases["flat"] = lambda xp, x: [xp.argmax(x), xp.argmin(x, keepdims=True), xp.cumsum(x), x.argmax(1, keepdims=True)]
    assert_like_numpy(cases, sample((9, 14), "int8" if dtype == "float64" else dtype).astype(dtype), device=device)


def test_special_values(device):
    x = np.array([[np.nan, 4.6, 1], [np.inf, 2, 3], [-np.inf] * 3, [1, np.nan, np.nan], [1000, 1000, -1000]])
    names = ("argmax", "argmin", "max", "min", "sum", "any")
    assert_like_numpy({name: lambda xp, x, n=name: getattr(xp, n)(x, axis=1) for name in names}, x, device=device)
    actual = run(lambda x: weft.logsumexp(x, 1), x, device=device)
    assert_close(actual, [np.nan, np.inf, -np.inf, np.nan, 1000 + np.log(2)], 1e-15)


def test_empty_axes(device):
    x = np.ones((3, 4, 0, 5))
    assert_like_numpy({"sums": lambda xp, x: [x.sum(1), x.sum(2), x.prod(2), x.all(2), x.cumsum(2)]}, x, device=device)
    with pytest.raises(weft.Error, match="max"):
        run(lambda x: x.max(2), x, device=device)


def test_long_sums_stay_accurate(device):
    ones, x = np.ones(20000, np.float16), sample((200_000, 3), "float32") + np.float32(100)
    total, sums, variances = run(lambda ones, x: (ones.sum(), x.sum(0), x.var(0, ddof=1)), ones, x, device=device)
    assert_same(total, np.float16(20000))
    assert_close(sums, x.sum(0, dtype=np.float64), 1e-6)
    assert_close(variances, x.var(0, ddof=1, dtype=np.float64), 1e-5)


def test_long_running_sums(device):
    cases = {"scans": lambda xp, x: [x.cumsum(0), x.cumsum(1), x.T.cumsum(0), x.cumsum()]}
    assert_like_numpy(cases, sample((3, 5003), "int32"), device=device)


def test_norms_of_any_order(device):
    x, orders = sample((4, 9)) * sample((4, 9), "bool"), (0, 1, 2, 3, 0.5, np.inf, -np.inf)
    for order, actual in zip(
        orders, run(lambda x: [weft.norm(x, p, 1) for p in orders], x, device=device), strict=True
    ):
        assert_close(actual, np.linalg.norm(x, order, 1), 1e-14, order)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_normalisations(device, dtype):
    values = [sample(shape, dtype, seed).astype(np.float64) for seed, shape in enumerate([(3, 7, 133), 133, 133])]
    x, weight, bias = values

    def standardised(axes):
        return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)

    cases = [
        (lambda x, w, b: weft.softmax(x), np.exp(x - logsumexp(x, -1, True))),
        (lambda x, w, b: weft.log_softmax(x, axis=1), x - logsumexp(x, 1, True)),
        (lambda x, w, b: weft.layer_norm(x, w, b), standardised(-1) * weight + bias),
        (lambda x, w, b: weft.layer_norm(x, axis=1), standardised((1, 2))),
        (lambda x, w, b: weft.rms_norm(x, w, eps=0.1), x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * weight),
    ]
    tensors = [weft.asarray(value, dtype, device) for value in values]
    results = weft.jit(lambda *xs: [case(*xs) for case, _ in cases], device=device)(*tensors)
    for number, (actual, (_, expected)) in enumerate(zip(results, cases, strict=True)):
        assert actual.dtype == dtype
        assert_close(actual, expected, EPSILON[dtype] * (1 if dtype.itemsize == 2 else 8), number)


def by_hand(x):
    weights = weft.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("function", [weft.softmax, weft.layer_norm, weft.rms_norm, by_hand])
def test_dependent_row_reductions_are_one_kernel(real_device, function):
    assert weft.jit(function, device=real_device).explain(sample((512, 300), "float32")).kernels == 1


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint64])
@pytest.mark.parametrize(("shape", "axis"), [((1_100_003,), 0), ((9, 20_001, 7), 1)])
def test_first_extreme_along_a_long_axis_of_wide_numbers(device, dtype, shape, axis):
    find = weft.jit(lambda x: [weft.argmax(x, axis=axis), weft.argmin(x, axis=axis)], device=device)
    tied = np.random.default_rng(0).integers(1, shape[axis] // 4, shape).astype(dtype)
    low, high = (-np.inf, np.inf) if dtype == np.float64 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    last = tied.copy()
    np.moveaxis(last, axis, 0)[-1] = np.nan if dtype == np.float64 else high
    for x in (tied, last, np.full(shape, low, dtype), np.full(shape, high, dtype)):
        np.testing.assert_array_equal([np.asarray(found) for found in find(x)], [x.argmax(axis), x.argmin(axis)])
