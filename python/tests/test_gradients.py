"""The gradient transforms, and the rules that they promise. test_against_torch.py checks each op's gradient."""

import numpy as np
import pytest

import weft
from support import assert_close, run, sample


def test_gradients_nest_like_their_argument(device):
    def loss(p, x, *, scale):
        return scale * (p["w"][0] * x + p["b"]).sum(), {"x": x}

    def function(p, x):
        return weft.value_and_grad(loss, has_aux=True)(p, x, scale=2), weft.grad(loss, (1, 0), True)(p, x, scale=1)[0]

    p = {"w": [np.array([1.0, 2])], "b": np.array(3.0), "unused": np.ones(1), "name": "p"}
    results = weft.tree_map(np.ndarray.tolist, run(function, p, np.array([5.0, 7]), device=device))
    assert results == (
        ((50, {"x": [5, 7]}), {"w": [[10, 14]], "b": 4, "unused": [0], "name": "p"}),
        ([1, 2], {"w": [[5, 7]], "b": 2, "unused": [0], "name": "p"}),
    )


def test_only_the_argument_is_differentiated_and_not_an_equal_value():
    assert run(lambda x: weft.grad(lambda y: y * x)(x), np.float64(3)) == 3
    assert run(weft.grad(lambda x: x * weft.grad(lambda y: x + y)(x)), np.float64(3)) == 1
    assert run(weft.grad(lambda x: x**3), 2.0) == 12


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (
            lambda x: weft.where((r := weft.sqrt((x**2).sum(1))) > 0.5, r, 1).sum(),
            [[3, 4], [0, 0]],
            [[0.6, 0.8], [0, 0]],
        ),
        (lambda x: (weft.take(x, [0, 0]) * np.array([0.2, 0.3])).sum(), [1], [0.5]),
        (lambda x: x.max() + weft.minimum(x, 1).sum(), [2, 1, 2], [0.5, 0.5, 0.5]),
        (lambda x: x.std() + weft.norm(x - 2), [2, 2], [0, 0]),
        (lambda x: x * weft.stop_gradient(x), 3, 3),
        (weft.grad(lambda x: (x * x - 1) ** 2), 1, 8),
    ],
)
def test_rules(device, function, x, expected):
    assert_close(run(weft.grad(function), np.array(x, np.float64), device=device), expected, 1e-15)


def test_vjp_of_several_results():
    def function(a, b):
        result, pull_back = weft.vjp(lambda a, b: {"product": a * b, "sum": a.sum()}, a, b)
        return result["sum"], pull_back({"sum": 10.0, "product": b})

    results = run(function, np.array([1.0, 2]), np.array([3.0, 4]))
    assert weft.tree_map(np.ndarray.tolist, results) == (3, ([19, 26], [3, 8]))


def test_a_custom_gradient(device):
    def straight_through(x, scale):
        return weft.custom_gradient(weft.round(x), [x, scale], lambda g: [g * scale, g.sum()]).sum()

    results = run(weft.value_and_grad(straight_through, (0, 1)), np.array([0.4, 1.6]), np.array(3.0), device=device)
    assert weft.tree_map(np.ndarray.tolist, results) == (2, ([3, 3], 2))


def test_an_exception_in_a_custom_gradient_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run(weft.grad(lambda x: weft.custom_gradient(x + 1, x, lambda g: 1 / 0)), np.float64(1))


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (weft.grad(lambda x: x), np.zeros(2), "one element|one-element"),
        (weft.grad(lambda x: (x * 1.0).sum()), np.zeros(2, np.int32), "float"),
        (weft.grad(lambda x: (x, x)), np.zeros(()), "has_aux"),
        (weft.grad(lambda x: x, 1), np.zeros(()), "argnums"),
    ],
)
def test_mistakes(function, x, message):
    with pytest.raises(weft.Error, match=message):
        run(function, x)


def test_a_training_step_is_one_plan(device):
    x, truth = sample((64, 3), "float32"), np.float32([1, -2, 0.5])
    parameters = {"w": weft.Tensor.zeros(3, device=device), "b": weft.Tensor.zeros((), device=device)}
    optimizer = weft.Adam(parameters)

    def step(parameters, x, y, rate):
        loss, gradients = weft.value_and_grad(lambda p: weft.mse_loss(x @ p["w"] + p["b"], y))(parameters)
        optimizer.update(parameters, weft.clip_by_global_norm(gradients, 1.0)[0], rate)
        return loss

    data = [weft.asarray(array, device=device) for array in (x, x @ truth + 3)]
    bound = weft.jit(step, device=device).bind(parameters, *data, 0.05)
    for _ in range(400):
        bound.run()
    assert (bound.outputs.item() < 1e-6, optimizer.state["step"].item()) == (True, 400)
    assert_close([*parameters["w"].tolist(), parameters["b"].item()], [*truth, 3], 1e-3)
