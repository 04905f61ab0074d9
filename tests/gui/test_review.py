"""The Review tab: regions, corrections, views, saving and batches. No test needs exact masks."""

import csv
import shutil
from dataclasses import replace

import dask.array as da
import nibabel
import numpy as np
import pytest
from gui_tools import (
    add_arrays,
    batches_here,
    drag,
    is_busy,
    layer_of,
    panels,
    phantoms,
    run,
    settle,
    turn,
    until,
)
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QMessageBox

from napari_coseg import add_result, cosegment, load_result, open_cohort, run_cohort
from napari_coseg._base.errors import InputError
from napari_coseg.gui._napari_compat import canvas_widget, slice_number_box
from napari_coseg.gui.view.shades import matched_visit
from napari_coseg.gui.widget import CosegWidget
from napari_coseg.scan.write import write_image

SHAPE = (24, 28, 22)
BOXES = np.s_[8:11, 8:12, 6:9], np.s_[14:16, 18:20, 12:14], np.s_[12, 14, 16]  # 36, 8, 1 voxels


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return [
        write_image(folder / f"{name}.nii.gz", scan.data, scan)
        for name, scan in zip(("patient", "healthy"), phantoms(SHAPE))
    ]


@pytest.fixture(scope="module")
def known(files):
    """A result whose automatic findings are BOXES."""
    result, found = cosegment(*files), np.zeros(SHAPE, bool)
    for box in BOXES:
        found[box] = True
    mask = result.masks[0] | found
    return replace(
        result,
        masks=(mask, result.masks[1]),
        foreground=(mask & ~found, result.masks[1]),
        residual=(found, np.zeros(SHAPE, bool)),
    )


@pytest.fixture
def shown(widget, viewer, known):
    add_result(viewer, known)
    return widget


def renumbered(widget):
    turn()
    until(lambda: not widget.review.stale.isActive() and not is_busy(widget))
    return [region.pixels for region in widget.review.table.rows]


def press(widget, *names):
    for name in names:
        widget.tab.buttons[name].click()
    return settle(widget)


def saved(folder, name="1_residual"):
    return np.asarray(nibabel.load(folder / f"{name}.nii.gz").dataobj)


def on_file_grid(widget, layer):
    return widget.inputs[0].whole().grid.put_back(layer.data)


def test_findings_are_numbered_outlines_with_their_table(shown):
    residual = layer_of(shown, 0, "residual")
    for number, box in enumerate(BOXES, 1):
        assert (on_file_grid(shown, residual)[box] == number).all()
    assert residual.features[["index", "pixels"]].values.tolist() == [[1, 36], [2, 8], [3, 1]]
    assert residual.contour
    inconsistent = layer_of(shown, 0, "inconsistent")
    assert inconsistent.visible
    assert inconsistent.opacity <= 0.25
    millilitres = 45 * shown.result.scans[0].voxel_size / 1000
    assert shown.tab.summary.text().startswith(f"Patient: 3 lesions, {millilitres:.3g} ml")


def test_stepping_shows_each_region_and_rejecting_skips_none(shown, viewer):
    residual = layer_of(shown, 0, "residual")
    press(shown, "▼", "▼")
    assert residual.data[*np.rint(residual.world_to_data(viewer.dims.point)).astype(int)] == 2
    colours = [tuple(residual.get_color(number)) for number in (1, 2, 3)]
    assert colours[0] == colours[2] != colours[1]
    press(shown, "Reject", "Reject", "▼", "Reject", "▼")  # without waiting for the recount
    assert renumbered(shown) == [36]
    assert shown.review.current.pixels == 36
    press(shown, "Undo")
    assert renumbered(shown) == [36, 1]
    press(shown, "Revert to automatic")
    assert renumbered(shown) == [36, 8, 1]
    assert not shown.result.edited
    residual.undo()
    assert renumbered(shown) == [36, 1]
    residual.redo()
    assert renumbered(shown) == [36, 8, 1]


