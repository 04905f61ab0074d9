"""The longest stall of napari's event loop during a run, and how soon Cancel takes effect.

Needs a display; on a server, start it with `xvfb-run`. Stalls are the gaps between the ticks of a
2 ms timer on the main thread, from pressing Run until the last layer is drawn.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import DATA, print_table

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
        self.widget.open(PAIR)
        self.watch(lambda: None, lambda: self.widget.status.text() == "Ready")

    def watch(self, action, done):
        """Seconds from `action` until `done`, and the longest gap in wall and main-thread time."""
        from qtpy.QtCore import QEventLoop, Qt, QTimer

        loop, timer, ticks = QEventLoop(), QTimer(), []

        def tick():
            ticks.append((time.perf_counter(), time.thread_time()))
            if len(ticks) == 1:
                action()
            elif done():
                loop.quit()

        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(tick)
        timer.start(2)
        loop.exec()
        timer.stop()
        return ticks[-1][0] - ticks[0][0], *np.diff(ticks, axis=0).max(axis=0)

    def idle(self):
        return not self.widget.runner.busy

    def stopped(self):
        """The widget stops waiting after 200 ms, so the worker's thread is what counts."""
        from qtpy.QtCore import QThreadPool

        return self.idle() and not QThreadPool.globalInstance().activeThreadCount()

    def pause(self, seconds):
        end = time.perf_counter() + seconds
        self.watch(lambda: None, lambda: time.perf_counter() > end or self.idle())

    def run(self):
        return self.watch(self.widget.run, self.idle)

    def slowest_cancel(self, moments):
        latencies = []
        for moment in moments:
            self.widget.run()
            self.pause(moment)
            if not self.idle():
                latencies.append(self.watch(self.widget.cancel, self.stopped)[0])
        return max(latencies)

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
        self.watch(lambda: self.widget.live.setChecked(True), self._new_result())
        dims = self.viewer.dims
        steps = [
            self.watch(
                lambda: dims.set_current_step(0, dims.current_step[0] + 1), self._new_result()
            )
            for _ in range(5)
        ]
        self.widget.live.setChecked(False)
        self.widget.extent.value = False
        return np.median(steps, axis=0)

    def _new_result(self):
        before = self.widget.result
        return lambda: self.widget.result is not before and self.idle()


def measure():
    window = Window()
    rows = [("First run, adding six layers", *window.run(), None)]
    seconds, *stalls = window.run()
    rows.append(("Run again", seconds, *stalls, None))
    solving = seconds * np.linspace(0.05, 0.6, 8)
    rows[-1] = (*rows[-1][:-1], window.slowest_cancel(solving))
    rows.append(("Live, one slice on", *window.live_slice(), None))
    window.widget.options.controls["engine"].value = "pymaxflow"
    seconds, *stalls = window.run()
    cancel = window.slowest_cancel(seconds * np.array([0.1, 0.4, 0.6]))
    rows.append(("PyMaxflow, in a child process", seconds, *stalls, cancel))
    window.widget.side_by_side.click()
    window.watch(lambda: None, window.idle)
    rows.append(("Baseline: one `viewer.add_labels`", *window.plain_layer(), None))
    window.viewer.close()
    return rows


def main():
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        print("\nThe window benchmark needs a display: xvfb-run python -m benchmarks window")
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = pool.submit(measure).result()
    print_table(
        "The window during a run (targets: stall 100 ms, Cancel 300 ms)",
        ["Work", "Seconds", "Longest stall, ms", "Main thread's CPU in it, ms", "Cancel, ms"],
        (
            [name, float(seconds), *("" if t is None else round(1000 * t) for t in times)]
            for name, seconds, *times in rows
        ),
    )
