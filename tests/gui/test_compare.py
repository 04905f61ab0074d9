"""The Compare view."""

import nibabel
import numpy as np
import pytest
from gui_tools import (
    add_arrays,
    add_phantoms,
    choose,
    layer_of,
    panels,
    phantoms,
    run,
    settle,
    turn,
    until,
)

from napari_coseg import add_result, cosegment, with_edits
from napari_coseg.gui.hooks import read_layers
from napari_coseg.results.folder import MASKS
from napari_coseg.results.regions import find_regions
from napari_coseg.scan.layers import matrix_of


@pytest.fixture
def widget(widget):
    """Recognising the brain is nine tenths of a run, and nothing to the view."""
    choose(widget, anatomy="other")
    return widget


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
    first.contrast_limits, second.contrast_limits = (-100, 900), (0, 90)
    viewer.add_image(np.eye(9), name="unrelated")
    viewer.layers.move(1, 0)
    before = state(viewer)
    run(widget)
    assert panels(viewer) == [
        [name, *(f"{name} {kind}" for kind in MASKS)] for name in ("one", "two")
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
    expected = [
        {"one", "one residual", "one inconsistent"},
        {"two", *(f"two {kind}" for kind in MASKS), "m"},
        {"third"},
    ]
    until(lambda: list(map(set, panels(viewer))) == expected)
    np.testing.assert_allclose(matrix_of(mask), matrix_of(second))
    viewer.layers.remove("third")
    viewer.layers.remove(mask)
    until(lambda: len(panels(viewer)) == 2)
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
    lesion = phantoms().lesion
    expected = (4 * np.argwhere(lesion).mean(axis=0) + (300, -200, 100))[::-1]
    run(widget)
    assert not np.allclose(second.data_to_world((0, 0, 0)), (300, -200, 100))
    edited = with_edits(cosegment(first, second), residual=(None, lesion))
    add_result(viewer, edited)
    for regions in (find_regions(edited), widget.review.table.rows):
        (row,) = (region for region in regions if region.image == 2)
        np.testing.assert_allclose(row.centre, expected)
    widget.inputs[0].image.value, widget.inputs[1].image.value = second, first
    run(widget)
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


def test_the_outline_does_not_bury_the_residual_in_3d(ran, viewer):
    foreground = layer_of(ran, 0, "foreground")
    viewer.dims.ndisplay = 3
    run(ran)
    assert [layer_of(ran, 0, kind).visible for kind in MASKS] == [False, True, False]
    viewer.dims.ndisplay = 2
    until(lambda: foreground.visible)


def test_scans_in_different_units_line_up(widget, viewer):
    first, second = add_arrays(viewer, scale=(4, 4, 4), units="mm")
    second.scale, second.units = (4000,) * 3, "um"
    run(widget)
    slices = [round(image._data_slice.point[0]) for image in (first, second)]
    assert slices[0] == widget.workspace.shown.regions.rows[0].index[0]
    assert abs(slices[0] - slices[1]) <= 1
    widget.extent.value = True
    run(widget)
    assert [each.crop[0].start for each in widget.workspace.shown.placements] == slices


def test_a_time_series_keeps_the_viewer_in_millimetres(viewer, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 5, 6, 2), "f4"), np.eye(4)), tmp_path / "t.nii")
    ((data, settings, _),) = read_layers(str(tmp_path / "t.nii"))
    viewer.add_image(data, **settings)
    assert list(map(str, viewer.dims.units)) == ["pixel", *["millimeter"] * 3]


def test_a_slice_or_a_box_moves_neither_the_scans_nor_the_sliders_ends(ran, viewer):
    images = [each.image.value for each in ran.inputs]
    places, ranges = [*map(matrix_of, images)], viewer.dims.range
    ran.extent.value = True
    run(ran)
    np.testing.assert_allclose(viewer.dims.range, ranges, rtol=1e-8)
    corners = [images[0].data_to_world((18, y, x)) for y in (2, 30) for x in (2, 25)]
    ran.extent.value = False
    ran.inputs[0].box.value = viewer.add_shapes(np.array(corners), shape_type="path", units="mm")
    run(ran)
    assert ran.result.scans[0].shape != images[0].data.shape
    np.testing.assert_array_equal([*map(matrix_of, images)], places)


def test_adding_our_layers_leaves_the_sliders_alone(widget, viewer):
    """Each change of theirs makes napari slice every layer again."""
    add_phantoms(viewer)[1].scale /= 3
    widget.prepare_view()
    before, changes = viewer.dims.range, []
    viewer.dims.events.range.connect(changes.append)
    widget.brushes.layer_for(widget.inputs[0])
    assert (viewer.dims.range, changes) == (before, [])


def test_further_channels_start_in_their_scans_panel(widget, viewer):
    apart(viewer)
    for inputs, blending in zip(widget.inputs, ("additive", "translucent")):
        image = inputs.image.value
        settings = {"scale": image.scale, "translate": image.translate, "blending": blending}
        inputs.channels.value = [viewer.add_image(image.data, name=blending, **settings)]
    run(widget)
    assert [{"additive", "translucent"} & {*names} for names in panels(viewer)] == [
        {"additive"},
        set(),
    ]


def test_the_slider_steps_through_the_first_scan_and_planes_stay_upright(widget, viewer):
    first, second = add_phantoms(viewer)
    second.scale = second.scale / 3
    widget.brushes.buttons["Lesion"].click()
    settle(widget)
    point = viewer.dims.point = first.data_to_world((30, 5, 5))
    viewer.add_image(np.ones((500, 2, 2)), units="mm")
    assert viewer.dims.nsteps == first.data.shape
    assert viewer.dims.point == pytest.approx(point)
    planes = []
    for _ in range(3):
        viewer.dims.roll()
        planes.append(viewer.dims.displayed)
    assert planes == [(0, 1), (0, 2), (1, 2)]
    widget.side_by_side.click()
    settle(widget)
    assert viewer.dims.nsteps[0] > first.data.shape[0]
