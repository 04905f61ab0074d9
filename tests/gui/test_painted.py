"""One model from every picture that was painted, however it is run."""

import numpy as np
import pytest
import tifffile
from gui_tools import batches_here, choose, layer_of, run, settle, turn

from napari_coseg import cell_pair, fit_classes, fit_object, load_model, open_cohort, run_cohort
from napari_coseg.gui.unsaved import unsaved_work
from napari_coseg.gui.widget import CosegWidget

A, B = cell_pair((96, 112)), cell_pair((96, 112), seed=3)
FIRST, SECOND, THIRD = A.control.data, B.control.data, A.treated.data


def visit(widget, viewer, image, strokes=None, name="picture"):
    layer = viewer.add_image(image.copy(), name=name)
    widget.inputs[1].image.value, widget.inputs[0].image.value = None, layer
    widget.inputs[1].image.value = None
    if strokes is not None:
        widget.brushes.layer_for(widget.inputs[0]).data = strokes.copy()
    settle(widget)
    return layer


def listed(widget):
    turn(60)
    return [widget.example.list.item(n).text() for n in range(widget.example.list.count())]


@pytest.fixture
def painted(widget, viewer):
    """Two pictures are painted, the first is closed, and a third is on the screen."""
    choose(widget, task="object")
    visit(widget, viewer, FIRST, A.strokes, "first")
    viewer.layers.clear()
    visit(widget, viewer, SECOND, B.strokes, "second")
    visit(widget, viewer, THIRD, name="third")
    return widget


def test_run_live_a_batch_and_the_file_agree_with_python(painted, tmp_path):
    wanted = fit_object(FIRST, A.strokes).with_example(SECOND, B.strokes).apply(THIRD)
    assert listed(painted) == ["first", "second"]
    painted.live.setChecked(True)
    turn(60)
    settle(painted)
    assert np.array_equal(painted.result.foreground[0], wanted)
    painted.live.setChecked(False)
    run(painted)
    assert np.array_equal(layer_of(painted, 0, "foreground").data > 0, wanted)
    painted.runner.do(painted.example.save, tmp_path / "m.coseg")
    settle(painted)
    assert np.array_equal(load_model(tmp_path / "m.coseg").apply(THIRD), wanted)
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/third.tif", THIRD)
    painted.tabs.setCurrentWidget(painted.new_batch.native)
    painted.new_batch.scans.value = tmp_path / "in"
    with batches_here():
        run(painted)
    assert np.array_equal(open_cohort(tmp_path / "in_results").load("third").foreground[0], wanted)
    assert listed(painted) == ["first", "second"]


def test_a_removed_picture_leaves_the_model_and_the_slider_moves_the_outline(painted, viewer):
    viewer.layers["second object strokes"].visible = False
    viewer.layers["second object strokes"].refresh()
    painted.example.forget(1)
    assert listed(painted) == ["first"] and not viewer.layers["second object strokes"].data.any()
    run(painted)
    choose(painted, threshold=0.95)
    turn(80)
    settle(painted)
    model = fit_object(FIRST, A.strokes)
    assert np.array_equal(painted.result.foreground[0], model.apply(THIRD, threshold=0.95))
    assert painted.result.foreground[0].sum() < model.apply(THIRD).sum()


def test_a_loaded_models_strokes_come_back_on_their_picture(widget, viewer, tmp_path):
    model = fit_object(FIRST, A.strokes).with_example(SECOND, B.strokes)
    widget.runner.do(widget.example.load, model.save(tmp_path / "m.coseg"))
    visit(widget, viewer, SECOND, name="second")
    run(widget)
    assert listed(widget) == ["example 1", "second"]
    assert np.array_equal(layer_of(widget, 0, "object strokes").data, B.strokes)
    assert np.array_equal(widget.result.foreground[0], model.apply(SECOND))


def test_all_frames_learn_from_the_one_that_is_painted(widget, viewer):
    choose(widget, task="object")
    strokes = np.zeros((3, *FIRST.shape), np.uint8)
    strokes[1] = A.strokes
    visit(widget, viewer, np.array([THIRD, FIRST, SECOND]), strokes)
    widget.extent.value = "frames"
    run(widget)
    model = fit_object(FIRST, A.strokes)
    for found, image in zip(layer_of(widget, 0, "all objects").data, (THIRD, FIRST, SECOND)):
        assert np.array_equal(found > 0, model.apply(image))
        assert found.max() == model.objects(image).max()


def test_objects_are_split_and_merged_by_a_line(painted):
    run(painted)
    first, second = painted.workspace.shown.regions.rows[:2]
    count, found = len(painted.review.table.rows), painted.result.foreground[0]

    def draw(tool, pixels):
        painted.tab.line_tools.buttons[tool].click()
        line = layer_of(painted, 0, "line")
        line.data_setitem(pixels, line.selected_label)
        turn(400)
        settle(painted)
        return layer_of(painted, 0, "foreground").data

    own = layer_of(painted, 0, "foreground").data == first.number
    across = np.nonzero(own & (np.arange(96) == first.index[0])[:, None])
    assert len(np.unique(draw("Split", across)[own])) == 2
    assert len(painted.review.table.rows) == count + 1
    assert np.array_equal(painted.result.foreground[0], found)
    painted.tab.buttons["Undo"].click()
    labels = draw("Merge", tuple(np.linspace(first.index, second.index, 200).astype(int).T))
    assert labels[first.index] == labels[second.index] > 0


def test_named_classes_run_and_are_recovered(widget, viewer, qtbot):
    choose(widget, task="object")
    widget.setup.class_names = names = "nucleus", "ground", "glass"
    image, strokes = FIRST.copy(), A.strokes.copy()
    image[:, -20:], strokes[:, -20:] = 2 * image.max(), 0
    strokes[10:80, -10] = 3
    visit(widget, viewer, image, strokes)
    assert [*widget.brushes.buttons] == [*names, "Erase"]
    run(widget)
    classes = layer_of(widget, 0, "painted classes").data.copy()
    assert np.array_equal(classes[strokes > 0], strokes[strokes > 0])
    assert f"glass: {np.sum(classes == 3):,} px" in widget.summary.text()
    viewer.layers.clear()
    again = CosegWidget(viewer)
    qtbot.addWidget(again)
    again.open_work(*unsaved_work())
    settle(again)
    assert again.setup.class_names == names
    assert np.array_equal(layer_of(again, 0, "class strokes").data, strokes)
    run(again)
    assert np.array_equal(again.result.classes[0], classes) and len(listed(again)) == 1


def test_accept_lets_the_model_learn_from_a_cases_new_class_strokes(widget, tmp_path):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", THIRD)
    model = fit_classes(FIRST, A.strokes, ["nucleus", "ground"])
    with batches_here():
        run_cohort(tmp_path / "in", tmp_path / "out", model=model)
    widget.runner.do(widget.batch.review, tmp_path / "out")
    settle(widget)
    strokes = np.zeros(THIRD.shape, np.uint8)
    strokes[widget.workspace.shown.regions.rows[0].index] = 2
    widget.brushes.layer_for(widget.inputs[0]).data = strokes
    widget.batch.accept()
    settle(widget)
    saved = open_cohort(tmp_path / "out").load("a").classes[0]
    assert np.array_equal(saved, model.with_example(THIRD, strokes).apply(THIRD))
    assert saved[strokes > 0] == 2
