"""Whatever was painted outlasts closing, and comes back from every Open menu."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from gui_tools import choose, layer_of, run, settle, spots
from napari.components import ViewerModel
from qtpy.QtWidgets import QMenu, QPushButton

from napari_coseg.gui.label_widget import LabelToolsWidget
from napari_coseg.gui.unsaved import load_work
from napari_coseg.gui.widget import CosegWidget

CELLS = [(16, 18), (48, 54), (48, 18)]
DAB = np.s_[..., 2:5, 60:66]


def offered(dock):
    """The unsaved work in each Open menu, which must agree."""
    found = []
    for button in dock.findChildren(QPushButton):
        if button.text().startswith("Open"):
            button.menu().aboutToShow.emit()
            found.append([each for each in button.menu().actions() if "Unsaved" in each.text()])
    assert len({tuple(each.text() for each in menu) for menu in found}) == 1
    return found[0]


def dab(layer, value=1):
    where = np.zeros(layer.data.shape, bool)
    where[DAB] = True
    layer.data_setitem(np.nonzero(where), value)
    return layer.data.copy()


@pytest.fixture
def reopened(viewer, qtbot):
    """Closes the viewer, and recovers the work that has these words in its name."""

    def reopen(*words, kind=CosegWidget):
        viewer.layers.clear()  # as napari does when it closes
        dock = kind(fresh := ViewerModel())
        qtbot.addWidget(dock)
        viewers.append(fresh)
        (action,) = (each for each in offered(dock) if all(w in each.text() for w in words))
        action.trigger()
        assert "Recovered" in settle(dock)
        return dock

    viewers = []
    return reopen


def add_pair(viewer):
    return [viewer.add_image(spots(CELLS[n], seed=n), name=name) for n, name in enumerate("ab")]


def test_each_tasks_work_is_kept_when_another_task_runs(widget, viewer, reopened):
    add_pair(viewer)
    run(widget)
    corrected = dab(layer_of(widget, 0, "residual")) > 0
    choose(widget, task="object")
    strokes = widget.brushes.layer_for(widget.inputs[0])
    strokes.data[14:19, 16:21] = 1
    painted = dab(strokes, 2)
    run(widget)
    choose(widget, task="change", align="never")
    run(widget)
    np.testing.assert_array_equal(reopened("a: Lesions").result.findings[0], corrected)
    again = reopened("a: The object")
    np.testing.assert_array_equal(again.inputs[0].seeds.value.data, painted)
    assert len(offered(again)) == 1


def test_a_script_that_ends_with_its_viewer_open_keeps_its_last_edit(tmp_path):
    script = """
import pathlib, sys
import numpy as np
from napari.components import ViewerModel
from qtpy.QtWidgets import QApplication
import napari_coseg as nc
from napari_coseg.gui import unsaved

