"""Elementwise ops. Most come from the library's table, documentation and all, and only get NumPy's name here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from ._arguments import Operand
from ._core import Error, build, elementwise_ops
from ._dtypes import DTypeLike, code

if TYPE_CHECKING:
    from ._value import Value

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "bitcast",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "fma",
    "fmod",
    "gelu",
    "greater",
    "greater_equal",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "pow",
    "power",
    "reciprocal",
    "relu",
    "remainder",
    "right_shift",
    "rint",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "trunc_divide",
    "where",
]

_Unary: TypeAlias = Callable[[Operand], "Value"]
_Binary: TypeAlias = Callable[[Operand, Operand], "Value"]
_Op = TypeVar("_Op", bound=Callable[..., object])

_TABLE = elementwise_ops()
_INDEX = {name: index for index, (name, _, _) in enumerate(_TABLE)}


def _described(op: _Op, name: str, index: int) -> _Op:
    op.__name__ = op.__qualname__ = name
    op.__doc__ = _TABLE[index][2]
    return op


def _unary(name: str, c_name: str | None = None) -> _Unary:
    index = _INDEX[c_name or name]

    def op(x: Operand, /) -> Value:
        return build.apply(index, (x,))

    return _described(op, name, index)


def _binary(name: str, c_name: str | None = None) -> _Binary:
    index = _INDEX[c_name or name]

    def op(a: Operand, b: Operand, /) -> Value:
        return build.apply(index, (a, b))

    return _described(op, name, index)


negative: _Unary = _unary("negative", "neg")
abs: _Unary = _unary("abs")
sign: _Unary = _unary("sign")
square: _Unary = _unary("square")
reciprocal: _Unary = _unary("reciprocal")
isnan: _Unary = _unary("isnan")
isinf: _Unary = _unary("isinf")
isfinite: _Unary = _unary("isfinite")
logical_not: _Unary = _unary("logical_not")
bitwise_invert: _Unary = _unary("bitwise_invert", "bitwise_not")
floor: _Unary = _unary("floor")
ceil: _Unary = _unary("ceil")
round: _Unary = _unary("round")
trunc: _Unary = _unary("trunc")
sqrt: _Unary = _unary("sqrt")
rsqrt: _Unary = _unary("rsqrt")
exp: _Unary = _unary("exp")
exp2: _Unary = _unary("exp2")
expm1: _Unary = _unary("expm1")
log: _Unary = _unary("log")
log2: _Unary = _unary("log2")
log1p: _Unary = _unary("log1p")
sin: _Unary = _unary("sin")
cos: _Unary = _unary("cos")
tan: _Unary = _unary("tan")
asin: _Unary = _unary("asin")
acos: _Unary = _unary("acos")
atan: _Unary = _unary("atan")
sinh: _Unary = _unary("sinh")
cosh: _Unary = _unary("cosh")
tanh: _Unary = _unary("tanh")
asinh: _Unary = _unary("asinh")
acosh: _Unary = _unary("acosh")
atanh: _Unary = _unary("atanh")
erf: _Unary = _unary("erf")
relu: _Unary = _unary("relu")
sigmoid: _Unary = _unary("sigmoid")
silu: _Unary = _unary("silu")
softplus: _Unary = _unary("softplus")

add: _Binary = _binary("add")
subtract: _Binary = _binary("subtract", "sub")
multiply: _Binary = _binary("multiply", "mul")
divide: _Binary = _binary("divide", "div")
floor_divide: _Binary = _binary("floor_divide", "floor_div")
remainder: _Binary = _binary("remainder", "mod")
trunc_divide: _Binary = _binary("trunc_divide", "trunc_div")
fmod: _Binary = _binary("fmod")
pow: _Binary = _binary("pow")
minimum: _Binary = _binary("minimum")
maximum: _Binary = _binary("maximum")
atan2: _Binary = _binary("atan2")
equal: _Binary = _binary("equal", "eq")
not_equal: _Binary = _binary("not_equal", "ne")
less: _Binary = _binary("less", "lt")
less_equal: _Binary = _binary("less_equal", "le")
greater: _Binary = _binary("greater", "gt")
greater_equal: _Binary = _binary("greater_equal", "ge")
logical_and: _Binary = _binary("logical_and")
logical_or: _Binary = _binary("logical_or")
logical_xor: _Binary = _binary("logical_xor")
bitwise_and: _Binary = _binary("bitwise_and")
bitwise_or: _Binary = _binary("bitwise_or")
bitwise_xor: _Binary = _binary("bitwise_xor")
bitwise_left_shift: _Binary = _binary("bitwise_left_shift", "shift_left")
bitwise_right_shift: _Binary = _binary("bitwise_right_shift", "shift_right")

# NumPy's other names for them.
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
bitwise_not = bitwise_invert
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
right_shift = bitwise_right_shift
rint = round
true_divide = divide


def fma(a: Operand, b: Operand, c: Operand, /) -> Value:
    """a * b + c, rounded once."""
    return build.apply(_INDEX["fma"], (a, b, c))


def clip(x: Operand, /, min: Operand = None, max: Operand = None) -> Value:
    """x, but no less than `min` and no more than `max`. Either may be left out."""
    if min is None:
        return build.operand(x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else build.apply(_INDEX["clip"], (x, min, max))


def gelu(x: Operand, /, approximate: bool | str = False) -> Value:
    """The exact GELU or, if `approximate` is True or 'tanh', the approximation that GPT-2 uses."""
    if approximate not in (False, "none", True, "tanh"):
        raise Error(f"gelu: approximate is False, True, 'none' or 'tanh', not {approximate!r}")
    return build.apply(_INDEX["gelu" if approximate in (False, "none") else "gelu_tanh"], (x,))


def where(condition: Operand, a: Operand, b: Operand, /) -> Value:
    """`a` where the condition is non-zero, and `b` elsewhere."""
    return build.where(condition, a, b)


def astype(x: Operand, dtype: DTypeLike, /) -> Value:
    """Converts. Floats round to nearest; a float to an integer truncates and saturates, with NaN as 0."""
    return build.cast(x, code(dtype))


def bitcast(x: Operand, dtype: DTypeLike, /) -> Value:
    """The same bits as another number type of the same size."""
    return build.bitcast(x, code(dtype))
