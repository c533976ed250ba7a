"""What the node tests leave out: whole files, the Python interface, patterns, and settings that exporters use."""

import itertools
import re

import numpy as np
import pytest

import weft
from onnx_support import check_against_runtime, normal, parse

pytestmark = pytest.mark.peers

f32 = np.float32


def linear():
    return parse("(float[n,3] x) => (float[n,2] y) { p = MatMul(x, w) y = Add(p, b) }", w=normal(3, 2), b=normal(2))


def ops_in(explanation):
    return set(re.findall(r"\w+", " ".join(re.findall(r"ops: (.*)", str(explanation)))))


# Files and the interface.


def test_a_model_declares_its_tensors_and_runs_at_any_size(device):
    model = weft.onnx.load(linear())
    assert model.inputs == (("x", weft.float32, ("n", 3), False),)
    assert model.outputs == (("y", weft.float32, ("n", 2), False),)
    run = weft.jit(model, device=device)
    for rows in (0, 1, 5):
        x = normal(rows, 3)
        np.testing.assert_allclose(run(x)["y"], x @ normal(3, 2) + normal(2), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": normal(2, 4)}, 'axis 1 of "x" must have length 3, not 4'),
        ({"x": np.zeros((2, 3))}, '"x" must be f32, not f64'),
        ({"x": normal(2, 3), "v": normal(2)}, 'no input or weight called "v"'),
        ({"x": normal(2, 3), "b": normal(3)}, 'axis 0 of "b" must have length 2'),
        ({}, r"takes each of \['x'\] once"),
    ],
)
def test_wrong_inputs_are_named(arguments, message):
    with pytest.raises(weft.Error, match=message):
        weft.jit(weft.onnx.load(linear()), device="reference")(**arguments)


def test_weights_can_be_trained(device):
    model, x = weft.onnx.load(linear()), normal(4, 3)
    gradient = weft.jit(weft.grad(lambda weights, x: weft.sum(model(x, **weights)["y"])), device=device)
    gradients = gradient(model.weights(device), x)
    np.testing.assert_allclose(gradients["w"], np.stack([x.sum(0)] * 2, 1), atol=1e-6)
    np.testing.assert_array_equal(gradients["b"], [4, 4])


def test_an_input_that_decides_a_shape_is_static():
    model = weft.onnx.load(parse("(float[6] x, int64[2] s) => (float[a,b] y) { t = Abs(s) y = Reshape(x, t) }"))
    assert [tensor.decides_shape for tensor in model.inputs] == [False, True]
    assert weft.jit(model, device="reference", static="s")(x=normal(6), s=(-3, 2))["y"].shape == (3, 2)
    with pytest.raises(weft.Error, match='Reshape "y": "t" decides a shape'):
        weft.jit(model, device="reference")(normal(6), np.array([3, 2]))


def test_every_unsupported_operator_is_listed_once():
    model = parse("(float[2] x) => (float[2] y) { a = NonZero(x) b = Det(a) c = NonZero(b) y = my.ops.Relu(c) }")
    with pytest.raises(weft.Error, match=r"unsupported operators: NonZero, Det, my\.ops\.Relu$"):
        weft.onnx.load(model)
    assert not weft.onnx.Backend.is_compatible(model)


def test_an_unknown_attribute_is_not_ignored():
    model = weft.onnx.load(parse("(float[2] x) => (float[2] y) { y = Relu<slope = 2>(x) }"))
    with pytest.raises(weft.Error, match='Relu "y": the attribute slope is unsupported'):
        weft.jit(model, device="reference")(normal(2))


def test_nodes_may_be_out_of_order_but_not_in_a_ring():
    check_against_runtime(parse("(float[2] x) => (float[2] y) { y = Neg(a) a = Exp(x) }"), "reference", x=normal(2))
    with pytest.raises(weft.Error, match="depends on itself"):
        weft.onnx.load(parse("(float[2] x) => (float[2] y) { y = Neg(a) a = Add(x, y) }"))


