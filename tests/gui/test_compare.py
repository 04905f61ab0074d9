"""The Compare view."""

import numpy as np
import pytest
from gui_tools import add_arrays, layer_of, panels, run, settle, turn, until

from napari_coseg import cosegment
from napari_coseg.gui.geometry import matrix_of
from napari_coseg.io.regions import find_regions


def state(viewer):
    layers = [
        (layer.name, layer.visible, matrix_of(layer).round(9).tolist(), layer.contrast_limits)
        for layer in viewer.layers
        if hasattr(layer, "rgb")
    ]
    return layers, viewer.canvas.grid.model_dump()


def apart(viewer):
    first, second = add_arrays(viewer, scale=(4, 4, 4))
    first.name, second.name, second.translate = "one", "two", (300, -200, 100)
    return first, second


def test_the_scans_are_centred_and_everything_goes_back(widget, viewer):
    first, second = apart(viewer)
    first.contrast_limits = -100, 900
    viewer.add_image(np.eye(9), name="unrelated")
    viewer.layers.move(1, 0)
    before = state(viewer)
    run(widget)
    assert panels(viewer) == [
        [name, f"{name} foreground", f"{name} residual"] for name in ("one", "two")
    ]
    middles = [
        image.data_to_world(np.argwhere(image.data > 0).mean(axis=0)) for image in (first, second)
    ]
    np.testing.assert_allclose(*middles, atol=8)
    assert first.contrast_limits[0] == 0
    widget.side_by_side.click()
    settle(widget)
    assert state(viewer) == before
    assert len(viewer.layers) == 9
    run(widget)
    assert not viewer.canvas.grid.enabled


def test_layers_keep_their_panel_as_others_come_and_go(widget, viewer):
    first, second = apart(viewer)
    run(widget)
    mask = viewer.add_labels(second.data > 0, scale=(4, 4, 4), translate=(300, -200, 100), name="m")
    viewer.layers.remove("one foreground")
    viewer.add_image(np.eye(9), name="third")
    viewer.layers.move(viewer.layers.index(first), len(viewer.layers) - 1)
    expected = [{"one", "one residual"}, {"two", "two foreground", "two residual", "m"}, {"third"}]
    until(lambda: list(map(set, panels(viewer))) == expected)
    np.testing.assert_allclose(matrix_of(mask), matrix_of(second))
    viewer.layers.remove("third")
    viewer.layers.remove(mask)
    until(lambda: len(viewer.layers) == 8)  # one spacer is left
    np.testing.assert_allclose(mask.data_to_world((0, 0, 0)), (300, -200, 100))


def test_a_shape_drawn_meanwhile_stays_on_its_anatomy(widget, viewer):
    _, second = apart(viewer)
    run(widget)
    viewer.layers.selection.active = second
    points = viewer.add_points([second.data_to_world((5, 6, 7))])
    widget.side_by_side.click()
    settle(widget)
    np.testing.assert_allclose(points.data_to_world(points.data[0]), (320, -176, 128))


def test_tables_keep_true_coordinates(widget, viewer):
    first, second = apart(viewer)
    expected = find_regions(cosegment(second, first)).rows[0].centre
    widget.inputs[0].image.value, widget.inputs[1].image.value = first, second
    run(widget)
    np.testing.assert_allclose(find_regions(cosegment(second, first)).rows[0].centre, expected)
    widget.inputs[0].image.value, widget.inputs[1].image.value = second, first
    run(widget)
    run(widget)
    (row, *_) = (region for region in widget.review.table.rows if region.image == 2)
    np.testing.assert_allclose(row.centre, expected)
    assert panels(viewer)[0][0] == "two"


def test_deleting_a_scan_ends_the_view(widget, viewer):
    first, second = apart(viewer)
    run(widget)
    residual = layer_of(widget, 1, "residual")
    viewer.layers.remove(first)
    turn(50)
    assert not viewer.canvas.grid.enabled
    assert not widget.side_by_side.isChecked()
    for layer in (second, residual):
        np.testing.assert_allclose(layer.data_to_world((0, 0, 0)), (300, -200, 100))


@pytest.mark.filterwarnings("ignore:Contours are not displayed")
def test_the_outline_does_not_bury_the_residual_in_3d(ran, viewer):
    foreground = layer_of(ran, 0, "foreground")
    viewer.dims.ndisplay = 3
    run(ran)
    assert (foreground.visible, layer_of(ran, 0, "residual").visible) == (False, True)
    viewer.dims.ndisplay = 2
    until(lambda: foreground.visible)
