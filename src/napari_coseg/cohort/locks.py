"""Locks on a batch's folder. They are leases, since some network file systems have no flock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

from filelock import SoftFileLease, Timeout

from napari_coseg._base.atomic import require_writable
from napari_coseg._base.errors import InputError

LEASE_SECONDS = 10.0  # after which the lock of a process that died on another machine lapses


def running(folder: Path) -> AbstractContextManager[None]:
    """Held for the whole of a batch."""
    lease = SoftFileLease(folder / ".batch.lease", lease_duration=LEASE_SECONDS)
    return _held(lease, 1.5 * LEASE_SECONDS, f"Another batch is running in {folder}.")


def writing(folder: Path) -> AbstractContextManager[None]:
    """Held by batches and reviewers alike, from reading a case or a report to writing it."""
    require_writable(folder)
    lease = _write_lease(folder.resolve())
    return _held(lease, 30 * LEASE_SECONDS, f"Another program is still saving in {folder}.")


@cache  # so that a thread can take it again while it holds it
def _write_lease(folder: Path) -> SoftFileLease:
    return SoftFileLease(folder / ".write.lease", lease_duration=LEASE_SECONDS)


@contextmanager
def _held(lease: SoftFileLease, patience: float, refusal: str) -> Iterator[None]:
    try:
        held = lease.acquire(patience)
    except Timeout:
        raise InputError(f"{refusal} Wait for it, or choose another folder.") from None
    with held:
        yield