def test_filtering_rejects_only_what_is_listed_and_saves_zeros_and_ones(shown, tmp_path):
    shown.review.largest.value = 9 * shown.result.scans[0].voxel_size
    shown.review.reject_listed()
    shown.tab.save(tmp_path)
    assert "Saved" in settle(shown)
    assert saved(tmp_path).sum() == saved(tmp_path)[BOXES[0]].sum() == 36
    assert not (saved(tmp_path) & saved(tmp_path, "1_foreground")).any()
    with (tmp_path / "regions.csv").open(encoding="utf-8-sig") as table:
        assert [row["pixels"] for row in csv.DictReader(table)] == ["36"]
    assert load_result(tmp_path).automatic.residual[0].sum() == 45


def test_painting_the_foreground_takes_from_the_findings(shown):
    layer_of(shown, 0, "foreground").data[layer_of(shown, 0, "residual").data == 1] = 1
    assert shown.result.residual[0].sum() == layer_of(shown, 0, "residual").data.astype(bool).sum()
    assert shown.result.residual[0].sum() == 9


def test_corrections_outlast_a_run_on_one_slice_or_without_the_reference(shown, viewer):
    residual = layer_of(shown, 0, "residual")
    drawn = tuple(np.array([[12, 9], [14, 14], [4, 11]]))
    residual.data_setitem(drawn, 1)
    viewer.dims.point = residual.data_to_world((12, 0, 0))
    shown.extent.value = True
    run(shown)
    assert residual.data.shape[0] == 1
    assert residual.data[0, 14, 4]
    residual.data[0, 15, 4] = 1
    shown.extent.value, shown.inputs[1].image.value = False, None
    run(shown)
    assert len(shown.result.case.subjects) == 1
    assert residual.data[drawn].all()
    assert residual.data[12, 15, 4]


def test_undoing_a_stroke_brings_back_the_correction_under_it(shown):
    residual = layer_of(shown, 0, "residual")
    pixels = np.nonzero(residual.data == 2)
    residual.data_setitem(pixels, 0)
    strokes = shown.brushes.layer_for(shown.inputs[0])
    strokes.data_setitem(pixels, 2)
    turn()
    assert renumbered(shown) == [36, 8, 1]
    strokes.undo()
    turn()
    assert renumbered(shown) == [36, 1]


def test_one_scan_is_shown_saved_and_loaded(widget, viewer, files, tmp_path):
    result = cosegment(files[0])
    assert len(add_result(viewer, result)) == 3
    assert len(panels(viewer)) == 1
    assert "Reference" not in widget.tab.summary.text()
    widget.tab.save(tmp_path)
    settle(widget)
    np.testing.assert_array_equal(saved(tmp_path), result.residual[0])
    viewer.layers.clear()
    viewer.add_image(np.eye(5), name="unrelated")
    widget.open_work(tmp_path)
    assert "Loaded" in settle(widget)
    assert widget.inputs[1].image.value is None
    np.testing.assert_array_equal(widget.result.residual[0], result.residual[0])


def test_saving_replaces_only_when_asked(shown, tmp_path, monkeypatch):
    shown.tab.save(tmp_path)
    settle(shown)
    layer_of(shown, 0, "residual").data[:] = 0
    for answer, expected in ("No", 45), ("Yes", 0):
        reply = getattr(QMessageBox.StandardButton, answer)
        monkeypatch.setattr(QMessageBox, "question", lambda *_, reply=reply: reply)
        shown.tab.save(tmp_path)
        settle(shown)
        assert saved(tmp_path).sum() == expected


def test_work_without_a_folder_is_rescued_and_recovered(shown, viewer, unsaved):
    press(shown, "▼", "Reject")
    viewer.layers.clear()
    shown.tab.buttons["Open"].menu().aboutToShow.emit()
    shown.tab.buttons["Open"].menu().actions()[-1].trigger()
    assert "Recovered" in settle(shown)
    assert renumbered(shown) == [8, 1]
    viewer.layers.clear()
    assert len(list(unsaved.iterdir())) == 1  # nothing has changed since


