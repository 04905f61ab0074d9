"""The one way that kernels are compiled: without the GIL, cached on disk."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], **flags: Any) -> Any:
    """Compile `function` on first call. Serial on purpose: numba's thread pool is not reentrant."""
    flags = {"nogil": True, "error_model": "numpy", **flags}
    try:
        return numba.njit(cache=True, **flags)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.njit(**flags)(function)


def hot_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, so arrays pass between helpers without reference counts."""
    return kernel(function, _nrt=False, forceinline=True)