unsaved.unsaved_folder = lambda: pathlib.Path(sys.argv[1])
application, viewer = QApplication(["test", "-platform", "offscreen"]), ViewerModel()
nc.add_result(viewer, nc.cosegment(*np.load(sys.argv[2])))
residual = next(each for each in viewer.layers if "residual" in each.name)
residual.data_setitem(tuple(np.mgrid[2:5, 60:66].reshape(2, -1)), 1)
"""
    np.save(pair := tmp_path / "pair.npy", [spots(CELLS[n], seed=n) for n in range(2)])
    command = [sys.executable, "-c", script, tmp_path / "kept", pair]
    subprocess.run(command, check=True, timeout=120)
    (folder,) = (tmp_path / "kept").iterdir()
    assert load_work(folder).result.findings[0][DAB].all()


def test_edited_follow_up_outlines_are_kept_and_counted(widget, viewer, reopened):
    images = add_pair(viewer)
    widget.tabs.setCurrentWidget(widget.follow_up.native)
    for visit, image in zip(widget.follow_up.visits.all, images):
        visit.lesions.value = viewer.add_labels(image.data > 150)
    run(widget)
    edited = dab(widget.workspace.overlays.find(images[1], "followed lesions").layer)
    again = reopened("a: follow-up")
    run(again)
    np.testing.assert_array_equal(again.follow_up.result.labels[1] > 0, edited > 0)


def test_followed_lesions_are_rejected_and_relabelled_for_good(widget, viewer, reopened, qtbot):
    contents = [(16, 18)], [(16, 18), (48, 54), (16, 54)]
    images = [
        viewer.add_image(spots(*cells, seed=n), name="ab"[n]) for n, cells in enumerate(contents)
    ]
    widget.tabs.setCurrentWidget(widget.follow_up.native)
    widget.follow_up.visits.all[1].label.setText("spring")
    run(widget)
    qtbot.keyClicks(widget.follow_up.subject, "S7")
    tab, press = widget.follow_up, widget.follow_up.lesions.keys.by_text

    def counted(new, enlarging):
        qtbot.waitUntil(
            lambda: (tab.result.visits[1].new, tab.result.visits[1].enlarging) == (new, enlarging)
        )

    first, second = tab.lesions.table.rows
    for name in "Reject", "▼":
        press[name].click()
    counted(1, 0)
    assert tab.lesions.current.lesion == second.lesion
    assert not widget.workspace.overlays.find(images[1], "followed lesions").data[first.index]
    press["Undo"].click()
    counted(2, 0)
    press["Reject"].click()
    counted(1, 0)
    for name in "▼", "Relabel":
        press[name].click()
    counted(0, 1)
    expected = tab.result.lesions
    again = reopened("a: follow-up")
    run(again)
    tab = again.follow_up
    assert tab.result.lesions == expected
    assert (tab.result.subject, tab.result.scans[1].name) == ("S7", "spring")
    tab.lesions.keys.by_text["Revert"].click()
    counted(2, 0)


def test_class_strokes_and_edited_classes_are_kept(viewer, qtbot, reopened):
    add_pair(viewer)
    qtbot.addWidget(tools := LabelToolsWidget(viewer))
    run(tools)
    edited = dab(layer_of(tools, 0, "classes"), 7)
    painted = dab(tools.brushes.layer_for(tools.inputs[0]), 3)
    again = reopened("a: classify", kind=LabelToolsWidget)
    np.testing.assert_array_equal(layer_of(again, 0, "classes").data, edited)
    np.testing.assert_array_equal(again.inputs[0].seeds.value.data, painted)


@pytest.mark.parametrize("kind", ["file", "movie", "stack"])
def test_edited_outlines_of_all_frames_are_kept(widget, viewer, reopened, tmp_path, kind):
    film = np.stack([spots(*CELLS[:count], seed=count) for count in range(3)])
    if kind == "file":
        tifffile.imwrite(tmp_path / "film.tif", film, imagej=True, metadata={"axes": "TYX"})
        widget.open([tmp_path / "film.tif"])
        settle(widget)
    else:
        labels = {"axis_labels": ("time", "y", "x")} if kind == "movie" else {}
        viewer.add_image(film, name="film", **labels)
    choose(widget, task="change", align="never")
    widget.inputs[1].image.value, widget.extent.value = viewer.layers[0], "frames"
    run(widget)
    edited = dab(layer_of(widget, 1, "all new regions"))
    image, outlines = reopened("film", "all frames").workspace.layers
    np.testing.assert_array_equal(image.data, film)
    np.testing.assert_array_equal(outlines.data, edited)


def test_the_other_docks_work_opens_that_dock(window):
    add_pair(window)
    add_dock = window.window.add_plugin_dock_widget
    tools = add_dock("napari-coseg", "Classify, denoise, disparity")[1]
    painted = dab(tools.brushes.layer_for(tools.inputs[0]), 3)
    window.layers.clear()
    offered(widget := add_dock("napari-coseg", "Cosegment two scans")[1])[0].trigger()
    settle(widget)
    assert "Recovered" in settle(tools)
    np.testing.assert_array_equal(tools.inputs[0].seeds.value.data, painted)


def test_strokes_in_a_layer_of_the_users_own_are_kept(widget, viewer, reopened):
    add_pair(viewer)
    own = widget.inputs[0].seeds.value = viewer.add_labels(np.eye(64, 72, dtype=int))
    painted = dab(own, 2)
    np.testing.assert_array_equal(reopened("a: Lesions").inputs[0].seeds.value.data, painted)


def test_any_of_our_layers_that_is_painted_is_kept(widget, viewer, reopened):
    add_pair(viewer)
    run(widget)
    run(widget)
    painted = dab(layer_of(widget, 0, "inconsistent"))
    run(widget)  # which sets it aside
    again = reopened("a: Lesions")
    np.testing.assert_array_equal(layer_of(again, 0, "inconsistent (edited)").data, painted)


def test_strokes_that_the_user_deletes_are_gone(widget, viewer, unsaved):
    add_pair(viewer)
    run(widget)
    dab(strokes := widget.brushes.layer_for(widget.inputs[0]))
    assert widget.tab.document().draft().has_unrun_strokes
    viewer.layers.remove(strokes)
    settle(widget)
    assert not widget.tab.document().draft().has_unrun_strokes
    viewer.layers.clear()
    assert not list(unsaved.iterdir())


def test_strokes_that_version_0_2_kept_are_recovered(unsaved, reopened):
    shutil.unpack_archive(Path(__file__).with_name("unsaved_version2.zip"), unsaved)
    again = reopened("Unsaved")
    assert again.setup.task.finds_foreground
    assert np.argwhere(again.inputs[0].seeds.value.data).tolist() == [[2, 5], [3, 5]]
    np.testing.assert_array_equal(again.inputs[0].image.value.data.ravel(), np.arange(192))


def test_old_work_is_never_deleted(widget, viewer, unsaved):
    for number in range(25):
        (folder := unsaved / f"2020-01-{number + 1:02} 00.00.00").mkdir()
        (folder / "run.json").touch()
    add_pair(viewer)
    dab(widget.brushes.layer_for(widget.inputs[0]))
    viewer.layers.clear()
    widget.offer_unsaved(menu := QMenu())
    *newest, older = menu.actions()
    assert len(newest) + len(older.menu().actions()) == len(list(unsaved.iterdir())) == 26
