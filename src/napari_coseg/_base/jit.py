"""The one way that kernels are compiled: without the GIL, cached on disk, one process at a time."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PATIENCE = 20  # seconds to wait for another process's compilation
_one_thread = threading.RLock()  # taken before any file's lock, so that threads cannot deadlock


def _without_counts() -> dict[str, Any]:
    """`_nrt` is private to numba. Without it, kernels are slower and as right."""
    options = attrgetter("targetdescr.options")(numba.njit(lambda: None))
    return {"forceinline": True} | ({"_nrt": False} if hasattr(options, "_nrt") else {})


_HOT = _without_counts()


def kernel(function: Callable[..., Any], **flags: Any) -> Any:
    """Compile `function` on first call. Serial on purpose: numba's thread pool is not reentrant."""
    compiled: Any = numba.njit(**_FLAGS, **flags)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled.enable_caching()
        load_or_compile = compiled.compile
        compiled.compile = lambda signature: _in_turn(compiled, load_or_compile, signature)
    return compiled


def hot_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, so arrays pass between helpers without reference counts."""
    return kernel(function, **_HOT)


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A hot kernel that only kernels may call. With no entry from Python it compiles sooner."""
    flags: dict[str, Any] = {**_FLAGS, **_HOT, "no_cpython_wrapper": True}
    return numba.njit(**flags)(function)


def _in_turn(compiled: Any, load_or_compile: Callable[[Any], Any], signature: Any) -> Any:
    """A process that needs what another is compiling waits, and then loads it."""
    function = compiled.py_func
    name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
    folder = Path(compiled.stats.cache_path)
    with _one_thread, ExitStack() as turn:
        with suppress(OSError, NotImplementedError):  # then both compile it
            turn.enter_context(FileLock(folder / f"{name}.lock", _PATIENCE))
        try:
            return load_or_compile(signature)
        except numba.NumbaError:
            raise
        except Exception:  # a full disk, or a file cut short: unpickling can raise nearly anything
            for file in folder.glob(f"{name}-*.nb[ic]"):
                with suppress(OSError):
                    file.unlink()
        with suppress(OSError):  # it was compiled, and runs without being stored
            load_or_compile(signature)
        return load_or_compile(signature)
