"""Every file of the `formats` data, against a second reader."""

import gzip
import warnings

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from file_samples import values_at
from nibabel.affines import apply_affine
from PIL import Image, ImageSequence

from napari_coseg import list_series, read_scan, write_image
from napari_coseg.scan.views import at_time

FLIP = np.array([-1, -1, 1])


def itk_samples(image, count=300):
    """RAS points of random pixels, and their values."""
    rng = np.random.default_rng(0)
    indices = rng.integers(0, image.GetSize(), (count, image.GetDimension())).tolist()
    points = np.array([image.TransformIndexToPhysicalPoint(index) for index in indices])
    return points[:, :3] * FLIP, np.array([image[index] for index in indices]), np.array(indices)


@pytest.mark.parametrize(
    "name", ["anatomical.nii", "functional.nii", "example4d.nii.gz", "pcasl.nii.gz"]
)
def test_nifti(data, name):
    path = data / "formats/nifti" / name
    scan, image = read_scan(path), sitk.ReadImage(path)
    points, values, indices = itk_samples(image)
    times = indices[:, 3] if image.GetDimension() == 4 else 0
    np.testing.assert_allclose(values_at(scan, points)[times, range(300)], values, rtol=1e-5)
    np.testing.assert_allclose(scan.spacing, image.GetSpacing()[:3], rtol=1e-5)


def test_nifti2_against_its_bytes(data):
    path = data / "formats/nifti/example_nifti2.nii.gz"
    raw, scan = gzip.decompress(path.read_bytes()), read_scan(path)
    shape, offset = np.frombuffer(raw, "<i8", 4, 24), np.frombuffer(raw, "<i8", 1, 168)[0]
    assert np.array_equal(
        scan.data, np.frombuffer(raw, "<i2", -1, offset).reshape(shape, order="F")
    )
    np.testing.assert_allclose(scan.affine[:3].ravel(), np.frombuffer(raw, "<f8", 12, 400))


@pytest.mark.parametrize("name", ["ct_phantom_philips", "mr_t1_studyforrest"])
def test_dicom_series_and_its_saved_mask(data, tmp_path, name):
    folder = data / "formats/dicom" / name
    scan = read_scan(folder)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    points, values, _ = itk_samples(image)
    assert np.array_equal(values_at(scan, points)[0], values)
    np.testing.assert_allclose(scan.spacing, image.GetSpacing()[::-1], rtol=1e-4)
    mask = sitk.ReadImage(write_image(tmp_path / "mask.nii", scan.data > 99, scan))
    assert np.array_equal(sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(image) > 99)
    assert mask.IsSameImageGeometryAs(image, 1e-3, 1e-3)


def test_tilted_uneven_ct(data):
    folder = data / "formats/dicom/ct_head_ge_tilt_uneven"
    scan = read_scan(folder)
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    assert np.array_equal(scan.data, sitk.GetArrayFromImage(sitk.ReadImage(files)))
    for number, file in enumerate(files):
        points, _, indices = itk_samples(sitk.ReadImage(file), 50)
        ours = apply_affine(scan.affine, indices[:, ::-1] + [number, 0, 0])
        ours += scan.uneven.shifts[number] * scan.uneven.step
        np.testing.assert_allclose(ours, points, atol=0.01)
    assert "1.14 to 7.38 mm" in scan.notes[0]


def test_mosaic(data):
    with warnings.catch_warnings(action="ignore"):
        from nibabel.nicom import dicomwrappers

    folder = data / "formats/dicom/mr_siemens_mosaic"
    series = read_scan(folder)
    for time, file in enumerate(sorted(folder.iterdir())):
        other = dicomwrappers.wrapper_from_data(pydicom.dcmread(file))
        index = np.random.default_rng(0).integers(0, other.image_shape, (300, 3))
        points = apply_affine(other.affine, index) * FLIP
        for scan in at_time(series, time), read_scan(file):
            assert np.array_equal(values_at(scan, points)[0], other.get_data()[*index.T])


@pytest.mark.parametrize(
    "name", ["693_UNCR", "CT_small", "MR_small", "MR2_J2KI", "eCT_Supplemental"]
)
def test_single_dicom(data, name):
    path = data / f"formats/dicom/single/{name}.dcm"
    scan, image = read_scan(path), sitk.ReadImage(path)
    points, values, _ = itk_samples(image)
    lossy = 4 if "J2KI" in name else 0  # one stored level
    np.testing.assert_allclose(values_at(scan, points)[0], values, rtol=1e-6, atol=lossy)
    np.testing.assert_allclose(scan.spacing[-2:], image.GetSpacing()[1::-1], rtol=1e-5)


@pytest.mark.parametrize("name", ["RG1_J2KI", "RG3_J2KI", "emri_small"])
def test_dicom_without_a_position(data, name):
    path = data / f"formats/dicom/single/{name}.dcm"
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path)).squeeze()
    assert np.abs(read_scan(path).data - expected.astype(int)).max() <= ("J2KI" in name)


@pytest.mark.parametrize(
    ("name", "spacing", "unit", "channels"),
    [
        ("tiff/xyzc_16bit__spots.tif", (0.4, 0.094134, 0.094134), "µm", 2),
        ("tiff/xy_16bit_calibrated__nuclei_various_shapes.tif", (0.2, 0.2), "µm", 1),
        ("tiff/xyz_8bit__mitotic_plate_calibrated.tif", (3, 0.085196, 0.085196), "µm", 1),
        ("tiff/derived_mitotic_plate.ome.tif", (3, 0.085196, 0.085196), "µm", 1),
        ("tiff/xyz_8bit_calibrated_anisotropic__mri_head.tif", (7, 0.5, 0.5), "mm", 1),
    ],
)
def test_tiff(data, name, spacing, unit, channels):
    scan = read_scan(data / "formats" / name)
    with Image.open(scan.path) as file:
        pages = np.array([np.array(page) for page in ImageSequence.Iterator(file)])
    assert np.array_equal(np.moveaxis(scan.channels, 0, -3).reshape(pages.shape), pages)
    np.testing.assert_allclose(scan.spacing, spacing, rtol=1e-4)
    assert (scan.unit, len(scan.channels)) == (unit, channels)


def test_bioformats_tiff(data):
    scan = read_scan(data / "formats/tiff/bfconvert.ome.tiff")
    assert scan.data.tobytes() in scan.path.read_bytes()  # no other library reads its four samples
    assert (scan.data.shape, scan.channel_axis, scan.spacing) == ((25, 26, 4), 2, (1, 1))


def test_tiff_series(data):
    path = data / "formats/tiff/multiseries.ome.tiff"
    with Image.open(path) as file:
        pages = np.array([np.array(page) for page in ImageSequence.Iterator(file)])
    ours = [read_scan(path, series.number).channels for series in list_series(path)]
    assert np.array_equal(np.concatenate(ours), pages)


def test_16_bit_png(data):
    path = data / "formats/png/derived_nuclei_16bit.png"
    assert np.array_equal(read_scan(path).data, sitk.GetArrayFromImage(sitk.ReadImage(path)))
