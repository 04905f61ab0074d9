import gzip
import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from cohort_tools import contents
from file_samples import random_affine, result_of, save_nifti, save_phantoms, save_series
from napari_layers import Image, Labels
from PIL import Image as Picture

from napari_coseg import (
    InputError,
    Scan,
    as_scan,
    cosegment,
    find_regions,
    load_result,
    load_run,
    python_call,
    read_scan,
    save_result,
    view_scan,
)
from napari_coseg.scan.layers import display_layers
from napari_coseg.scan.views import upright

VOLUME = np.random.default_rng(0).integers(0, 100, (6, 8, 9)).astype(np.uint16)


def test_masks_have_the_geometry_of_their_sources(tmp_path):
    affine = random_affine(np.random.default_rng(0))
    nifti = save_nifti(tmp_path / "a.nii", VOLUME, affine)
    save_result(result_of(nifti, Scan(VOLUME, (3, 0.5, 0.25), unit="µm"), 50), tmp_path / "out")
    kinds = "foreground", "residual", "inconsistent"
    masks = {name for kind in kinds for name in (f"1_{kind}.nii.gz", f"2_{kind}.tif")}
    assert {path.name for path in (tmp_path / "out").glob("*.*")} == masks | {
        "regions.csv",
        "overlay.png",
        "run.json",
        "private_inputs.json",
    }
    saved, source = sitk.ReadImage(tmp_path / "out/1_residual.nii.gz"), sitk.ReadImage(nifti)
    assert not sitk.GetArrayFromImage(saved != (source > 50)).any()  # ITK checks the geometry
    tiff = read_scan(tmp_path / "out/2_residual.tif")
    assert (tiff.spacing, tiff.unit) == ((3, 0.5, 0.25), "µm")
    assert np.array_equal(tifffile.imread(tiff.path), VOLUME > 50)


def test_nothing_is_replaced_unless_asked_and_nothing_stale_stays(tmp_path):
    save_result(result_of(VOLUME, VOLUME, 50), tmp_path, split=True)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    medical = Scan(VOLUME, affine=np.eye(4))
    with pytest.raises(InputError, match="--overwrite"):
        save_result(result_of(medical, medical), tmp_path)
    assert contents(tmp_path) == before
    save_result(result_of(medical, medical), tmp_path, overwrite=True)
    assert not list(tmp_path.glob("*.tif"))
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_result(tmp_path, monkeypatch):
    save_result(result_of(VOLUME, VOLUME, 50), tmp_path)
    before, room = contents(tmp_path), iter(range(4))

    def fsync(_):
        if next(room, None) is None:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save_result(result_of(VOLUME, VOLUME, 10), tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_rejections_reach_every_file(tmp_path):
    image = np.zeros((9, 9))
    image[:3, :3] = image[6:8, 6:8] = 1
    result = result_of(image, image)
    regions = find_regions(result)
    save_result(result, tmp_path, regions=regions.without(regions.rows[:1]))
    back = load_result(tmp_path)
    assert (back.residual[0].sum(), back.foreground[0].sum(), back.residual[1].sum()) == (4, 77, 13)
    assert back.edited
    assert json.loads((tmp_path / "run.json").read_text())["residual_volume"] == [4, 13]
    assert [line[:5] for line in (tmp_path / "regions.csv").read_text().split()[1:]] == [
        "1,2,4",
        "2,1,9",
        "2,2,4",
    ]


def test_no_patient_details_reach_any_output(tmp_path):
    dicom = read_scan(save_series(tmp_path / "QUIBBLE_ZELDA_ID774411", VOLUME))
    nifti = save_nifti(tmp_path / "a.nii", VOLUME)
    result = result_of(upright(dicom), nifti, 50, notes=(f"{dicom.name} is noisy.",))
    save_result(result, tmp_path / "out")
    (tmp_path / "out/private_inputs.json").unlink()
    for path, content in contents(tmp_path / "out").items():
        text = (gzip.decompress(content) if path.suffix == ".gz" else content).lower()
        assert not any(word in text for word in (b"quibble", b"zelda", b"774411", b"19570321"))
    assert np.array_equal(load_result(tmp_path / "out").residual[0], result.residual[0])


@pytest.mark.parametrize("turn", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]]])
def test_the_overlay_is_radiological_and_shows_the_largest_region(tmp_path, turn):
    volume = np.zeros((20, 20, 9), np.float32)
    volume[14:19, 14:19, 1] = volume[2, 2, 7] = 1  # the large one is right and anterior
    nib.Nifti1Image(volume, np.eye(4)).as_reoriented(turn).to_filename(tmp_path / "a.nii")
    save_result(result_of(tmp_path / "a.nii", volume * 0), tmp_path)
    picture = np.array(Picture.open(tmp_path / "overlay.png"))[:500]
    rows, columns = np.nonzero((picture == (230, 159, 0)).all(axis=-1))
    assert len(rows) > 300
    assert rows.max() < 250
    assert columns.max() < 240


