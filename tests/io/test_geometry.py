"""Headers that disagree or say nothing, and masks that go to ITK or come from it."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from file_samples import random_affine, save_nifti, save_series
from PIL import Image

from napari_coseg import InputError, as_scan, read_scan, write_image
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.views import directions, upright

VOLUME = np.zeros((8, 9, 10), np.uint16)
VOLUME[2:6, 1:7, 3:8] = np.arange(1, 121).reshape(4, 6, 5)
NRRD = "NRRD0004\ntype: uint16\nendian: little\ndimension: 3\nsizes: 10 9 8\nencoding: raw\n"


def save_nrrd(path, lines=""):
    path.write_bytes(f"{NRRD}{lines}\n".encode() + VOLUME.tobytes())
    return path


def save_forms(path, qform, sform, code="aligned"):
    image = nib.Nifti1Image(VOLUME, None)
    image.header.set_qform(qform, "scanner")
    image.header.set_sform(sform, code)
    image.to_filename(path)
    return path


def sample(kind, folder):
    """A scan's path, and what ITK reads from it."""
    rng = np.random.default_rng(0)
    if kind == "tilted":
        save_series(folder / "ct", VOLUME, ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct"))
        return folder / "ct", sitk.ReadImage(files)
    path = folder / "a.nii"
    if kind == "oblique":
        save_nifti(path, VOLUME, random_affine(rng))
    elif kind == "two forms":
        save_forms(path, random_affine(rng), random_affine(rng))
    elif kind == "no form":
        nib.Nifti1Image(VOLUME, None).to_filename(path)
    elif kind == "bare nrrd":
        path = save_nrrd(folder / "a.nrrd")
    elif kind == "microns":
        lines = "space: RAS\nspace directions: (2,0,0) (0,2,0) (0,0,5)\nspace origin: (1,2,3)\n"
        path = save_nrrd(folder / "a.nrrd", lines + 'space units: "um" "um" "um"\n')
    else:
        Image.fromarray(VOLUME[3]).save(path := folder / "a.png")
    return path, sitk.ReadImage(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd", ".mha"])
@pytest.mark.parametrize(
    "kind", ["tilted", "oblique", "two forms", "no form", "bare nrrd", "microns", "picture"]
)
def test_masks_that_itk_makes_are_accepted_whole_cropped_or_padded(tmp_path, kind, suffix):
    path, image = sample(kind, tmp_path)
    scan, margin = upright(read_scan(path)), [1] * image.GetDimension()
    for mask in image, sitk.Crop(image, margin, margin), sitk.ConstantPad(image, margin, margin):
        sitk.WriteImage(mask, tmp_path / f"mask{suffix}")
        assert np.array_equal(as_labels(tmp_path / f"mask{suffix}", scan, "The mask"), scan.data)


@pytest.mark.parametrize("kind", ["tilted", "oblique", "two forms", "no form", "bare nrrd"])
def test_a_saved_mask_overlays_its_scan_in_itk(tmp_path, kind):
    path, image = sample(kind, tmp_path)
    scan = upright(read_scan(path))
    saved = write_image(tmp_path / "mask.nii.gz", scan.data, scan)
    there = sitk.Resample(sitk.ReadImage(saved), image, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(there), sitk.GetArrayFromImage(image))
    assert np.array_equal(as_labels(saved, scan, "The mask"), scan.data)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("name", ["a.hdr", "a.nii", "a.nrrd", "a.tif"])
def test_the_mask_of_a_cube_without_a_position_is_not_transposed(tmp_path, name, suffix):
    cube = VOLUME[:, :8, :8].astype(np.int16)
    nib.AnalyzeImage(cube, None).to_filename(tmp_path / "a.hdr")
    nib.Nifti1Image(cube, None).to_filename(tmp_path / "a.nii")
    (tmp_path / "a.nrrd").write_bytes(f"{NRRD.replace('10 9', '8 8')}\n".encode() + cube.tobytes())
    sitk.WriteImage(sitk.GetImageFromArray(cube), tmp_path / "a.tif")
    scan = read_scan(tmp_path / name)
    sitk.WriteImage(sitk.ReadImage(scan.path), tmp_path / f"itk{suffix}")
    for mask in tmp_path / f"itk{suffix}", write_image(tmp_path / f"ours{suffix}", cube, scan):
        assert np.array_equal(as_labels(mask, scan, "The mask"), cube)


def test_another_scans_mask_is_not_taken_for_a_cropped_one(tmp_path):
    scan, moved = read_scan(save_nifti(tmp_path / "a.nii", VOLUME)), np.eye(4)
    moved[:3, 3] = 5
    for affine in np.eye(4), moved:
        with pytest.raises(InputError, match="its shape is 7×9×10"):
            as_labels(save_nifti(tmp_path / "m.nii", VOLUME[1:], affine), scan, "The mask")
    with pytest.raises(InputError, match="Channel"):
        as_scan([scan, save_nifti(tmp_path / "m.nii", VOLUME[:2, :2, :2], moved)])


@pytest.mark.parametrize("name", ["a.hdr", "a.nrrd", "b.nrrd", "a.mha"])
def test_no_left_and_right_are_invented(tmp_path, name):
    nib.AnalyzeImage(VOLUME.astype("i2"), np.diag([2, 3, 4, 1])).to_filename(tmp_path / "a.hdr")
    save_nrrd(tmp_path / "a.nrrd")
    save_nrrd(tmp_path / "b.nrrd", "spacings: 1 2 3\n")
    header = "NDims = 3\nDimSize = 10 9 8\nElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(header.encode() + VOLUME.tobytes())
    scan = read_scan(tmp_path / name)
    saved = write_image(tmp_path / "mask.nii", scan.data, scan)
    assert directions(scan) == directions(read_scan(saved)) == ()
    assert sorted(read_scan(saved).spacing) == sorted(scan.spacing)
    assert np.array_equal(as_labels(saved, scan, "The mask"), VOLUME)


def test_nrrd_units(tmp_path):
    scan = read_scan(sample("microns", tmp_path)[0])
    assert (scan.spacing, scan.unit) == (pytest.approx((0.005, 0.002, 0.002)), "mm")
    assert directions(scan) == ("I→S", "P→A", "L→R")
    lines = 'spacings: 1 1 2\nunits: "cm" "cm" "cm"\n'
    assert read_scan(save_nrrd(tmp_path / "b.nrrd", lines)).spacing == pytest.approx((20, 10, 10))


@pytest.mark.parametrize(("sform", "size", "told"), [(1, 2, True), (0, 2, False), (3, 3, True)])
def test_an_sform_that_disagrees_with_the_voxel_size(tmp_path, sform, size, told):
    forms = (np.diag([each, each, each, 1]) for each in (2, sform))
    scan = read_scan(save_forms(tmp_path / "a.nii", *forms, "scanner"))
    assert scan.spacing == (size,) * 3 and bool(scan.notes) == told


@pytest.mark.parametrize(("written", "named"), [("a.nii", "b.nii.gz"), ("a.nii.gz", "b.nii")])
def test_compression_is_not_told_by_the_name(tmp_path, written, named):
    path = save_nifti(tmp_path / written, VOLUME).rename(tmp_path / named)
    assert np.array_equal(read_scan(path).data, VOLUME)


@pytest.mark.parametrize("suffix", [".hdr", ".mhd", ".nhdr"])
def test_a_missing_data_file_is_named(tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), tmp_path / f"a{suffix}")
    (data,) = (each for each in tmp_path.iterdir() if each.suffix != suffix)
    data.unlink()
    with pytest.raises(InputError, match=f"needs {data.name} beside it"):
        read_scan(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_itk_sees_only_ascii_paths(tmp_path, monkeypatch, suffix):
    (folder := tmp_path / "Jürgen").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME), folder / f"脳{suffix}", useCompression=True)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    seen, read, write = [], sitk.ReadImage, sitk.WriteImage
    monkeypatch.setattr(sitk, "ReadImage", lambda p, **k: seen.append(p) or read(p, **k))
    monkeypatch.setattr(sitk, "WriteImage", lambda i, p, **k: seen.append(p) or write(i, p, **k))
    scan = read_scan(folder / f"脳{suffix}")
    assert np.array_equal(read_scan(write_image(folder / "é.mha", VOLUME, scan)).data, scan.data)
    assert len(seen) == 3 and all(map(str.isascii, seen))
