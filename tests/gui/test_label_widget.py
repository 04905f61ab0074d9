"""The second dock widget."""

import numpy as np
import pytest
from gui_tools import add_phantoms, layer_of, run, settle

from napari_coseg import classify, denoise
from napari_coseg.gui.label_widget import LabelToolsWidget
from napari_coseg.scan.layers import matrix_of

FLAT = (64, 72)


@pytest.fixture
def tools(viewer, qtbot):
    made = LabelToolsWidget(viewer)
    qtbot.addWidget(made)
    return made


def test_classify_lists_volumes_and_saves_them(tools, viewer, tmp_path):
    first, _ = add_phantoms(viewer)
    run(tools)
    expected, layer = classify(first), layer_of(tools, 0, "classes")
    np.testing.assert_array_equal(layer.data, expected.labels)
    np.testing.assert_allclose(matrix_of(layer), matrix_of(first))
    assert [row["volume"] for row in tools.table.rows] == list(expected.volumes.values())
    tools.save_table(tmp_path / "classes.csv")
    settle(tools)
    assert len((tmp_path / "classes.csv").read_text().splitlines()) == 4


def test_strokes_on_one_scan_give_both_their_classes(tools, viewer):
    first, tools.inputs[1].image.value = add_phantoms(viewer, FLAT)
    tools.brushes.buttons["2"].click()
    settle(tools)
    strokes = layer_of(tools, 0, "class strokes")
    assert (strokes.mode, strokes.selected_label) == ("paint", 2)
    dark, bright = np.percentile(first.data[first.data > 0], (5, 50))
    strokes.data[(first.data > 0) & (first.data < dark)] = 2
    strokes.data[first.data > bright] = 1
    run(tools)
    assert [(row["scan"], row["class"]) for row in tools.table.rows] == [
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
    ]
    assert tools.table.rows[2]["mean"] > tools.table.rows[3]["mean"]


def test_classify_splits_the_last_residual(ran, tools):
    tools.part.value, tools.options["classify"].controls["classes"].value = "residual", 2
    run(tools)
    np.testing.assert_array_equal(layer_of(tools, 0, "classes").data > 0, ran.result.residual[0])


def test_a_limit_needs_a_cosegmentation(tools, viewer):
    add_phantoms(viewer, FLAT)
    tools.part.value = "residual"
    tools.run()
    assert "no cosegmentation" in settle(tools)


@pytest.mark.parametrize("rgb", [False, True])
def test_denoise_adds_an_image_on_the_inputs_transform(tools, viewer, rgb):
    noisy = np.random.default_rng(0).integers(0, 40, (24, 32, 3)[: 2 + rgb], np.uint8)
    image = viewer.add_image(noisy, rgb=rgb, scale=(2, 3), rotate=30)
    tools.tool.value = "denoise"
    run(tools)
    layer = layer_of(tools, 0, "denoised")
    np.testing.assert_array_equal(layer.data, denoise(image).image)
    np.testing.assert_allclose(matrix_of(layer), matrix_of(image))


def test_disparity_finds_a_shift(tools, viewer):
    left = np.random.default_rng(0).integers(0, 255, (32, 48), np.uint8)
    viewer.add_image(left)
    viewer.add_image(np.roll(left, -4, axis=1))
    tools.tool.value = "disparity"
    run(tools)
    assert np.median(layer_of(tools, 0, "disparity").data) == 4
    assert viewer.layers[-1] is layer_of(tools, 0, "disparity")  # not under the right image
