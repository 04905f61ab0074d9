"""Getting the compiled code ready while the user is still choosing scans."""

from __future__ import annotations

import threading
from typing import Any

from napari_coseg._base.progress import Progress
from napari_coseg.gui.running.child import call_in_child

_compiling = threading.Lock()


def prepare_kernels(progress: Progress) -> None:
    """Compile in a child, which shares no GIL and can be killed; then load its cache here."""
    with _compiling:
        call_in_child(_warm_up, progress)
    _warm_up(progress)


def needs_child(options: Any) -> bool:
    """Whether a run in this process would stall the window: by its library, or by compiling."""
    return options.holds_gil or _compiling.locked()


def _warm_up(progress: Progress) -> None:
    from napari_coseg.tools.warmup import warm_up

    warm_up()
