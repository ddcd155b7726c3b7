"""Nested tuples, lists, dicts and dataclasses of arrays: JAX's pytrees, without importing JAX."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from jirt.support.imports import has_imported_jax

T = TypeVar("T")

STATIC = {"static": True}  # the metadata of a field that JIT compiles in

_NODES: set[type] = set()
_PENDING: list[type] = []


def node(kind: type[T]) -> type[T]:
    """Mark a dataclass, or a class with ``tree_flatten`` and ``tree_unflatten``, as a container."""
    _NODES.add(kind)
    _PENDING.append(kind)
    if has_imported_jax():
        register_with_jax()
    return kind


def register_with_jax() -> None:
    from jax import tree_util

    while _PENDING:
        kind: Any = _PENDING.pop()
        if dataclasses.is_dataclass(kind):
            tree_util.register_dataclass(kind)  # type: ignore[type-var]
        else:
            tree_util.register_pytree_node_class(kind)


def map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` leaf by leaf. None is an empty tree."""
    kind = type(tree)
    if tree is None:
        return None
    if kind in _NODES and dataclasses.is_dataclass(kind):
        names = (x.name for x in dataclasses.fields(tree) if not x.metadata.get("static"))
        mapped = {k: map(function, *(getattr(x, k) for x in (tree, *others))) for k in names}
        return dataclasses.replace(tree, **mapped)
    if kind in _NODES:
        children, static = tree.tree_flatten()
        rest = (x.tree_flatten()[0] for x in others)
        return kind.tree_unflatten(static, map(function, children, *rest))
    if isinstance(tree, dict):
        return {k: map(function, x, *(other[k] for other in others)) for k, x in tree.items()}
    if isinstance(tree, tuple | list):
        parts = [map(function, *x) for x in zip(tree, *others, strict=True)]
        return kind(*parts) if hasattr(tree, "_fields") else kind(parts)
    return function(tree, *others)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map(found.append, tree)
    return found
