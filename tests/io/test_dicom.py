import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from file_samples import result_of, save_dicom, save_series, values_at
from pydicom import uid
from pydicom.data import get_testdata_file

from napari_coseg import (
    InputError,
    as_scan,
    cosegment,
    find_regions,
    list_series,
    load_result,
    read_scan,
    save_result,
    view_scan,
    write_image,
)
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.scan.inputs import as_labels

VOLUME = np.random.default_rng(0).integers(0, 2000, (7, 40, 36)).astype(np.uint16)
HEIGHTS = [0, 2, 4, 5, 9, 13, 17]


def test_slices_go_by_position_and_are_rescaled(tmp_path):
    save_series(tmp_path, VOLUME, RescaleSlope=1, RescaleIntercept=-1024)
    (tmp_path / "readme.txt").write_text("not a slice")
    shutil.copy(tmp_path / "IM3", tmp_path / "IM3 - Copy")
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.data, VOLUME.astype(int) - 1024)
    assert (scan.data.dtype, scan.spacing) == (np.int16, (2, 0.5, 0.75))
    np.testing.assert_allclose(scan.affine @ [3, 2, 4, 1], [-13, 19, 6, 1])


def test_each_slice_has_its_own_slope(tmp_path):
    for k in range(3):
        save_dicom(
            tmp_path / f"{k}.dcm", VOLUME[k], (0, 0, k), RescaleSlope=k + 0.5, RescaleIntercept=0
        )
    assert np.array_equal(read_scan(tmp_path).data, VOLUME[:3] * np.c_[[0.5, 1.5, 2.5]][..., None])


def test_gantry_tilt_is_a_shear_that_saved_masks_keep(tmp_path):
    scan = read_scan(
        save_series(tmp_path / "ct", VOLUME, ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28])
    )
    point = [[-10 - 4 * 0.75, 20 - 10 * 0.5 * 0.96, 6 - 10 * 0.5 * 0.28]]
    assert values_at(scan, point) == VOLUME[3, 10, 4]
    assert scan.voxel_size == pytest.approx(0.5 * 0.75 * 2 * 0.96)
    path = write_image(tmp_path / "copy.nii.gz", scan.data, scan)
    assert values_at(read_scan(path), point) == VOLUME[3, 10, 4]
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), VOLUME)
    assert np.array_equal(as_labels(path, scan, "The mask"), VOLUME)


def test_uneven_slices_are_read_and_saved_as_itk_reads_them(tmp_path):
    folder = save_series(tmp_path / "ct", VOLUME, HEIGHTS)
    scan = read_scan(folder)
    assert np.array_equal(scan.data, VOLUME)
    assert "1 to 4 mm apart" in scan.notes[0]
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    mask = sitk.ReadImage(write_image(tmp_path / "mask.nii", scan.data > 999, scan))
    assert np.array_equal(sitk.GetArrayFromImage(mask), VOLUME > 999)
    assert mask.IsSameImageGeometryAs(series, 1e-3, 1e-3)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("name", ["ct", "Quibble"])  # the patient's name makes run.json keep a copy
def test_uneven_slices_are_measured_where_they_lie(tmp_path, turned, name):
    volume = np.zeros_like(VOLUME)
    volume[3:5, 10, 4] = 9  # at 5 and 9 mm, standing for 2.5 and 4 mm
    scan = read_scan(save_series(tmp_path / name, volume, HEIGHTS))
    scan = view_scan(scan, (slice(None), slice(None, 1, -1)), (2, 0, 1)) if turned else scan
    save_result(result_of(scan, scan), tmp_path / "out")
    for result in result_of(scan, scan), load_result(tmp_path / "out"):
        region = find_regions(result).rows[0]
        assert (region.size, result.residual_volume[0]) == pytest.approx([6.5 * 0.375] * 2)
        assert region.centre == pytest.approx((-13, 15, (5 * 2.5 + 9 * 4) / 6.5))
    plane = as_scan(tmp_path / name, index=(4,))
    region = find_regions(result_of(plane, plane)).rows[0]
    assert (region.size, *region.centre) == pytest.approx((0.375, -13, 15, 9))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "heights", [HEIGHTS, [0, 2, 4, 8, 10, 12, 14], [0, 4, 4.1, 4.2, 8, 12, 90]]
)
def test_uneven_slices_are_analysed_where_they_lie(tmp_path, heights, step):
    scan = view_scan(read_scan(save_series(tmp_path, VOLUME, heights)), (slice(None, None, step),))
    subject = StandardSubject.of(scan)
    assert np.array_equal(subject.put_back(subject.values)[0], scan.data)
    rows = np.indices(subject.shape)[0]
    found = subject.affine[2, 0] * subject.put_back(rows)[::step, 0, 0] + subject.affine[2, 3]
    np.testing.assert_allclose(
        found, heights, atol=subject.spacing[0] * (3 if 90 in heights else 1)
    )


