"""Turns one call of a Python function into a graph."""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

from . import _core
from ._core import Error, build
from ._dtypes import BY_CODE, DType
from ._host import copy_data
from ._tensor import Tensor
from ._tree import dotted, is_data
from ._value import Value

Layout: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...] | None]
"""The code of an input's type, its shape, and its strides, which a Python number lacks."""


class Trace(_core.Graph):
    """A graph whose inputs are the call's arrays and numbers in order, and then the tensors that were captured."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.captured: list[Tensor] = []
        self._inputs_of: dict[int, tuple[Tensor, Value]] = {}  # by the id of the tensor, which this keeps unique
        self._names: set[str] = set()

    def run(
        self, function: Callable[..., Any], names: list[str], args: Any, kwargs: Any, layouts: dict[int, Layout]
    ) -> Any:
        """Gives the function's result with Ellipsis for each output. `layouts` is by position among the leaves."""
        positions = itertools.count()

        def stand_in(name: str, argument: Any) -> Any:
            inputs = len(self._names)

            def declare(leaf: Any, path: tuple[Any, ...]) -> Any:
                layout = layouts.get(next(positions))
                return leaf if layout is None else self._input(dotted((name, *path)), layout)

            traced = _core.map_tree(declare, argument)
            return traced if len(self._names) > inputs else argument  # a static one keeps its own class

        def body() -> Any:
            positional = list(map(stand_in, names, args))
            named = {name: stand_in(name, argument) for name, argument in kwargs.items()}
            return _core.map_tree(self._output, function(*positional, **named))

        try:
            return self.record(body)
        finally:
            self._inputs_of.clear()  # its values refer to this graph

    def lift(self, data: Any) -> Value:
        """The extension calls this for an operand that is neither a traced value nor a Python number."""
        if isinstance(data, Tensor):
            return self._capture(data)
        if isinstance(data, list | tuple) and any(isinstance(item, Value) for item in data):
            raise Error("a list of traced values is not an operand: join them with weft.stack or weft.concat")
        tensor = _core.borrow(data, "reference")
        if tensor is None:
            tensor = copy_data(data)
        contents = bytearray(tensor.nbytes)
        tensor._read_into(contents)
        return build.constant(tensor._dtype, tensor.shape, contents)

    def _capture(self, tensor: Tensor) -> Value:
        if id(tensor) not in self._inputs_of:
            shared = _core.borrow(tensor, self.device)
            if shared is None or shared.device != self.device:
                raise Error(
                    f"the function runs on {self.device}, but uses a tensor on {tensor.device}: "
                    f"move that with weft.asarray(tensor, device={self.device!r})"
                )
            self._inputs_of[id(tensor)] = tensor, self._input("captured", (shared._dtype, shared.shape, shared.strides))
            self.captured.append(shared)
        return self._inputs_of[id(tensor)][1]

    def _unique(self, name: str) -> str:
        name = unique = repr(name)[1:-1] or "_"  # with no NUL and no lone surrogate
        suffixes = itertools.count(len(self._names))
        while unique in self._names:
            unique = f"{name}_{next(suffixes)}"
        self._names.add(unique)
        return unique

    def _input(self, name: str, layout: Layout) -> Value:
        dtype, shape, strides = layout
        if strides is None and BY_CODE[dtype] != DType.bool:
            return build.input_scalar(self._unique(name), dtype)
        return build.input_strided(self._unique(name), dtype, shape, strides)

    def _output(self, leaf: Any, path: tuple[Any, ...]) -> Any:
        if not is_data(leaf):
            return leaf
        build.output(self._unique(dotted(("out", *path))), leaf)
        return ...
