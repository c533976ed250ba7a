"""Saved measurements, and the rule that says whether each is right. A time counts only if its values do."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .engines import library

Row = dict[str, Any]

# The relative error past which any engine is wrong, by the workload's least precise type.
ERROR_LIMITS = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 2e-5, "float64": 1e-12}


@dataclass
class Workload:
    name: str
    rows: dict[str, Row] = field(default_factory=dict)  # by engine

    def error_limit(self, engine: str) -> float:
        """Beside torch.compile and JAX, weft may also err at most twice as much as the worse of them."""
        precision = self.rows[engine]["precision"]
        compiled = "compile" if "compile" in self.rows else "compile+graph"
        errors = [self.rows.get(peer, {}).get("error") for peer in (compiled, "jax")]
        if library(engine) != "weft" or None in errors:
            return ERROR_LIMITS[precision]
        negligible = 1e-13 if precision == "float64" else 1e-6
        return min(ERROR_LIMITS[precision], max(negligible, 2 * max(errors)))

    def fault(self, engine: str) -> str | None:
        row = self.rows[engine]
        if "failed" in row:
            return "failed"
        return None if row["error"] <= self.error_limit(engine) else f"wrong ({row['error']:.2g})"

    def time(self, engine: str) -> float | None:
        return self.rows[engine]["us"] if engine in self.rows and not self.fault(engine) else None

    def best_peer(self) -> str | None:
        peers = [engine for engine in self.rows if library(engine) != "weft" and self.time(engine)]
        return min(peers, key=self.time, default=None)

    def speedup(self) -> float | None:
        peer, time = self.best_peer(), self.time("weft")
        return self.time(peer) / time if peer and time else None


@dataclass
class Results:
    runs: list[Row] = field(default_factory=list)  # device, hardware, versions and command
    workloads: dict[str, Workload] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        if "command" in row:
            self.runs.append(row)
        else:
            self.workloads.setdefault(row["workload"], Workload(row["workload"])).rows[row["engine"]] = row

    def engines(self) -> list[str]:
        return list(dict.fromkeys(engine for workload in self.workloads.values() for engine in workload.rows))

    def weft_is_right(self) -> bool:
        return not any(w.fault(e) for w in self.workloads.values() for e in w.rows if library(e) == "weft")


def load(paths: list[Path]) -> Results:
    """A workload in a later file replaces all of its earlier rows, so that every ratio comes from one run."""
    merged = Results()
    for path in paths:
        results = Results()
        for line in path.read_text().splitlines():
            results.add(json.loads(line))
        merged.runs += results.runs
        merged.workloads |= results.workloads
    return merged
