"""weft.onnx.Backend, which is apart so that only its users need the onnx package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from . import _core
from ._core import Error
from ._dtypes import DType
from ._jit import jit
from ._tensor import Tensor
from ._value import Value
from .onnx import Model, load

_Frozen = tuple[str, np.dtype[Any], tuple[int, ...], bytes]
"""An input that decides a shape, in a form that can be part of a plan's signature."""


def _to_numpy(tensor: Tensor) -> np.ndarray[Any, Any]:
    half = tensor.dtype == DType.bfloat16
    return np.asarray(tensor, onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16) if half else None)


class Prepared(base.BackendRep):
    """A model that keeps a plan for each set of input shapes that it meets."""

    def __init__(self, model: Model, device: str, **options: Any) -> None:
        def trace(inputs: dict[str, Value], frozen: tuple[_Frozen, ...]) -> list[Value]:
            fixed = {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in frozen}
            outputs = model(**inputs, **fixed)
            return [outputs[tensor.name] for tensor in model.outputs]

        self._model = model
        self._function = jit(trace, device=device, static="frozen", **options)
        self._results = base.namedtupledict("Outputs", [tensor.name for tensor in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes NumPy arrays in order or by name, or a single one, and gives the outputs as arrays."""
        declared = self._model.inputs
        if not isinstance(inputs, Mapping):
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) != len(declared):
                raise Error(f"the model has {len(declared)} inputs, not {len(inputs)}")
            inputs = {tensor.name: value for tensor, value in zip(declared, inputs, strict=True)}
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        fixed = {t.name: arrays.pop(t.name) for t in declared if t.decides_shape and t.name in arrays}
        frozen = tuple((name, array.dtype, array.shape, array.tobytes()) for name, array in fixed.items())
        results: tuple[Any, ...] = self._results(*map(_to_numpy, self._function(arrays, frozen)))
        return results


class Backend(base.Backend):
    """A device is "CPU", "CUDA", "CUDA:N", or any other of weft's names."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _core.describe(device.lower())
        except Error:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether weft has the model's operators and declared types. Attributes are checked once shapes are known."""
        try:
            load(model)
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Uses those keywords that are options of weft.jit. Test runners pass others of their own."""
        options = {name: kwargs[name] for name in kwargs.keys() & {"fuse", "replay", "fast_math", "threads"}}
        return Prepared(load(model), device.lower(), **options)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset that `opset_version` names or else the onnx package's newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph(
            [node], "node", [*map(untyped, inputs)], [*map(untyped, filter(None, node.output))]
        )
        opset = onnx.helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(inputs)
