"""Starting from another tool's mask, and going back to other tools."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from file_samples import result_of, save_series

import napari_coseg as nc
from benchmarks.location import shares_right
from napari_coseg.cli import main
from napari_coseg.image.tumour import rano_diameters
from napari_coseg.scan.inputs import as_labels


@pytest.fixture(scope="module")
def phantom():
    """With a mask that misses the lesion, and marks a cube on the other side."""
    patient, _, lesion = nc.brain_phantom_pair((54, 64, 48))
    theirs = np.zeros_like(lesion)
    centre = np.argwhere(lesion[::-1]).mean(axis=0).astype(int)
    theirs[*(slice(c - 1, c + 2) for c in centre)] = True
    assert not (theirs & lesion).any()
    return patient, lesion, theirs


def test_an_outline_is_the_result_until_suggestions_are_taken(phantom, tmp_path):
    patient, _, theirs = phantom
    own, result = nc.cosegment(patient), nc.cosegment(patient, outlines=(0.7 * theirs, None))
    assert np.array_equal(result.residual[0], theirs) and not result.edited
    nc.save_result(result, tmp_path)
    again = nc.cosegment(**nc.load_run(tmp_path).arguments)
    assert np.array_equal(again.residual[0], theirs)
    result = nc.load_result(tmp_path)
    assert {each.action for each in nc.suggestions(result)} == {"add", "remove"}
    for each in nc.suggestions(result):
        result = each.apply(result)
    assert np.array_equal(result.residual[0], own.residual[0]) and not nc.suggestions(result)


def test_strokes_spread_on_an_outline(phantom):
    patient, lesion, theirs = phantom
    seeds, centre = np.zeros(lesion.shape, np.uint8), np.argwhere(lesion).mean(axis=0).astype(int)
    seeds[*(slice(c - 1, c + 2) for c in centre)] = 2
    found = nc.cosegment(patient, seeds=(seeds, None), outlines=(theirs, None)).residual[0]
    assert found[theirs].all() and found[lesion].mean() > 0.5


def test_the_command_starts_from_a_mask_and_exports_it_for_slicer(phantom, tmp_path):
    patient, _, theirs = phantom
    scan = nc.write_image(tmp_path / "a.nii", patient.data, patient)
    mask, out = nc.write_image(tmp_path / "theirs.nrrd", theirs, patient), str(tmp_path / "out")
    assert main(["run", str(scan), "--outline1", str(mask), "-o", out, "-q"]) == 0
    assert main(["export", out, "seg-nrrd", "mni"]) == 0
    written = tmp_path / "out/1_findings.seg.nrrd"
    assert np.array_equal(as_labels(written, nc.read_scan(scan), "It"), theirs)
    image = sitk.ReadImage(written)
    assert [image.GetMetaData(f"Segment0_{key}") for key in ("Name", "LabelValue")] == [
        "Lesion",
        "1",
    ]
    assert main(["export", out, "seg-nrrd"]) == main(["export", out, "dicom-seg"]) == 2


@pytest.mark.parametrize("heights", [None, [0, 2, 4, 9, 14]])
def test_dicom_seg_comes_back_on_its_series(tmp_path, heights):
    pytest.importorskip("highdicom")
    volume = (np.random.default_rng(0).random((5, 12, 14)) > 0.8).astype(np.int16)
    volume[2] = 0
    study = {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4", "SliceThickness": 2}
    save_series(tmp_path / "series", volume, heights, PatientName="Doe^Jane", **study)
    scan = nc.read_scan(tmp_path / "series")
    path = nc.export(result_of(scan, scan), tmp_path, "dicom-seg")[0]
    assert "private" in path.name and pydicom.dcmread(path).PatientName == "Doe^Jane"
    assert np.array_equal(as_labels(path, scan, "It"), volume)


def test_dcmqi_reads_our_dicom_seg(data, tmp_path):
    pytest.importorskip("highdicom")
    if not (reader := shutil.which("segimage2itkimage", path=Path(sys.executable).parent)):
        pytest.skip("needs dcmqi")
    scan = nc.read_scan(data / "formats/dicom_seg/image")
    path = nc.export(result_of(scan, scan, 200), tmp_path, "dicom-seg")[0]
    subprocess.run([reader, "--inputDICOM", path, "--outputDirectory", tmp_path], check=True)
    assert np.array_equal(as_labels(tmp_path / "1.nrrd", scan, "It") > 0, scan.data > 200)
    referred = pydicom.dcmread(path).ReferencedSeriesSequence[0].SeriesInstanceUID
    assert referred == pydicom.dcmread(scan.path / "01.dcm").SeriesInstanceUID


@pytest.mark.parametrize("angle", [0, 0.5, 2])
def test_rano_diameters_of_an_ellipsoid_in_thick_slices(angle):
    z, x, y = np.indices((9, 120, 120)) - np.reshape([4, 60, 60], (3, 1, 1, 1))
    u, v = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    inside = (u / 40) ** 2 + (v / 20) ** 2 + (z / 4) ** 2 <= 1  # and 64 mm tall
    steps = np.array([[0, 0.5, 0], [0, 0, 0.5], [8, 0, 0]])
    assert rano_diameters(inside, steps) == pytest.approx((40, 20), abs=1)


def test_a_tumours_parts_need_both_t1(phantom):
    with pytest.raises(nc.InputError, match="T1 before and after contrast"):
        nc.tumour_parts(nc.cosegment(phantom[0]))


def test_a_real_tumours_parts_in_any_order_and_none_without_enhancement(data, tmp_path):
    folder, names = data / "brats2018/CBICA_ABM", ("flair", "t1ce", "t2", "t1")
    truth = nc.read_scan(folder / "mask.nii.gz").data
    scans = [nc.read_scan(folder / f"{name}.nii.gz") for name in names]
    result = nc.cosegment(scans, outlines=(truth, None))
    nc.export(result, tmp_path, "tumour-parts")
    parts = nc.read_scan(tmp_path / "1_parts.nii.gz").data
    for ours, theirs in (parts == 3, truth == 4), (parts % 2 == 1, np.isin(truth, (1, 4))):
        assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.75
    with (tmp_path / "tumour.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["enhancing_ml"]) == pytest.approx((parts == 3).sum() / 1000)
    assert 20 < float(row["perpendicular_mm"]) <= float(row["longest_mm"]) < 45
    normal = (truth == 0) & (scans[3].data > 0)
    gain = np.median(scans[1].data[normal]) / np.median(scans[3].data[normal])
    result.scans[0].channels[1][truth > 0] = gain * scans[3].data[truth > 0]
    assert set(np.unique(nc.tumour_parts(result))) == {0, 2}


def test_lesions_placed_in_a_real_brain_with_wide_ventricles(data):
    assert min(shares_right(data / "ibsr18/IBSR_01", widened=6).values()) > 0.75
