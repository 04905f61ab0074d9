"""Refusing work that cannot fit, before anything is allocated for it."""

from pathlib import Path

import psutil

from napari_coseg._base.errors import TooLargeError

SMALLER_INPUT = "Crop the images, give a mask, pick a coarser level or work on the current slice."

_NEGLIGIBLE = 32 * 2**20
_CGROUP = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    available = int(psutil.virtual_memory().available)
    try:
        limit = int((_CGROUP / "memory.max").read_text())
    except (OSError, ValueError):  # no control group, or "max"
        return available
    return min(available, limit - int(psutil.Process().memory_info().rss))


def require_memory(needed: float, work: str, remedy: str = SMALLER_INPUT) -> None:
    """Raise `TooLargeError` unless `needed` bytes are free for `work` (a noun phrase)."""
    if needed > _NEGLIGIBLE and needed > (available := available_memory()):
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:.1f} GB of memory, "
            f"but {available / 1e9:.1f} GB is free. {remedy}"
        )
