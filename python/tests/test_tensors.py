"""weft.asarray, tensors, and the exchange of memory with NumPy."""

import array
import ctypes
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import weft
from support import assert_same, laid_out, rounded, run, sample, special_values


class Producer:
    """Offers an array through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", weft.DType, ids=str)
def test_every_type_goes_in_and_comes_back(device, dtype):
    values = special_values(dtype)
    tensor = weft.asarray(values, dtype, device)
    assert (tensor.dtype, tensor.shape, tensor.nbytes) == (dtype, values.shape, values.size * dtype.itemsize)
    assert_same(tensor, values)
    assert_same(pickle.loads(pickle.dumps(tensor)), values)
    again = weft.asarray(Producer(tensor))
    assert (again.dtype, again.address) == (dtype, tensor.address)


@given(st.data(), arrays.array_shapes(min_dims=0, min_side=0), st.sampled_from([lambda x: x, Producer, OldProducer]))
def test_host_memory_is_shared_both_ways(data, shape, offer):
    x = data.draw(laid_out(sample(shape, "int16")))
    tensor = weft.asarray(offer(x), device="cpu", copy=False)
    for result in (np.asarray(tensor), np.from_dlpack(tensor)):
        assert_same(result, x)
        assert np.shares_memory(result, x) or not x.size


@given(st.data(), arrays.array_shapes(min_dims=0, min_side=0))
def test_any_layout_is_copied_and_written(device, data, shape):
    x = data.draw(laid_out(sample(shape, "float32")))
    tensor = weft.asarray(x, device=device, copy=True)
    assert_same(tensor, x)
    assert not np.shares_memory(np.asarray(tensor), x)
    key = data.draw(arrays.basic_indices(shape))
    tensor[key].write(x[key] + 1)
    x[key] += 1
    assert_same(np.from_dlpack(tensor, device="cpu"), x)


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (1.5, None, np.float32(1.5)),
        ([[1, 2]], None, np.array([[1, 2]])),
        ([True], None, np.array([True])),
        ([], None, np.zeros(0, np.float32)),
        ([0.1], "float64", np.array([0.1])),
        ([2**64 - 1], weft.uint64, np.array([2**64 - 1], np.uint64)),
        ([1.004], weft.bfloat16, np.float32([1.0078125])),
        (np.float64(0.1), None, np.float64(0.1)),
        (np.array([-1.5, 300, np.nan]), np.uint8, np.uint8([0, 255, 0])),
        (np.array([1, 2], ">i4"), None, np.int32([1, 2])),
        (np.frombuffer(b"\0" + np.float32([3, 4]).tobytes(), np.float32, offset=1), None, np.float32([3, 4])),
        (np.array([(1, 2), (3, 4)], "i4,i1")["f0"], None, np.int32([1, 3])),
        (np.broadcast_to(np.int8(3), (2, 2)), None, np.full((2, 2), 3, np.int8)),
        (array.array("h", [5, 6]), None, np.int16([5, 6])),
        ((ctypes.c_double * 2)(1, 2), None, np.array([1.0, 2])),
    ],
)
def test_asarray_takes(device, data, dtype, expected):
    assert_same(weft.asarray(data, dtype, device), expected)


def test_a_large_conversion(real_device):
    x = sample((600, 500))
    assert_same(weft.asarray(x.T, weft.bfloat16, real_device), rounded(x.T, "bfloat16"))


@pytest.mark.parametrize("data", [[[1], [1, 2]], "1.5", None, [1j], {"a": 1}, 2**70])
def test_asarray_refuses(data):
    with pytest.raises(weft.Error):
        weft.asarray(data)


def test_copy_false_refuses_a_copy():
    for data, dtype in [([1], None), (np.zeros(1), "float32"), (np.zeros(1, ">f8"), None)]:
        with pytest.raises(weft.Error, match="needs a copy"):
            weft.asarray(data, dtype, "cpu", copy=False)
    with pytest.raises(ValueError, match="cannot share"):
        np.asarray(weft.Tensor.zeros(1, weft.bfloat16), copy=False)


def test_a_tensor_stays_where_it_is(device):
    tensor = weft.Tensor.zeros((2, 3), "int8", device)
    assert weft.asarray(tensor) is tensor
    assert weft.asarray(tensor, "int32").device == tensor.device
    assert_same(tensor, np.zeros((2, 3), np.int8))


@pytest.mark.parametrize("offer", [lambda x: x, Producer])
def test_read_only_memory_stays_read_only(offer):
    x = np.arange(3.0)
    x.flags.writeable = False
    tensor = weft.asarray(offer(x), device="cpu")
    assert tensor.read_only
    assert not np.asarray(tensor).flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    assert run(lambda x: x + 1, offer(x)).tolist() == [1, 2, 3]
    with pytest.raises(weft.Error, match="read-only"):
        tensor.write([0, 0, 0])
    with pytest.raises(BufferError):
        tensor.__dlpack__()


@pytest.mark.parametrize("offer", [lambda x: x, Producer, OldProducer])
def test_memory_lives_as_long_as_its_last_user(offer):
    x = np.arange(4.0)
    owner = weakref.ref(x)
    tensor = weft.asarray(offer(x), device="cpu")
    users = [tensor[1:], np.from_dlpack(tensor), np.asarray(tensor), tensor.__dlpack__(max_version=(1, 0))]
    del x, tensor
    while users:
        assert owner() is not None
        users.pop()
    assert owner() is None


def test_a_tensor_reads_as_python_values(device):
    tensor = weft.asarray([[1.5, 2], [3, 0]], device=device)
    assert (float(tensor[0, 0]), int(tensor[1, 0]), bool(tensor[1, 1])) == (1.5, 3, False)
    assert f"{tensor[0, 0]:.2f}" == "1.50"
    assert [row.tolist() for row in tensor] == [[1.5, 2], [3, 0]]
    assert repr(tensor[0]) == f"weft.Tensor([1.5, 2. ], dtype=float32, device='{tensor.device}')"
    assert "abc"[weft.asarray(1, device=device)] == "b"


def test_write_refuses_another_shape(device):
    with pytest.raises(weft.Error, match="3"):
        weft.Tensor.zeros(3, device=device).write([1, 2])


def test_the_interpreter_exits_cleanly_with_work_in_flight(real_device):
    program = f"""
import numpy, weft
function = weft.jit(lambda x: x + 1, device={real_device!r})
bound = function.bind(weft.asarray(numpy.zeros(9), device={real_device!r}))
bound.run()
kept = function(numpy.ones(9)).__dlpack__()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
