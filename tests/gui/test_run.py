"""Run, its result layers, and bad input."""

import numpy as np
import pytest
from gui_tools import add_arrays, add_phantoms, dice, layer_of, phantoms, run, settle, turn

from napari_coseg import CosegOptions, add_result, cosegment
from napari_coseg.scan.views import to_source


def test_run_with_nothing_set_opens_on_the_lesion(ran, viewer):
    residual = layer_of(ran, 0, "residual")
    assert dice(to_source(residual.data, ran.result.scans[0]), phantoms().lesion) > 0.7
    assert len(viewer.layers) == 8
    assert residual.visible
    assert residual.data[round(residual.world_to_data(viewer.dims.point)[0])].any()
    assert f"{ran.result.residual_volume[0]:,.0f} mm³" in ran.summary.text()
    assert "Inconsistent" in ran.summary.text()
    assert "Gap to the bound" in ran.summary.text()


def test_running_again_updates_layers_under_any_name_but_keeps_edits(ran, viewer):
    residual, other = layer_of(ran, 0, "residual"), layer_of(ran, 1, "residual")
    viewer.layers[0].name, other.name = "renamed", "mine"
    residual.data[0, 0, 0] = 1
    edited = residual.data.copy()
    ran.options.controls["sensitivity"].value = 3
    assert "edits are kept" in run(ran)
    assert residual in viewer.layers
    np.testing.assert_array_equal(residual.data, edited)
    assert layer_of(ran, 1, "residual") is other
    np.testing.assert_array_equal(layer_of(ran, 0, "residual").data, ran.result.residual[0])
    assert ran.result.options.sensitivity == 3


def test_undo_does_not_replay_an_old_edit_onto_a_new_result(ran):
    residual = layer_of(ran, 0, "residual")
    residual.paint((2, 5, 5), 1)
    residual.undo()
    run(ran)
    residual.redo()
    np.testing.assert_array_equal(residual.data, ran.result.residual[0])


def test_only_the_chosen_tasks_controls_show_and_count(widget):
    controls = widget.options.controls
    assert set(controls) == set(CosegOptions.model_fields)
    assert all(control.native.toolTip() for control in controls.values())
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
        (lambda w, v: v.layers.pop(), "Choose an image layer as scan 2"),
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


def test_channels_features_and_references_reach_the_run(widget, viewer):
    images = add_arrays(viewer)
    for inputs, image in zip(widget.inputs, images):
        inputs.channels.value = [viewer.add_image(np.sqrt(np.abs(image.data)))]
    run(widget)
    assert [len(scan.channels) for scan in widget.result.scans] == [2, 2]
    for inputs in widget.inputs:
        inputs.features.value, inputs.channels.value = inputs.channels.value, []
    run(widget)
    assert [len(each.features) for each in widget.result.case.subjects] == [1, 1]
    widget.inputs[0].features.value = widget.inputs[1].features.value = []
    widget.references.value = [viewer.add_image(images[1].data[::-1])]
    run(widget)
    assert len(widget.result.case.references) == 1


def test_change_shows_the_mask_the_aligned_pair_and_the_notes(widget, viewer):
    patient = phantoms().patient
    earlier = np.where(phantoms().lesion, np.median(patient.data[patient.data > 0]), patient.data)
    viewer.add_image(earlier, scale=patient.spacing, units="mm")
    viewer.add_image(np.roll(patient.data, 2, axis=1), scale=patient.spacing, units="mm")
    widget.options.controls["task"].value = "change"
    run(widget)
    result = widget.result
    for side in range(2):
        for kind, array in ("other visit", result.aligned[side]), ("analysed", result.masks[side]):
            assert layer_of(widget, side, kind).visible
            np.testing.assert_array_equal(layer_of(widget, side, kind).data, array)
    assert result.notes[0] in widget.summary.text()
    widget.options.controls["task"].value = "differences"
    run(widget)
    assert not any("other visit" in layer.name for layer in viewer.layers)


def test_add_result_uses_the_layers_of_a_console_call(viewer):
    images = add_phantoms(viewer)
    result = cosegment(viewer.layers[0], viewer.layers[1])
    images[0].name = "renamed meanwhile"
    layers = add_result(viewer, result)
    assert len(viewer.layers) == 8
    np.testing.assert_array_equal(layers[1].data, result.residual[0])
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
    widget.brushes.buttons["Lesion"].click()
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
