"""The benchmark's report never gives a time for wrong values."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import measure, report, results
from support import assert_same, rounded, sample

RUN = {"device": "cpu", "hardware": "a <chip>", "versions": "weft 0", "command": "./run bench"}


def row(workload, engine, us, error):
    return {"workload": workload, "engine": engine, "precision": "float32", "us": us, "first_s": 1, "error": error}


def load(folder, *files):
    paths = [folder / f"{number}.jsonl" for number in range(len(files))]
    for path, rows in zip(paths, files, strict=True):
        path.write_text("\n".join(map(json.dumps, [RUN, *rows])))
    return results.load(paths)


@pytest.mark.parametrize(
    ("error", "peer_error", "right"),
    [(9e-7, 0, True), (3e-6, 2e-6, True), (5e-6, 2e-6, False), (1e-3, 1e-3, False), (float("nan"), 0, False)],
)
def test_weft_must_be_about_as_accurate_as_its_peers(tmp_path, error, peer_error, right):
    loaded = load(
        tmp_path, [row("w", "weft", 777, error), row("w", "compile", 1554, 0), row("w", "jax", 2e3, peer_error)]
    )
    assert loaded.weft_is_right() == right
    for text in (report.tables(loaded), report.chart(loaded)):
        assert ("777" in text, "2.00x" in text, "wrong" in text) == (right, right, not right)


def test_a_wrong_or_failed_peer_is_not_the_best(tmp_path):
    failed = {"workload": "w", "engine": "eager", "failed": "out of memory"}
    loaded = load(tmp_path, [row("w", "weft", 2, 0), row("w", "compile", 1, 0.5), row("w", "jax", 6, 0), failed])
    assert loaded.workloads["w"].speedup() == 3
    assert "failed" in report.tables(loaded)


def test_a_ratio_never_spans_two_runs(tmp_path):
    loaded = load(tmp_path, [row("w", "weft", 2, 0), row("w", "jax", 6, 0)], [row("w", "weft", 1, 0)])
    assert (loaded.workloads["w"].time("weft"), loaded.workloads["w"].speedup()) == (1, None)


def test_publishing_replaces_only_its_own_section(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text("before\n<!-- bench cpu -->\nstale\n<!-- end of bench cpu -->\nafter\n")
    report.publish(load(tmp_path, [row("w", "weft", 2, 0), row("w", "jax", 6, 0)]), page)
    text = page.read_text()
    assert (text[:7], text[-6:], "stale" in text, "3.00x" in text) == ("before\n", "after\n", False, True)
    assert "a <chip>" in "".join(ElementTree.parse(tmp_path / "speedup-cpu.svg").getroot().itertext())


def test_every_engine_gets_the_same_bfloat16_values():
    values = np.concatenate([sample(1000, "float32"), np.float32([1 + 2**-8, 1 + 3 * 2**-8])])
    assert_same(measure.rounded(values, "bfloat16"), rounded(values, "bfloat16"))


def test_a_run_from_start_to_finish(tmp_path, pytestconfig):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "from bench.workloads import WORKLOADS as known\n"
        "WORKLOADS = {'dies': ('loop', lambda rng: os._exit(3)), 'chain': known['chain_4k']}\n"
    )
    options = ["--device=cpu", "--engines=weft,weft-call", "--module=mine", "--jobs=2", f"--output={tmp_path}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    process = subprocess.run(
        [sys.executable, "-m", "bench", *options], cwd=pytestconfig.rootpath, env=environment, capture_output=True
    )
    loaded = results.load([tmp_path / "results.jsonl"])
    assert (process.returncode, loaded.workloads["dies"].fault("weft")) == (1, "failed")
    assert loaded.workloads["chain"].time("weft") > 0
    assert loaded.workloads["chain"].time("weft-call") > 0
    assert process.stdout.decode().strip() == (tmp_path / "table.md").read_text().strip()
