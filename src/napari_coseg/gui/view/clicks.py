"""Telling a click on the canvas from the start of a drag."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from napari.utils.events import Event

_SLIP = 3  # pixels


def on_click(action: Callable[[Event], None]) -> Callable[[object, Event], Iterator[None]]:
    """A mouse callback that gives `action` the event of a press that does not become a drag."""

    def callback(_: object, event: Event) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - start).max() > _SLIP:
                return
            yield
        action(event)

    return callback
