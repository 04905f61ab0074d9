"""Live: running again whenever the slice, a setting or a stroke changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from napari.layers import Layer
from qtpy.QtWidgets import QCheckBox

from napari_coseg.gui.controls.forms import tip
from napari_coseg.gui.running.runner import Job, Runner, delay

_SETTLE_MS = 15


class LiveSwitch(QCheckBox):
    """Changes that come during a run lead to one more run, however many they are."""

    def __init__(self, runner: Runner, run: Callable[[], Job]) -> None:
        super().__init__("Live")
        self.setToolTip(tip("Preview the slice on the screen as you move sliders and paint."))
        self._runner, self._run, self._due = runner, run, False
        self._timer = delay(self, _SETTLE_MS, self._run_if_due)
        runner.ended.connect(self._timer.start)
        self.toggled.connect(self.poke)

    def follow(self, layers: Sequence[Layer]) -> None:
        for layer in layers:
            for name in ("data", "paint"):
                if name in layer.events:
                    layer.events[name].connect(self.poke)

    def poke(self, _: object = None) -> None:
        self._due = self.isChecked()
        if self._due and not self._timer.isActive():
            self._timer.start()

    def _run_if_due(self) -> None:
        if self._due and self.isChecked() and not self._runner.busy:
            self._due = False
            self._runner.do(self._run)
