"""Nested dicts, lists and tuples. Their other members are leaves."""

from collections.abc import Callable, Iterable
from typing import Any

from ._core import Error, map_tree

__all__ = ["tree_leaves", "tree_map"]


def is_data(leaf: object) -> bool:
    """None, strings and dtypes pass through a trace as they are."""
    return leaf is not None and not isinstance(leaf, str)


def by_path(tree: Any) -> dict[tuple[Any, ...], Any]:
    leaves: dict[tuple[Any, ...], Any] = {}
    map_tree(lambda leaf, path: leaves.setdefault(path, leaf) if is_data(leaf) else None, tree)
    return leaves


def dotted(path: Iterable[Any]) -> str:
    return ".".join(map(str, path))


def matching_leaves(tree: Any, model: Any) -> list[Any]:
    """The leaves of `tree`, in the order of those at the same places in `model`."""
    leaves, places = by_path(tree), by_path(model)
    if odd := leaves.keys() ^ places.keys():
        raise Error(f"the nested structures differ: only one has a leaf at {sorted(map(dotted, odd))}")
    return [leaves[path] for path in places]


def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any:
    remaining = iter(leaves)
    return map_tree(lambda leaf, _: next(remaining) if is_data(leaf) else leaf, tree)


def tree_leaves(tree: Any) -> list[Any]:
    """The arrays and numbers in nested dicts, lists and tuples."""
    return list(by_path(tree).values())


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A copy of `tree` with each leaf replaced by `function` of it and of the leaves at its place in `others`."""
    return with_leaves(tree, map(function, tree_leaves(tree), *(matching_leaves(other, tree) for other in others)))