@pytest.mark.parametrize("from_files", [True, False])
def test_strokes_without_a_result_are_rescued(widget, viewer, files, unsaved, from_files):
    widget.open(files) if from_files else add_arrays(viewer, SHAPE)
    settle(widget)
    widget.options.controls["task"].value = "object"
    widget.brushes.buttons["Object"].click()
    settle(widget)
    widget.brushes.layer_for(widget.inputs[1]).paint((11, 14, 7), 1)
    painted = widget.inputs[1].seeds.value.data.copy()
    viewer.layers.clear()  # as napari does when it closes
    widget.workspace.autosaver.flush()
    widget.options.controls["task"].value = "differences"
    widget.open_work(*unsaved.iterdir())
    assert "Recovered" in settle(widget)
    assert widget.setup.task.finds_foreground
    assert painted.any()
    np.testing.assert_array_equal(widget.inputs[1].seeds.value.data, painted)
    np.testing.assert_allclose(
        widget.inputs[1].image.value.data.sum(), phantoms(SHAPE)[1].data.sum(), 1e-4
    )
    widget.workspace.autosaver.flush()
    assert len(list(unsaved.iterdir())) == 1  # nothing has changed since


def test_the_switches_and_the_truth(shown, viewer):
    views, residual = shown.views, layer_of(shown, 0, "residual")
    for box in (views.fill, views.score, views.reference):
        box.click()
    settle(shown)
    assert not residual.contour
    kinds = "", " score", " foreground", " residual", " inconsistent"
    assert panels(viewer) == [[f"patient{kind}" for kind in kinds]]
    heat = on_file_grid(shown, layer_of(shown, 0, "score"))
    np.testing.assert_array_equal(heat, shown.result.score[0])
    layer_of(shown, 0, "inconsistent").visible = False  # as with the eye in napari's list
    views.reference.click()
    assert not layer_of(shown, 1, "inconsistent").visible
    assert panels(viewer)[1][:2] == ["healthy", "healthy score"]
    shown.truth.pickers[0].value = viewer.add_labels(residual.data == 1, scale=residual.scale)
    settle(shown)
    assert f"Dice {2 * 36 / (36 + 45):.2f}" in shown.truth.figures.text()
    press(shown, "▲", "Reject", "▲", "Reject")
    renumbered(shown)
    assert "Dice 1.00" in shown.truth.figures.text()


def test_contrast_comes_from_the_tissue_unless_the_user_has_set_it(viewer, known):
    first, second = add_arrays(viewer, SHAPE, lambda data: np.where(data, data, 5000.0))
    second.contrast_limits = 10, 20
    scans = (replace(each, scan=replace(each.scan, data=layer.data, affine=None, path=None))
             for each, layer in zip(known.case.subjects, (first, second)))  # fmt: skip
    tissue = tuple(each.data > 0 for each in phantoms(SHAPE)[:2])
    add_result(
        viewer, replace(known, case=replace(known.case, subjects=tuple(scans)), masks=tissue)
    )
    assert first.contrast_limits[1] < 1.5 * phantoms(SHAPE).patient.data.max()
    assert list(second.contrast_limits) == [10, 20]


def test_subtraction_shows_a_change_but_neither_gain_nor_shading(widget, viewer):
    before = phantoms((96, 112)).healthy.data.astype(float)
    spot = np.hypot(*(np.indices(before.shape).T - (40, 40)).T) < 4
    after = (before + 0.6 * before.max() * spot) * 3 * np.linspace(0.8, 1.2, 112)
    result = cosegment(before, after, task="change", align="never", masks=(before > 0,) * 2)
    for side in range(2):
        difference = matched_visit(result, side)[1]
        assert np.median(difference[spot]) > 5 * np.percentile(np.abs(difference[before > 0]), 90)
    add_result(viewer, result)
    widget.views.visits.setCurrentText("Flicker")
    settle(widget)
    other = layer_of(widget, 1, "other visit")
    until(lambda: other.visible and other.opacity == 0)
    until(lambda: other.opacity == 1)
    assert other.contrast_limits == widget.inputs[1].image.value.contrast_limits
    widget.views.visits.setCurrentText("Subtraction")
    assert (other.visible, layer_of(widget, 0, "subtraction").visible) == (False, True)


def test_split_parts_touching_objects_and_the_plots_show(widget, viewer):
    y, x = np.indices((64, 72))
    cells = (np.hypot(y - 30, x - 24) < 12) | (np.hypot(y - 30, x - 44) < 12)
    result = cosegment(*add_arrays(viewer, (64, 72)))
    curve = (0.001, 0.1), (0.01, 0.7), (0.1, 0.3)
    changes = {
        "foreground": (cells, cells & False),
        "options": result.options.updated(task="object"),
    }
    add_result(viewer, replace(result, lambda_curve=curve, **changes))
    assert len(renumbered(widget)) == 1
    widget.review.split.value = True
    assert len(renumbered(widget)) == 2
    widget.tab.plots.setParent(None)
    widget.tab.plots.show()
    settle(widget)
    for label in widget.tab.plots.pictures:
        picture = label.pixmap().toImage()
        colours = (picture.pixelColor(x, y) for x, y in np.ndindex(300, picture.height()))
        assert any(each.red() - each.blue() > 200 for each in colours)  # an orange curve


