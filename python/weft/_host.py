"""Copies host data whose memory weft cannot share: lists, numbers, and NumPy's unusual layouts and types."""

from typing import Any

import numpy as np

from . import _core
from ._core import Error
from ._dtypes import DType, as_dtype, code
from ._tensor import Tensor


def copy_array(data: Any) -> Tensor:
    """A NumPy array of another byte order, with unaligned elements, or of ml_dtypes' bfloat16."""
    if not isinstance(data, np.ndarray | np.generic):
        raise Error(
            f"{type(data).__name__} is not an array, a number, or a dict, list or tuple of them: "
            "convert it, or name the argument in weft.jit(static=...)"
        )
    dtype = as_dtype(data.dtype)
    array = np.array(data, data.dtype.newbyteorder("="), order="C")
    tensor = _core.allocate("reference", code(dtype), array.shape, False)
    bits = _core.borrow(array.view(f"u{dtype.itemsize}"), "reference")
    assert bits is not None
    tensor._copy_from(bits._view(0, code(dtype), bits.shape, bits.strides))
    return tensor


def copy_data(data: Any, dtype: DType | None = None) -> Tensor:
    """Also numbers, and nested lists of them. Python's floats become float32 unless a type is given."""
    if isinstance(data, np.ndarray | np.generic):
        return copy_array(data)
    try:
        array = np.asarray(data, np.float64 if dtype == DType.bfloat16 else dtype)
    except (OverflowError, TypeError, ValueError) as failure:
        raise Error(f"cannot make an array of this {type(data).__name__}: {failure}") from None
    if array.dtype.kind in "OSU" or data is None:
        raise Error(f"cannot make an array of numbers from this {type(data).__name__}")
    from_python = dtype is None and isinstance(data, float | list | tuple)
    return copy_array(array.astype(np.float32) if from_python and array.dtype == np.float64 else array)