def test_external_data(tmp_path):
    onnx = pytest.importorskip("onnx")
    path = tmp_path / "model" / "linear.onnx"
    path.parent.mkdir()
    onnx.save(linear(), path, save_as_external_data=True, location="weights", size_threshold=0)
    check_against_runtime(path, "reference", x=normal(2, 3))
    with pytest.raises(weft.Error, match="load the model from its path"):
        weft.onnx.load(path.read_bytes())

    weights = path.with_name("weights")
    (tmp_path / "weights").write_bytes(weights.read_bytes())
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(weft.Error, match="cut short"):
        weft.onnx.load(path)
    model = onnx.load(path, load_external_data=False)
    for location in ("../weights", str(tmp_path / "weights")):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(weft.Error, match="outside the model's folder"):
            weft.onnx.load(path)


def test_the_backend_runs_models_and_nodes():
    onnx, backend, x = pytest.importorskip("onnx"), weft.onnx.Backend, normal(2, 3)
    assert issubclass(backend, onnx.backend.base.Backend)
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    np.testing.assert_allclose(backend.run_model(linear(), {"x": x})["y"], x @ normal(3, 2) + normal(2), atol=1e-6)
    (y,) = backend.run_node(onnx.helper.make_node("Reshape", ["x", "s"], ["y"]), [x, np.array([3, -1])], "reference")
    np.testing.assert_array_equal(y, x.reshape(3, 2))


# Patterns.

GELU = "a = Div(x, root) e = Erf(a) g = Add(one, e)"
TANH_GELU = "c = Pow(x, three) d = Mul(c, k) s = Add(x, d) u = Mul(slope, s) t = Tanh(u) g = Add(t, one)"


@pytest.mark.parametrize("ending", ["p = Mul(x, g) y = Mul(p, half)", "p = Mul(half, x) y = Mul(p, g)"])
@pytest.mark.parametrize(
    ("gate", "root", "op"), [(GELU, 2**0.5, "gelu"), (TANH_GELU, 1, "gelu_tanh"), (GELU, 1.414, "erf")]
)
def test_gelu_is_recognised_but_not_a_near_miss(gate, root, op, ending):
    numbers = {"root": root, "one": 1, "half": 0.5, "three": 3, "k": 0.044715, "slope": (2 / np.pi) ** 0.5}
    model = parse(f"(float[99] x) => (float[99] y) {{ {gate} {ending} }}", **{k: f32(v) for k, v in numbers.items()})
    assert op in ops_in(check_against_runtime(model, "cpu", x=normal(99)))


@pytest.mark.parametrize(("axes", "recognised"), [("-1", True), ("1, 2", True), ("1", False)])
def test_layer_norm_is_recognised(axes, recognised):
    body = f"""m = ReduceMean<axes = [{axes}]>(x) d = Sub(x, m) s = Pow(d, two) v = ReduceMean<axes = [{axes}]>(s)
               w = Add(v, eps) r = Sqrt(w) y = Div(d, r)"""
    model = parse(f"(float[2,5,8] x) => (float[2,5,8] y) {{ {body} }}", two=f32(2), eps=f32(1e-3))
    assert ("layer_norm" in ops_in(check_against_runtime(model, "cpu", x=normal(2, 5, 8)))) == recognised


SCORES = {
    "divided": ("r = MatMul(q, kt) t = Div(r, c) s = Add(t, bias)", True),
    "scaled before": ("a = Mul(q, c) b = Mul(c, kt) r = MatMul(a, b) s = Add(bias, r)", True),
    "scaled after the bias": ("r = MatMul(q, kt) t = Add(r, bias) s = Mul(t, c)", True),
    "hidden": ("r = MatMul(q, kt) t = Add(r, bias) s = Where(seen, t, least)", True),
    "hidden, then biased": ("r = MatMul(q, kt) n = Not(seen) t = Where(n, least, r) s = Add(t, bias)", True),
    "causal": ("r = MatMul(q, kt) s = Add(r, future)", True),
    "filled with little": ("r = MatMul(q, kt) s = Where(seen, r, c)", False),
}


