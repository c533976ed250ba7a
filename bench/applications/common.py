"""The list of workloads, and the parts that several use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..workloads import normal

Arrays = dict[str, Any]
Step = tuple[list[Any], Arrays]
Case = tuple[Callable[[Any, Arrays, Arrays], Step], Arrays, Arrays]
Build = Callable[[np.random.Generator], Case]

WORKLOADS: dict[str, tuple[str, Build]] = {}


def workload(group: str) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        WORKLOADS[build.__name__] = (group, build)
        return build

    return register


def weight(rng: np.random.Generator, fan_out: int, fan_in: int, dtype: str = "float32") -> Any:
    """Held as [out, in]."""
    return normal(rng, (fan_out, fan_in), dtype, fan_in**-0.5)


def rms_normed(xp: Any, x: Any, gain: Any) -> Any:
    wide = xp.astype(x, xp.float32)
    return xp.astype(wide / xp.sqrt(xp.mean(wide * wide, axis=-1, keepdims=True) + 1e-6), x.dtype) * gain
