"""ONNX's own node tests: Debian's libonnx-testdata, and those of the installed onnx package, for newer opsets.

Each must pass, or be refused with an error that names what is unsupported.
"""

import random
import warnings
from pathlib import Path

import numpy as np
import pytest

import weft

pytestmark = pytest.mark.peers

DEBIAN = Path("/usr/share/libonnx-testdata/data/node")
SLICE = 40

# These want a result near 0 to more digits than its operands have. They get this absolute tolerance.
NEAR_ZERO = {"dft_inverse": 1e-6, "sce_small_loss": 1e-6, "logsoftmax_small_log_probability": 1e-4}

# This divides by places beyond the padding. ONNX Runtime and PyTorch do not, and test_onnx.py checks against them.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def read_case(folder):
    """The model, and a function for its inputs and outputs, which are tensors only if the model is supported."""
    onnx = pytest.importorskip("onnx")

    def arrays(kind):
        files = sorted((folder / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda f: int(f.stem.split("_")[1]))
        return [onnx.load_tensor(file) for file in files]

    return folder.name, onnx.load(folder / "model.onnx"), lambda: (arrays("input"), arrays("output"))


def debian_cases():
    if not DEBIAN.is_dir():
        pytest.skip("libonnx-testdata is not installed")
    # That release has no bfloat16 in its data, but uint16 in its place. The package has these cases too.
    return [read_case(folder) for folder in sorted(DEBIAN.iterdir()) if "BFLOAT16" not in folder.name]


def packaged_cases():
    pytest.importorskip("onnx", minversion="1.24")  # earlier ones expect results that the standard has corrected
    loader = pytest.importorskip("onnx.backend.test.loader")
    with warnings.catch_warnings(action="ignore"):  # it computes its cases, overflows included
        cases = sorted(loader.load_model_tests(kind="node"), key=lambda case: case.name)
    return [(case.name, case.model, lambda case=case: case.data_sets[0]) for case in cases if case.name != DISPUTED]


def as_array(data):
    import onnx

    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def compare(name, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        return np.testing.assert_array_equal(actual, expected)
    # ONNX's own tolerances. Its results in half types are rounded at every step, and weft's only once.
    rtol = {"bfloat16": 2**-6, "float16": 2**-9}.get(expected.dtype.name, 1e-3)
    atol = next((tolerance for part, tolerance in NEAR_ZERO.items() if part in name), 1e-7)
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)


def count_passes(cases, device):
    passed, faults = 0, []
    for name, model, read in cases:
        try:
            prepared = weft.onnx.Backend.prepare(model, device)
            inputs, expected = ([*map(as_array, side)] for side in read())
            for pair in zip(prepared.run(inputs), expected, strict=True):
                compare(name, *pair)
            passed += 1
        except weft.Error as error:
            if "unsupported" not in str(error):
                faults.append(f"{name}: {error}")
            print(f"refused {name}: {error}")
        except AssertionError as error:
            faults.append(f"{name}: {' '.join(str(error).split())[:300]}")
    print(f"{passed} of {len(cases)} passed")
    assert not faults, "\n".join(faults)
    return passed


def test_debians_cases():
    assert count_passes(debian_cases(), "reference") >= 825


def test_the_packages_cases():
    assert count_passes(packaged_cases(), "reference") >= 1700


def test_a_slice_in_kernels(real_device):
    assert count_passes(random.Random(0).sample(debian_cases(), SLICE), real_device) >= SLICE * 3 // 4