@pytest.mark.parametrize("form", SCORES)
def test_attention_is_recognised(form, real_device):
    scores, recognised = SCORES[form]
    tensors = "float[2,3,6,8] q, float[2,3,8,6] kt, float[2,3,6,4] v, float[2,1,1,6] bias, bool[6,6] seen"
    least = np.finfo(f32).min
    model = parse(
        f"({tensors}) => (float[2,3,6,4] y) {{ {scores} p = Softmax(s) y = MatMul(p, v) }}",
        c=f32(0.6),
        least=least,
        future=np.triu(np.full((6, 6), least), 1),
    )
    seen = normal(6, 6) > 0
    seen[2] = False  # which gives every key the same weight
    inputs = {"q": normal(2, 3, 6, 8), "kt": normal(2, 3, 8, 6), "v": normal(2, 3, 6, 4), "bias": normal(2, 1, 1, 6)}
    assert ("attention" in ops_in(check_against_runtime(model, real_device, **inputs, seen=seen))) == recognised


def test_a_softmax_over_queries_is_no_attention():
    model = parse("(float[4,4] x) => (float[4,4] y) { s = MatMul(x, x) p = Softmax<axis = 0>(s) y = MatMul(p, x) }")
    check_against_runtime(model, "reference", x=normal(4, 4))


@pytest.mark.parametrize("bias", ["", ", b"])
def test_a_batch_norm_folds_into_its_convolution(bias):
    body = f"c = Conv<pads = [1,1,1,1], group = 2>(x, w{bias}) y = BatchNormalization(c, g, h, m, v)"
    vectors = {name: normal(6, seed=seed) for seed, name in enumerate("bghm")}
    model = parse(
        f"(float[1,4,5,5] x) => (float[1,6,5,5] y) {{ {body} }}",
        w=normal(6, 2, 3, 3),
        v=normal(6) ** 2 + f32(1),
        **vectors,
    )
    assert "batch_norm" not in ops_in(check_against_runtime(model, "cpu", x=normal(1, 4, 5, 5)))


def test_projections_of_one_tensor_are_one_product():
    body = """a = MatMul(x, u) c = Add(b, a) q = Reshape(c, heads) d = MatMul(x, w) k = Reshape(d, heads)
              y = Concat<axis = 1>(q, k)"""
    stored = {"u": normal(8, 8), "w": normal(8, 4), "b": normal(8), "heads": np.array([5, -1, 2])}
    model = parse(f"(float[5,8] x) => (float[5,6,2] y) {{ {body} }}", **stored)
    explanation = check_against_runtime(model, "cpu", x=normal(5, 8))
    assert len(re.findall(r"^  matmul", str(explanation), re.MULTILINE)) == 1


@pytest.mark.parametrize(("size", "pads"), [((6, 6), "1,1,1,1"), ((5, 4), "0,0,0,0"), ((1, 3), "2,0,1,2")])
def test_a_wide_convolution_is_tiled(size, pads, device):
    model = one_node("Conv", f"pads = [{pads}]", "x, w, b", w=normal(72, 64, 3, 3) / 24, b=normal(72))
    explanation = check_against_runtime(model, device, x=normal(2, 64, *size))
    assert device == "reference" or "where" in ops_in(explanation)  # which gives the transforms their signs


def image_model():
    body = """a = Conv<pads = [1,1,1,1]>(x, w) b = PRelu(a, slopes) c = Add(b, x) d = Mul(c, row)
              e = Conv<group = 3, strides = [1,2], pads = [1,0,0,1]>(d, apart, bias)
              f = MaxPool<kernel_shape = [2,1]>(e)
              g = AveragePool<kernel_shape = [2,2], pads = [1,1,0,0]>(f) h = Concat<axis = 1>(g, f)
              i = Conv(h, mix) j = GlobalAveragePool(i) y = Sub(i, j)"""
    stored = {"w": normal(3, 3, 3, 3) / 5, "slopes": normal(3, 1, 1), "row": normal(6), "bias": normal(3)}
    stored |= {"apart": normal(3, 1, 3, 2), "mix": normal(2, 6, 2, 1)}
    return parse(f"(float[2,3,7,6] x) => (float[2,2,4,3] y) {{ {body} }}", **stored)


