"""Layers from any reader as inputs, and results that sit exactly on them."""

import dask.array as da
import numpy as np
import pytest
from gui_tools import SHAPE, add_arrays, choose, dice, layer_of, phantoms, run, settle, spots

from napari_coseg.gui.inputs.sources import Patch
from napari_coseg.scan.layers import matrix_of

pytestmark = pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")

FLAT = (80, 96)
AFFINE = np.array([[1, 0.1, 0, 5], [0, 0.9, 0.2, -7], [0.1, 0, 1.1, 3], [0, 0, 0, 1]])
TRANSFORM = {
    "scale": (3, -2, 4),
    "translate": (10, 20, -30),
    "rotate": (7, 3, 5),
    "shear": (0.1, 0, 0.05),
    "affine": AFFINE,
    "units": "mm",
}


@pytest.fixture
def widget(widget):
    """Recognising the brain is nine tenths of a run, and nothing to the geometry."""
    choose(widget, anatomy="other")
    return widget


def assert_on(layer, image, offset=0, step=1):
    for index in np.eye(layer.ndim + 1, layer.ndim) * 7:
        full = np.r_[np.zeros(image.ndim - layer.ndim), np.add(offset, np.multiply(step, index))]
        np.testing.assert_allclose(
            layer.data_to_world(index), image.data_to_world(full)[-layer.ndim :], atol=1e-8
        )


def test_results_share_any_transform_and_follow_it(widget, viewer):
    images = add_arrays(viewer, **TRANSFORM)
    run(widget)
    for side, image in enumerate(images):
        assert_on(layer_of(widget, side, "residual"), image)
    widget.side_by_side.click()
    settle(widget)
    images[0].scale, images[0].translate = (1, 2, 3), (4, 5, 6)
    for kind in ("foreground", "residual", "inconsistent"):
        layer = layer_of(widget, 0, kind)
        assert_on(layer, images[0])
        assert layer.affine is not images[0].affine
        assert layer.units == images[0].units


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_current_slice_is_the_one_on_the_screen(widget, viewer, order):
    first, _ = add_arrays(viewer, scale=(4, 4, 4), translate=(-50, 8, 12))
    viewer.dims.order = order
    middle = np.argwhere(phantoms().lesion).mean(axis=0).round().astype(int)
    viewer.dims.point = first.data_to_world(middle)
    widget.extent.value = True
    run(widget)
    residual, axis = layer_of(widget, 0, "residual"), order[0]
    assert_on(residual, first, offset=middle * (np.arange(3) == axis))
    assert dice(residual.data, np.take(phantoms().lesion, [middle[axis]], axis)) > 0.6


def test_a_slider_outside_one_scan_is_explained(widget, viewer):
    add_arrays(viewer)[1].translate = (500, 0, 0)
    widget.extent.value = True
    widget.run()
    assert "slider is outside" in settle(widget)


@pytest.mark.parametrize("colours", [3, 4])
def test_colour_images_get_flat_labels(widget, viewer, colours):
    def tinted(data):
        grey = np.clip(data / data.max() * 255, 0, 255).astype(np.uint8)
        return np.stack([grey] * colours, -1)

    first, _ = add_arrays(viewer, FLAT, tinted, rgb=True, scale=(2, 3), rotate=20)
    run(widget)
    assert layer_of(widget, 0, "residual").data.shape == FLAT
    assert_on(layer_of(widget, 0, "residual"), first)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_channel_axis_is_not_depth(widget, viewer, axis):
    scale = np.insert([4.0, 4, 4], axis, 1)
    first, _ = add_arrays(viewer, prepare=lambda data: np.stack([data] * 2, axis), scale=scale)
    for inputs in widget.inputs:
        inputs.channel_axis.value = axis
    run(widget)
    residual = layer_of(widget, 0, "residual")
    assert widget.result.scans[0].channels.shape == (2, *SHAPE)
    assert residual.ndim == 3 + axis
    assert dice(residual.data.squeeze(), phantoms().lesion) > 0.7
    assert_on(residual, first)


def test_a_series_is_taken_at_the_sliders_time(widget, viewer):
    patient, healthy, lesion = phantoms()
    series = viewer.add_image(
        np.stack([healthy.data, patient.data, healthy.data]), scale=(1, 4, 4, 4)
    )
    viewer.add_image(healthy.data[::-1], scale=(4, 4, 4))
    viewer.dims.set_point(0, 1)
    run(widget)
    residual = layer_of(widget, 0, "residual")
    assert_on(residual, series, offset=(1, 0, 0, 0))
    assert dice(residual.data[0], lesion) > 0.7
    assert viewer.dims.point[0] == 1


