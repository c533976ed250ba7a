"""PyTorch's, JAX's and CuPy's arrays go in and come out with no copy, in order on any stream."""

import contextlib
import weakref

import numpy as np
import pytest

import weft
from support import assert_same, sample
from test_tensors import Producer

pytestmark = pytest.mark.peers

BUSY_CYCLES = 40_000_000  # about 20 ms, in which a reader that did not wait sees old data


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["default stream", "side stream"])
def on_stream(request, torch):
    with torch.cuda.stream(torch.cuda.Stream()) if request.param == "side stream" else contextlib.nullcontext():
        yield
    torch.cuda.synchronize()


def delay_weft(torch):
    """Makes weft's queue wait behind a long kernel on a stream of no other use."""
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1, device="cuda")
        torch.cuda._sleep(BUSY_CYCLES)
        return weft.asarray(x)


@pytest.mark.parametrize("offer", [lambda x: x, Producer], ids=["table", "capsule"])
def test_torch_tensors_of_every_type_are_shared(torch, real_device, offer):
    for dtype in weft.DType:
        x = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype)).to(real_device).T[1:, ::2]
        tensor = weft.asarray(offer(x), device=real_device, copy=False)
        assert (tensor.dtype, tensor.address, tensor.strides) == (dtype, x.data_ptr(), x.stride())
        back = torch.from_dlpack(tensor)
        assert (back.dtype, back.data_ptr(), back.device) == (x.dtype, x.data_ptr(), x.device)
        assert tensor.tolist() == back.tolist() == x.tolist()


def test_torch_tensors_go_through_a_function(torch, real_device):
    def step(total, x):
        weft.assign(total, total + x)
        return x.T * 2

    total, x = torch.ones(3, 5, device=real_device), torch.randn(5, 4, device=real_device)[:, 1:].T
    function = weft.jit(step, device=real_device)
    result = function(total, x)
    assert torch.from_dlpack(result).data_ptr() == result.address
    assert torch.equal(torch.from_dlpack(result), x.T * 2)
    function.bind(total, x).run()
    assert torch.equal(total, 1 + x + x)


def test_torch_memory_is_given_back(torch, real_device):
    x = torch.ones(1000, device=real_device)
    storage = weakref.ref(x.untyped_storage())
    result = weft.jit(lambda x: x + 1, device=real_device)(x)
    del x
    weft.synchronize(real_device)
    assert storage() is None
    assert result[0].item() == 2


def test_torch_types_that_weft_lacks(torch):
    with pytest.raises(weft.Error, match="no type"):
        weft.asarray(torch.zeros(2, dtype=torch.complex64))


@pytest.mark.cuda
def test_pinned_and_pageable_host_tensors_are_copied(torch):
    function = weft.jit(lambda x: x + 1, device="cuda")
    for x in (torch.ones(5), torch.ones(5).pin_memory()):
        result = function(x)
        x.zero_()
        assert result.tolist() == [2] * 5


@pytest.mark.cuda
@pytest.mark.parametrize("offer", [lambda x: x, Producer, weft.asarray], ids=["table", "capsule", "asarray"])
def test_weft_waits_for_an_argument(torch, on_stream, offer):
    function, x = weft.jit(lambda x: x + 1, device="cuda"), torch.zeros(1000, device="cuda")
    function(x.fill_(0))
    torch.cuda._sleep(BUSY_CYCLES)
    assert function(offer(x.fill_(5))).tolist() == [6] * 1000


@pytest.mark.cuda
def test_torch_waits_for_a_result(torch, on_stream):
    function, x = weft.jit(lambda x, k: x + k, device="cuda"), weft.Tensor.zeros(1000, device="cuda")
    torch.from_dlpack(function(x, 1.0)).sum().item()
    delay_weft(torch)
    assert torch.from_dlpack(function(x, 7.0)).sum().item() == 7000


@pytest.mark.cuda
@pytest.mark.parametrize("bind", [False, True])
def test_a_run_is_in_order_with_later_work_on_its_arguments(torch, on_stream, bind):
    function = weft.jit(lambda total, x: weft.assign(total, total + x), device="cuda")
    total, x = torch.zeros(1000, device="cuda"), torch.ones(1000, device="cuda")
    step = function.bind(total, x).run if bind else lambda: function(total, x)
    step()
    assert total.sum().item() == 1000
    delay_weft(torch)
    step()
    x.fill_(100)
    assert total.sum().item() == 2000


@pytest.mark.cuda
def test_a_result_is_not_reused_while_torch_reads_it(torch, on_stream):
    function, x = weft.jit(lambda x, k: x + k, device="cuda"), weft.Tensor.zeros(1000, device="cuda")
    result = torch.from_dlpack(function(x, 1.0))
    result.sum().item()
    torch.cuda._sleep(BUSY_CYCLES)
    total = result.sum()
    del result
    function(x, 2.0)
    assert total.item() == 1000


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "bool"])
def test_jax_arrays_are_shared_and_never_written(real_device, dtype):
    jax = pytest.importorskip("jax")
    values = sample((64, 32), dtype)
    x = jax.device_put(values, jax.devices(real_device)[0]).astype(dtype)
    tensor = weft.asarray(x, device=real_device, copy=False)
    assert (tensor.dtype, tensor.address) == (dtype, x.unsafe_buffer_pointer())
    result = weft.jit(lambda x: x.T, device=real_device)(x)
    back = jax.dlpack.from_dlpack(result)
    assert back.unsafe_buffer_pointer() == result.address
    assert_same(np.asarray(back).astype(values.dtype), values.T)
    assert_same(weft.asarray(np.asarray(x), device=real_device), values)
    with pytest.raises(weft.Error, match="read-only"):
        weft.jit(lambda x: weft.assign(x, x), device=real_device)(x)


@pytest.mark.cuda
@pytest.mark.parametrize("side_stream", [False, True])
def test_cupy_arrays_are_shared_in_order(side_stream):
    cupy = pytest.importorskip("cupy")
    source = 'extern "C" __global__ void busy(long long n) { for (long long t = clock64(); clock64() - t < n;); }'
    busy, function = cupy.RawKernel(source, "busy"), weft.jit(lambda x: x + 1, device="cuda")
    with cupy.cuda.Stream(non_blocking=True) if side_stream else contextlib.nullcontext():
        x = cupy.zeros((40, 30))[::2].T
        assert weft.asarray(x).address == x.data.ptr
        for value in (1, 5):
            busy((1,), (1,), (np.int64(BUSY_CYCLES),))
            x.fill(value)
            result = function(x)
            back = cupy.from_dlpack(result)
            assert back.data.ptr == result.address
            assert_same(back.get(), np.full((30, 20), value + 1.0))
    del back, result  # after their stream is gone
    assert function(x)[0, 0].item() == 6
