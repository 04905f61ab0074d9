"""What needs a real canvas: the mouse, captions, the console and the demo."""

import threading

import numpy as np
import pytest
from gui_tools import add_arrays, add_phantoms, drag, layer_of, run, settle, turn

from napari_coseg.gui.demo import open_demo


def dock(window):
    return window.window.add_plugin_dock_widget("napari-coseg", "Cosegment two scans")[1]


def canvas_of(window):
    return window.window._qt_viewer.canvas.native


def test_the_demo_shows_the_lesion_in_the_left_panel(window):
    widget = open_demo(window)
    settle(widget)
    picture = window.screenshot(flash=False)[..., :3].astype(int)
    orange = picture[..., 0] - picture[..., 2] > 100
    left, right = np.array_split(orange, 2, axis=1)
    assert left.sum() > 250 > 10 * right.sum()
    captions = widget.workspace.captions
    assert captions.texts[:3] == ["Patient: Synthetic patient", "R", "L"]
    window.dims.order = (2, 0, 1)
    turn()
    assert captions.texts[1:3] == ["A", "P"]
    *_, pushed = window.window._qt_viewer.console_backlog
    assert pushed["coseg_result"]() is widget.result
    assert widget.minimumSizeHint().height() < 400
    assert widget.tabs.widget(0).horizontalScrollBar().maximum() == 0


def test_strokes_land_on_the_scan_under_the_cursor(window):
    add_phantoms(window)[1].translate = (200, 100, -50)
    widget = dock(window)
    widget.brushes.buttons["Lesion"].click()
    settle(widget)
    width, height = canvas_of(window).width(), canvas_of(window).height()
    drag(window, [(0.75 * width + shift, height / 2) for shift in (-8, 0, 8)])
    first, second = (layer_of(widget, side, "strokes") for side in range(2))
    assert not first.data.any()
    np.testing.assert_allclose(np.argwhere(second.data == 2).mean(axis=0), (18, 24, 20), atol=1.1)
    widget.brushes.buttons["Normal"].click()
    settle(widget)
    drag(window, [(0.25 * width + shift, height / 2) for shift in (-8, 8)])
    assert set(np.unique(first.data)) == {0, 1}
    assert widget.brushes.buttons["Normal"].isChecked()
    run(widget)
    assert widget.result.residual[1][second.data == 2].all()
    assert window.layers.selection.active is first


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
@pytest.mark.parametrize("side_by_side", [True, False])
def test_strokes_land_on_the_pixel_shown_of_an_oblique_layer(window, side_by_side):
    images = add_arrays(window, prepare=np.zeros_like, scale=(2, 2, 2), rotate=(0, 7, 7))
    widget = dock(window)
    widget.workspace.compare.wanted = side_by_side
    widget.brushes.buttons["Unusual"].click()
    settle(widget)
    target, shown_slice = images[1], round(images[1]._data_slice.point[0])
    target.data[shown_slice, 40, 6] = 1
    target.contrast_limits = 0, 1
    target.refresh()
    turn(50)
    lit = np.argwhere(window.screenshot(flash=False)[..., :3].min(axis=-1) > 200)
    drag(window, [lit.mean(axis=0)[::-1] / canvas_of(window).devicePixelRatio()])
    painted = np.argwhere(layer_of(widget, 1, "strokes").data)
    np.testing.assert_allclose(painted.mean(axis=0), (shown_slice, 40, 6))


def test_the_polygon_tool_works_on_a_result_layer(window):
    add_phantoms(window, (64, 72))
    widget = dock(window)
    run(widget)
    residual = layer_of(widget, 0, "residual")
    residual.mode = "polygon"
    width, height = canvas_of(window).width(), canvas_of(window).height()
    drag(window, [(0.25 * width, height / 2)])
    assert residual._overlays["polygon"].points


def test_a_tool_changes_at_once_while_a_job_is_on(window):
    add_phantoms(window, (64, 72))
    run(widget := dock(window))
    found, release = widget.result.residual[0].copy(), threading.Event()
    widget.tab.hand_tools.buttons["Draw"].click()
    widget.runner.do(lambda: (yield lambda _: release.wait(60)))
    widget.tab.hand_tools.buttons["Rub out"].click()
    width, height = canvas_of(window).width(), canvas_of(window).height()
    drag(window, [(share * width, height / 2) for share in (0.1, 0.25, 0.4)])
    release.set()
    settle(widget)
    assert not (widget.result.residual[0] & ~found).any()
    assert layer_of(widget, 0, "residual").mode == "erase"


def test_a_panel_is_captioned_as_the_scan_that_it_shows(window):
    add_phantoms(window, (64, 72))
    run(widget := dock(window))
    for name in ("covered", "on top"):
        window.add_image(np.eye(64), name=name)
    assert {"covered", "on top"} & set(widget.workspace.captions.texts) == {"on top"}
