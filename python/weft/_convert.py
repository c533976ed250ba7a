"""weft.asarray: any data as a tensor of a given type on a given device."""

import functools
from typing import Any, overload

from . import _core
from ._core import Error
from ._dtypes import DType, DTypeLike, as_dtype
from ._elementwise import astype
from ._host import copy_data
from ._jit import Function, jit
from ._tensor import Tensor
from ._value import Value

# Up to here, the naive evaluator has converted the elements before a compiler would have finished a kernel.
_SMALL = 1 << 18


@functools.cache
def _full_name(device: str) -> str:
    return _core.describe(device)[0]


@functools.cache
def _caster(device: str) -> Function:
    return jit(astype, device=device, max_plans=16)


def _cast(tensor: Tensor, dtype: DType, device: str) -> Tensor:
    if tensor._on_gpu:
        device = tensor.device
    elif tensor.size <= _SMALL:
        device = "reference"
    result: Tensor = _core.untraced(lambda: _caster(device)(tensor, dtype))
    return result


@overload
def asarray(  # type: ignore[overload-overlap]
    data: Value, dtype: DTypeLike | None = ..., device: str | None = ..., *, copy: bool | None = ...
) -> Value: ...
@overload
def asarray(
    data: object, dtype: DTypeLike | None = ..., device: str | None = ..., *, copy: bool | None = ...
) -> Tensor: ...
def asarray(data: Any, dtype: DTypeLike | None = None, device: str | None = None, *, copy: bool | None = None) -> Any:
    """A tensor of any DLPack array, NumPy array, number or nested list.

    It shares the array's memory when the type and the device match, unless `copy` is True; with `copy=False`, needing
    a copy is an error. By default a tensor or a GPU array stays where it is, other data goes to 'auto', and Python's
    floats become float32. Types convert as in weft.astype.
    """
    if isinstance(data, Value):
        return data if dtype is None else astype(data, dtype)
    wanted = None if dtype is None else as_dtype(dtype)
    ours = isinstance(data, Tensor)
    shared = data if ours else _core.borrow(data, "cpu" if device is None else device)
    tensor = copy_data(data, wanted) if shared is None else shared
    home = tensor.device
    if device is None:
        device = home if ours or tensor._on_gpu else "auto"
    if device != home:
        device = _full_name(device)

    converts = wanted is not None and wanted != tensor.dtype
    moves = device != home and (tensor._on_gpu or device.startswith("cuda"))
    if copy is False and (shared is None or converts or moves):
        raise Error(f"asarray: making this {wanted or tensor.dtype} on {device} needs a copy, but copy is False")
    if wanted and converts:
        tensor = _cast(tensor, wanted, device)
        home = tensor.device
    elif copy and shared is not None:
        return tensor.copy(device)
    if device == home:
        return tensor
    return tensor.copy(device) if moves else _core.borrow(tensor, device)
