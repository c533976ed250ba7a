"""Workloads at awkward sizes, with norms and gates spelt by hand. They show whether the planner's rules are general.

Each is as `bench.workloads` describes.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .workloads import dense, linear, normal, training, uniform

Arrays = dict[str, Any]
Step = tuple[list[Any], Arrays]
Case = tuple[Callable[[Any, Arrays, Arrays], Step], Arrays, Arrays]
Build = Callable[[np.random.Generator], Case]

WORKLOADS: dict[str, tuple[str, Build]] = {}


def workload(group: str) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        WORKLOADS[build.__name__] = (group, build)
        return build

    return register


def weight(rng: np.random.Generator, fan_out: int, fan_in: int, dtype: str = "float32") -> Any:
    """Held as [out, in]."""
    return normal(rng, (fan_out, fan_in), dtype, fan_in**-0.5)


def rms_normed(xp: Any, x: Any, gain: Any) -> Any:
    wide = xp.astype(x, xp.float32)
    return xp.astype(wide / xp.sqrt(xp.mean(wide * wide, axis=-1, keepdims=True) + 1e-6), x.dtype) * gain


@workload("loop")
def gru_tracker(rng: np.random.Generator) -> Case:
    steps, batch, senses, width = 12, 5, 37, 200

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        h, driven = p["h"], i["x"] @ p["in"].T + p["bias"]
        for t in range(steps):
            a, b = driven[t], h @ p["back"].T
            reset = xp.sigmoid(a[:, :width] + b[:, :width])
            keep = xp.sigmoid(a[:, width : 2 * width] + b[:, width : 2 * width])
            h = keep * h + (1 - keep) * xp.tanh(a[:, 2 * width :] + reset * b[:, 2 * width :])
        return [h @ p["out"].T], {"h": h}

    p = {"in": weight(rng, 3 * width, senses), "back": weight(rng, 3 * width, width), "out": weight(rng, 7, width)}
    p |= {"bias": normal(rng, (3 * width,), scale=0.1), "h": normal(rng, (batch, width), scale=0.1)}
    return step, p, {"x": normal(rng, (steps, batch, senses))}


@workload("loop")
def ppo_update(rng: np.random.Generator) -> Case:
    batch, senses, width, actions = 300, 27, 96, 8
    p = {"spread": normal(rng, (actions,), scale=0.1)}
    for net, results in (("actor", actions), ("critic", 1)):
        p |= dense(rng, f"{net}0", senses, width) | dense(rng, f"{net}1", width, width)
        p |= dense(rng, f"{net}2", width, results)

    def loss(xp: Any, p: Arrays, i: Arrays) -> Any:
        def network(net: str) -> Any:
            return linear(p, f"{net}2", xp.tanh(linear(p, f"{net}1", xp.tanh(linear(p, f"{net}0", i["obs"])))))

        z = (i["action"] - network("actor")) * xp.exp(-p["spread"])
        ratio = xp.exp(0.1 * (xp.sum(-0.5 * z * z - p["spread"], axis=1) - i["old"]))
        centred = i["advantage"] - xp.mean(i["advantage"])
        advantage = centred / xp.sqrt(xp.mean(centred * centred) + 1e-8)
        gain = xp.minimum(ratio * advantage, xp.clip(ratio, 0.8, 1.2) * advantage)
        return 0.5 * xp.mean((network("critic")[:, 0] - i["reward"]) ** 2) - xp.mean(gain)

    inputs = {k: normal(rng, (batch,)) for k in ("advantage", "reward")} | {"old": uniform(rng, (batch,), -7, -3)}
    return training(loss, p, inputs | {"obs": normal(rng, (batch, senses)), "action": normal(rng, (batch, actions))})


@workload("loop")
def arm_planner(rng: np.random.Generator) -> Case:
    """Samples poses of a seven-joint arm, and averages them by how near each puts the hand to a goal."""
    samples, joints = 1500, 7

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        angles = p["pose"] + i["noise"]
        frame = None
        for j in range(joints):
            angle = xp.reshape(angles[:, j], (samples, 1, 1))
            link = p["fixed"][j] + xp.cos(angle) * p["by_cos"][j] + xp.sin(angle) * p["by_sin"][j]
            frame = link if frame is None else frame @ link
        cost = xp.sum((frame[:, :3, 3] - i["goal"]) ** 2, axis=1) + 0.1 * xp.sum(i["noise"] ** 2, axis=1)
        shares = xp.softmax(-cost)
        return [xp.min(cost, axis=0)], {"pose": xp.sum(shares[:, None] * angles, axis=0)}

    p = {k: normal(rng, (joints, 4, 4), scale=0.35) for k in ("fixed", "by_cos", "by_sin")}
    p["pose"] = normal(rng, (joints,))
    return step, p, {"noise": normal(rng, (samples, joints), scale=0.3), "goal": normal(rng, (3,))}


@workload("loop")
def llama_decode(rng: np.random.Generator) -> Case:
    layers, batch, width, heads, hidden, context = 4, 3, 576, 9, 1536, 150
    depth = width // heads
    p = {}
    for n in range(layers):
        p |= {f"{n}.{k}": weight(rng, width, width, "float16") for k in ("q", "k", "v", "o")}
        p |= {f"{n}.{k}": weight(rng, hidden, width, "float16") for k in ("gate", "up")}
        p |= {f"{n}.{k}": uniform(rng, (width,), 0.9, 1.1, "float16") for k in ("first", "second")}
        p |= {f"{n}.{k}": normal(rng, (batch, heads, context, depth), "float16") for k in ("keys", "values")}
        p[f"{n}.down"] = weight(rng, width, hidden, "float16")

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        def rotated(x: Any) -> Any:
            return x * i["cos"] + xp.concat([-x[..., depth // 2 :], x[..., : depth // 2]], axis=-1) * i["sin"]

        x, new = i["x"], {}
        seen = xp.reshape(xp.arange(context) <= i["pos"], (1, 1, 1, context))
        for n in range(layers):
            y = rms_normed(xp, x, p[f"{n}.first"])
            q, k, v = (xp.reshape(y @ p[f"{n}.{name}"].T, (batch, heads, 1, depth)) for name in "qkv")
            new[f"{n}.keys"] = xp.scatter(p[f"{n}.keys"], i["pos"], rotated(k), axis=2)
            new[f"{n}.values"] = xp.scatter(p[f"{n}.values"], i["pos"], v, axis=2)
            mixed = xp.attention(rotated(q), new[f"{n}.keys"], new[f"{n}.values"], mask=seen)
            x = x + xp.reshape(mixed, (batch, width)) @ p[f"{n}.o"].T
            y = rms_normed(xp, x, p[f"{n}.second"])
            gate = y @ p[f"{n}.gate"].T
            x = x + (gate * xp.sigmoid(gate) * (y @ p[f"{n}.up"].T)) @ p[f"{n}.down"].T
        return [x], new

    inputs = {k: uniform(rng, (depth,), -1, 1, "float16") for k in ("cos", "sin")}
    return step, p, inputs | {"x": normal(rng, (batch, width), "float16"), "pos": (np.array([101]), "int64")}


@workload("loop")
def n_body(rng: np.random.Generator) -> Case:
    bodies = 700

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        place, speed = p["place"], p["speed"]
        for _ in range(4):
            apart = place[None, :, :] - place[:, None, :]
            squared = xp.sum(apart * apart, axis=2) + 0.1
            speed = speed + 1e-3 * xp.sum(apart * (i["mass"] / (squared * xp.sqrt(squared)))[:, :, None], axis=1)
            place = place + 1e-3 * speed
        return [xp.sum(i["mass"][:, None] * speed * speed)], {"place": place, "speed": speed}

    return step, {k: normal(rng, (bodies, 3)) for k in ("place", "speed")}, {"mass": uniform(rng, (bodies,), 0.5, 2)}


@workload("loop")
def reaction_diffusion(rng: np.random.Generator) -> Case:
    shape = (190, 301)

    def step(xp: Any, p: Arrays, _: Arrays) -> Step:
        def curvature(x: Any) -> Any:
            e = xp.pad(x, ((1, 1), (1, 1)))
            return e[:-2, 1:-1] + e[2:, 1:-1] + e[1:-1, :-2] + e[1:-1, 2:] - 4 * x

        u, v = p["u"], p["v"]
        for _turn in range(10):
            eaten = u * v * v
            u, v = u + 0.16 * curvature(u) - eaten + 0.035 * (1 - u), v + 0.08 * curvature(v) + eaten - 0.1 * v
        return [xp.mean(v)], {"u": u, "v": v}

    return step, {"u": uniform(rng, shape, 0.5, 1), "v": uniform(rng, shape, 0, 0.3)}, {}


@workload("loop")
def atari_actor(rng: np.random.Generator) -> Case:
    batch, layers = 6, ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1))
    p = {"hidden": weight(rng, 512, 3136), "values": weight(rng, 18, 512)}
    for n, (fan_in, fan_out, size, _) in enumerate(layers):
        p[f"{n}.w"] = normal(rng, (fan_out, fan_in, size, size), scale=math.sqrt(2 / fan_in) / size)
        p[f"{n}.b"] = normal(rng, (fan_out, 1, 1), scale=0.02)

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        x = xp.astype(i["frames"], p["hidden"].dtype) / 255
        for n, (*_, stride) in enumerate(layers):
            x = xp.relu(xp.conv2d(x, p[f"{n}.w"], stride=stride, padding=0) + p[f"{n}.b"])
        values = xp.relu(xp.reshape(x, (batch, -1)) @ p["hidden"].T) @ p["values"].T
        return [values, xp.argmax(values, axis=1)], {}

    return step, p, {"frames": (rng.integers(0, 256, (batch, 4, 84, 84)), "uint8")}


@workload("loop")
def keyword_spotter(rng: np.random.Generator) -> Case:
    """From 16-bit sound to a log-mel spectrogram, and on to a class."""
    frames, hop, bins, bands = 49, 160, 161, 40

    def step(xp: Any, p: Arrays, i: Arrays) -> Step:
        sound = xp.astype(i["sound"], p["mel"].dtype) / 32768
        hops = xp.reshape(sound[1:] - 0.97 * sound[:-1], (frames + 1, hop))
        windows = xp.concat([hops[:-1], hops[1:]], axis=1) * p["window"]
        mel = xp.log(((windows @ p["cos"]) ** 2 + (windows @ p["sin"]) ** 2) @ p["mel"] + 1e-6)
        centred = mel - xp.mean(mel, axis=0)
        features = centred / xp.sqrt(xp.mean(centred * centred, axis=0) + 1e-5)
        return [xp.softmax(linear(p, "1", xp.relu(linear(p, "0", xp.reshape(features, (1, -1))))))], {}

    p = {k: uniform(rng, (2 * hop, bins), -1, 1) for k in ("cos", "sin")}
    p |= {"mel": uniform(rng, (bins, bands), -0.001, 1), "window": uniform(rng, (2 * hop,), 0, 1)}
    p |= dense(rng, "0", frames * bands, 144) | dense(rng, "1", 144, 12)
    return step, p, {"sound": (rng.integers(-9000, 9000, ((frames + 1) * hop + 1,)), "int16")}


@workload("stream")
def residual_rms(rng: np.random.Generator) -> Case:
    shape = (20000, 3000)

    def step(xp: Any, _: Arrays, i: Arrays) -> Step:
        x = i["x"] + i["change"]
        return [x, rms_normed(xp, x, i["gain"])], {}

    inputs = {k: normal(rng, shape, "bfloat16") for k in ("x", "change")}
    return step, {}, inputs | {"gain": uniform(rng, shape[1:], 0.9, 1.1, "bfloat16")}


@workload("stream")
def images_to_planes(rng: np.random.Generator) -> Case:
    def step(xp: Any, _: Arrays, i: Arrays) -> Step:
        x = (xp.astype(i["images"], i["mean"].dtype) / 255 - i["mean"]) / i["spread"]
        return [xp.reshape(xp.permute_dims(x, (0, 3, 1, 2)), (-1,))], {}

    inputs = {k: uniform(rng, (3,), 0.2, 0.5, "float16") for k in ("mean", "spread")}
    return step, {}, inputs | {"images": (rng.integers(0, 256, (500, 224, 224, 3), dtype=np.uint8), "uint8")}


@workload("stream")
def nearest_centre(rng: np.random.Generator) -> Case:
    def step(xp: Any, _: Arrays, i: Arrays) -> Step:
        return [xp.min(xp.sum((i["points"][:, None, :] - i["centres"]) ** 2, axis=2), axis=1)], {}

    return step, {}, {"points": normal(rng, (6_000_000, 3)), "centres": normal(rng, (20, 3))}


@workload("stream")
def standardize_columns(rng: np.random.Generator) -> Case:
    def step(xp: Any, _: Arrays, i: Arrays) -> Step:
        centred = i["x"] - xp.mean(i["x"], axis=0)
        return [centred / xp.sqrt(xp.mean(centred * centred, axis=0))], {}

    return step, {}, {"x": normal(rng, (2_000_003, 23))}
