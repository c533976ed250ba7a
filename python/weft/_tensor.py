"""Arrays in a device's memory, and how they go out to other libraries."""

from __future__ import annotations

import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _core
from ._arguments import Integers, expand_key, integers, positions
from ._core import Error
from ._dtypes import DType, DTypeLike, code
from ._indexing import index
from ._operators import Operators

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_LEGACY_STREAM = 1


@_core.use_tensor_class
class Tensor(_core.Tensor, Operators):
    """An array on a device, made by weft.asarray or by a jitted function.

    numpy.asarray reads it, and from_dlpack of any library shares it. Its operators work only inside a traced function,
    which then reads the tensor afresh in each run. Outside one, an index gives a view, and can be assigned to.
    """

    __slots__ = ("__weakref__",)

    @staticmethod
    def zeros(shape: Integers, dtype: DTypeLike = DType.float32, device: str = "auto") -> Tensor:
        """A new tensor of zeros."""
        return _core.allocate(device, code(dtype), integers(shape), True)

    @property
    def nbytes(self) -> int:
        """The bytes of the elements, packed."""
        return self.size * self.dtype.itemsize

    @property
    def _on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def copy(self, device: str | None = None) -> Tensor:
        """A row-major copy, on this device or another."""
        copy = _core.allocate(device or self.device, self._dtype, self.shape, False)
        copy._copy_from(self)
        return copy

    def write(self, data: Any) -> None:
        """Replaces the contents, after the runs that are queued, with data of the same shape."""
        shared = _core.borrow(data, self.device)
        if shared is None or shared._dtype != self._dtype:
            from ._convert import asarray

            shared = asarray(data, self.dtype, self.device)
        self._copy_from(shared)

    def __getitem__(self, key: Any) -> Any:
        """Inside a trace, a traced value. Outside, a view of this memory, by integers, slices, ... and None."""
        if _core.tracing():
            return index(self, key)
        axes = zip(self.shape, self.strides, strict=True)
        offset, shape, strides = 0, [], []
        for item in expand_key(key, self.ndim):
            length, stride = (1, 0) if item is None else next(axes)
            picked = range(1) if item is None else positions(item, length)
            offset += picked.start * stride
            if item is None or isinstance(item, slice):
                shape.append(len(picked))
                strides.append(stride * (picked.step if len(picked) > 1 else 1))
        return self._view(offset * self.dtype.itemsize if all(shape) else 0, self._dtype, shape, strides)

    def __setitem__(self, key: Any, data: Any) -> None:
        """Outside a trace, writes data into the view `self[key]`, broadcast to its shape."""
        from ._convert import asarray

        if _core.tracing():
            raise Error("a trace changes a tensor only by weft.assign, with weft.replace_slice for a part of it")
        view, source = self[key], asarray(data, self.dtype, self.device, copy=True)
        strides = [0] * view.ndim
        for axis in range(-1, -source.ndim - 1, -1):
            if axis < -view.ndim or source.shape[axis] not in (1, view.shape[axis]):
                raise Error(f"the shape {list(source.shape)} does not broadcast to {list(view.shape)}")
            strides[axis] = source.strides[axis] if source.shape[axis] > 1 else 0
        view._copy_from(source._view(0, self._dtype, view.shape, strides))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Shares host memory, copies from a GPU, and widens bfloat16 to float32."""
        if _core.tracing():
            raise Error("a trace would keep this tensor's present value for ever: use weft's functions on it")
        widen = self.dtype == DType.bfloat16
        stored = np.dtype(np.uint16 if widen else self.dtype)
        if copy is False and (widen or self._on_gpu):
            raise ValueError(f"NumPy cannot share a {self.dtype} tensor on {self.device}")
        if self._on_gpu or not self.size:
            array = np.empty(self.shape, stored)
            self._read_into(array)
        else:
            _core.synchronize(self.device)  # reports an index out of range, as reading from a GPU does
            interface = {
                "version": 3,
                "data": (self.address, self.read_only),
                "typestr": stored.str,
                "shape": self.shape,
                "strides": tuple(stride * stored.itemsize for stride in self.strides),
            }
            array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self))
        if widen:
            array = array.astype(np.uint32)
            array <<= 16
            array = array.view(np.float32)
        return np.asarray(array, dtype, copy=None if widen or self._on_gpu else copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CUDA, int(self.device.partition(":")[2])) if self._on_gpu else (_DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """A capsule that shares this memory. `stream` waits for the work that is queued on it."""
        versioned = max_version is not None and max_version[0] >= 1
        tensor = self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _DLPACK_CPU or copy is False:
                raise BufferError(f"a tensor on {self.device} cannot be shared with DLPack's device {dl_device}")
            tensor = self.copy("cpu")
        elif copy:
            tensor = self.copy()
        if tensor.read_only and not versioned:
            raise BufferError("a read-only tensor needs a consumer of DLPack 1.0 or later: export a copy")
        if not tensor._on_gpu:
            _core.synchronize(tensor.device)
        return tensor._export(stream or _LEGACY_STREAM, versioned, tensor is not self)

    def item(self) -> Any:
        """The one element, as a Python number."""
        return np.asarray(self).item()

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return np.asarray(self).tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(np.asarray(self))

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        elements = np.array2string(_core.untraced(lambda: np.asarray(self)), separator=", ", prefix="weft.Tensor(")
        return f"weft.Tensor({elements}, dtype={self.dtype}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        from ._convert import asarray

        return asarray, (np.array(self), self.dtype, self.device)
