"""Loops, saved plans and profiles, and plans on PyTorch's streams and in its graphs."""

import gc
import json
import re
import time
import weakref

import numpy as np
import pytest

import weft


def halve(state, limit):
    half = state["x"] / 2
    weft.assign(state["x"], half)
    return {"going": weft.max(half) > limit}


def halving(device, limit=1.0):
    x = weft.asarray([64.0, 8.0], device=device)
    return weft.jit(halve, device=device).bind({"x": x}, limit), x


def test_a_loop_stops_at_its_condition_or_its_cap(device):
    plan, x = halving(device)
    plan.loop(2)
    assert (plan.loop_count(), x.tolist()) == (2, [16, 2])
    plan.loop(100, plan.outputs["going"])
    assert (plan.loop_count(), x.tolist()) == (4, [1, 0.125])
    plan.loop(100, "out.going")
    assert plan.loop_count() == 1
    with pytest.raises(weft.Error, match="a condition is one bool"):
        plan.loop(1, x)
    with pytest.raises(weft.Error, match="neither one of the plan's outputs"):
        plan.loop(1, weft.asarray(True, device=device))
    with pytest.raises(weft.Error, match="not a CUDA stream"):
        plan.run_on("default")


def test_a_saved_plan_goes_on_where_it_was(device, tmp_path):
    plan, _ = halving(device, limit=4.0)
    plan.run()
    plan.save(tmp_path / "with.weft")
    plan.save(tmp_path / "without.weft", tensors=False)

    loaded = weft.Plan.load(tmp_path / "with.weft", device)
    assert loaded.names == ("state.x", "limit", "out.going")
    loaded.loop(100, loaded.outputs["out.going"])
    assert loaded.tensor("state.x").tolist() == [4, 0.5]

    loaded = weft.Plan.load(tmp_path / "without.weft", device)
    with pytest.raises(weft.Error, match="has no tensor"):
        loaded.run()
    loaded.tensor("state.x").write([6, 2])
    loaded.tensor("limit").write(3)
    loaded.run()
    assert not loaded.outputs["out.going"]
    with pytest.raises(weft.Error, match=r"cannot load .*No such file"):
        weft.Plan.load(tmp_path / "missing.weft", device)


def test_the_profile_is_a_table_and_a_trace(real_device, tmp_path):
    x = weft.asarray(np.ones((256, 256), np.float32), device=real_device)
    plan = weft.jit(lambda x: weft.cumsum(weft.tanh(x @ x), axis=0), device=real_device).bind(x)
    heading, _, _, *rows = plan.profile().splitlines()
    bandwidth = float(re.search(r"(\d+) GB/s", heading)[1])
    assert len(rows) == plan.explain().kernels > 1
    times = [float(row.split()[1]) for row in rows]
    assert times == sorted(times, reverse=True)

    plan.save_trace(tmp_path / "trace.json")
    slices = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert len(slices) == len(rows)
    assert re.fullmatch(r"matmul_\w+", slices[0]["name"])
    assert slices[1]["ts"] == pytest.approx(slices[0]["dur"])
    for event in slices:
        figures = event["args"]
        assert figures["GB/s"] == pytest.approx(figures["bytes"] / event["dur"] / 1000, rel=0.01, abs=0.001)
        assert figures["percent of bandwidth"] == pytest.approx(
            100 * figures["GB/s"] / bandwidth, rel=1 / bandwidth, abs=0.1
        )
    with pytest.raises(weft.Error, match="no kernels to time"):
        halving("reference")[0].profile()


@pytest.mark.peers
@pytest.mark.cuda
class TestWithTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def test_a_run_is_ordered_on_their_stream(self, torch):
        plan, x = halving("cuda")
        shared, stream = torch.from_dlpack(x), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            shared += 4
            plan.run_on(stream)
            shared += 1
            plan.loop(2, stream=stream)
        assert x.tolist() == [8.75, 1.75]

    def test_calls_join_their_graph(self, torch):
        scale = weft.jit(lambda x, factor: x * factor, device="cuda")
        total = weft.jit(lambda x: weft.cumsum(x, axis=0), device="cuda")
        x, graph = torch.zeros(3, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = torch.from_dlpack(total(scale(x + 1, 2.0))) - 1
        others = [scale(torch.ones(3, device="cuda"), 7.0) for _ in range(4)]
        for value in (1, 2):
            x.fill_(value)
            graph.replay()
            assert y.tolist() == [2 * (value + 1) * n - 1 for n in (1, 2, 3)]
        assert [other.tolist() for other in others] == [[7, 7, 7]] * 4

    def test_their_graph_keeps_a_plan_until_it_ends(self, torch):
        plan, x = halving("cuda")
        graph, output = torch.cuda.CUDAGraph(), weakref.ref(plan.outputs["going"])
        with torch.cuda.graph(graph):
            torch.from_dlpack(x).mul_(4)
            plan.run()
            plan.loop(100, plan.outputs["going"])
            with pytest.raises(weft.Error, match="being captured"):
                x.copy()
        del plan
        assert x.tolist() == [64, 8]
        graph.replay()
        torch.cuda.synchronize()
        assert x.tolist() == [1, 0.125]
        assert output() is not None

        del graph
        gc.collect()
        for _ in range(5000):
            weft.synchronize("cuda")
            if output() is None:
                break
            time.sleep(0.001)
        assert output() is None