def test_several_series_offer_the_choice(tmp_path):
    save_series(tmp_path / "a", VOLUME, SeriesDescription="FLAIR", SeriesNumber=9)
    save_series(tmp_path / "b", VOLUME[:3], SeriesInstanceUID="1.2.4", SeriesDescription="T1")
    with pytest.raises(InputError, match=r"2 series(.|\n)*1: CT T1(.|\n)*2: CT FLAIR") as caught:
        read_scan(tmp_path)
    assert list(caught.value.series) == list_series(tmp_path)
    assert np.array_equal(read_scan(tmp_path, series=2).data, VOLUME)
    with pytest.raises(InputError, match="no series 3"):
        read_scan(tmp_path, series=3)


def test_a_localiser_inside_a_series_stands_apart(tmp_path):
    save_series(tmp_path, VOLUME)
    save_dicom(
        tmp_path / "scout",
        VOLUME[0],
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
        InstanceNumber=99,
    )
    assert [read_scan(tmp_path, n).shape for n in (1, 2)] == [VOLUME.shape, VOLUME.shape[1:]]


def test_repeated_positions_are_time(tmp_path):
    for time in 0, 1:
        save_series(tmp_path / f"{1 - time}", VOLUME + time, AcquisitionNumber=time + 1)
    assert np.array_equal(as_scan(tmp_path, time=1).data, VOLUME + 1)
    (tmp_path / "0/IM2").unlink()
    with pytest.raises(InputError, match="2 images at some slice positions and 1 at others"):
        read_scan(tmp_path)


def test_a_colour_cine_is_time(tmp_path):
    frames = VOLUME.reshape(7, 40, 12, 3).astype(np.uint8)
    scan = as_scan(save_dicom(tmp_path / "us.dcm", frames, FrameTime=30), time=5)
    assert np.array_equal(scan.data, frames[5])


@pytest.mark.parametrize(("heights", "order"), [((3, 0, 6), [1, 0, 2]), ((6, 3, 0), [0, 1, 2])])
def test_enhanced_frames_go_by_position(tmp_path, heights, order):
    def group(height):
        item, place = pydicom.Dataset(), pydicom.Dataset()
        place.ImagePositionPatient = [0, 0, height]
        item.PlanePositionSequence = [place]
        return item

    groups = [group(height) for height in heights]
    scan = read_scan(
        save_dicom(tmp_path / "e", VOLUME[:3], PerFrameFunctionalGroupsSequence=groups)
    )
    assert np.array_equal(scan.data, VOLUME[order])
    assert np.array_equal(values_at(scan, [(0, 0, h) for h in heights])[0], VOLUME[:3, 0, 0])
    assert scan.spacing[0] == 3


def test_monochrome1_is_turned_so_that_higher_is_brighter(tmp_path):
    path = save_dicom(tmp_path / "x.dcm", VOLUME[0], PhotometricInterpretation="MONOCHROME1")
    assert np.array_equal(read_scan(path).data, 65535 - VOLUME[0])


@pytest.mark.parametrize("codec", ["RLE", "JPEG", "JPEG2000"])
def test_lossless_compression(tmp_path, codec):
    path = save_dicom(tmp_path / "a.dcm", VOLUME[0], compression=uid.RLELossless)
    if codec != "RLE":
        sitk.WriteImage(sitk.ReadImage(path), path, useCompression=True, compressor=codec)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert np.array_equal(read_scan(path).data, VOLUME[0])
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


@pytest.mark.parametrize("name", ["JPGExtended", "MR_small_jpeg_ls_lossless", "examples_palette"])
def test_pydicoms_own_samples_agree_with_itk(name):
    path = get_testdata_file(f"{name}.dcm", download=False)
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path))[0]
    levels = 256 if "palette" in name else 1  # ITK keeps 8 of a palette's 16 bits
    np.testing.assert_allclose(read_scan(path).data / levels, expected, atol=2 * ("JPG" in name))


@pytest.mark.parametrize("keep", [0, 100, 140, 400, 640, 2000])
def test_a_truncated_slice_is_not_skipped(tmp_path, keep):
    for k in range(3):
        path = save_dicom(tmp_path / f"{k}.dcm", VOLUME[k], (0, 0, k))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"truncated.*2\.dcm"):
        read_scan(tmp_path)


def test_a_dicom_reference_does_not_name_its_patient(tmp_path):
    reference = save_series(tmp_path / "Quibble", VOLUME, HEIGHTS)
    save_result(cosegment(VOLUME, VOLUME, references=[reference]), tmp_path / "out")
    record = (tmp_path / "out/run.json").read_text()
    assert "Quibble" not in record
