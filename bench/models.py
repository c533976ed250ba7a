"""Times ONNX models in weft, beside the PyTorch modules that they were exported from, at batch 1 in float32.

The weights are random. Each engine's error is its largest difference from ONNX Runtime on the CPU, over the largest
value. PyTorch keeps its defaults, so on a GPU its convolutions use TF32. The models are compiled side by side, each
in its own process, and then timed one at a time. The exit status is 1 if weft's error is over 1e-4.
"""

import argparse
import io
import json
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from threading import Barrier, Lock
from typing import Any

import numpy as np

import weft

from .engines import ENGINES, library, prepare, sample
from .measure import microseconds

TOLERANCE = 1e-4

Inputs = dict[str, np.ndarray]


def vision(architecture: str, **settings: Any) -> tuple[Any, Inputs]:
    import timm
    import torch

    module = timm.create_model(architecture, **settings)
    images = np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    # Fresh batch norms would do nothing, and some would multiply by zero.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.weight.data.uniform_(0.5, 1)
    module(torch.randn(2, 3, 224, 224))
    return module, {"images": images}


def minilm(length: int = 128) -> tuple[Any, Inputs]:
    """The architecture of all-MiniLM-L6-v2."""
    import torch
    from transformers import BertConfig, BertModel

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            sizes = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
            self.bert = BertModel(sizes, add_pooling_layer=False)

        def forward(self, ids: Any, mask: Any, types: Any) -> Any:
            return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    ids = np.random.default_rng(1).integers(0, 30522, (1, length))
    mask = (np.arange(length) < length * 7 // 8).astype(np.int64)[None]
    return Encoder(), {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


MODELS: dict[str, Callable[..., tuple[Any, Inputs]]] = {
    "minilm": minilm,
    "resnet18": partial(vision, "resnet18"),
    "mobilenet_v2": partial(vision, "mobilenetv2_100"),
    "vit_tiny": partial(vision, "vit_tiny_patch16_224"),
}


def export(name: str, **settings: Any) -> tuple[Any, Inputs, bytes]:
    """A module, its inputs, and its ONNX file."""
    import torch

    torch.manual_seed(1)
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        module, inputs = MODELS[name](**settings)
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        torch.onnx.export(module.eval(), arguments, file, input_names=list(inputs), opset_version=17, dynamo=False)
    return module, inputs, file.getvalue()


def measure(name: str, arguments: argparse.Namespace, compiled: Barrier, turn: Lock) -> list[dict[str, Any]]:
    try:
        import onnxruntime

        module, inputs, file = export(name)
        expected = sample(onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]).run(None, inputs)[0])
        model, module = weft.onnx.load(file), module.to(arguments.device)
        steps = {
            "weft": lambda xp, state, given: ([*model(**given).values()], {}),
            "torch": lambda xp, state, given: ([module(*given.values())], {}),
        }
        arrays = {key: (array, array.dtype.name) for key, array in inputs.items()}
        ready = {}
        for engine in arguments.engines:
            try:
                ready[engine] = prepare(engine, arguments.device, steps[library(engine)], {}, arrays)
            except Exception as failure:  # a peer's failure must not hide the other figures
                if library(engine) == "weft":
                    raise
                print(f"{name}, {engine}: {failure!r:.500}", file=sys.stderr)
    finally:
        compiled.wait()

    rows = []
    with turn:
        for engine, prepared in ready.items():
            error = np.abs(prepared.values[0] - expected).max() / np.abs(expected).max()
            rows.append({"model": name, "engine": engine, "us": round(microseconds(prepared), 1)})
            rows[-1] |= {"error": float(f"{error:.2g}"), "first_s": round(prepared.first_seconds, 2)}
            if arguments.profile and prepared.bound:
                print(name, prepared.bound.explain(times=True), file=sys.stderr, flush=True)
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench-models", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; all by default")
    add("--device", choices=("auto", "cuda", "cpu"), default="auto")
    add("--engines", metavar="A,B", help="as for ./run bench; by default weft and torch.compile, on a GPU in a graph")
    add("--profile", action="store_true", help="print the time of each of weft's kernels")
    add("--json", action="store_true", help="print a line of JSON for each row")
    arguments = parser.parse_args()
    arguments.device = weft.device_info(arguments.device).kind
    usual = "weft,compile+graph" if arguments.device == "cuda" else "weft,compile"
    arguments.engines = (arguments.engines or usual).split(",")
    if unknown := {*arguments.names, *arguments.engines} - {*MODELS, *ENGINES} | {"jax"} & {*arguments.engines}:
        parser.error(f"there is no model or engine for {', '.join(unknown)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names, context = arguments.names or list(MODELS), multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(names), context) as pool:
        job = partial(measure, arguments=arguments, compiled=manager.Barrier(len(names)), turn=manager.Lock())
        models = list(pool.map(job, names))

    if not arguments.json:
        print(f"| model | engine | microseconds | times {arguments.engines[0]}'s | error | first result (s) |")
        print("|---|---|---|---|---|---|")
    for rows in models:
        for row in rows:
            cells = (
                row["model"],
                row["engine"],
                row["us"],
                f"{row['us'] / rows[0]['us']:.2f}",
                row["error"],
                row["first_s"],
            )
            print(json.dumps(row) if arguments.json else f"| {' | '.join(map(str, cells))} |")
    return int(
        not all(row["error"] <= TOLERANCE for rows in models for row in rows if library(row["engine"]) == "weft")
    )


if __name__ == "__main__":
    sys.exit(main())
