"""Run, its result layers, and bad input."""

from types import SimpleNamespace

import numpy as np
import pytest
from gui_tools import (
    add_arrays,
    add_phantoms,
    choose,
    dice,
    is_shown,
    layer_of,
    panels,
    phantoms,
    run,
    settle,
    spots,
    turn,
)
from qtpy.QtCore import QMimeData, QUrl
from qtpy.QtWidgets import QLabel

from napari_coseg import CosegOptions, add_result, cosegment
from napari_coseg.coseg.summary import GAP_MEANS, INCONSISTENT_MEANS
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.scan.write import write_image


def test_run_with_nothing_set_opens_on_the_lesion(ran, viewer):
    residual = layer_of(ran, 0, "residual")
    assert dice(ran.result.scans[0].grid.put_back(residual.data), phantoms().lesion) > 0.7
    assert len(viewer.layers) == 8
    assert residual.visible
    assert residual.data[round(residual.world_to_data(viewer.dims.point)[0])].any()
    front = ran.summary.text()
    assert front.startswith("Patient: ")
    assert f"{ran.result.residual_volume[0] / 1000:.3g} ml" in front
    assert ran.result.taken_for[0] in front
    assert ("Inconsistent" in front) == (ran.result.inconsistent_share >= 0.0005)
    assert INCONSISTENT_MEANS in ran.summary.details.text()
    assert "nergy" not in front
    assert GAP_MEANS in ran.summary.details.text()


def test_running_again_updates_layers_under_any_name_and_keeps_corrections(ran, viewer):
    residual = layer_of(ran, 0, "residual")
    viewer.layers[0].name, residual.name = "renamed", "mine"
    residual.data_setitem(tuple(np.array([[20], [24], [18]])), 1)
    choose(ran, sensitivity=3)
    run(ran)
    assert layer_of(ran, 0, "residual") is residual
    assert ran.result.corrections[0].added[20, 24, 18]
    np.testing.assert_array_equal(residual.data > 0, ran.result.residual[0])
    assert ran.result.options.sensitivity == 3
    assert "With your corrections" in ran.summary.text()


def test_no_reference_stays_chosen_and_a_folder_of_controls_stays_closed(widget, viewer, tmp_path):
    first, second = add_phantoms(viewer)
    healthy = phantoms().healthy
    for number in range(2):
        write_image(tmp_path / f"control{number}.nii.gz", healthy.data * (1 + number), healthy)
    widget.inputs[1].image.value, widget.references.paths = None, [tmp_path]
    assert widget.inputs[1].image.currentText() == "No reference"
    run(widget)
    assert widget.inputs[1].image.value is None
    assert len(widget.result.case.subjects) == 1
    assert widget.result.case.references == tuple(sorted(tmp_path.iterdir()))
    assert not any("control" in layer.name for layer in viewer.layers)
    expected = cosegment(first, references=tmp_path)
    np.testing.assert_array_equal(layer_of(widget, 0, "residual").data > 0, expected.residual[0])
    choose(widget, task="change")
    assert widget.inputs[1].image.value is second


def test_what_the_image_was_taken_for_can_be_overruled(ran):
    assert "FLAIR" in ran.summary.text()
    choose(ran, contrast="t2")
    run(ran)
    assert "T2" in ran.summary.text()


def test_the_words_and_options_follow_the_task_and_the_image(widget, viewer):
    def labels():
        form = widget.options.basic
        return {each.text() for each in form.findChildren(QLabel) if each.isVisibleTo(form)}

    controls = widget.options.controls
    add_phantoms(viewer)
    assert {"Patient", "Reference", "More normals"} <= labels()
    assert [is_shown(controls[name]) for name in ("anatomy", "compare_by")] == [True, False]
    choose(widget, task="change")
    assert {"Baseline", "Follow-up"} <= labels()
    assert "More normals" not in labels()
    choose(widget, task="differences", compare_by="texture")
    assert is_shown(controls["compare_by"])  # it changes the run, so it must be seen
    widget.inputs[0].image.value = viewer.add_image(spots())
    assert {"Sample", "Control"} <= labels()
    assert [is_shown(controls[name]) for name in ("anatomy", "model_folder")] == [False, False]
    choose(widget, compare_by="learned")
    assert is_shown(controls["model_folder"])


