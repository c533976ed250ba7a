"""Tensors in .npy and safetensors files. A save is atomic: after a crash or a failure the old file is whole."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from . import _core
from ._convert import asarray
from ._tensor import Tensor

__all__ = ["load_npy", "load_safetensors", "map_safetensors", "safetensors_metadata", "save_npy", "save_safetensors"]

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def _where_it_is(data: Any) -> Tensor:
    shared = _core.borrow(data, "cpu")
    return asarray(data, device="cpu") if shared is None else shared


def load_npy(path: Path, device: str = "auto") -> Tensor:
    """A row-major tensor, whatever the file's order of axes and of bytes."""
    return _core.load_npy(os.fsencode(path), device)


def save_npy(path: Path, array: Any) -> None:
    """Saves any array, under exactly this name. NumPy has no bfloat16, so that is saved as float32."""
    _core.save_npy(os.fsencode(path), _where_it_is(array))


def load_safetensors(path: Path, device: str = "auto") -> dict[str, Tensor]:
    """A copy of each of the file's tensors."""
    return _core.load_safetensors(os.fsencode(path), device)


def map_safetensors(path: Path) -> dict[str, Tensor]:
    """Read-only tensors on 'cpu' in the file's own memory, read as they are used. Nothing may write over the file."""
    return _core.load_safetensors(os.fsencode(path), None)


def safetensors_metadata(path: Path) -> dict[str, str]:
    """The file's metadata, which may be empty."""
    return _core.safetensors_metadata(os.fsencode(path))


def save_safetensors(path: Path, arrays: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    """Saves any arrays, of any strides and on any devices."""
    tensors = tuple((name, _where_it_is(array)) for name, array in arrays.items())
    _core.save_safetensors(os.fsencode(path), tensors, tuple((metadata or {}).items()))
