"""The longest stall of napari's event loop during a run, and how soon Cancel takes effect.

Needs a display; on a server, start it with `xvfb-run`. Stalls are the gaps between the ticks of a
2 ms timer on the main thread, from pressing Run until the last layer is drawn.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import DATA, print_table
from napari_coseg import Case
from napari_coseg.results.folder import MASKS

PAIR = DATA / "brats2018/TCIA01_201/flair.nii.gz", DATA / "ms_mni/patient07/flair.nii.gz"


class Window:
    """A napari window with the brain pair and the widget, ready for Run."""

    def __init__(self):
        import napari

        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 768)
        self.widget = self.viewer.window.add_plugin_dock_widget(
            "napari-coseg", "Cosegment two scans"
        )[1]
        self.widget.workspace.autosaver.timer.setInterval(10**8)  # it has a row of its own
        self.widget.open(PAIR)
        self.watch(lambda: None, lambda: self.widget.status.text() == "Ready")
        self.pause(1, always=True)

    def watch(self, action, done):
        """From `action` until `done`: seconds, CPU seconds, and the longest gap by both clocks."""
        from qtpy.QtCore import QEventLoop, Qt, QTimer

        loop, timer, ticks = QEventLoop(), QTimer(), []

        def tick():
            ticks.append((time.perf_counter(), time.thread_time(), time.process_time()))
            if len(ticks) == 1:
                action()
            elif done():
                loop.quit()

        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(tick)
        timer.start(2)
        loop.exec()
        timer.stop()
        seconds, _, cpu = np.subtract(ticks[-1], ticks[0])
        return seconds, cpu, *np.diff(ticks, axis=0).max(axis=0)[:2]

    def idle(self):
        return not self.widget.runner.busy

    def measured(self):
        return self.widget.workspace.shown.numbered.is_measured and not self.widget.background.busy

    def stopped(self):
        """The widget stops waiting after 200 ms, so the worker's thread is what counts."""
        from qtpy.QtCore import QThreadPool

        return self.idle() and not QThreadPool.globalInstance().activeThreadCount()

    def pause(self, seconds, always=False):
        end = time.perf_counter() + seconds
        self.watch(lambda: None, lambda: time.perf_counter() > end or (self.idle() and not always))

    def run(self):
        return self.watch(self.widget.run, self.idle)

    def stroke(self):
        """Run again after one more stroke, in the tumour."""
        strokes, found = self.widget.inputs[0].seeds.value, self.widget.result.findings[0]
        rows = []
        for index in np.argwhere(found)[:: found.sum() // 4][1:4]:
            strokes.paint(index, 1)
            rows.append(self.run())
            self.watch(lambda: None, self.measured)
        strokes.mode = "pan_zoom"
        return np.median(rows, axis=0)

    def slowest_cancel(self, moments):
        latencies, image = [], self.widget.inputs[0].image.value
        for moment in moments:
            image.data[0, 0, 0] += 1  # so that nothing is remembered of it
            self.widget.run()
            self.pause(moment)
            if not self.idle():
                latencies.append(self.watch(self.widget.cancel, self.stopped)[0])
        return max(latencies, default=None)

    def many_regions(self):
        """A field of 5,041 cells, 1,988 pixels across, as the result on the screen."""
        from napari_coseg import add_result, cosegment

        cells = np.tile(np.hypot(*np.indices((28, 28)) - 14) < 7, (71, 71))
        field = np.random.default_rng(0).normal(100 + 80 * cells, 5).astype(np.uint8)
        small, nothing = cosegment(field[:64, :64], field[:64, 70:134]), np.zeros_like(cells)
        masks = zip(("masks", *MASKS), (~nothing, ~cells, cells, nothing))
        pairs = {kind: (mask, nothing) for kind, mask in masks}
        add_result(self.viewer, replace(small, case=Case.read(field), score=None, **pairs))
        self.widget.tabs.setCurrentWidget(self.widget.tab)

    def reject(self):
        """From the click until the layers and their table are counted anew."""
        shown, buttons = self.widget.workspace.shown, self.widget.tab.buttons
        self.watch(buttons["▼"].click, self.idle)
        self.pause(0.3, always=True)
        before = shown.numbered
        return self.watch(buttons["Reject"].click, lambda: shown.numbered is not before)

    def autosave(self):
        workspace = self.widget.workspace
        saved = workspace.shown.document.saved
        return self.watch(workspace.autosaver.timer.timeout.emit, lambda: saved.unsaved)

    def plain_layer(self):
        """The baseline: napari adding one labels layer of this size, as any plugin's result."""
        data, layers = self.widget.result.residual[0], self.viewer.layers
        count = len(layers)
        row = self.watch(
            lambda: self.viewer.add_labels(data, units="mm"), lambda: len(layers) > count
        )
        layers.pop()
        return row

    def live_slice(self):
        self.watch(lambda: self.widget.live.setChecked(True), self._new_preview())
        dims = self.viewer.dims
        steps = [
            self.watch(
                lambda: dims.set_current_step(0, dims.current_step[0] + 1), self._new_preview()
            )
            for _ in range(5)
        ]
        self.widget.live.setChecked(False)
        return np.median(steps, axis=0)

    def _new_preview(self):
        before = self.widget.preview
        return lambda: self.widget.preview is not before and self.idle()


def measure(scratch):
    from napari_coseg.gui import unsaved

    unsaved.unsaved_folder = lambda: Path(scratch)  # not the user's own
    window = Window()
    seconds, *stalls = window.run()
    rows = [("First run, adding the layers", seconds, *stalls, None)]
    pick_up = window.widget.brushes.buttons["Normal"].click
    rows.append(("Picking up the first brush", *window.watch(pick_up, window.idle), None))
    rows.append(("Run after another stroke", *window.stroke(), None))
    rows.append(("Keeping unsaved work", *window.autosave(), None))
    rows[0] = (*rows[0][:-1], window.slowest_cancel(seconds * np.linspace(0.05, 0.4, 6)))
    rows.append(("Live, one slice on", *window.live_slice(), None))
    window.widget.options.controls["engine"].value = "pymaxflow"
    seconds, *stalls = window.run()
    cancel = window.slowest_cancel(seconds * np.array([0.1, 0.4, 0.6]))
    rows.append(("PyMaxflow, in a child process", seconds, *stalls, cancel))
    window.widget.workspace.compare.hide()
    rows.append(("Baseline: one `viewer.add_labels`", *window.plain_layer(), None))
    window.viewer.layers.clear()
    window.many_regions()
    rejections = np.median([window.reject() for _ in range(3)], axis=0)
    rows.insert(-1, ("Rejecting one of 5,041 regions", *rejections, None))
    window.viewer.close()
    return rows


def main():
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        print("\nThe window benchmark needs a display: xvfb-run python -m benchmarks window")
        return
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawn) as pool:
        rows = pool.submit(measure, scratch).result()
    print_table(
        "The window during a run",
        [
            "Work",
            "Seconds",
            "CPU s",
            "Longest stall, ms",
            "Main thread's CPU in it, ms",
            "Cancel, ms",
        ],
        (
            [
                name,
                float(seconds),
                float(cpu),
                *("" if t is None else round(1000 * t) for t in times),
            ]
            for name, seconds, cpu, *times in rows
        ),
    )
