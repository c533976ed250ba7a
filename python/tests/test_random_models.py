"""Seeded random models, trained for one step, against PyTorch in float64.

Backward passes and updates in place give the planner graphs that no forward pass does. WEFT_TEST_EFFORT and
WEFT_TEST_SEED work as in the C tests.
"""

import math
import os
import random

import numpy as np
import pytest

import weft
from support import assert_close, sample
from test_against_torch import torch_namespace

pytestmark = pytest.mark.peers

LENGTHS = [1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 257, 512, 1025]
MOST_ELEMENTS = 60_000
STEPS = 8


class Model:
    """Makes the same choices for either library. Each step takes an earlier value, and gives a new one or None."""

    def __init__(self, xp, seed, parameter):
        self.xp, self.random, self.parameter = xp, random.Random(seed), parameter
        self.steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        shape = []
        for _ in range(self.random.randint(2, 4)):
            shape.append(self.length(MOST_ELEMENTS // 4 // math.prod(shape)))
        self.random.shuffle(shape)
        self.values = [parameter(shape)]

    def loss(self):
        while len(self.values) <= STEPS:
            x = self.random.choice(self.values[-2:] if self.coin() else self.values)
            if (y := self.random.choice(self.steps)(x)) is not None:
                self.values.append(y)
        return sum(self.xp.sin(value + 1).sum() for value in self.values[2::3])

    def coin(self):
        return self.random.random() < 0.5

    def length(self, most):
        return self.random.choice([length for length in LENGTHS if length <= max(most, 1)])

    def axis(self, x):
        return self.random.randrange(x.ndim)

    def room(self, x):
        return MOST_ELEMENTS // math.prod(x.shape)

    def partner(self, shape):
        """An earlier value of so many elements, or a new parameter."""
        alike = [value for value in self.values if math.prod(value.shape) == math.prod(shape)]
        return self.random.choice(alike).reshape(shape) if alike and self.coin() else self.parameter(shape)

    def indices(self, length, shape):
        return np.random.default_rng(self.random.getrandbits(32)).integers(0, length, shape)

    def step_activation(self, x):
        return getattr(self.xp, self.random.choice(["tanh", "gelu", "silu", "sigmoid", "relu", "cos"]))(x)

    def step_arithmetic(self, x):
        other = self.partner([length if self.coin() else 1 for length in x.shape] if self.coin() else list(x.shape))
        return x + other if self.coin() else x * self.xp.tanh(other)

    def step_permute(self, x):
        return self.xp.permute_dims(x, self.random.sample(range(x.ndim), x.ndim))

    def step_reshape(self, x):
        return x.reshape(self.random.sample(list(x.shape), x.ndim) if self.coin() else (-1, x.shape[-1]))

    def step_slice(self, x):
        axis = self.axis(x)
        part = slice(self.random.randrange(x.shape[axis] // 2 + 1), None, self.random.randint(1, 3))
        return self.xp.flip(x[(slice(None),) * axis + (part,)], (self.axis(x),))

    def step_join(self, x):
        if self.room(x) < 3:
            return None
        axis = self.axis(x)
        if self.coin():
            return self.xp.concat([x, self.partner(list(x.shape))], axis)
        return self.xp.pad(x, [(1, 1) if i == axis else (0, 0) for i in range(x.ndim)])

    def step_reduce(self, x):
        axes = tuple({self.axis(x), self.axis(x)})
        folded = getattr(self.xp, self.random.choice(["mean", "logsumexp"]))(x, axes)
        folded = folded.reshape([1 if axis in axes else length for axis, length in enumerate(x.shape)])
        return folded if self.coin() else x - folded / 2

    def step_normalise(self, x):
        if x.shape[-1] > 2 and self.coin():
            return self.xp.layer_norm(x + self.parameter(x.shape[-1:]), *map(self.parameter, [x.shape[-1:]] * 2))
        return getattr(self.xp, self.random.choice(["softmax", "log_softmax"]))(x, self.axis(x))

    def step_scan(self, x):
        axis = self.axis(x)
        return self.xp.cumsum(x, axis) / x.shape[axis]

    def step_take(self, x):
        axis = self.axis(x)
        count = self.length(x.shape[axis] * self.room(x))
        if self.coin():
            return self.xp.take(x, self.indices(x.shape[axis], count), axis=axis)
        shape = [count if i == axis else length for i, length in enumerate(x.shape)]
        return self.xp.take_along_axis(x, self.indices(x.shape[axis], shape), axis=axis)

    def step_scatter(self, x):
        axis = self.axis(x)
        updates = self.partner(list(x.shape))
        if self.coin():
            return self.xp.scatter_add(x, self.indices(x.shape[axis], x.shape[axis]), updates, axis=axis)
        return self.xp.scatter_add_along_axis(x, self.indices(x.shape[axis], x.shape), updates, axis=axis)

    def step_matmul(self, x):
        depth = x.shape[-1]
        width = self.length(min(depth * self.room(x), MOST_ELEMENTS // depth))
        weights = self.partner([depth, width]) if self.coin() else self.partner([width, depth]).mT
        return x @ weights / math.sqrt(depth) + self.parameter([width])

    def step_convolve(self, x):
        if x.ndim < 3 or self.room(x) < 4 or x.shape[1] > 65:
            return None
        groups = self.random.choice([n for n in (1, 2, x.shape[1]) if x.shape[1] % n == 0])
        window, stride = self.random.randint(1, 3), self.random.randint(1, 2)
        weights = self.parameter([x.shape[1], x.shape[1] // groups] + [window] * (x.ndim - 2))
        convolve = self.xp.conv1d if x.ndim == 3 else self.xp.conv2d
        return convolve(x, weights, None, stride, window // 2, 1, groups) / math.sqrt(math.prod(weights.shape[1:]))

    def step_pool(self, x):
        if x.ndim != 4 or min(x.shape[2:]) < 2:
            return None
        # PyTorch gives a tie's gradient to one element, and the parameter breaks ties.
        return self.xp.avg_pool2d(x, 2, 1) if self.coin() else self.xp.max_pool2d(x + self.parameter(x.shape), 2)

    def step_attend(self, x):
        if x.ndim < 3 or math.prod(x.shape[:-1]) * x.shape[-2] > 4 * MOST_ELEMENTS:
            return None
        return self.xp.attention(x, self.partner(list(x.shape)), self.partner(list(x.shape)), causal=self.coin())


def seeds():
    if chosen := os.environ.get("WEFT_TEST_SEED"):
        return [int(chosen)]
    return range(16 * int(os.environ.get("WEFT_TEST_EFFORT", 1)))


@pytest.mark.parametrize("seed", seeds())
def test_one_step(real_device, seed):
    torch = pytest.importorskip("torch")
    theirs = []

    def new_parameter(shape):
        theirs.append(torch.tensor(sample(tuple(shape), seed=len(theirs)), requires_grad=True))
        return theirs[-1]

    loss = Model(torch_namespace(torch), seed, new_parameter).loss()
    gradients = torch.autograd.grad(loss, theirs, materialize_grads=True)

    def our_loss(parameters):
        unused = iter(parameters)
        return Model(weft, seed, lambda _: next(unused)).loss()

    def step(parameters):
        loss, gradients = weft.value_and_grad(our_loss)(parameters)
        weft.assign(parameters, weft.tree_map(weft.subtract, parameters, gradients))
        return loss

    dtype, tolerance = [("float64", 1e-9), ("float32", 1e-3)][seed % 2]
    ours = [weft.asarray(x.detach(), dtype, real_device, copy=True) for x in theirs]
    actual = weft.jit(step, device=real_device, fuse=seed % 8 > 1)(ours).item()
    assert actual == pytest.approx(loss.item(), rel=tolerance, abs=tolerance * 100)
    for number, (updated, parameter, gradient) in enumerate(zip(ours, theirs, gradients, strict=True)):
        assert_close(updated, (parameter - gradient).detach(), tolerance, f"parameter {number}")