@pytest.mark.parametrize("value", [0.0, 7.0, np.nan])
def test_flat_images_and_empty_masks_save_and_reopen(tmp_path, value):
    flat, nothing = np.full((5, 6), value), (np.zeros((5, 6), bool),) * 2
    fields = dict.fromkeys(("foreground", "residual", "masks"), nothing)
    with np.errstate(all="raise"):
        save_result(result_of(flat, flat, **fields), tmp_path)
    assert not load_result(tmp_path).residual[0].any()


def test_the_lambda_curve_and_aligned_visits_are_saved(tmp_path):
    scan, curve = Scan(VOLUME, affine=np.eye(4)), ((1e-4, 0.1), (0.01, 0.5), (1.0, 0.2))
    aligned = (VOLUME * np.float32(0.5),) * 2
    save_result(result_of(scan, VOLUME, 50, lambda_curve=curve, aligned=aligned), tmp_path)
    back = load_result(tmp_path)
    assert Picture.open(tmp_path / "lambda_curve.png").size == (720, 460)
    assert back.lambda_curve == curve
    assert np.array_equal(back.aligned, aligned)


def _runs(folder):
    """Ways to call `cosegment`, as (arguments, layers, names of label layers)."""
    patient, healthy, _ = save_phantoms(folder)
    scans = read_scan(patient), read_scan(healthy)
    layers = [Image(data, **settings) for scan in scans for data, settings in display_layers(scan)]
    seeds = np.zeros(layers[0].data.shape, np.uint8)
    seeds[11, 20:23, 20:23] = 2
    strokes = Labels(seeds, name="it's painted")
    series = save_nifti(folder / "4d.nii", np.stack([s.data for s in scans], -1), scans[0].affine)
    box = (11, slice(2, 33))
    return {
        "paths": {"image1": patient, "image2": healthy, "references": [healthy], "smoothness": 2},
        "channels": {"image1": [patient, patient], "image2": [healthy, healthy]},
        "features": {"image1": patient, "image2": healthy, "features": (patient, [healthy])},
        "time": {"image1": as_scan(series, time=0), "image2": as_scan(series, time=1)},
        "spacing": {"image1": patient, "image2": healthy, "spacing": ((4, 5, 6), None)},
        "painted": {"image1": layers[0], "image2": layers[1], "seeds": (strokes, None)},
        "slices": {
            "image1": as_scan(layers[0], index=box),
            "image2": view_scan(upright(scans[1]), (11,)),
            "seeds": (strokes, None),
        },
        "arrays": {
            "image1": scans[0].data,
            "image2": scans[1].data,
            "masks": (scans[0].data > 0, None),
        },
    }, {layer.name: layer for layer in (*layers, strokes)}


@pytest.mark.parametrize(
    "kind", ["paths", "channels", "features", "time", "spacing", "painted", "slices", "arrays"]
)
def test_run_json_and_the_python_call_repeat_a_run(tmp_path, kind):
    study = tmp_path / "study"
    runs, layers = _runs(study)
    arguments = runs[kind]
    result = cosegment(**arguments)
    assert result.energy > 0
    names = {
        "viewer": SimpleNamespace(layers=layers),
        "mask1": result.case.subjects[0].mask,
        **arguments,
    }
    exec(python_call(result, {"seeds1": "it's painted"}), names)
    assert names["result"].energy == result.energy

    save_result(result, study / "out")
    assert bool(list(study.rglob("*.npz"))) == (kind == "arrays")
    moved = study.rename(tmp_path / "moved")
    again = cosegment(**load_run(moved / "out/run.json").arguments)
    assert again.energy == result.energy
    save_result(again, moved / "again")
    for path in (moved / "out").glob("[12]_*"):
        assert path.read_bytes() == (moved / "again" / path.name).read_bytes()


def test_values_changed_in_memory_are_copied_and_changed_files_refused(tmp_path):
    first, second = (read_scan(save_nifti(tmp_path / f"{n}.nii", VOLUME)) for n in "ab")
    save_result(
        result_of(replace(upright(first), data=upright(first).data + 1), second), tmp_path / "out"
    )
    shutil.move(tmp_path / "out", tmp_path / "elsewhere/deeper")
    assert np.array_equal(
        load_run(tmp_path / "elsewhere/deeper").case.scans[0].data, upright(first).data + 1
    )
    save_nifti(second.path, VOLUME + 1)
    with pytest.raises(InputError, match=r"b\.nii has changed"):
        load_run(tmp_path / "elsewhere/deeper")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "no format_version"),
        ('{"format_version": 3}', "Upgrade"),
        ('{"format_version": 1}', "lacks the entry"),
        ('{"format_version": 1, "inputs": 3}', "damaged"),
    ],
)
def test_bad_run_files(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_run(tmp_path)