def test_files_dropped_on_the_dock_open(widget, viewer, tmp_path):
    healthy, dropped = phantoms().healthy, QMimeData()
    path = write_image(tmp_path / "a b#.nii.gz", healthy.data, healthy)
    dropped.setUrls([QUrl.fromLocalFile(str(path))])
    widget.dropEvent(SimpleNamespace(mimeData=lambda: dropped, accept=lambda: None))
    settle(widget)
    assert widget.inputs[0].image.value.name == "a b#"


def test_only_the_chosen_tasks_controls_show_and_count(widget):
    controls = widget.options.controls
    assert set(controls) == set(CosegOptions.model_fields)
    assert all(getattr(control, "native", control).toolTip() for control in controls.values())
    assert widget.options.value == CosegOptions()
    controls["task"].value, controls["preset"].value = "object", "paper"
    assert controls["look_for"].native.isHidden()
    assert list(widget.brushes.buttons) == ["Object", "Background", "Erase"]
    controls["task"].value = "change"
    assert controls["preset"].native.isHidden()
    assert list(widget.brushes.buttons) == ["Lesion", "Normal", "Erase"]
    assert widget.options.value == CosegOptions(task="change")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda w, v: setattr(w.inputs[1].image, "value", v.layers[0]), "picked twice"),
        (lambda w, v: (v.layers.pop(), choose(w, task="change")), "image layer as After"),
        (lambda w, v: setattr(v.layers[1], "data", v.layers[1].data[18]), "2D"),
        (lambda w, v: v.layers[0].data.fill(3), "constant"),
        (
            lambda w, v: setattr(w.inputs[0].mask, "value", v.add_labels(np.ones((5, 6), int))),
            "5×6",
        ),
        (
            lambda w, v: setattr(
                w.inputs[0].mask, "value", v.add_labels(np.zeros((40, 48, 36), int))
            ),
            "empty",
        ),
    ],
)
def test_bad_input_shows_its_cause_and_adds_nothing(widget, viewer, spoil, cause):
    add_arrays(viewer)
    spoil(widget, viewer)
    before = list(viewer.layers)
    widget.run()
    assert cause in settle(widget)
    assert list(viewer.layers) == before
    assert widget.run_button.isEnabled()


def test_a_float_mask_is_accepted_and_nans_are_counted(widget, viewer):
    first, _ = add_arrays(viewer, prepare=lambda data: data.astype(float))
    mask = (first.data > 0).astype(float)
    first.data[20, 24, 16:19] = np.nan
    widget.inputs[0].mask.value = viewer.add_image(mask)
    run(widget)
    assert "3 NaN" in widget.summary.text()
    assert widget.result.masks[0].sum() == mask.sum() - 3


def test_too_large_a_run_is_refused_with_the_remedy(widget, viewer):
    import dask.array as da

    for _ in range(2):
        viewer.add_image(
            da.zeros((10**6, 999, 999), chunks=(10**4, 999, 999))[:, :99, :999],
            contrast_limits=(0, 1),
            visible=False,
        )
    widget.run()
    assert "current slice" in settle(widget)


@pytest.mark.parametrize("task", TASKS)
def test_the_widget_builds_the_functions_case(widget, viewer, task):
    images = [viewer.add_image(spots((30, 30 + 9 * n), seed=n)) for n in range(2)]
    channels, features = ([viewer.add_image(e.data**power) for e in images] for power in (0.5, 2))
    control, mask = viewer.add_image(spots(seed=3)), viewer.add_labels(np.tri(64, 72, 40, int))
    strokes = viewer.add_labels(np.pad([[1, 0, 0, 0, 0, 0, 0, 0, 2]], ((30, 33), (30, 33))))
    for inputs, channel, feature in zip(widget.inputs, channels, features):
        inputs.channels.value, inputs.features.value = [channel], [feature]
    widget.inputs[1].mask.value, widget.inputs[0].seeds.value = mask, strokes
    widget.references.value = [control] * (not TASKS[task].takes_references)
    choose(widget, task=task)
    run(widget)
    given = {"masks": (None, mask), "seeds": (strokes, None), "features": features}
    expected = cosegment(*map(list, zip(images, channels)), task, **given)
    assert [len(each.features) for each in widget.result.case.subjects] == [1, 1]
    np.testing.assert_array_equal(widget.result.score, expected.score)
    np.testing.assert_array_equal(widget.result.findings, expected.findings)


def test_layers_can_be_controls(widget, viewer):
    *_, control = (viewer.add_image(spots(seed=n)) for n in range(3))
    widget.references.value = [control]
    run(widget)
    np.testing.assert_array_equal(widget.result.case.references[0].data, control.data)


