"""Plans that are bound to their tensors: running, looping, timing and saving them."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from . import _core
from ._core import Error
from ._tensor import Tensor

__all__ = ["Explanation", "Plan", "Timing"]


@dataclass(frozen=True, repr=False)
class Explanation:
    """What a run does. str() gives the report."""

    report: str
    """Each launch's schedule, ops and bytes, and why fusion stopped there."""
    kernels: int
    """How many launches a run makes."""
    traffic_bytes: int
    """The least memory traffic of those launches together."""
    arena_bytes: int
    """The memory that holds the values between them."""

    def __repr__(self) -> str:
        return self.report


class Timing(NamedTuple):
    """Microseconds a run, measured in C."""

    back_to_back: float
    """With runs queued one after another."""
    median: float
    """Of running and waiting."""
    p99: float
    """The 99th percentile of running and waiting."""


class Plan(_core.Plan):
    """A compiled function that is bound to its arguments and to `outputs`. Function.bind and Plan.load make one."""

    __slots__ = ()

    def run_on(self, stream: Any) -> None:
        """Runs once on a CUDA stream, such as PyTorch's or CuPy's or an address, or joins the graph it is capturing."""
        self._submit(_address_of(stream))

    def loop(self, most: int, condition: Tensor | str | None = None, *, stream: Any = None) -> None:
        """Makes up to `most` runs, with no return to the host, stopping after one that leaves `condition` false.

        That is one of `outputs` or an assigned argument, or its name, and holds one bool.
        """
        name = self._name_of(condition) if isinstance(condition, Tensor) else condition
        self._submit(None if stream is None else _address_of(stream), most, name)

    def save(self, path: str | os.PathLike[str], *, tensors: bool = True) -> None:
        """Writes the graph, its kernels and, unless told not to, the present contents of every input."""
        self._save(os.fsencode(path), tensors)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """A saved plan, whose `outputs` go by name. The file holds machine code: load only what you would run."""
        return cls._load(os.fsencode(path), device)

    def profile(self) -> str:
        """A table of each launch's time, GB/s and share of the device's bandwidth, slowest first."""
        return self._profile(False)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the profile as a trace that Perfetto opens."""
        trace = self._profile(True)
        with open(path, "w") as file:
            file.write(trace)

    def explain(self, *, source: bool = False, times: bool = False) -> Explanation:
        """Describes each launch, with its generated source and its measured time if those are asked for."""
        return Explanation(*self._report(source, times))

    def benchmark(self, seconds: float = 0.2) -> Timing:
        """Times the plan for about so long, and leaves its state and outputs as they were."""
        return Timing(*self._benchmark(seconds))

    def _name_of(self, tensor: Tensor) -> str:
        for name in reversed(self.names):
            bound = self.tensor(name)
            if (bound.address, bound.dtype, bound.shape) == (tensor.address, tensor.dtype, tensor.shape):
                return name
        raise Error("the condition is neither one of the plan's outputs nor one of its arguments")


def _address_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(address, int) or address < 0:
        raise Error(f"{stream!r} is not a CUDA stream")
    return address