def test_images_change_layout_unseen(device):
    check_against_runtime(image_model(), device, 1e-4, x=normal(2, 3, 7, 6))


def test_repacked_weights_give_the_same_gradients():
    model, x = weft.onnx.load(image_model()), normal(2, 3, 7, 6)
    gradient = weft.jit(weft.grad(lambda x, weights: weft.sum(model(x, **weights)["y"] ** 2)), device="reference")
    np.testing.assert_allclose(gradient(x, {}), gradient(x, model.weights("reference")), rtol=1e-4, atol=1e-3)


# Settings, against ONNX Runtime.


def one_node(op, attributes, operands, opset=19, outputs="y", **stored):
    """A model whose input x, and whose outputs, have no declared shape."""
    model = parse(
        f"(float[] x) => (float[] y) {{ {outputs} = {op}<{attributes}>({operands}) }}".replace("<>", ""),
        opset,
        **stored,
    )
    model.graph.ClearField("output")
    for name in outputs.split(", "):
        model.graph.output.add(name=name)
    return model


def test_pools():
    for op, ceil, pads, stride in itertools.product(
        ("MaxPool", "AveragePool"), (0, 1), ("0,0,0,0", "1,1,1,1"), (1, 2, 3)
    ):
        for extra in ("dilations = [2,1]", "count_include_pad = 1") if op == "AveragePool" else ("dilations = [2,1]",):
            settings = f"kernel_shape = [2,3], strides = [{stride},2], pads = [{pads}], ceil_mode = {ceil}, {extra}"
            model = one_node(op, settings, "x", outputs="y, at" if op == "MaxPool" else "y")
            check_against_runtime(model, "reference", x=normal(2, 3, 7, 8))


def test_convolutions(device):
    x = normal(2, 4, 7, 6)
    for settings in ('auto_pad = "SAME_LOWER", strides = [2,3]', "pads = [0,2,1,0], dilations = [2,1], group = 2"):
        weights = {"Conv": normal(4, 2 if "group" in settings else 4, 2, 3), "ConvTranspose": normal(4, 2, 2, 3)}
        for op, weight in weights.items():
            check_against_runtime(one_node(op, settings, "x, w", w=weight), device, x=x)
    for shape in ((4, 1, 3, 3), (8, 1, 3, 3), (6, 4, 1, 1)):
        settings = f"group = {4 // shape[1]}, strides = [2,1], pads = [1,0,0,1]"
        check_against_runtime(one_node("Conv", settings, "x, w, b", w=normal(*shape), b=normal(shape[0])), device, x=x)
    check_against_runtime(one_node("Conv", "", "x, w", w=normal(3, 2, 2, 2, 2)), device, x=normal(1, 2, 3, 4, 5))


def test_resizes():
    modes, mappings = (
        ("nearest", "linear", "cubic"),
        ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"),
    )
    for mode, mapping, sizes in itertools.product(modes, mappings, ((10, 14), (3, 9), (8, 2))):
        settings = f'mode = "{mode}", coordinate_transformation_mode = "{mapping}", nearest_mode = "floor"'
        model = one_node("Resize", settings, "x, , , s", s=np.array([1, 2, *sizes]))
        check_against_runtime(model, "reference", x=normal(1, 2, 5, 7))


@pytest.mark.parametrize(
    ("op", "gates", "extra"),
    [("RNN", 1, "clip = 0.5"), ("GRU", 3, "linear_before_reset = 1"), ("LSTM", 4, "input_forget = 0")],
)
def test_recurrent_layers_of_both_directions_and_several_lengths(op, gates, extra):
    stored = {
        "w": normal(2, gates * 4, 3),
        "r": normal(2, gates * 4, 4),
        "b": normal(2, gates * 8),
        "h": normal(2, 2, 4),
    }
    settings = f'hidden_size = 4, direction = "bidirectional", {extra}'
    model = one_node(op, settings, "x, w, r, b, n, h", outputs="y, last", n=np.int32([5, 2]), **stored)
    check_against_runtime(model, "reference", x=normal(5, 2, 3))
