"""Locks on a batch's folder. They are leases, since some network file systems have no flock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from napari_coseg._base.atomic import require_writable
from napari_coseg._base.errors import InputError

LEASE_SECONDS = 10.0  # after which the lock of a process that died on another machine lapses


@contextmanager
def running(folder: Path) -> Iterator[None]:
    """Held for the whole of a batch. Another is refused as soon as this one's heartbeat shows."""
    path, beats = folder / ".batch.lease", set()

    def is_alive() -> bool:
        with suppress(OSError):
            beats.add(path.stat().st_mtime_ns)
        return len(beats) > 1

    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 20)
    try:
        held = lease.acquire(2 * LEASE_SECONDS, cancel_check=is_alive)
    except Timeout:
        raise InputError(
            f"Another batch is running in {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        yield


def writing(folder: Path) -> SoftFileLease:
    """Held by batches and reviewers alike, from reading a case or a report to writing it."""
    require_writable(folder)
    path = folder.resolve() / ".write.lease"
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, is_singleton=True)  # so re-entrant
