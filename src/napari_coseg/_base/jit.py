"""The one way that kernels are compiled: without the GIL, cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _ForgivingCache(FunctionCache):
    """A file cut short by a crash or a full disk would otherwise break every later run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # the kernel is compiled, and runs without being stored
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], **flags: Any) -> Any:
    """Compile `function` on first call. Serial on purpose: numba's thread pool is not reentrant."""
    compiled: Any = numba.njit(**{"nogil": True, "error_model": "numpy", **flags})(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = _ForgivingCache(function)
    return compiled


def hot_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, so arrays pass between helpers without reference counts."""
    return kernel(function, _nrt=False, forceinline=True)
