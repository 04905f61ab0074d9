"""Live: running again whenever the slice, a setting or a stroke changes."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qtpy.QtWidgets import QCheckBox

from napari_coseg.coseg.session import Session
from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.inputs.sources import Source
from napari_coseg.gui.running.runner import Runner, delay
from napari_coseg.scan.scan import Scan

_SETTLE_MS = 15


class LiveSwitch(QCheckBox):
    """Changes that come during a run lead to one more run, however many they are."""

    def __init__(self, runner: Runner, run: Callable[[], None]) -> None:
        super().__init__("Live")
        self.setToolTip(tip("Work on the current slice, and follow the sliders and your strokes."))
        self._runner, self._run, self._due = runner, run, False
        self._timer = delay(self, _SETTLE_MS, self._run_if_due)
        runner.ended.connect(self._timer.start)
        self.toggled.connect(self.poke)

    def follow(self, layers: Sequence[Any]) -> None:
        for layer in layers:
            for name in ("data", "paint"):
                if name in layer.events:
                    layer.events[name].connect(self.poke)

    def poke(self, _: Any = None) -> None:
        self._due = self.isChecked()
        if self._due and not self._timer.isActive():
            self._timer.start()

    def _run_if_due(self) -> None:
        if self._due and self.isChecked() and not self._runner.busy:
            self._due = False
            self._runner.do(self._run)


class SessionCache:
    """The last `Session`, kept for as long as its images and masks have the same values."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Also after Cancel, since the stopped run may still be using its session."""
        self._key: Any = None
        self._session: Session | None = None

    def get(self, sources: Sequence[Source], arguments: dict[str, Any]) -> Session:
        key = [(id(source.image), source.crop) for source in sources], _digest(arguments)
        if self._session is None or key != self._key:
            self._key, self._session = key, Session(**arguments)
        return self._session


def _digest(thing: Any) -> Any:
    if isinstance(thing, Scan):
        return thing.name, thing.spacing, thing.unit, thing.channel_axis, _digest(thing.data)
    if isinstance(thing, dict | list | tuple):
        return [*map(_digest, thing.values() if isinstance(thing, dict) else thing)]
    if thing is None:
        return None
    return thing.shape, zlib.crc32(np.ascontiguousarray(thing).data)
