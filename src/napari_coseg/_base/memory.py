"""Refusing work that cannot fit, before anything is allocated for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from napari_coseg._base.errors import TooLargeError

SMALLER_INPUT = "Crop the images, give a mask, pick a coarser level or work on the current slice."

_NEGLIGIBLE = 32 * 2**20
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller (version 2 has none): the limit's file, and the entry for what cannot be reclaimed.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def available_memory() -> int:
    """Bytes that this process can still take, within the limits of its job or container."""
    free = int(psutil.virtual_memory().available)
    return max(min([free, *_left_by_ulimit(), *_left_by_cgroups()]), 0)


def require_memory(needed: float, work: str, remedy: str = SMALLER_INPUT) -> None:
    """Raise `TooLargeError` unless `needed` bytes are free for `work` (a noun phrase)."""
    if needed > _NEGLIGIBLE and needed > (available := available_memory()):
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:.1f} GB of memory, "
            f"but {available / 1e9:.1f} GB is free. {remedy}"
        )


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _left_by_cgroups() -> Iterator[int]:
    """A scheduler such as SLURM sets its limit on a group some levels above the process's own."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, entry = _CGROUP_FILES[controller]
        path = PurePosixPath(own.lstrip("/"))
        for group in (_CGROUPS / controller / each for each in (path, *path.parents)):
            with suppress(OSError, ValueError):  # not visible from here, or "max"
                limit = int((group / limit_file).read_text())
                use = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield limit - int(use.get(entry, 0))
