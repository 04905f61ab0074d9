"""The region table, saving, loading and batches."""

import csv
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from gui_tools import add_arrays, layer_of, phantoms, run, settle, until
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_coseg import add_result, cosegment
from napari_coseg.cohort import open_cohort, run_cohort
from napari_coseg.gui.widget import CosegWidget
from napari_coseg.scan.write import write_image


@pytest.fixture
def files(tmp_path):
    patient, healthy, _ = phantoms()
    return [
        write_image(tmp_path / f"{name}.nii.gz", scan.data, scan)
        for name, scan in (("patient", patient), ("healthy", healthy))
    ]


@pytest.fixture
def reviewed(widget, files):
    """After a run on files, with two regions of 1 and 8 voxels painted in."""
    widget.open(files)
    settle(widget)
    run(widget)
    count, residual = len(widget.review.table.rows), layer_of(widget, 0, "residual")
    residual.data_setitem(tuple(np.array([[5], [24], [20]])), 1)
    residual.data_setitem(tuple(np.mgrid[30:32, 24:26, 20:22].reshape(3, -1)), 1)
    until(lambda: len(widget.review.table.rows) == count + 2)
    settle(widget)
    return widget


def saved(folder, name="1_residual"):
    return np.asarray(nibabel.load(folder / f"{name}.nii.gz").dataobj) > 0


def test_sort_filter_and_go_to_a_region(reviewed, viewer):
    table, residual = reviewed.review.table, layer_of(reviewed, 0, "residual")
    table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    assert table.rows[0].pixels == 1
    table.selectRow(0)
    position = viewer.dims.point[0], *viewer.scene.camera.center[1:]
    np.testing.assert_allclose(residual.world_to_data(position), (5, 24, 20), atol=1e-6)
    reviewed.review.smallest.value, reviewed.review.largest.value = 500, 520
    assert [region.pixels for region in table.rows] == [8]


def test_edits_and_rejections_reach_the_files(reviewed, tmp_path):
    review, computed = reviewed.review, reviewed.result.residual[0].sum()
    review.largest.value = 600
    review.reject_listed()
    settle(reviewed)
    assert not review.table.rows
    review.undo()
    settle(reviewed)
    review.table.selectRow([region.pixels for region in review.table.rows].index(8))
    review.reject_selected()
    reviewed.saving.save(tmp_path / "out")
    assert "Saved" in settle(reviewed)
    assert saved(tmp_path / "out").sum() == computed + 1
    assert not (saved(tmp_path / "out") & saved(tmp_path / "out", "1_foreground")).any()
    assert (saved(tmp_path / "out") & phantoms().lesion).sum() > 0.6 * phantoms().lesion.sum()
    with (tmp_path / "out" / "regions.csv").open() as table:
        sizes = [row["pixels"] for row in csv.DictReader(table)]
    assert "1" in sizes
    assert "8" not in sizes


def test_saving_replaces_only_when_asked(ran, tmp_path, monkeypatch):
    ran.saving.save(tmp_path)
    settle(ran)
    before = saved(tmp_path)
    layer_of(ran, 0, "residual").data[:] = 0
    for answer, expected in ("No", before), ("Yes", np.zeros_like(before)):
        reply = getattr(QMessageBox.StandardButton, answer)
        monkeypatch.setattr(QMessageBox, "question", lambda *_, reply=reply: reply)
        ran.saving.save(tmp_path)
        settle(ran)
        np.testing.assert_array_equal(saved(tmp_path), expected)


def test_split_parts_touching_objects_and_the_plots_show(widget, viewer):
    add_arrays(viewer, (64, 72))
    result = cosegment(*viewer.layers)
    y, x = np.indices((64, 72))
    cells = (np.hypot(y - 30, x - 24) < 12) | (np.hypot(y - 30, x - 44) < 12)
    curve = (0.001, 0.1), (0.01, 0.7), (0.1, 0.3)
    options = result.options.updated(task="object")
    none = np.zeros_like(cells)
    changes = {"foreground": (cells, none), "options": options, "lambda_curve": curve}
    add_result(viewer, replace(result, **changes))
    review = widget.review
    assert len(review.table.rows) == 1
    review.split.value = True
    settle(widget)
    assert len(review.table.rows) == 2
    assert review.lambda_curve.mark == pytest.approx(-2)
    assert (review.after.curves[0].y <= review.before.curves[0].y + 1e-9).all()
    for plot in (review.before, review.lambda_curve):
        picture = plot.grab().toImage()
        colours = {picture.pixelColor(x, y).name() for x, y in np.ndindex(200, picture.height())}
        assert "#e69f00" in colours


