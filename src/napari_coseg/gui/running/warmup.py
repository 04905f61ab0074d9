"""Getting the compiled code ready while the user is still choosing scans."""

from __future__ import annotations

from napari_coseg._base.progress import Progress
from napari_coseg._base.workers import call_in_child


def prepare_kernels(progress: Progress) -> None:
    """Compile in children, which share no GIL and can be killed; then load their cache here."""
    from napari_coseg.cut.warmup import compiling_ahead

    with compiling_ahead():
        call_in_child(_warm_up, progress)
    _warm_up(progress)


def _warm_up(progress: Progress) -> None:
    from napari_coseg.tools.warmup import warm_up

    warm_up()
