"""Telling a click on the canvas from the start of a drag."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SLIP = 3  # pixels


def on_click(action: Callable[[Any], Any]) -> Callable[[Any, Any], Iterator[None]]:
    """A mouse callback that gives `action` the event of a press that does not become a drag."""

    def callback(_: Any, event: Any) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - start).max() > _SLIP:
                return
            yield
        action(event)

    return callback