def test_add_result_uses_the_layers_of_a_console_call(viewer):
    images = add_phantoms(viewer)
    result = cosegment(viewer.layers[0], viewer.layers[1])
    images[0].name = "renamed meanwhile"
    layers = add_result(viewer, result)
    assert len(viewer.layers) == 8
    np.testing.assert_array_equal(layers[1].data > 0, result.residual[0])
    assert add_result(viewer, result) == layers


@pytest.mark.parametrize("opened", [False, True])
def test_add_result_turns_a_files_result_upright(viewer, opened):
    if opened:
        add_phantoms(viewer)
    result = cosegment(*phantoms()[:2])
    residual = add_result(viewer, result, compare=False)[1]
    assert len(viewer.layers) == 8
    assert not viewer.canvas.grid.enabled
    shown, held = viewer.layers[0].data[residual.data > 0], result.scans[0].data[result.residual[0]]
    np.testing.assert_array_equal(np.sort(shown), np.sort(held))


def test_strokes_and_masks_stay_with_their_scan(widget, viewer):
    first, _ = add_arrays(viewer)
    widget.brushes.buttons["Unusual"].click()
    settle(widget)
    inputs, strokes = widget.inputs[0], layer_of(widget, 0, "strokes")
    inputs.mask.value = viewer.add_labels(first.data > 0)
    inputs.image.value = viewer.add_image(first.data[::-1])
    assert inputs.layers == []
    inputs.image.value = first
    assert inputs.layers == [strokes]
    widget.options.controls["task"].value = "object"
    assert inputs.layers == []


def test_the_brushes_carry_on_from_the_users_own_strokes(widget, viewer):
    first, _ = add_arrays(viewer)
    given = (first.data > np.percentile(first.data, 99)) * 2
    widget.inputs[0].seeds.value = viewer.add_labels(given)
    widget.brushes.buttons["Normal"].click()
    settle(widget)
    np.testing.assert_array_equal(widget.inputs[0].seeds.value.data, given)
    assert widget.inputs[0].seeds.value is layer_of(widget, 0, "strokes")


def test_any_layer_name_keeps_the_choice(widget, viewer):
    first, second = add_phantoms(viewer)
    first.name = second.name  # napari numbers it only after telling us
    second.name = "Choose a layer"
    assert [each.image.value for each in widget.inputs] == [first, second]


def test_the_figures_go_with_the_last_of_their_layers(ran, viewer):
    viewer.layers.remove(ran.inputs[0].image.value)
    assert ran.review.table.rows
    turn(100)
    viewer.layers.clear()
    assert (ran.result, ran.summary.text(), ran.review.table.rows) == (None, "", [])


def test_swapping_takes_each_images_inputs_along(widget, viewer):
    first, second = add_arrays(viewer, (64, 72))
    mask = widget.inputs[0].mask.value = viewer.add_labels(first.data > 0)
    strokes = widget.brushes.layer_for(widget.inputs[1])
    widget.form.swap.click()
    assert [each.image.value for each in widget.inputs] == [second, first]
    assert [each.layers for each in widget.inputs] == [[strokes], [mask]]


def test_two_images_stand_side_by_side_before_run_and_only_one_gets_strokes(widget, viewer):
    add_phantoms(viewer, (64, 72))
    settle(widget)
    assert panels(viewer) == [["Synthetic patient"], ["Synthetic healthy"]]
    widget.brushes.buttons["Lesion"].click()
    assert len(viewer.layers) == 3
    assert widget.brushes.in_hand.brush_size <= max(2 / min(phantoms((64, 72))[0].spacing), 1.5)


def test_strokes_stand_out_on_a_pink_stain(widget, viewer):
    stain = np.array([(235, 170, 205), (200, 120, 170), (110, 60, 150), (245, 240, 245)], np.uint8)
    viewer.add_image(stain[np.indices((64, 72))[0] // 16])
    strokes = widget.brushes.layer_for(widget.inputs[0])
    for label in (1, 2):
        assert np.linalg.norm(255 * strokes.get_color(label)[:3] - stain, axis=1).min() > 120


def test_the_solvers_settings_stand_apart(widget):
    options = widget.options
    natives = {name: getattr(each, "native", each) for name, each in options.controls.items()}
    apart = {name for name, each in natives.items() if options.solver.isAncestorOf(each)}
    assert {"method", "rounding", "engine", "exact_roof", "histogram_weight"} <= apart
    assert not {"sensitivity", "min_size", "anatomy"} & apart