@pytest.mark.parametrize("one_slice", [False, True])
def test_run_json_and_the_copied_call_repeat_the_run(
    widget, viewer, files, tmp_path, qtbot, one_slice
):
    widget.open(files)
    widget.brushes.buttons["Lesion"].click()
    settle(widget)
    layer_of(widget, 0, "strokes").paint((18, 24, 12), 2)
    mask = viewer.layers[0].data > 0
    mask[:, :10] = False
    widget.inputs[0].mask.value = viewer.add_labels(mask)
    widget.options.controls["smoothness"].value, widget.extent.value = 1.5, one_slice
    run(widget)
    widget.saving.save(tmp_path / "out")
    widget.saving.copy_call()
    settle(widget)
    names = {"viewer": viewer}
    exec(QApplication.clipboard().text(), names)
    np.testing.assert_array_equal(names["result"].residual[0], widget.result.residual[0])

    fresh = ViewerModel()
    again = CosegWidget(fresh)
    qtbot.addWidget(again)
    again.saving.load(tmp_path / "out" / "run.json")
    assert "Loaded" in settle(again)
    run(again)
    assert again.result.options == widget.result.options
    assert again.result.energy == pytest.approx(widget.result.energy)
    np.testing.assert_array_equal(again.result.residual[0], widget.result.residual[0])


def test_stepping_through_a_batch_records_each_verdict(widget, viewer, files, tmp_path):
    rows = [f"{name},{files[0]},{files[1]}" for name in "abc"] + [f"d,missing.nii,{files[1]}"]
    (tmp_path / "pairs.csv").write_text("\n".join(["id,image1,image2", *rows]))
    out = tmp_path / "out"
    run_cohort(tmp_path / "pairs.csv", out, workers=1)
    widget.batch.open(out)
    assert settle(widget) == "Case 1 of 4: a"
    widget.batch.accept()
    settle(widget)
    layer_of(widget, 0, "residual").data[:] = 0
    widget.batch.go(2)
    assert "Saved the edits of b" in settle(widget)
    assert len(viewer.layers) == 8
    widget.batch.exclude()
    assert "missing.nii" in settle(widget)
    reviews = [case.review for case in open_cohort(out).cases]
    assert reviews == ["accepted", "edited", "excluded", "unreviewed"]
    assert saved(out / "a").any()
    assert not saved(out / "b").any()


@pytest.fixture
def batch(widget, files, tmp_path):
    """The folder of a batch, whose first case is open."""
    rows = [f"{name},{files[0]},{files[1]}" for name in "ab"]
    (tmp_path / "pairs.csv").write_text("\n".join(["id,image1,image2", *rows]))
    run_cohort(tmp_path / "pairs.csv", tmp_path / "out", workers=1)
    widget.batch.open(tmp_path / "out")
    settle(widget)
    return tmp_path / "out"


@pytest.mark.parametrize("painted", [True, False])
def test_leaving_a_case_saves_a_run_with_new_strokes(widget, viewer, batch, painted):
    before = saved(batch / "a")
    widget.brushes.buttons["Normal"].click()
    settle(widget)
    layer_of(widget, 0, "strokes").data[:] = layer_of(widget, 0, "residual").data * painted
    run(widget)
    widget.batch.go(1)
    settle(widget)
    assert (saved(batch / "a") & before).sum() == (0 if painted else before.sum())
    assert open_cohort(batch).cases[0].review == ("edited" if painted else "unreviewed")
    assert len(viewer.layers) == 8


def test_one_slice_never_replaces_a_case_and_its_edits_are_kept(widget, viewer, batch):
    before, edited = saved(batch / "a"), layer_of(widget, 0, "residual")
    edited.data[0, 0, 0] = 1
    widget.extent.value = True
    run(widget)
    widget.batch.accept()
    assert "cannot replace this case's" in settle(widget)
    widget.batch.go(1)
    assert "Unsaved work is kept in the hidden layer a: patient residual" in settle(widget)
    np.testing.assert_array_equal(saved(batch / "a"), before)
    assert edited in viewer.layers
    assert not edited.visible