def test_a_brush_on_a_large_pyramid_paints_within_the_box(widget, viewer):
    levels = [da.zeros((side, side), np.uint8, chunks=4000) for side in (40_000, 2500)]
    for inputs in widget.inputs:
        inputs.image.value = viewer.add_image(levels, multiscale=True, contrast_limits=(0, 1))
    inputs = widget.inputs[0]
    box = inputs.box.value = viewer.add_shapes([[[30_000, 20_000], [30_099, 20_199]]])
    strokes = widget.brushes.layer_for(inputs)
    assert strokes.data.shape == (100, 200)
    strokes.data[50, 150] = 1
    box.translate = (0, 100)
    strokes = widget.brushes.layer_for(inputs)
    (painted,) = np.argwhere(strokes.data)
    np.testing.assert_allclose(strokes.data_to_world(painted), (30_050, 20_150))


@pytest.mark.parametrize("one_slice", [False, True])
def test_run_json_and_the_copied_call_repeat_the_run(
    widget, viewer, files, tmp_path, qtbot, one_slice
):
    widget.open(files)
    settle(widget)
    widget.brushes.buttons["Lesion"].click()
    settle(widget)
    layer_of(widget, 0, "strokes").paint((11, 14, 7), 2)
    mask = viewer.layers[0].data > 0
    mask[:, :6] = False
    widget.inputs[0].mask.value = viewer.add_labels(mask)
    widget.options.controls["smoothness"].value, widget.extent.value = 1.5, one_slice
    run(widget)
    widget.tab.save(tmp_path / "out")
    press(widget, "Copy call")
    settle(widget)
    names = {"viewer": viewer}
    exec(QApplication.clipboard().text(), names)
    np.testing.assert_array_equal(names["result"].residual[0], widget.result.residual[0])

    again = CosegWidget(fresh := ViewerModel())
    qtbot.addWidget(again)
    again.open_work(tmp_path / "out" / "run.json")
    assert "Loaded" in settle(again)
    run(again)
    assert fresh.layers
    assert again.result.options == widget.result.options
    np.testing.assert_array_equal(again.result.residual[0], widget.result.residual[0])


@pytest.fixture(scope="module")
def computed(files):
    rows = [f"{name},patient.nii.gz,healthy.nii.gz,truth.nii.gz" for name in "ab"]
    rows.append("c,missing.nii,healthy.nii.gz,")
    folder = files[0].parent
    write_image(folder / "truth.nii.gz", phantoms(SHAPE).lesion, phantoms(SHAPE).patient)
    (folder / "pairs.csv").write_text("\n".join(["id,image1,image2,truth1", *rows]))
    with batches_here():
        run_cohort(folder / "pairs.csv", folder / "out")
    return folder


@pytest.fixture
def study(computed, tmp_path):
    return shutil.copytree(computed, tmp_path / "study") / "out"


def draw(widget):
    """Two voxels in a corner, where nothing is ever found."""
    layer_of(widget, 0, "residual").data_setitem(tuple(np.array([[0, 0], [0, 0], [0, 1]])), 1)


def test_each_verdict_is_recorded_and_the_doubtful_come_first(widget, viewer, study, monkeypatch):
    monkeypatch.setattr("napari_coseg.cohort.Cohort.by_doubt", lambda c: [c[id] for id in "bac"])
    widget.batch.open(study)
    settle(widget)
    assert (widget.batch.case.id, widget.tabs.currentWidget()) == ("b", widget.tab)
    assert "Dice" in widget.truth.figures.text()
    press(widget, "Accept", "Accept")  # a double click accepts one case
    assert widget.batch.case.id == "a"
    before = saved(study / "a").sum()
    draw(widget)
    widget.batch.exclude("Motion")
    assert "no result" in settle(widget)
    assert not viewer.layers
    cases = open_cohort(study).cases
    assert [case.review for case in cases] == ["excluded", "accepted", "unreviewed"]
    assert (cases[0].reason, saved(study / "a").sum()) == ("Motion", before + 2)


