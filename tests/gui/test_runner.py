"""Workers, child processes, Cancel, kept sessions, Live and warm-up."""

import gc
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from gui_tools import add_phantoms, choose, layer_of, run, settle, turn, until
from qtpy.QtWidgets import QWidget

from napari_coseg import InputError, Session, cosegment
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.running.runner import Awaited, Runner
from napari_coseg.gui.widget import CosegWidget


@pytest.fixture
def endless(monkeypatch):
    """Makes Run go on until it is cancelled, and tells when it has begun and stopped."""
    begun, stopped = threading.Event(), threading.Event()

    def work(*arguments):
        progress = arguments[-1]
        assert threading.current_thread() is not threading.main_thread()
        begun.set()
        try:
            while True:
                progress.report(0.5, "Half way")
                time.sleep(0.005)
        finally:
            stopped.set()

    monkeypatch.setattr(Session, "run", work)
    return begun.is_set, stopped.is_set


@pytest.fixture
def runner(qtbot):
    parent = QWidget()
    qtbot.addWidget(parent)
    yield Runner(parent)


def test_a_script_that_ends_during_a_job_stops_it_and_exits_cleanly():
    script = """
import threading, time
from napari.qt.threading import thread_worker
from qtpy.QtWidgets import QApplication
from napari_coseg.gui.running.runner import Runner

def work(progress):
    begun.set()
    while not progress.cancelled:
        time.sleep(0.01)
    time.sleep(0.2)
    print("stopped", flush=True)

def job():
    yield work

@thread_worker
def anothers_endless_work():
    while True:
        yield time.sleep(0.01)

begun, application = threading.Event(), QApplication(["test", "-platform", "offscreen"])
Runner(application).do(job)
while not begun.wait(0.01):
    application.processEvents()
anothers_endless_work().start()
for _ in range(10):
    application.processEvents()
    time.sleep(0.01)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout.strip()) == (0, b"stopped")


def test_jobs_take_turns_and_a_failure_ends_only_its_own(runner):
    done, failures = [], []
    runner.failed.connect(failures.append)

    def refuse(_):
        raise InputError("no")

    def job():
        done.append((yield lambda _: "a"))
        try:
            yield refuse
        except InputError:
            done.append("b")
        yield refuse
        done.append("dropped")

    runner.do(job)
    runner.do(done.append, "c")
    runner.now(done.append, "at once")
    until(lambda: not runner.busy)
    assert (done, failures) == (["at once", "a", "b", "c"], ["no"])


def test_cancel_awaits_a_save(runner):
    release, done = threading.Event(), []

    def job():
        done.append((yield Awaited(lambda progress: release.wait(60) and progress.cancelled)))

    runner.do(job)
    runner.cancel()
    turn(300)
    assert runner.busy
    release.set()
    until(lambda: not runner.busy)
    assert done == [True]


def test_a_runner_that_is_collected_stops_its_work(qtbot):
    begun, stopped = threading.Event(), threading.Event()

    def work(progress):
        begun.set()
        while not progress.cancelled:
            time.sleep(0.005)
        stopped.set()

    parent = QWidget()
    parent.circle = parent, Runner(parent)
    parent.circle[1].do(lambda: (yield work))
    until(begun.is_set)
    del parent
    gc.collect()
    until(stopped.is_set)


def test_progress_shows_and_cancel_stops_the_work(widget, viewer, endless):
    add_phantoms(viewer)
    widget.run()
    until(lambda: widget.bar.value() == 50 and "Half way" in widget.status.text())
    assert not widget.run_button.isEnabled()
    widget.cancel_button.click()
    assert settle(widget) == "Cancelled."
    assert len(viewer.layers) == 2


def test_deleting_an_input_stops_the_run(widget, viewer, endless):
    add_phantoms(viewer)
    widget.run()
    until(endless[0])
    viewer.layers.pop(0)
    assert "Synthetic patient was deleted" in settle(widget)
    assert len(viewer.layers) == 1


@pytest.mark.parametrize("closing", ["dock", "window", "widget"])
def test_closing_stops_the_thread(window, endless, closing):
    add_phantoms(window)
    dock, widget = window.window.add_plugin_dock_widget("napari-coseg", "Cosegment two scans")
    widget.run()
    until(endless[0])
    {"dock": dock.destroyOnClose, "window": window.close, "widget": widget.deleteLater}[closing]()
    del widget, dock
    until(endless[1])


def test_a_runtime_error_reaches_the_message(widget, viewer, monkeypatch):
    def fail(*_):
        raise RuntimeError("bad node")

    monkeypatch.setattr(Session, "run", fail)
    add_phantoms(viewer)
    widget.run()
    assert "bad node" in settle(widget)


def test_pymaxflow_runs_in_a_child(widget, viewer, monkeypatch):
    images = add_phantoms(viewer, (64, 72))
    expected = cosegment(*images, engine="pymaxflow")
    monkeypatch.setattr("maxflow.GraphFloat", None)
    monkeypatch.setattr("maxflow.GraphInt", None)
    monkeypatch.setattr("maxflow.Graph", None)
    widget.options.controls["engine"].value = "pymaxflow"
    run(widget)
    np.testing.assert_array_equal(layer_of(widget, 0, "residual").data > 0, expected.residual[0])


def test_warm_up_runs_in_the_background_with_a_status(viewer, qtbot, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Dock, "warmed_up", False)
    monkeypatch.setattr("napari_coseg.gui.dock.prepare_kernels", lambda _: release.wait(60))
    widget = CosegWidget(viewer)
    qtbot.addWidget(widget)
    assert "Preparing" in widget.status.text()
    release.set()
    until(lambda: widget.status.text() == "Ready")
    assert Dock.warmed_up


def test_the_session_lasts_until_the_pixels_change(ran, viewer):
    first = ran.result.scans[0]
    ran.brushes.buttons["Normal"].click()
    settle(ran)
    strokes = layer_of(ran, 0, "strokes")
    strokes.data[:] = ran.result.residual[0]
    run(ran)
    assert ran.result.scans[0] is first
    assert not ran.result.residual[0][strokes.data > 0].any()
    strokes.data[:] = 0
    run(ran)
    assert ran.result.case.subjects[0].seeds is None
    ran.inputs[0].image.value.data[18, 24, 20] += 1
    run(ran)
    assert ran.result.scans[0] is not first


def test_live_follows_the_slice_settings_strokes_and_masks_and_leaves_the_result(ran, viewer):
    def after(change):
        before = ran.preview
        change()
        until(lambda: ran.preview is not before or ran.message.styleSheet())
        assert "Preview" in settle(ran)
        return ran.preview

    whole, image = ran.result, ran.inputs[0].image.value
    first = after(lambda: ran.live.setChecked(True))
    assert first.scans[0].shape[0] == 1
    assert first.residual[0].any()
    moved = after(lambda: viewer.dims.set_current_step(0, viewer.dims.current_step[0] + 1))
    assert not np.array_equal(moved.scans[0].data, first.scans[0].data)
    smoother = after(lambda: choose(ran, smoothness=2))
    assert smoother.options.smoothness == 2
    assert smoother.scans[0] is moved.scans[0]  # the session was kept

    ran.brushes.buttons["Normal"].click()
    turn(50)
    settle(ran)
    strokes, inside = layer_of(ran, 0, "strokes"), tuple(np.argwhere(smoother.residual[0])[0])
    index = round(image.world_to_data(viewer.dims.point)[0]), *inside[1:]
    assert not after(lambda: strokes.paint(index, 1)).residual[0][inside]
    assert viewer.layers.selection.active is strokes
    assert after(strokes.undo).residual[0][inside]

    mask = viewer.add_labels(image.data > 0)
    assert after(lambda: setattr(ran.inputs[0].mask, "value", mask)).masks[0][inside]
    assert not after(lambda: mask.paint(index, 0)).masks[0][inside]
    assert ran.result is whole
    np.testing.assert_array_equal(layer_of(ran, 0, "residual").data > 0, whole.residual[0])
    run(ran)
    assert ran.result.scans[0].shape == image.data.shape


def test_cancel_does_not_wait_for_a_library_that_cannot_stop(widget, viewer, monkeypatch):
    release = threading.Event()
    add_phantoms(viewer, (64, 72))
    with monkeypatch.context() as patch:
        patch.setattr(Session, "run", lambda *_: release.wait(600))
        widget.run()
        turn(50)
        widget.cancel()
        assert settle(widget) == "Cancelled."
    widget.run()
    release.set()  # its late answer must not be taken for the new run's
    assert settle(widget) == ""
    assert widget.result.residual[0].any()