def test_a_lazy_pyramid_runs_at_full_resolution_or_the_chosen_level(widget, viewer):
    def pyramid(data):
        return [da.from_array(data), da.from_array(data[::2, ::2])]

    first, _ = add_arrays(viewer, FLAT, pyramid, multiscale=True, scale=(2, 2))
    widget.inputs[0].mask.value = viewer.add_labels(phantoms(FLAT).patient.data > 0, scale=(2, 2))
    run(widget)
    assert layer_of(widget, 0, "residual").data.shape == FLAT
    widget.inputs[0].level.value = 1
    run(widget)
    residual = layer_of(widget, 0, "residual")
    assert dice(residual.data, phantoms(FLAT).lesion[::2, ::2]) > 0.6
    assert_on(residual, first, offset=0.5, step=2)


def test_a_huge_pyramid_is_painted_and_run_at_a_level_or_in_a_box_that_fits(
    widget, viewer, monkeypatch
):
    monkeypatch.setattr("napari_coseg.scan.levels._MOST_PIXELS", 100**2)
    corner, side = 2**14, 40_960

    def level(step):
        return da.zeros((side // step,) * 2, np.float32, chunks=4096)

    levels = [level(step) for step in (1, 2, 512)]
    levels[0][corner : corner + 64, corner : corner + 72] = spots((20, 30))
    levels[2][:] = spots((20, 30), shape=(80, 80))
    image, channel = (viewer.add_image(levels, contrast_limits=(0, 255)) for _ in range(2))
    inputs = widget.inputs[0]
    inputs.channels.value = [channel]
    other = viewer.add_image(np.stack([spots((40, 40))] * 2), axis_labels=("c", "y", "x"))
    widget.inputs[1].image.value, widget.workspace.compare.wanted = other, False
    choose(widget, task="object")

    def paint_and_run():
        widget.brushes.buttons["Object"].click()
        settle(widget)
        strokes = inputs.seeds.value
        strokes.data[18:23, 28:33], strokes.data[40:60, 4:60] = 1, 2
        run(widget)
        np.testing.assert_array_equal(widget.result.case.subjects[0].seeds, strokes.data)
        assert widget.result.foreground[1][40, 40]
        strokes.mode = "pan_zoom"
        return strokes

    assert_on(paint_and_run(), image, offset=255.5, step=512)
    assert "Level 2 (80×80)" in widget.summary.text()
    inputs.box.value = viewer.add_shapes([corner + np.array([[0, 0], [63, 71]])])
    strokes = paint_and_run()
    assert strokes.data.shape == (64, 72)
    assert_on(strokes, image, offset=corner)
    assert "Level" not in widget.summary.text()


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_reads_as_the_dense_layer_would_at_any_level(seed):
    random = np.random.default_rng(seed)
    steps = random.choice([1, 3, 9], 2)  # odd, so that every centre lies within one fine pixel
    shapes = [(54 // step, 81 // step) for step in steps]
    held, wanted = (
        tuple(slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in shape)
        for shape in shapes
    )
    dense = np.zeros(shapes[0], int)
    dense[held] = random.integers(1, 9, dense[held].shape)
    finest = np.kron(dense, np.ones((steps[0],) * 2, int))
    every = slice(steps[1] // 2, None, steps[1])
    patch = Patch("strokes", dense[None, *held], held, shapes[0])
    np.testing.assert_array_equal(patch.on(shapes[1], wanted).data, finest[every, every][wanted])


def test_a_box_limits_the_work(widget, viewer):
    first, _ = add_arrays(viewer, scale=(4, 4, 4), translate=(8, -100, 40))
    corners = [first.data_to_world((20, y, x)) for y, x in ((4, 6), (4, 33), (44, 33), (44, 6))]
    widget.inputs[0].box.value = box = viewer.add_shapes([np.array(corners)])
    run(widget)
    residual = layer_of(widget, 0, "residual")
    assert residual.data.shape == (40, 41, 28)
    assert_on(residual, first, offset=(0, 4, 6))
    box.translate = (0, 900, 0)
    widget.run()
    assert "misses" in settle(widget)


def test_compare_takes_the_tilt_off_an_oblique_layer(widget, viewer):
    first, _ = add_arrays(viewer, scale=(4, 4, 4), rotate=(0, 7, 3))
    run(widget)
    np.testing.assert_allclose(matrix_of(first)[:3, :3], 4 * np.eye(3), atol=1e-9)