def test_a_trial_run_withdraws_the_verdict_and_keeps_a_copy(widget, study):
    widget.workspace.autosaver.timer.setInterval(10**8)
    widget.batch.open(study)
    settle(widget)
    name = widget.batch.case.id
    draw(widget)
    press(widget, "Accept")
    press(widget, "Previous")
    assert widget.batch.chooser.currentText() == f"{name}: accepted with edits"
    accepted = saved(study / name)
    run(widget)
    press(widget, "Save edits")
    assert open_cohort(study)[name].accepted  # the same masks again
    assert not list(study.glob("*.earlier*"))

    strokes = widget.brushes.layer_for(widget.inputs[0])
    strokes.data = (
        2 * layer_of(widget, 0, "foreground").data * (np.indices(strokes.data.shape)[0] == 12)
    )
    widget.run_button.click()
    press(widget, "Accept")  # before the new masks could be seen
    assert "not accepted yet" in press(widget, "Next")
    assert not open_cohort(study)[name].accepted
    assert saved(study / name).sum() > accepted.sum()
    np.testing.assert_array_equal(saved(study / f"{name}.earlier1"), accepted)
    assert load_result(study / f"{name}.earlier1").edited
    assert "1 edited, not accepted" in widget.batch.tally.text()


def test_accept_runs_new_strokes_first_even_after_reopening(widget, study):
    widget.batch.open(study)
    settle(widget)
    name = widget.batch.case.id
    strokes = widget.brushes.layer_for(widget.inputs[0])
    strokes.data = (layer_of(widget, 0, "residual").data > 0).astype(np.uint8)  # all is normal
    painted = on_file_grid(widget, strokes) > 0
    press(widget, "Next", "Previous")
    assert saved(study / name)[painted].all()
    assert "strokes were run" in press(widget, "Accept")
    assert painted.any()
    assert not saved(study / name)[painted].any()
    assert open_cohort(study)[name].accepted


def test_opening_new_scans_ends_the_review(widget, viewer, study, files):
    widget.batch.open(study)
    settle(widget)
    case = study / widget.batch.case.id
    before = saved(case).sum()
    draw(widget)
    visits = [viewer.add_image(scan.data) for scan in phantoms(SHAPE)[:2]]  # as by napari's menu
    widget.tabs.setCurrentWidget(widget.follow_up.native)
    assert [each.inputs.image.value for each in widget.follow_up.visits.chosen] == visits
    widget.open(files[::-1])
    assert "review is closed" in settle(widget)
    assert [each.image.value.name for each in widget.inputs] == ["healthy", "patient"]
    assert (len(viewer.layers), widget.result, saved(case).sum()) == (4, None, before + 2)
    assert not widget.tab.buttons["Accept"].isVisibleTo(widget.tab)


def summary_row(study, name):
    with (study / "summary.csv").open(encoding="utf-8-sig") as table:
        return next(row for row in csv.DictReader(table) if row["id"] == name)


def test_a_second_window_neither_overwrites_nor_accepts_what_it_has_not_seen(widget, study, qtbot):
    qtbot.addWidget(second := CosegWidget(ViewerModel()))
    for each in (widget, second):
        each.batch.open(study)
        settle(each)
    name = widget.batch.case.id
    draw(widget)
    press(widget, "Accept")
    accepted = saved(study / name)
    assert "changed by another" in press(second, "Accept")
    assert second.batch.chooser.currentText() == f"{name}: accepted with edits"
    np.testing.assert_array_equal(second.result.residual[0], accepted)
    np.testing.assert_array_equal(saved(study / name), accepted)


