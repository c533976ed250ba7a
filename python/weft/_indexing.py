"""Reading and replacing by position, and sorting. No op here changes its operand: see weft.assign.

A negative index wraps once. Out of range at run time, a read gives 0, a write is skipped, and the next wait raises.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ._arguments import Operand, expand_key, is_position, positions
from ._core import Error, build
from ._dtypes import DType, DTypeLike, code

if TYPE_CHECKING:
    from ._value import Value

__all__ = [
    "argsort",
    "one_hot",
    "replace_slice",
    "replace_slice_at",
    "scatter",
    "scatter_add",
    "scatter_add_along_axis",
    "scatter_along_axis",
    "slice_at",
    "sort",
    "take",
    "take_along_axis",
    "top_k",
]

_BEFORE_FIRST = -(2**63)


def _bounds(picked: range) -> tuple[int, int, int]:
    """A range as the bounds of a slice, in which -1 would mean the last position."""
    if len(picked) <= 1:
        return (picked[0], picked[0] + 1, 1) if picked else (0, 0, 1)
    return picked.start, picked.stop if picked.stop >= 0 else _BEFORE_FIRST, picked.step


def _picks(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, slice))


def _indices(item: Any) -> Value:
    indices = build.operand(item)
    if indices.dtype == DType.bool:
        raise Error("a mask would make the shape depend on the data: use weft.where(mask, x, 0)")
    if indices.dtype.is_float:
        raise Error(f"an index must be an integer, not {indices.dtype}")
    return indices


def _take_together(value: Value, picks: dict[int, Value], place: int) -> Value:
    """Reads along several axes at once, by indices that broadcast to one shape. That shape goes at `place`."""
    others = [axis for axis in range(value.ndim) if axis not in picks]
    lengths = [value.shape[axis] for axis in others]
    lengths.insert(place, total := math.prod(value.shape[axis] for axis in picks))
    joined = build.reshape(build.permute(value, [*others[:place], *picks, *others[place:]]), lengths)

    flat: Any = 0
    inside: Any = True
    for axis, indices in picks.items():
        length = value.shape[axis]
        inside = inside & (indices >= -length) & (indices < length)
        wide = indices.astype(DType.int64)
        flat = flat * length + build.where(wide < 0, wide + length, wide)
    return build.take(joined, build.where(inside, flat, total), place)


def index(x: Operand, key: Any) -> Value:
    """x[key]."""
    value = build.operand(x)
    picks: dict[int, Value] = {}
    axis = 0
    for item in expand_key(key, value.ndim):
        if item is None:
            value = build.unsqueeze(value, axis)
        elif isinstance(item, slice):
            value = build.slice(value, axis, *_bounds(positions(item, value.shape[axis])))
        elif is_position(item):
            value = build.select(value, axis, item)
            continue
        else:
            picks[axis] = _indices(item)
        axis += 1
    if not picks:
        return value

    # As in NumPy, the arrays' shape stays in their place, unless something stands between them or the integers.
    places = [place for place, item in enumerate(key if isinstance(key, tuple) else (key,)) if _picks(item)]
    first = min(picks)
    place = first if places[-1] - places[0] < len(places) else 0
    if len(picks) == 1 and (place == first or not picks[first].ndim):
        return build.take(value, picks[first], first)
    return _take_together(value, picks, place)


def replace_slice(x: Operand, key: Any, value: Operand, /) -> Value:
    """x with x[key] replaced by `value`. The key holds slices and integers, as `numpy.s_[1:3, 0]` makes it."""
    whole = build.operand(x)
    items = expand_key(key, whole.ndim)
    picked = [positions(item, length) for item, length in zip(items, whole.shape, strict=False)]
    kept = [len(part) for item, part in zip(items, picked, strict=True) if isinstance(item, slice)]
    piece = build.reshape(build.broadcast(value, kept), [len(part) for part in picked])
    starts, stops, steps = ([_bounds(part)[i] for part in picked] for i in range(3))
    return build.replace_slice(whole, starts, stops, steps, piece)


def slice_at(x: Operand, offset: Operand, /, length: int, axis: int = 0) -> Value:
    """`length` positions of an axis, from an offset that is known only at run time."""
    return build.slice_at(x, offset, length, axis)


def replace_slice_at(x: Operand, offset: Operand, value: Operand, /, axis: int = 0) -> Value:
    """x with as many positions of an axis as `value` has replaced by it, from a run-time offset."""
    return build.replace_slice_at(x, offset, value, axis)


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Value:
    """Reads along an axis, which the shape of the indices replaces. With no axis, x is flattened first."""
    return build.take(build.reshape(x, (-1,)), indices, 0) if axis is None else build.take(x, indices, axis)


def scatter(x: Operand, indices: Operand, updates: Operand, /, axis: int = 0) -> Value:
    """x with what `take` would read replaced by the updates. Among duplicate indices the last wins."""
    return build.scatter(x, indices, updates, axis)


def scatter_add(x: Operand, indices: Operand, updates: Operand, /, axis: int = 0) -> Value:
    """x with the updates added to what `take` would read, in an order that never varies."""
    return build.scatter_add(x, indices, updates, axis)


def take_along_axis(x: Operand, indices: Operand, /, axis: int = -1) -> Value:
    """Reads with an index for each element. The indices have the rank of x, and broadcast off the axis."""
    return build.take_along_axis(x, indices, axis)


def scatter_along_axis(x: Operand, indices: Operand, updates: Operand, /, axis: int = -1) -> Value:
    """x with what `take_along_axis` would read replaced by the updates."""
    return build.scatter_along_axis(x, indices, updates, axis)


def scatter_add_along_axis(x: Operand, indices: Operand, updates: Operand, /, axis: int = -1) -> Value:
    """x with the updates added to what `take_along_axis` would read."""
    return build.scatter_add_along_axis(x, indices, updates, axis)


def one_hot(indices: Operand, /, classes: int, dtype: DTypeLike = DType.float32) -> Value:
    """Adds a last axis that is 1 at the index and 0 elsewhere: all 0 for an index outside [0, classes)."""
    return build.one_hot(indices, classes, code(dtype))


def sort(x: Operand, /, axis: int = -1, *, descending: bool = False) -> Value:
    """Sorts along an axis, stably. NaN counts as the largest value."""
    return build.sort(x, axis, descending)


def argsort(x: Operand, /, axis: int = -1, *, descending: bool = False) -> Value:
    """The int64 positions that would sort an axis."""
    return build.argsort(x, axis, descending)


def top_k(x: Operand, /, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Value, Value]:
    """The k largest or smallest values along an axis, in order, and their int64 positions."""
    return build.top_k(x, k, axis, largest), build.arg_top_k(x, k, axis, largest)
