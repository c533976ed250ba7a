"""Times loading and saving large files beside NumPy and the safetensors package: `python -m bench.formats [DEVICE]`."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

import weft


def best_milliseconds(action: Callable[[], object], device: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = action()
        weft.synchronize(device)
        times.append(time.perf_counter() - start)
        del result
    return 1e3 * min(times)


def main(folder: Path, device: str) -> None:
    def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
        print(f"{name:42} {best_milliseconds(ours, device):9.1f} {best_milliseconds(theirs, device):9.1f}", flush=True)

    def moved(array: np.ndarray) -> weft.Tensor:
        return weft.asarray(np.ascontiguousarray(array, np.float32), device=device)

    matrix = np.random.default_rng(0).random((8192, 16384), np.float32)
    path = folder / "file.npy"
    print(f"{'512 MiB of f32, in milliseconds':42} {'weft':>9} {'peer':>9}")
    for name, array in [("", matrix), (", big-endian", matrix.astype(">f4")), (", Fortran order", matrix.T)]:
        np.save(path, array)
        compare(f"load .npy{name}", lambda: weft.load_npy(path, device), lambda: moved(np.load(path)))
    compare("save .npy", lambda: weft.save_npy(path, matrix), lambda: np.save(path, matrix))

    for count in [32, 8192]:
        arrays = {f"part.{index}": part for index, part in enumerate(np.split(matrix, count))}
        compare(
            f"save safetensors of {count} tensors",
            lambda arrays=arrays: weft.save_safetensors(path, arrays),
            lambda arrays=arrays: safetensors.numpy.save_file(arrays, path),
        )
        compare(
            f"load safetensors of {count} tensors",
            lambda: weft.load_safetensors(path, device),
            lambda: [moved(array) for array in safetensors.numpy.load_file(path).values()],
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1] if len(sys.argv) > 1 else "cpu")