def test_the_screen_and_the_summary_agree_on_a_mask_changed_elsewhere(widget, study):
    widget.batch.open(study)
    settle(widget)
    name = widget.batch.case.id
    press(widget, "Accept")
    image, mask = (
        nibabel.load(path := study / name / "1_residual.nii.gz"),
        saved(study / name).copy(),
    )
    mask[0, 0, 0] = mask[0, 0, 5] = 1
    nibabel.Nifti1Image(mask, image.affine, image.header).to_filename(path)
    press(widget, "Previous")
    row, listed = summary_row(study, name), widget.review.table.rows
    assert (int(row["regions1"]), row["accepted"]) == (sum(r.image == 1 for r in listed), "no")
    np.testing.assert_array_equal(widget.result.residual[0], mask)
    press(widget, "Next")
    path.write_bytes(path.read_bytes()[:50])
    assert "no result" in press(widget, "Previous")
    assert (widget.result, widget.batch.chooser.currentText()) == (None, f"{name}: failed")
    assert summary_row(study, name)["status"] == "failed"


def test_other_work_ends_the_review(widget, viewer, study, known):
    widget.batch.open(study)
    settle(widget)
    assert widget.tab.buttons["Accept"].isVisibleTo(widget.tab)
    viewer.layers.clear()
    add_result(viewer, known)
    assert not widget.tab.buttons["Accept"].isVisibleTo(widget.tab)
    widget.batch.exclude("Not this patient")
    settle(widget)
    assert {case.review for case in open_cohort(study).cases} == {"unreviewed"}


def test_one_slice_never_replaces_a_case_but_its_corrections_are_saved(widget, study):
    widget.batch.open(study)
    settle(widget)
    case = study / widget.batch.case.id
    before = saved(case).sum()
    widget.extent.value = True
    run(widget)
    draw(widget)
    assert "cannot replace this case's" in press(widget, "Accept")
    assert "did not replace" in press(widget, "Next")
    assert saved(case).sum() == before + 2


def test_a_pause_saves_and_a_failed_save_keeps_the_case(widget, study, monkeypatch):
    widget.workspace.autosaver.timer.setInterval(10)
    widget.batch.open(study)
    settle(widget)
    case = widget.batch.case.id
    draw(widget)
    renumbered(widget)
    until(lambda: "edited" in widget.batch.chooser.currentText())
    assert load_result(study / case).corrections[0].added.sum() == 2

    def refuse(*_):
        raise InputError("The disk is full.")

    monkeypatch.setattr("napari_coseg.cohort.Cohort.save_edit", refuse)
    assert "disk is full" in press(widget, "Undo", "Next")
    assert widget.batch.case.id == case
    assert widget.result is not None


def test_in_a_window_keys_planes_and_closing(window, study, monkeypatch):
    widget = window.window.add_plugin_dock_widget("napari-coseg", "Cosegment two scans")[1]
    widget.workspace.autosaver.timer.setInterval(10**8)
    widget.batch.open(study)
    settle(widget)
    case, canvas = study / widget.batch.case.id, canvas_widget(window)
    draw(widget)
    count = len(renumbered(widget))
    canvas.window().activateWindow()
    turn(100)
    QTest.keyClick(canvas, Qt.Key.Key_N)
    region = widget.review.current
    scan = widget.result.scans[0]
    upwards = int(np.abs(scan.affine[2, :3]).argmax())
    number = region.index[upwards]
    assert f"slice {number} of {scan.shape[upwards]}" in widget.workspace.captions.texts
    assert slice_number_box(window, 0).text() == str(number)
    QTest.keyClick(widget.review.table, Qt.Key.Key_R)
    assert len(renumbered(widget)) == count - 1

    box = slice_number_box(window, 0)
    box.setText("5")
    QTest.keyClick(box, Qt.Key.Key_Return)
    assert f"slice 5 of {scan.shape[upwards]}" in widget.workspace.captions.texts

    widget.views.planes.click()
    turn(300)
    coronal, sagittal = widget.views.side_views.viewers
    assert (coronal.dims.displayed, sagittal.dims.displayed) == ((0, 2), (0, 1))
    drag(window, [(0.3 * canvas.width(), 0.4 * canvas.height())])
    turn(100)
    assert coronal.dims.point == pytest.approx(window.dims.point)
    assert np.shares_memory(sagittal.layers[1].data, layer_of(widget, 0, "residual").data)

    expected = widget.result.residual[0]
    with monkeypatch.context() as patch:  # the fixture closes the window for good
        patch.setattr(type(canvas.window()), "closeEvent", lambda _, event: event.ignore())
        canvas.window().close()
    np.testing.assert_array_equal(saved(case), expected)
