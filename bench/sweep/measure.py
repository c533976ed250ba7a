"""Measures the sweep's cases and prints JSON lines. Its settings are one JSON object on standard input.

It names each case before it starts on it, so that a case which ends the process can be passed over next time.
"""

import faulthandler
import json
import math
import os
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

import weft

from ..__main__ import describe_hardware
from ..engines import first_result, thinned
from ..measure import noting_failure
from ..results import ERROR_LIMITS, Row
from . import arrays, elementwise, host, layers
from .cases import HALVES, Case, Draw, Problem, cases_of, packed_copy

PATIENCE_SECONDS = 20


def listed(result: Any) -> list:
    return list(result) if isinstance(result, list | tuple) else [result]


def with_fresh_results(call: Callable, results: list, last_operand: torch.Tensor) -> Callable:
    """weft's results are row-major and no views of the cotangent, so PyTorch copies those that are not."""
    stale = [
        not x.is_contiguous() or 0 <= x.data_ptr() - last_operand.data_ptr() < last_operand.nbytes for x in results
    ]
    if not any(stale):
        return call
    return lambda: [packed_copy(x) if copies else x for x, copies in zip(listed(call()), stale, strict=True)]


def with_gradients(problem: Problem, d: Draw) -> Problem:
    """The result, and the gradient of each float operand for a cotangent, which becomes the last operand."""
    places = [place for place, x in enumerate(problem.operands) if x.is_floating_point()]

    def forward(function: Callable, operands: tuple, floats: Any) -> Any:
        replaced = dict(zip(places, floats, strict=True))
        return function(*(replaced.get(place, x) for place, x in enumerate(operands[:-1])))

    def ours(*operands: Any) -> list:
        result, pull_back = weft.vjp(lambda *xs: forward(problem.ours, operands, xs), *(operands[p] for p in places))
        return [result, *pull_back(operands[-1])]

    def theirs(*operands: Any) -> list:
        floats = [operands[place].detach().requires_grad_() for place in places]
        result = forward(problem.theirs, operands, floats)
        return [result.detach(), *torch.autograd.grad(result, floats, operands[-1])]

    shape = problem.theirs(*problem.operands).shape
    return Problem([*problem.operands, d.values(*shape or [1], low=0.5).reshape(shape)], ours, theirs)


def samples(result: Any) -> list[torch.Tensor]:
    return [thinned(x if torch.is_tensor(x) else torch.from_dlpack(x)).double() for x in listed(result)]


