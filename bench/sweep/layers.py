"""The sweep's products and layers of neural networks."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import matmul

import torch
import torch.nn.functional as F

import weft

from .arrays import along
from .cases import FLOATS, Draw, Op, Problem

Pose = Callable[[Draw], Problem]
Length = int | tuple[int, int]  # a pair is a CPU's and a GPU's


def lengths(d: Draw, *wanted: Length) -> list[int]:
    return [d.length(*length) if isinstance(length, tuple) else length for length in wanted]


def product(*sizes: Length) -> Pose:
    def pose(d: Draw) -> Problem:
        *batch, m, k, n = lengths(d, *sizes)
        a = d.values(*batch, m, k, low=-1, high=1)
        b = d.values(*batch, n, k).mT if d.pick(False, True, note="b transposed") else d.values(*batch, k, n)
        return Problem([a, b], matmul, matmul)

    return pose


def einsum(d: Draw) -> Problem:
    b, s, h, e = lengths(d, (2, 16), (256, 512), (8, 16), (64, 64))
    equation = "bqhe,bkhe->bhqk"
    operands = [d.values(b, s, h, e), d.values(b, s, h, e)]
    return Problem(operands, partial(weft.einsum, equation), partial(torch.einsum, equation))


def attention(
    batch: Length, heads: Length, queries: Length | None, keys: Length, masked: bool = False, depth: int = 0
) -> Pose:
    """With no count of queries, there is one for each key. With no depth, one is drawn."""

    def pose(d: Draw) -> Problem:
        (b, h, k), columns = lengths(d, batch, heads, keys), depth or d.pick(64, 128, 32)
        q = lengths(d, queries)[0] if queries else k
        causal = not queries and not masked and d.pick(True, False, note="causal")
        operands = [d.values(b, h, count, columns, low=-1, high=1) for count in (q, k, k)]
        if masked:
            operands.append(d.values(b, 1, q, k, dtype=torch.bool))
            operands[-1][..., 0] = True
        theirs = partial(F.scaled_dot_product_attention, is_causal=causal)
        return Problem(operands, partial(weft.attention, causal=causal), theirs)

    return pose


def convolution(
    name: str, inputs: Length, outputs: Length, side: Length, window: int, stride: int = 1, depthwise: bool = False
) -> Pose:
    def pose(d: Draw) -> Problem:
        n, c, o, s = lengths(d, (4, 32), inputs, outputs, side)
        axes, o = int(name[-2]), c if depthwise else o
        channels = (c, o) if "transpose" in name else (o, 1 if depthwise else c)
        operands = [d.values(n, c, *[s] * axes), d.values(*channels, *[window] * axes, low=-0.1, high=0.1), d.values(o)]
        settings = {"stride": stride, "padding": (window - 1) // 2, "groups": c if depthwise else 1}
        return Problem(operands, partial(getattr(weft, name), **settings), partial(getattr(F, name), **settings))

    return pose


def image(ours: Callable, theirs: Callable, per_channel: int = 0) -> Pose:
    def pose(d: Draw) -> Problem:
        n, groups, side = lengths(d, (8, 64), (16, 32), (56, 56))
        vectors = range(per_channel)
        return Problem(
            [d.values(n, 4 * groups, side, side), *(d.values(4 * groups, low=1) for _ in vectors)], ours, theirs
        )

    return pose


def pool(name: str, *settings: int) -> Pose:
    return image(lambda x: getattr(weft, name)(x, *settings), lambda x: getattr(F, name)(x, *settings))


def resize(ours: str, theirs: str) -> Pose:
    return image(
        lambda x: weft.resize(x, [2 * side for side in x.shape[2:]], ours),
        lambda x: F.interpolate(x, scale_factor=2, mode=theirs),
    )


def row_norm(name: str, vectors: int) -> Pose:
    def pose(d: Draw) -> Problem:
        rows, columns = d.matrix()
        operands = [d.values(rows, columns), *(d.values(columns) for _ in range(vectors))]
        ours = partial(getattr(weft, name), eps=1e-5)
        return Problem(operands, ours, lambda x, *rest: getattr(F, name)(x, [columns], *rest, eps=1e-5))

    return pose


def cross_entropy(d: Draw) -> Problem:
    rows, classes = d.matrix()
    return Problem([d.values(rows, classes), d.indices(classes, rows)], weft.cross_entropy, F.cross_entropy)


def paired_loss(name: str) -> Pose:
    def pose(d: Draw) -> Problem:
        shape = d.matrix()
        return Problem([d.values(*shape), d.values(*shape, low=0, high=1)], getattr(weft, name), getattr(F, name))

    return pose


def batch_norm(library: Callable) -> Callable:
    return lambda x, weight, bias: library(x, None, None, weight, bias, training=True)


def group_norm(library: Callable) -> Callable:
    return lambda x, weight, bias: library(x, x.shape[1] // 4, weight, bias)


POSES: dict[str, dict[str, Pose]] = {
    "matmul": {
        "square": product((768, 4096), (768, 4096), (768, 4096)),
        "medium": product((128, 512), (256, 512), (256, 512)),
        "tall": product((32768, 1 << 19), (64, 64), (32, 32)),
        "deep": product((48, 48), (32768, 1 << 18), (48, 48)),
        "few_rows": product((16, 16), (2048, 4096), (2048, 8192)),
        "vector_matrix": product(1, (2048, 4096), (2048, 8192)),
        "matrix_vector": product((2048, 8192), (2048, 4096), 1),
        "batched": product((32, 256), (128, 256), (64, 64), (128, 256)),
        "batched_small": product((8192, 65536), (8, 8), (8, 8), (8, 8)),
        "einsum": einsum,
    },
    "attention": {
        "short": attention((4, 32), (8, 12), None, (128, 256)),
        "long": attention(1, (2, 8), None, (2048, 4096)),
        "deep": attention((1, 2), (4, 16), None, (1024, 2048), depth=128),
        "masked": attention((2, 8), (4, 12), None, (256, 512), masked=True),
        "decode": attention((2, 8), (8, 16), 1, (2048, 4096)),
    },
    "convolution": {
        "3x3": convolution("conv2d", (64, 128), (64, 128), (28, 28), 3),
        "3x3_stride_2": convolution("conv2d", (64, 64), (128, 128), (28, 56), 3, 2),
        "3x3_deep": convolution("conv2d", (256, 512), (256, 512), (7, 7), 3),
        "1x1": convolution("conv2d", (256, 256), (64, 64), (28, 56), 1),
        "stem": convolution("conv2d", 3, (64, 64), (112, 224), 7, 2),
        "depthwise": convolution("conv2d", (96, 96), 0, (56, 56), 3, depthwise=True),
        "signal": convolution("conv1d", (64, 128), (64, 128), (1024, 2048), 5),
        "transposed": convolution("conv_transpose2d", (64, 128), (32, 64), (28, 28), 4, 2),
    },
    "image": {
        "max_pool": pool("max_pool2d", 2),
        "max_pool_overlapping": pool("max_pool2d", 3, 2, 1),
        "avg_pool": pool("avg_pool2d", 3, 2, 1),
        "nearest": resize("nearest", "nearest"),
        "bilinear": resize("linear", "bilinear"),
        "batch_norm": image(batch_norm(weft.batch_norm), batch_norm(F.batch_norm), 2),
        "group_norm": image(group_norm(weft.group_norm), group_norm(F.group_norm), 2),
    },
    "norm": {
        "softmax": along(weft.softmax, torch.softmax, (1,)),
        "softmax_columns": along(weft.softmax, torch.softmax, (0,)),
        "log_softmax": along(weft.log_softmax, torch.log_softmax, (1, 0, None)),
        "layer_norm": row_norm("layer_norm", 2),
        "rms_norm": row_norm("rms_norm", 1),
    },
    "loss": {
        "cross_entropy": cross_entropy,
        "binary_cross_entropy": paired_loss("binary_cross_entropy_with_logits"),
        "mse": paired_loss("mse_loss"),
    },
}


def ops() -> Iterator[Op]:
    for family, poses in POSES.items():
        for name, pose in poses.items():
            yield Op(family, name, pose, FLOATS, ("float64",) if name.startswith("max_pool") else FLOATS)
