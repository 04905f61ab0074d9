"""Frames of a movie as inputs, and runs over all of them."""

import csv

import numpy as np
import pytest
from gui_tools import choose, is_shown, layer_of, run, settle, spots

CELLS = [(16, 18), (48, 54), (48, 18)]
AS_MOVIE = {"axis_labels": ("time", "y", "x")}


def film():
    """One more bright cell in each frame."""
    return np.stack([spots(*CELLS[:count], seed=count) for count in range(4)])


@pytest.fixture(params=[AS_MOVIE, {}], ids=["movie", "unlabelled stack"])
def movie(request, widget, viewer):
    layer = viewer.add_image(film(), **request.param)
    choose(widget, task="change", align="never")
    widget.inputs[1].image.value = layer
    return layer


def set_frames(widget, *frames):
    for inputs, frame in zip(widget.inputs, frames):
        inputs.frame.value = frame


def test_each_input_takes_its_own_frame(widget, viewer, movie):
    assert all(is_shown(each.frame) for each in widget.inputs)
    set_frames(widget, 1, 2)
    for _ in range(2):  # showing the result moves the slider
        run(widget)
        for scan, frame in zip(widget.result.scans, (1, 2)):
            np.testing.assert_array_equal(scan.data, movie.data[frame])
    assert [widget.result.residual[1][cell] for cell in CELLS] == [False, True, False]
    assert "After: 1 new region" in widget.summary.text()


@pytest.mark.parametrize("frames", [(2, 2), (None, None)])
def test_a_frame_is_not_compared_with_itself(widget, movie, frames):
    set_frames(widget, *frames)
    widget.run()
    assert "picked twice" in settle(widget)


@pytest.mark.parametrize("extent", [False, "frames"])
def test_nor_is_it_when_the_movie_is_open_twice(widget, viewer, extent):
    for _ in range(2):
        viewer.add_image(film(), **AS_MOVIE)
    choose(widget, task="change")
    widget.extent.value = extent
    widget.run()
    assert "compared with itself" in settle(widget)


@pytest.mark.parametrize("before", [None, 0])
def test_all_frames_against_the_previous_or_a_fixed_one(widget, movie, before, tmp_path):
    widget.extent.value = "frames"
    widget.inputs[0].frame.value = before
    run(widget)
    layer = layer_of(widget, 1, "all new regions")
    expected = np.eye(4, 3, -1) if before is None else np.tri(4, 3, -1)
    np.testing.assert_array_equal(layer.data[:, *np.transpose(CELLS)], expected)
    np.testing.assert_allclose(layer.data_to_world((3, 5, 7)), movie.data_to_world((3, 5, 7)))
    widget.all_frames.save_table(tmp_path / "frames.csv")
    settle(widget)
    with (tmp_path / "frames.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["finding"] == "new regions"]
    sizes = {int(row["frame"]): float(row["size"]) for row in rows}
    assert [sizes[frame] for frame in (1, 2, 3)] == layer.data[1:].sum(axis=(1, 2)).tolist()


def test_strokes_belong_to_their_frame_and_apply_to_all(widget, movie):
    choose(widget, task="object")
    set_frames(widget, 2, 3)
    widget.brushes.buttons["Object"].click()
    settle(widget)
    strokes = widget.inputs[0].seeds.value
    strokes.data[1, 14:19, 16:21], strokes.data[1, 28:44, 4:68] = 1, 2
    run(widget)
    assert [each.name for each in widget.example.listed] == [f"{movie.name}, frame 1"]
    assert widget.result.foreground[0][CELLS[0]]
    set_frames(widget, 1, 3)
    run(widget)
    painted, unpainted = (each.seeds for each in widget.result.case.subjects)
    np.testing.assert_array_equal(painted, strokes.data[1])
    assert unpainted is None
    widget.extent.value = "frames"
    assert [each.frame.value for each in widget.inputs] == [1, None]
    movie.data[0] = 7
    run(widget)
    found = layer_of(widget, 1, "all objects").data
    np.testing.assert_array_equal(found[:, *np.transpose(CELLS)] > 0, np.tri(4, 3, -1))
    assert "Frame 0: Left out" in widget.all_frames.notes.text()


def test_movies_of_different_lengths_are_refused(widget, viewer):
    viewer.add_image(film(), **AS_MOVIE)
    viewer.add_image(film()[1:], **AS_MOVIE)
    choose(widget, task="change")
    widget.extent.value = "frames"
    widget.run()
    assert "3 and 4 frames" in settle(widget)