def worst_error(values: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    """Where a sum overflows its type, both must give the same infinity."""
    pairs = [(v.to(e.device), e) for v, e in zip(values, expected, strict=True)]
    errors = [float((v - e)[v != e].norm() / e[e.isfinite()].norm().clamp_min(1e-30)) for v, e in pairs]
    return max(math.inf if math.isnan(error) else error for error in errors)


def moments_error(values: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    """How much further apart the means and deviations of two random samples are than chance allows."""
    (v,), (e,) = values, expected
    apart = max(abs(v.mean() - e.mean()), abs(v.std() - e.std())) / e.std()
    return max(float(apart) - 8 / math.sqrt(len(e)), 0)


@dataclass
class Sweep:
    device: str
    seed: int
    draws: int
    pattern: str
    threads: int
    seconds: float
    profile: bool
    only: list[str] | None
    done: list[str]
    saved_times: dict[str, float]

    def cases(self) -> list[Case]:
        """Shuffled, so that a sweep which is cut short is still a fair sample."""
        ops = [op for module in (elementwise, arrays, layers, host) for op in module.ops()]
        cases = [case for op in ops for case in cases_of(op, self.seed, self.draws)]
        random.Random(self.seed).shuffle(cases)
        wanted = set(self.only if self.only is not None else (case.name for case in cases)) - set(self.done)
        return [case for case in cases if case.name in wanted and re.search(self.pattern, case.name)]

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()  # waits for every stream, weft's too

    def microseconds(self, **calls: Callable) -> dict[str, float]:
        """For each, the median of 5 batches of back-to-back calls, or one call if that is very slow.

        The batches take turns, so that whatever else loads the machine slows all alike.
        """

        def batch(call: Callable, count: int) -> float:
            # The turn before has emptied the caches, and a CPU's last level takes a few calls to fill.
            for _ in range(min(count - 1, 4)):
                call()
            self.synchronize()
            start = clock()
            for _ in range(count):
                call()
            self.synchronize()
            return (clock() - start) / count

        # One thread's own time leaves out whatever else shares its core.
        clock = time.thread_time if (self.device, self.threads) == ("cpu", 1) else time.perf_counter
        once = {name: batch(call, 1) for name, call in calls.items()}
        counts = {
            name: math.ceil(self.seconds / 5 / min(seconds, batch(calls[name], 1)))
            for name, seconds in once.items()
            if seconds <= 20 * self.seconds
        }
        turns = [{name: batch(calls[name], count) for name, count in counts.items()} for _ in range(5)]
        times = once | {name: statistics.median(turn[name] for turn in turns) for name in counts}
        return {name: round(1e6 * seconds, 2) for name, seconds in times.items()}

    def pose(self, case: Case) -> tuple[Problem, list[weft.Tensor], str]:
        """The problem, its operands as weft's tensors, and their description."""
        d = Draw(case, self.seed, self.device)
        problem = case.op.pose(d)
        shapes = dict.fromkeys("x".join(map(str, x.shape)) for x in problem.operands)
        if case.backward:
            problem = with_gradients(problem, d)
        if case.op.traced:
            problem.ours = weft.jit(problem.ours, device=self.device, threads=self.threads)
        return problem, [weft.asarray(x, device=self.device) for x in problem.operands], ", ".join([*shapes, *d.notes])

    def compile(self, case: Case) -> None:
        """Fills the kernel cache. A failure will come again when the case is measured."""
        with suppress(Exception):
            if case.op.traced:
                problem, tensors, _ = self.pose(case)
                problem.ours.explain(*tensors)

    def check(self, case: Case, problem: Problem, ours: list, theirs: list) -> Row:
        """weft must be as near to float64 as the type allows, or err at most twice as much as PyTorch."""
        ours, theirs, limit = samples(ours), samples(theirs), ERROR_LIMITS.get(case.dtype, 0)
        error = (moments_error if case.op.random else worst_error)(ours, theirs)
        if error > limit and not case.op.random:
            widened = (x.double().contiguous() if x.is_floating_point() else x for x in problem.operands)
            exact = samples(problem.theirs(*widened))
            error, limit = worst_error(ours, exact), max(limit, 2 * worst_error(theirs, exact))
        return {"error": float(f"{error:.2g}"), "right": error <= limit and math.isfinite(error)}

    def measure(self, case: Case, row: Row, bytes_per_us: float) -> None:
        problem, tensors, row["operands"] = self.pose(case)
        ours, theirs = partial(problem.ours, *tensors), partial(problem.theirs, *problem.operands)
        results = listed(first_result(ours, self.synchronize)[0])
        try:
            expected = listed(first_result(theirs, self.synchronize)[0])
        except RuntimeError as failure:
            raise RuntimeError(f"PyTorch failed, after weft had run: {failure}") from None
        row |= self.check(case, problem, results, expected)
        if case.op.traced and problem.operands:
            theirs = with_fresh_results(theirs, expected, problem.operands[-1])
        floor = sum(x.nbytes for x in [*problem.operands, *results]) / bytes_per_us
        del results, expected
        calls = {"us": ours}
        if saved := self.saved_times.get(case.name):
            row["torch_us"] = saved
        else:
            calls["torch_us"] = theirs
        if self.device == "cpu" and case.dtype in HALVES and not case.number:
            twin, operands, _ = self.pose(replace(case, dtype="float32"))
            calls["float32_us"] = partial(twin.ours, *operands)
            calls["float32_us"]()
        row |= self.microseconds(**calls)
        if case.op.traced:
            bound = problem.ours.bind(*tensors)
            row |= {"floor_us": round(floor, 2), "kernels": bound.explain().kernels}
            if row["us"] < 1e6 * self.seconds:  # it takes 17 runs at least
                row["us_from_c"] = round(bound.benchmark(self.seconds).back_to_back, 2)
            if self.profile:
                row["profile"] = str(bound.explain(times=True))

    def bandwidth(self) -> float:
        """Bytes read and written in a microsecond, by a copy as big as the large cases."""
        source = torch.ones(1 << 25 if self.device == "cuda" else 1 << 22, device=self.device)
        target = source.clone()
        return 2 * source.nbytes / self.microseconds(copy=lambda: target.copy_(source))["copy"]

    def run(self) -> None:
        info = weft.device_info(self.device)
        self.device = info.kind
        torch.backends.cudnn.allow_tf32 = False
        self.threads = self.threads or torch.get_num_threads()
        torch.set_num_threads(self.threads)
        cases = self.cases()
        hardware = describe_hardware(weft.device_info(info.name).description, info.kind)
        say(device=info.kind, hardware=hardware, versions=f"weft {weft.__version__}, torch {torch.__version__}")
        if not self.done:
            with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), self.threads)) as pool:
                pool.map(self.compile, cases)
        bytes_per_us = self.bandwidth()
        for case in cases:
            say(starting=case.name)
            faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
            row: Row = {"case": case.name}
            start = time.perf_counter()
            with noting_failure(row):
                self.measure(case, row, bytes_per_us)
            say(**row, seconds=round(time.perf_counter() - start, 3))
            self.synchronize()  # a fault on a GPU lasts, and needs a new process


def say(**row: Any) -> None:
    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    Sweep(**json.load(sys.stdin)).run()
