"""Getting the compiled code ready while the user is still choosing scans."""

from __future__ import annotations

from napari_coseg.gui.child import call_in_child
from napari_coseg.model.progress import Progress


def prepare_kernels(progress: Progress) -> None:
    """Compile in a child, which shares no GIL and can be killed; then load its cache here."""
    call_in_child(_warm_up, progress)
    _warm_up(progress)


def _warm_up(progress: Progress) -> None:
    from napari_coseg.tasks.warmup import warm_up

    warm_up()
