"""Times weft beside whichever of PyTorch and JAX are installed.

Each workload gets a new process and empty caches. Its first step's float outputs and state are checked against
float64, and a wrong or failed engine gets no time. Run nothing else on the device meanwhile.

The column "from C" times the same plan without Python, so "weft" and "weft-call" beside it show what bound.run()
and an ordinary call add. The exit status is 1 if weft is wrong or fails anywhere.
"""

import argparse
import importlib
import importlib.metadata
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import report
from .engines import ENGINES, installed, library
from .measure import READY
from .results import Row, load

ROOT = Path(__file__).parent.parent
CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "WEFT_CACHE_DIR", "CUDA_CACHE_PATH")


def parse_arguments() -> argparse.Namespace:
    engines = "engines:\n" + "\n".join(f"  {name:17}{meaning}" for name, meaning in ENGINES.items())
    parser = argparse.ArgumentParser(
        "./run bench", description=__doc__, epilog=engines, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="workloads or groups (loop, stream, matmul); all by default")
    add("--device", choices=("auto", "cuda", "cpu"), default="auto")
    add("--engines", metavar="A,B", help="by default weft's three, and the best of the installed peers")
    add("--module", default="bench.workloads", help="holds WORKLOADS; bench.applications has more")
    add("--profile", action="store_true", help="print the time of each of weft's kernels")
    add("--jobs", type=int, default=1, metavar="N", help="compile N workloads at once; first results go unreported")
    add("--output", type=Path, default=ROOT / "build/bench", metavar="DIR", help="gets results.jsonl, and the report")
    add("--render", type=Path, nargs="+", metavar="JSONL", help="report saved results, and measure nothing")
    add("--publish", action="store_true", help="put the tables and the chart in docs/performance.md")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    return arguments


def choose_workloads(module: str, names: list[str]) -> list[str]:
    groups = {name: group for name, (group, _) in importlib.import_module(module).WORKLOADS.items()}
    if unknown := set(names) - {*groups, *groups.values()}:
        sys.exit(f"no workload is called {', '.join(unknown)}: choose from {', '.join(groups)}")
    wanted = names or dict.fromkeys(groups.values())
    return list(dict.fromkeys(name for word in wanted for name, group in groups.items() if word in (name, group)))


def choose_engines(given: str | None, device: str) -> list[str]:
    if not given:
        peers = ("compile", "compile+graph", "jax") if device == "cuda" else ("eager", "compile", "jax")
        return ["weft", "weft-call", "weft-unfused", *filter(installed, peers)]
    for engine in given.split(","):
        if engine not in ENGINES or not installed(engine):
            sys.exit(f"{engine} is not an installed engine: choose from {', '.join(filter(installed, ENGINES))}")
    return given.split(",")


def describe_hardware(description: str, kind: str) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{description} ({model[1]})" if kind == "cpu" and model else description


def start(settings: dict, cache: Path) -> subprocess.Popen:
    cache.mkdir(mode=0o700)
    environment = os.environ | dict.fromkeys(CACHE_VARIABLES, str(cache)) | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-m", "bench.measure", json.dumps(settings)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def collect(process: subprocess.Popen, name: str, engines: list[str]) -> Iterator[Row]:
    """Gives the process its turn. If it dies, the engines that it did not reach fail."""
    with process:
        process.stdin.close()
        rows = [json.loads(line) for line in process.stdout if line.startswith('{"workload"')]
    yield from rows
    for engine in engines[len(rows) :]:
        yield {"workload": name, "engine": engine, "failed": f"the process ended with status {process.returncode}"}


def measure_batch(settings: dict, names: list[str]) -> Iterator[Row]:
    """No workload is timed until all have compiled."""
    with tempfile.TemporaryDirectory() as caches:
        processes = {name: start(settings | {"name": name}, Path(caches, name)) for name in names}
        try:
            for process in processes.values():
                any(line.strip() == READY for line in process.stdout)
            for name, process in processes.items():
                yield from collect(process, name, settings["engines"])
        finally:
            for process in processes.values():
                process.kill()


def measure(arguments: argparse.Namespace) -> Iterator[Row]:
    import weft

    device = weft.device_info(arguments.device)
    names = choose_workloads(arguments.module, arguments.names)
    engines = choose_engines(arguments.engines, device.kind)
    peers = sorted({library(engine) for engine in engines} - {"weft"})
    versions = [f"weft {weft.__version__}", *(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)]
    yield {
        "device": device.kind,
        "hardware": describe_hardware(weft.device_info(device.name).description, device.kind),
        "versions": ", ".join(versions),
        "command": shlex.join(["./run", "bench", *arguments.names, "--device", device.kind])
        + (f" --module {arguments.module}" if arguments.module != "bench.workloads" else "")
        + (f" --engines {arguments.engines}" if arguments.engines else "")
        + (f" --jobs {arguments.jobs}" if arguments.jobs > 1 else ""),
    }
    settings = {"module": arguments.module, "device": device.kind, "engines": engines, "profile": arguments.profile}
    settings["alone"] = arguments.jobs == 1
    for first in range(0, len(names), arguments.jobs):
        yield from measure_batch(settings, names[first : first + arguments.jobs])


def show_progress(row: Row) -> None:
    if "workload" in row:
        outcome = row.get("failed") or f"error {row['error']:.2g}"
        print(f"{row['workload']}, {row['engine']}: {outcome}", file=sys.stderr)
    if "profile" in row:
        print(row["profile"], flush=True)


def main() -> int:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    saved = arguments.output / "results.jsonl"
    if not arguments.render:
        rows = measure(arguments)
        run = next(rows)  # checks the arguments before earlier results are overwritten
        with saved.open("w") as file:
            print(json.dumps(run), file=file)
            for row in rows:
                print(json.dumps(row), file=file, flush=True)
                show_progress(row)
    results = load(arguments.render or [saved])
    tables = report.tables(results)
    print(tables)
    (arguments.output / "table.md").write_text(tables)
    (arguments.output / "chart.svg").write_text(report.chart(results))
    if arguments.publish:
        report.publish(results, ROOT / "docs/performance.md")
    return 0 if results.weft_is_right() else 1


if __name__ == "__main__":
    sys.exit(main())
