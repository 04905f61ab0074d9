"""The last few results of slow work, kept from one run to the next."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the `size` values that were last asked for."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            value = self._values.pop(key, None)
        if value is None:
            value = compute()
        with self._lock:
            self._values[key] = value
            for old in list(self._values)[: -self._size]:
                del self._values[old]
        return value


def content_key(*arrays: np.ndarray) -> Hashable:
    """Equal for equal arrays only."""
    return tuple((a.shape, hashlib.sha256(np.ascontiguousarray(a).data).digest()) for a in arrays)
