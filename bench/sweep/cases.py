"""What a case of the sweep is, and how its sizes and data are drawn from a seed."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
INTEGERS = ("int32", "int64", "uint8", "int16")
NUMBERS = (*FLOATS, "int32", "int64")
SIZES = ("tiny", "awkward", "large")
LAYOUTS = ("packed", "packed", "transposed", "sliced")


@dataclass
class Problem:
    """The same work in each library. Both functions take the operands."""

    operands: list[torch.Tensor]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]


@dataclass(frozen=True)
class Op:
    family: str
    name: str
    pose: Callable[["Draw"], Problem]
    dtypes: tuple[str, ...] = FLOATS  # the usual one first
    gradient_dtypes: tuple[str, ...] = FLOATS  # without the half types where libraries break ties differently
    traced: bool = True
    random: bool = False


@dataclass(frozen=True)
class Case:
    op: Op
    dtype: str
    backward: bool = False
    size: str = "large"
    layout: str = "packed"
    number: int = 0  # 0 takes the first of every choice

    @property
    def name(self) -> str:
        direction = "backward" if self.backward else "forward"
        return "/".join([self.op.family, self.op.name, direction, self.dtype, self.size, self.layout, str(self.number)])


def packed_copy(x: torch.Tensor, device: str | None = None) -> torch.Tensor:
    return x.to(device, copy=True, memory_format=torch.contiguous_format)


def cases_of(op: Op, seed: int, draws: int) -> Iterator[Case]:
    """The usual large case, its twin in a half type, its gradient, and then drawn ones."""
    rng = random.Random(f"{seed} {op.name}")
    yield Case(op, op.dtypes[0])
    if HALVES[0] in op.dtypes:
        yield Case(op, rng.choice(HALVES))
    if op.gradient_dtypes:
        yield Case(op, op.gradient_dtypes[0], backward=True)
    for number in range(1, draws + 1):
        # The elementwise ops are many, and share one schedule.
        for size in [rng.choice(SIZES)] if op.family == "elementwise" else ["large", rng.choice(SIZES[:2])]:
            backward = bool(op.gradient_dtypes) and rng.random() < 0.4
            dtype = rng.choice(op.gradient_dtypes if backward else op.dtypes)
            yield Case(op, dtype, backward, size, rng.choice(LAYOUTS), number)


class Draw:
    """The source of one case's choices and data. The first operand has the case's layout."""

    def __init__(self, case: Case, seed: int, device: str) -> None:
        self.case, self.device, self.dtype = case, device, getattr(torch, case.dtype)
        self.rng = random.Random(f"{seed} {case.op.name} {case.size} {case.number}")
        self.generator = torch.Generator(device).manual_seed(self.rng.getrandbits(32))
        self.layout = case.layout
        self.notes: list[str] = []

    def pick(self, *options: Any, note: str = "") -> Any:
        option = self.rng.choice(options) if self.case.number else options[0]
        if note:
            self.notes.append(f"{note}={option}")
        return option

    def length(self, on_cpu: int, on_gpu: int = 0) -> int:
        """These are the large lengths. An awkward one is odd and about a third as long."""
        large = on_gpu if on_gpu and self.device == "cuda" else on_cpu
        if self.case.size == "large":
            return large
        return self.rng.randint(min(3, large), min(8, large)) if self.case.size == "tiny" else self.odd(large // 3)

    def odd(self, about: int) -> int:
        return int(about * self.rng.uniform(0.8, 1.2)) | 1

    def matrix(self, thinning: int = 1) -> tuple[int, int]:
        """A large one has 2^22 elements, or 2^25 on a GPU. Slow ops thin that out."""
        if self.case.size == "tiny":
            return self.length(8), self.length(8)
        count = (1 << 25 if self.device == "cuda" else 1 << 22) // thinning
        columns = self.pick(1024, 4, 32, 128, 768, 4096, 32768, count // 8)
        if self.case.size == "large":
            return count // columns, columns
        columns = self.odd(min(columns, count // 64))
        return self.odd(max(3, count // 16 // columns)), columns

    def values(self, *shape: int, low: float = -3, high: float = 3, dtype: Any = None) -> torch.Tensor:
        """Floats between the bounds, or integers from 1 to 30 times the size of `high`."""
        dtype = dtype or self.dtype
        layout, self.layout = self.layout, "packed"
        order = list(range(len(shape)))
        if layout == "transposed" and len(shape) > 1:  # of images, that is channels last
            order.append(order.pop(1 if self.case.op.family in ("convolution", "image") else -2))
        stored = [shape[axis] for axis in order]
        margin = 8 if self.case.op.family == "attention" else 1  # PyTorch's faults on a GPU unless rows are aligned
        stored[-1] += 3 * margin * (layout == "sliced")
        data = torch.empty(stored, device=self.device, dtype=dtype)
        if dtype.is_floating_point:
            data.uniform_(low, high, generator=self.generator)
        else:
            data.random_(*((0, 2) if dtype == torch.bool else (1, math.ceil(30 * abs(high)))), generator=self.generator)
        if layout == "sliced":
            data = data[..., margin : -2 * margin]
        return data.permute([order.index(i) for i in range(len(shape))])

    def indices(self, limit: int, *shape: int) -> torch.Tensor:
        return torch.randint(limit, shape, device=self.device, generator=self.generator)

    def distinct(self, limit: int, count: int) -> torch.Tensor:
        return torch.randperm(limit, device=self.device, generator=self.generator)[:count]
