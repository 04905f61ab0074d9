"""Follow-ups and batches that are started in the widget."""

import numpy as np
import pytest
import tifffile
from gui_tools import batches_here, choose, layer_of, run, settle, spots, until
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_coseg import follow_up
from napari_coseg.cohort import open_cohort

OLD, NEW = (16, 18), (48, 54)


def test_a_follow_up_of_three_visits_equals_the_functions(widget, viewer, tmp_path):
    contents = [OLD], [OLD, NEW], [NEW]
    images = [viewer.add_image(spots(*cells, seed=n)) for n, cells in enumerate(contents)]
    masks = [viewer.add_labels(image.data > 150) for image in images]
    tab = widget.follow_up
    widget.tabs.setCurrentWidget(tab.native)
    assert widget.run_button.text() == "Follow up"
    assert [visit.inputs.image.value for visit in tab.visits.all] == [*images, None]
    for visit, mask in zip(tab.visits.all, masks):
        visit.lesions.value = mask
    tab.visits.all[1].label.setText("June")
    run(widget)
    expected = follow_up(images, outlines=masks, names=[None, "June", None])
    assert tab.result.lesions == expected.lesions
    assert {(row.visit, row.status) for row in tab.lesions.table.rows} == {
        *((1, "baseline"), (2, "stable"), (2, "new"), (3, "resolved"), (3, "stable"))
    }
    assert "June: 2 lesions" in tab.lesions.summary.text()
    for image, labels in zip(images, expected.labels):
        layer = widget.workspace.overlays.find(image, "followed lesions").layer
        np.testing.assert_array_equal(layer.data, labels)

    tab.lesions.table.selectRow([row.status for row in tab.lesions.table.rows].index("resolved"))
    assert [image.visible for image in images] == [False, True, True]
    np.testing.assert_allclose(images[2].world_to_data(viewer.scene.camera.center[1:]), OLD, atol=1)
    tab.save(tmp_path)
    assert "report.html" in settle(widget)
    assert "June" in (tmp_path / "lesions.csv").read_text()

    widget.workspace.overlays.find(images[2], "followed lesions").layer.data[:] = 0
    tab.save(tmp_path / "edited")
    assert "report.html" in settle(widget)
    assert [visit.lesions for visit in tab.result.visits] == [1, 2, 0]
    assert "Visit 3,0," in (tmp_path / "edited" / "visits.csv").read_text()
    viewer.layers.clear()
    assert tab.result is None


def test_a_follow_up_needs_two_different_visits(widget, viewer):
    image = viewer.add_image(spots())
    widget.tabs.setCurrentWidget(widget.follow_up.native)
    widget.run_button.click()
    assert "two or more visits" in settle(widget)
    widget.follow_up.visits.all[1].inputs.image.value = image
    widget.run_button.click()
    assert "picked twice" in settle(widget)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "wells").mkdir()
    for seed, (name, cell) in enumerate((("a", OLD), ("b", NEW))):
        tifffile.imwrite(tmp_path / "wells" / f"{name}.tif", spots(cell, seed=seed))
    return tmp_path / "wells"


def test_a_batch_can_be_cancelled_and_ends_in_review(widget, folder, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "control.tif", spots(seed=9))
    tab = widget.new_batch
    widget.tabs.setCurrentWidget(tab.native)
    widget.run_button.click()
    assert "Choose the images" in settle(widget)
    tab.scans.value, tab.reference.value = folder, tmp_path / "control.tif"
    assert tab.output.value == str(tmp_path / "wells_results")
    widget.run_button.click()
    until(lambda: "0 of 2" in widget.status.text())
    widget.cancel_button.click()
    assert settle(widget) == "Cancelled."

    choose(widget, smoothness=1.5)
    assert "2 of 2 cases are done" in run(widget)
    assert widget.tabs.tabText(widget.tabs.currentIndex()) == "Review"
    assert widget.result.options.smoothness == 1.5
    cohort = open_cohort(tab.output.value)
    assert [cohort.load(case).residual[0][NEW] for case in cohort.cases] == [False, True]

    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.No)
    widget.tabs.setCurrentWidget(tab.native)
    choose(widget, smoothness=2)
    assert run(widget) == "Nothing was replaced."


def test_what_is_painted_is_applied_to_a_folder(widget, viewer, folder, monkeypatch):
    image = viewer.add_image(spots((32, 36), seed=5))
    choose(widget, task="object")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    widget.example.apply.click()
    widget.run_button.click()
    assert "no strokes" in settle(widget)
    widget.brushes.buttons["Object"].click()
    assert settle(widget) == ""  # one image is enough to paint
    mask = viewer.add_labels((image.data > 150) * 255)
    widget.example.paint_from(mask)
    settle(widget)
    np.testing.assert_array_equal(layer_of(widget, 0, "object strokes").data, 2 - (mask.data > 0))
    with batches_here():
        run(widget)
    cohort = open_cohort(widget.new_batch.output.value)
    found = [cohort.load(case).findings[0] for case in cohort.cases]
    assert [(each[OLD], each[NEW]) for each in found] == [(True, False), (False, True)]
