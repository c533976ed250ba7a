"""Devices, which go by their names."""

from typing import NamedTuple

from . import _core

__all__ = ["DeviceInfo", "device_info", "synchronize"]


class DeviceInfo(NamedTuple):
    """What a device's name stands for."""

    name: str
    """'cuda:0', 'cpu' or 'reference'."""
    description: str
    """The hardware and, if 'auto' passed over the GPU, why."""

    @property
    def kind(self) -> str:
        """'cuda', 'cpu' or 'reference'."""
        return self.name.partition(":")[0]


def device_info(device: str = "auto") -> DeviceInfo:
    """Opens 'auto', 'cuda', 'cuda:N', 'cpu' or 'reference', and describes it. Raises weft.Error if it is missing."""
    return DeviceInfo(*_core.describe(device))


def synchronize(device: str = "auto") -> None:
    """Waits for the device's queued work. Raises weft.Error, once, if a run met an index out of range."""
    _core.synchronize(device)
