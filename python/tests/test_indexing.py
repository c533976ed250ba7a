"""Run-time indices and sorting, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import weft
from support import assert_like_numpy, assert_same, laid_out, run, sample, special_values


def check_by_rows(x, indices, axis, device):
    updates = sample(np.take(x, indices, axis).shape, x.dtype.name, 1)
    replaced, added, key = x.copy(), x.copy(), (slice(None),) * (axis % x.ndim) + (indices,)
    replaced[key] = updates
    np.add.at(added, key, updates)

    def function(x, indices, updates):
        return weft.take(x, indices, axis), *(f(x, indices, updates, axis) for f in (weft.scatter, weft.scatter_add))

    results = run(function, x, indices, updates, device=device)
    for actual, expected in zip(results, (x[key], replaced, added), strict=True):
        assert_same(actual, expected)


def check_by_elements(x, axis, count, device):
    shape = list(x.shape)
    shape[axis] = count
    indices = np.random.default_rng(0).integers(-x.shape[axis], x.shape[axis], shape)
    updates, key = sample(shape, x.dtype.name, 1), list(np.indices(shape))
    replaced, added, key[axis] = x.copy(), x.copy(), indices
    np.put_along_axis(replaced, indices, updates, axis)
    np.add.at(added, tuple(key), updates)

    def function(x, indices, updates):
        writes = (weft.scatter_along_axis, weft.scatter_add_along_axis)
        return weft.take_along_axis(x, indices, axis), *(f(x, indices, updates, axis) for f in writes)

    results = run(function, x, indices, updates, device=device)
    for actual, expected in zip(results, (np.take_along_axis(x, indices, axis), replaced, added), strict=True):
        assert_same(actual, expected)


@settings(max_examples=200)
@given(st.data(), arrays.array_shapes(max_dims=3), arrays.array_shapes(min_dims=0, max_dims=2, min_side=0))
def test_any_indices_of_any_layout(data, shape, index_shape):
    x, axis = data.draw(laid_out(sample(shape, "int32"))), data.draw(st.integers(-len(shape), len(shape) - 1))
    dtype = data.draw(st.sampled_from(["int8", "int32", "int64"]))
    indices = data.draw(arrays.arrays(dtype, index_shape, elements=st.integers(-shape[axis], shape[axis] - 1)))
    check_by_rows(x, indices, axis, "reference")
    check_by_elements(x, axis, indices.size, "reference")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_many_duplicate_indices(device, axis, dtype):
    x = sample((37, 70), "int16")
    check_by_rows(x, np.random.default_rng(0).integers(-37, 37, (3, 101)), axis, device)
    check_by_elements(x, axis, 300, device)
    ones = run(lambda x, i: weft.scatter_add(x, i, 1, axis), x.astype(dtype), np.zeros(500, np.uint8), device=device)
    assert_same(np.take(ones, 0, axis), (np.take(x, 0, axis) + 500).astype(dtype))


def test_an_array_between_brackets(device):
    cases = {
        "one array": lambda xp, x, i: [x[i], x[:, i], x[..., i, None], x[1, i], x[::-1, i, 0], x[[2, 0]]],
        "several arrays": lambda xp, x, i: [x[i, i], x[0, :, i], x[:, xp.arange(2), i], x[i[0], ::2, i.T]],
        "run-time integers": lambda xp, x, i: [x[i[0, 0]], x[i[0, 0], :, i[1, 1]], xp.take(x, i)],
    }
    assert_like_numpy(cases, sample((3, 4, 5)), np.array([[2, -1], [0, 1]]), device=device)


@pytest.mark.parametrize("column", [4, -5, np.uint64(2**64 - 1)])
def test_one_bad_index_among_several_is_reported(device, column):
    with pytest.raises(weft.Error, match="out of range"):
        run(lambda x, i, j: x[i, j], sample((3, 4)), np.array([1]), np.array([column]), device=device)


@settings(max_examples=300)
@given(st.data())
def test_arrays_mixed_with_other_indices(data):
    x = sample((3, 4, 3, 5))
    picks = [np.array([2, -3]), np.array([[0], [-1], [1]], np.int8), np.array(1), 2, -1]
    key = data.draw(st.lists(st.sampled_from([*picks, slice(None), slice(1, None, 2), None]), max_size=4))
    if data.draw(st.booleans()):
        key.insert(data.draw(st.integers(0, len(key))), ...)
    assert_same(run(lambda x: x[tuple(key)], x), x[tuple(key)], key)


def test_a_cache_is_updated_at_a_run_time_position(device):
    @weft.jit(device=device)
    def append(cache, position, rows):
        updated = weft.replace_slice_at(cache, position, rows, axis=1)
        weft.assign(cache, updated)
        return weft.slice_at(updated, position - 1, 3, axis=1)

    cache, expected = weft.Tensor.zeros((2, 9, 4), "float64", device), np.zeros((2, 9, 4))
    for position in (1, 3, 7):
        expected[:, position : position + 2] = rows = sample((2, 2, 4), seed=position)
        assert_same(append(cache, position, rows), expected[:, position - 1 : position + 2])
    assert_same(cache, expected)


def test_an_index_out_of_range_is_reported_once(device):
    x, indices = np.array([1.0, 2, 3]), np.array([0, 3, -4])
    for name, function, expected in [
        ("take", lambda x, i: weft.take(x, i), [1, 0, 0]),
        ("scatter", lambda x, i: weft.scatter(x, i, 9), [9, 2, 3]),
    ]:
        result = weft.jit(function, device=device)(x, indices)
        with pytest.raises(weft.Error, match=name):
            np.asarray(result)
        assert result.tolist() == expected


def test_one_hot(device):
    actual = run(lambda i: weft.one_hot(i, 3, "int8"), np.array([2, 0, 3, -1]), device=device)
    assert_same(actual, np.int8([[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 0, 0]]))


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32"])
@pytest.mark.parametrize(("shape", "axis"), [((5, 33), -1), ((130, 3), 0), ((5000,), 0)])
def test_sorting_is_stable(device, dtype, shape, axis):
    x = np.random.default_rng(0).choice(special_values(dtype), shape)
    ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
    up, down = (np.argsort(sign * ranks, axis, stable=True) for sign in (1, -1))

    def function(x):
        return [
            (weft.sort(x, axis), weft.argsort(x, axis)),
            (weft.sort(x, axis, descending=True), weft.argsort(x, axis, descending=True)),
            weft.top_k(x, 3, axis),
            weft.top_k(x, 2, axis, largest=False),
        ]

    orders = [up, down, down.take(range(3), axis), up.take(range(2), axis)]
    for (values, positions), order in zip(run(function, x, device=device), orders, strict=True):
        assert_same(positions, order)
        assert_same(values, np.take_along_axis(x, order, axis))
