"""ONNX models, as functions for weft.jit to trace.

    model = weft.onnx.load("model.onnx")
    run = weft.jit(model)
    logits = run(pixel_values=images)["logits"]

`Backend` implements the interface of onnx.backend. It alone needs the onnx package.
"""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._core import Error
from ._dtypes import BY_CODE, DType
from ._tensor import Tensor
from ._value import Value

if TYPE_CHECKING:
    from ._onnx_backend import Backend as Backend

_INPUT, _SHAPE_INPUT, _WEIGHT, _OUTPUT = range(4)


class Declaration(NamedTuple):
    """An input or an output as the file declares it. None is whatever it leaves out."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    """A symbolic length is its name."""
    decides_shape: bool
    """Whether the value is needed while tracing, as a constant or through weft.jit(static=...)."""


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _declare(name: bytes, role: int, dtype: int, dims: tuple[tuple[int, bytes], ...] | None) -> Declaration:
    shape = None if dims is None else tuple(length if length >= 0 else _text(symbol) or None for length, symbol in dims)
    return Declaration(_text(name), BY_CODE[dtype] if dtype >= 0 else None, shape, role == _SHAPE_INPUT)


class Model:
    """A model that `load` has read. Call it inside a traced function, or give it to weft.jit."""

    def __init__(self, handle: object) -> None:
        self._handle = handle
        rows = _core.onnx_tensors(handle)
        self.inputs = tuple(_declare(*row) for row in rows if row[1] in (_INPUT, _SHAPE_INPUT))
        self.outputs = tuple(_declare(*row) for row in rows if row[1] == _OUTPUT)
        self._weights = {_text(row[0]): index for index, row in enumerate(rows) if row[1] == _WEIGHT}

    def __repr__(self) -> str:
        inputs, outputs = ([tensor.name for tensor in side] for side in (self.inputs, self.outputs))
        return f"weft.onnx.Model(inputs={inputs}, outputs={outputs})"

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Value]:
        """The outputs by name. Inputs go in order or by name, and a weight's name replaces that weight."""
        if not _core.tracing():
            raise Error("a model runs only when it is traced: call weft.jit(model), and give the inputs to the result")
        names = [tensor.name for tensor in self.inputs]
        given = dict(zip(names, inputs, strict=False))
        if len(inputs) > len(names) or given.keys() & named.keys() or set(names) - {*given, *named}:
            raise Error(f"the model takes each of {names} once, but got {len(inputs)} in order and {list(named)}")
        nodes = {name.encode(errors="surrogateescape"): value for name, value in (given | named).items()}
        values = _core.onnx_import(self._handle, nodes)
        return {tensor.name: value for tensor, value in zip(self.outputs, values, strict=True)}

    def weights(self, device: str = "auto") -> dict[str, Tensor]:
        """Copies of the stored weights, to train and pass back by name. Otherwise they are constants."""
        return {name: _core.onnx_weight(self._handle, index, device) for name, index in self._weights.items()}


def load(source: str | os.PathLike[str] | bytes | Any) -> Model:
    """Reads a model from a path, from its bytes, or from an onnx.ModelProto. External data needs a path."""
    if isinstance(source, str | os.PathLike):
        return Model(_core.onnx_load(os.fsencode(source)))
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    return Model(_core.onnx_parse(bytes(memoryview(source))))


def __getattr__(name: str) -> Any:
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._onnx_backend import Backend

    return Backend
