"""Small ONNX models from text, and ONNX Runtime's results for them."""

from pathlib import Path

import numpy as np
import pytest

import weft


def program(name):
    """One that was built with the package: beside it or in bin/ in a pack, and else in the build folder."""
    folder = Path(weft.__file__).resolve().parents[1]
    places = [folder / "bin" / name, folder / name, folder.parent / name]
    return next((path for path in places if path.is_file()), places[-1])


def parse(text, opset=17, **stored):
    """A model from the body of ONNX's text syntax, with these arrays stored in it."""
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> model {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in stored.items())
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def check_against_runtime(source, device, tolerance=1e-5, **inputs):
    """Compares every output, and gives the plan's explanation."""
    onnxruntime = pytest.importorskip("onnxruntime")
    file = source.SerializeToString() if hasattr(source, "SerializeToString") else source
    expected = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]).run(None, inputs)
    function = weft.jit(weft.onnx.load(source), device=device)
    for actual, wanted in zip(function(**inputs).values(), expected, strict=True):
        np.testing.assert_allclose(np.asarray(actual), wanted, rtol=0, atol=tolerance, strict=True)
    return function.explain(**inputs)
