"""Workers, child processes, Cancel, Live and warm-up."""

import threading
import time

import numpy as np
import pytest
from gui_tools import add_phantoms, layer_of, run, settle, turn, until

from napari_coseg import cosegment
from napari_coseg.gui.dock import Dock
from napari_coseg.gui.widget import CosegWidget


@pytest.fixture
def endless(monkeypatch):
    """Makes Run go on until it is cancelled, and tells when it has begun and stopped."""
    begun, stopped = threading.Event(), threading.Event()

    def work(progress, **_):
        assert threading.current_thread() is not threading.main_thread()
        begun.set()
        try:
            while True:
                progress.report(0.5, "Half way")
                time.sleep(0.005)
        finally:
            stopped.set()

    monkeypatch.setattr("napari_coseg.gui.widget.cosegment", work)
    return begun.is_set, stopped.is_set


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
    def fail(**_):
        raise RuntimeError("bad node")

    monkeypatch.setattr("napari_coseg.gui.widget.cosegment", fail)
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
    np.testing.assert_array_equal(layer_of(widget, 0, "residual").data, expected.residual[0])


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


def test_live_follows_the_slice_the_settings_strokes_and_masks(ran, viewer):
    def after(change):
        before = ran.result
        change()
        until(lambda: ran.result is not before)
        settle(ran)
        return ran.result

    first = after(lambda: ran.live.setChecked(True))
    assert first.scans[0].shape[0] == 1
    assert first.residual[0].any()
    moved = after(lambda: viewer.dims.set_current_step(0, viewer.dims.current_step[0] + 1))
    assert not np.array_equal(moved.scans[0].data, first.scans[0].data)
    slider = ran.options.controls["smoothness"]
    smoother = after(lambda: setattr(slider, "value", 2))
    assert smoother.options.smoothness == 2
    assert smoother.scans[0] is moved.scans[0]  # the session was kept

    after(ran.brushes.buttons["Normal"].click)
    strokes, residual = layer_of(ran, 0, "strokes"), layer_of(ran, 0, "residual")
    inside = np.argwhere(residual.data)[0]
    index = strokes.world_to_data(residual.data_to_world(inside))
    assert not after(lambda: strokes.paint(index, 1)).residual[0][tuple(inside)]
    assert viewer.layers.selection.active is strokes
    assert after(strokes.undo).residual[0][tuple(inside)]

    mask = viewer.add_labels(viewer.layers[0].data > 0)
    assert after(lambda: setattr(ran.inputs[0].mask, "value", mask)).masks[0][tuple(inside)]
    assert not after(lambda: mask.paint(index, 0)).masks[0][tuple(inside)]


def test_cancel_does_not_wait_for_a_library_that_cannot_stop(widget, viewer, monkeypatch):
    release = threading.Event()
    add_phantoms(viewer, (64, 72))
    with monkeypatch.context() as patch:
        patch.setattr("napari_coseg.gui.widget.cosegment", lambda **_: release.wait(600))
        widget.run()
        turn(50)
        widget.cancel()
        assert settle(widget) == "Cancelled."
    widget.run()
    release.set()  # its late answer must not be taken for the new run's
    assert settle(widget) == ""
    assert widget.result.residual[0].any()
