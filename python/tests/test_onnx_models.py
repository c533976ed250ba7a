"""Whole models match ONNX Runtime to 1e-4, in as few kernels as weft's own layers take."""

import re
import subprocess

import numpy as np
import pytest

from onnx_support import check_against_runtime, program

pytestmark = pytest.mark.peers


def count_attentions(explanation):
    return len(re.findall(r"^launch \d+: \w*attention_", str(explanation), re.MULTILINE))


@pytest.fixture
def minilm():
    return pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def test_minilm(minilm, real_device):
    ids = np.random.default_rng(0).integers(0, 30522, (3, 20))
    mask = (np.arange(20) < np.array([[20], [7], [1]])).astype(np.int64)
    explanation = check_against_runtime(
        minilm, real_device, 1e-4, input_ids=ids, attention_mask=mask, token_type_ids=ids % 2
    )
    assert count_attentions(explanation) == 6
    assert real_device == "cuda" or explanation.kernels <= 2 + 6 * 7  # a GPU may split a product in two


@pytest.mark.parametrize(("name", "attentions"), [("resnet18", 0), ("mobilenet_v2", 0), ("vit_tiny", 12)])
def test_as_pytorch_exports_them(name, attentions, real_device):
    pytest.importorskip("timm")
    from bench.models import export

    _, inputs, file = export(name)
    assert count_attentions(check_against_runtime(file, real_device, 1e-4, **inputs)) == attentions


def test_the_example_that_serves_from_buckets(minilm):
    run = subprocess.run([program("buckets"), minilm], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "36 compiled" in run.stdout
