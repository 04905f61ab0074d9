"""The one cache of slow work, keyed on all of the content of the arrays that it depends on."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from xxhash import xxh3_128_digest

T = TypeVar("T")


class Cache:
    """Keeps, for each stage of some work, the `size` values that were last asked for."""

    def __init__(self, size: int = 1) -> None:
        self._size = size
        self._stages: dict[str, dict[Hashable, Any]] = {}
        self._lock = threading.Lock()

    def get(self, stage: str, depends_on: object, compute: Callable[[], T]) -> T:
        """`compute()`, or the value stored for the same `content_key(depends_on)`."""
        key = content_key(depends_on)
        with self._lock:
            values = self._stages.setdefault(stage, {})
            if key in values:
                values[key] = values.pop(key)
                return values[key]
        value = compute()
        with self._lock:
            values[key] = value
            for old in list(values)[: -self._size]:
                del values[old]
        return value


def as_stored(array: np.ndarray) -> tuple[Any, ...]:
    """All of a large array, for a key. Copying a transposed one takes ten times as long as this."""
    forwards = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)]
    return array.shape, array.strides, forwards.ravel("K")


def content_key(given: Any) -> Hashable:
    """`given`, with a digest in place of each array, also inside tuples and lists."""
    if isinstance(given, tuple | list):
        return tuple(map(content_key, given))
    if isinstance(given, np.ndarray):
        return given.shape, given.dtype.str, xxh3_128_digest(np.ascontiguousarray(given).data)
    return given
