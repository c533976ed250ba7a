"""jit(check_finite=True), which names the first op to make a NaN or an infinity."""

import numpy as np
import pytest

import weft
from support import assert_close, run, sample


def test_the_first_op_is_named_once(device):
    function = weft.jit(lambda inputs: weft.tanh(weft.exp(inputs["x"])), device=device, check_finite=True)
    with pytest.raises(weft.Error, match=r'exp produced an infinity in f32\[2\], near the input "inputs.x"'):
        np.asarray(function({"x": np.float32([1, 100])}))
    assert function({"x": np.float32([50, 60])}).tolist() == [1, 1]


def test_a_sound_training_step_is_neither_reported_nor_changed(device):
    def loss(weights, images, labels):
        x = weft.max_pool2d(weft.gelu(weft.conv2d(images, weights["kernel"], padding=1)), 2)
        x = weft.layer_norm(weft.reshape(x, (2, 4, 4)))
        x = weft.attention(x, x, x, causal=True)
        return weft.cross_entropy(weft.reshape(x, (2, 16)) @ weights["head"], labels)

    weights = {"kernel": sample((4, 1, 3, 3), "float32"), "head": sample((16, 3), "float32")}
    arguments = weights, sample((2, 1, 4, 4), "float32"), np.array([2, 0])
    checked = run(weft.value_and_grad(loss), *arguments, device=device, check_finite=True)
    plain = run(weft.value_and_grad(loss), *arguments)
    for actual, expected in zip(weft.tree_leaves(checked), weft.tree_leaves(plain), strict=True):
        assert_close(actual, expected, 1e-4)
