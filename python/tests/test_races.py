"""Kernels that start early must compute what they would one by one, however their timing falls."""

import numpy as np
import pytest

import weft
from bench import applications, workloads

WORKLOADS = workloads.WORKLOADS | applications.WORKLOADS
LOOPS = [name for name, (group, _) in WORKLOADS.items() if group == "loop"]
REPLAYS = 10_000


def digest(values):
    """Integer sums are exact, so any changed bit shows."""
    kinds = {2: weft.int16, 4: weft.int32, 8: weft.int64}
    return sum(weft.sum(weft.bitcast(v, kinds[v.dtype.itemsize])) for v in values)


def replayed(step, arrays, replay):
    state, inputs = ({k: weft.asarray(a, dtype=t, device="cuda", copy=True) for k, (a, t) in d.items()} for d in arrays)

    def traced(state, inputs):
        outputs, new = step(weft, state, inputs)
        for name, value in new.items():
            weft.assign(state[name], value)
        return outputs

    def note_and_stir(tally, outputs, inputs):
        weft.assign(tally, tally * 31 + digest(outputs))
        for x in inputs.values():
            flat = weft.reshape(x, (-1,))
            lone_index = flat.shape == (1,) and x.dtype == weft.int64
            weft.assign(x, (x + 1) % 128 if lone_index else weft.reshape(weft.concat([flat[1:], flat[:1]]), x.shape))

    plan = weft.jit(traced, device="cuda", replay=replay).bind(state, inputs)
    tally = weft.asarray(np.int64(0), device="cuda", copy=True)
    between = weft.jit(note_and_stir, device="cuda").bind(tally, plan.outputs, inputs)
    for _ in range(REPLAYS):
        plan.run()
        between.run()
    return int(np.asarray(tally)), [np.asarray(v) for v in [*plan.outputs, *state.values()]]


@pytest.mark.cuda
@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_replays_match_launches_one_by_one(name):
    step, *arrays = WORKLOADS[name][1](np.random.default_rng(1))
    (tally, values), (expected_tally, expected) = (replayed(step, arrays, replay) for replay in (True, False))
    assert all(np.isfinite(v).all() for v in expected), "NaNs would hide a race"
    assert tally == expected_tally
    assert all(a.tobytes() == b.tobytes() for a, b in zip(values, expected, strict=True))
