"""DICOM as different scanners write it."""

import numpy as np
import pydicom
import pytest
from file_samples import save_dicom, save_series
from pydicom import uid
from pydicom.data import get_testdata_file

from napari_coseg import InputError, list_series, read_scan
from napari_coseg.scan.read import read_again

VOLUME = np.random.default_rng(0).integers(0, 2000, (5, 12, 14)).astype(np.uint16)
BOTH = np.stack([VOLUME, VOLUME // 3])


def item(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def edited(path, *removed, **tags):
    file = pydicom.dcmread(path)
    for keyword in removed:
        delattr(file, keyword)
    file.update(tags)
    file.save_as(path)
    return path


def save_enhanced(path, describe):
    """Both volumes in one file, their frames shuffled. `describe` gives a volume's own groups."""
    order = [1, 7, 0, 5, 9, 2, 8, 3, 6, 4]
    groups = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, n % 5])], **describe(n // 5))
        for n in order
    ]
    return save_dicom(
        path, BOTH.reshape(10, 12, 14)[order], PerFrameFunctionalGroupsSequence=groups
    )


def by_height(scan):
    return scan.channels[:, :: int(np.sign(scan.affine[2, 0]))]


def test_another_series_faults_do_not_matter(tmp_path):
    save_series(tmp_path, VOLUME)
    other = {"SeriesInstanceUID": "1.2.4", "SeriesNumber": 2}
    spectrum = save_dicom(tmp_path / "s", VOLUME[0], SOPClassUID=uid.MRSpectroscopyStorage, **other)
    edited(spectrum, "PixelData", "BitsAllocated")
    assert np.array_equal(read_scan(tmp_path).data, VOLUME)
    save_dicom(tmp_path / "m", VOLUME[0], ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"], **other)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/empty.dcm").touch()
    assert ["unreadable" in str(each) for each in list_series(tmp_path)] == [False, True, True]
    assert np.array_equal(read_scan(tmp_path, 1).data, VOLUME)
    with pytest.raises(InputError, match="layout has been removed") as caught:
        read_scan(tmp_path / "m")
    assert "damaged" not in str(caught.value)


def test_slices_of_nine_microns(tmp_path):
    scan = read_scan(save_series(tmp_path, VOLUME, 0.009 * np.arange(5), PixelSpacing=[0.009] * 2))
    assert np.array_equal(scan.data, VOLUME) and scan.spacing == pytest.approx([0.009] * 3)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("EchoTime", (9.5, 110)),
        ("ImageType", (["DERIVED", "PRIMARY", "M", kind] for kind in ("FAT", "WATER"))),
        ("ComplexImageComponent", ("PHASE", "MAGNITUDE")),
    ],
)
def test_echoes_and_other_kinds_are_series(tmp_path, keyword, values):
    for name, volume, value in zip("ba", BOTH, values):
        save_series(tmp_path / name, volume, **{keyword: value})
    assert len(list_series(tmp_path)) == 2
    found = sorted(
        (read_scan(tmp_path, n).data for n in (1, 2)), key=lambda each: -each.sum(dtype=int)
    )
    assert np.array_equal(found, BOTH)


def test_an_echo_time_that_drifts_parts_nothing(tmp_path):
    for time, k in np.ndindex(2, 5):
        tags = {"EchoTime": 30 + k / 10, "AcquisitionNumber": time}
        save_dicom(tmp_path / f"{time}{k}", BOTH[time, k], (0, 0, k), **tags)
    assert np.array_equal(read_scan(tmp_path).channels, BOTH)


@pytest.mark.parametrize(
    "describe",
    [
        lambda n: {"MREchoSequence": [item(EffectiveEchoTime=9.0 + 90 * n)]},
        lambda n: {"MRImageFrameTypeSequence": [item(ComplexImageComponent=["REAL", "PHASE"][n])]},
    ],
)
def test_enhanced_echoes_and_phases_are_series(tmp_path, describe):
    path = save_enhanced(tmp_path / "a.dcm", describe)
    assert np.array_equal([by_height(read_scan(path, n))[0] for n in (1, 2)], BOTH)


def test_enhanced_time_points_go_by_their_index(tmp_path):
    path = save_enhanced(
        tmp_path / "a.dcm", lambda n: {"FrameContentSequence": [item(TemporalPositionIndex=n + 1)]}
    )
    assert np.array_equal(by_height(read_scan(path)), BOTH)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("FrameReferenceTime", (9000, 60000)),
        ("AcquisitionTime", ("095959.5", "100001")),
        ("TriggerTime", (0, 40)),
    ],
)
def test_time_points_go_by_their_time(tmp_path, keyword, values):
    for name, volume, value in zip("ba", BOTH, values):
        save_series(tmp_path / name, volume, **{keyword: value})
    assert np.array_equal(read_scan(tmp_path).channels, BOTH)


def test_acquisitions_that_nothing_tells_apart_are_refused(tmp_path):
    for name, volume in zip("ab", BOTH):
        save_series(tmp_path / name, volume)
    with pytest.raises(InputError, match="nothing says which belong together"):
        read_scan(tmp_path)


@pytest.mark.parametrize("gap", [4, -4])
def test_spect_has_its_geometry_with_the_detector(tmp_path, gap):
    detector = item(ImagePositionPatient=[5, 6, 7], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    tags = {"SliceVector": [1, 2, 3, 4, 5] * 2, "TimeSlotVector": [1] * 5 + [2] * 5}
    path = save_dicom(
        tmp_path / "a.dcm", BOTH.reshape(10, 12, 14), SpacingBetweenSlices=gap, **tags
    )
    edited(
        path,
        "ImagePositionPatient",
        "ImageOrientationPatient",
        DetectorInformationSequence=[detector],
    )
    scan = read_scan(path)
    assert np.array_equal(scan.channels, BOTH) and scan.grid.is_placed
    np.testing.assert_allclose(scan.affine @ [2, 0, 0, 1], [-5, -6, 7 + 2 * gap, 1])


def test_the_two_views_of_a_planar_scintigram_are_no_volume(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", VOLUME[:2], DetectorVector=[1, 2])
    edited(path, "ImagePositionPatient", "ImageOrientationPatient")
    assert np.array_equal(read_scan(path, 2).data, VOLUME[1])


def test_ultrasound_has_its_spacing_with_the_region(tmp_path):
    regions = [
        item(
            PhysicalUnitsXDirection=x,
            PhysicalUnitsYDirection=y,
            PhysicalDeltaX=dx,
            PhysicalDeltaY=0.03,
        )
        for x, y, dx in ((4, 7, 0.5), (3, 3, 0.02))
    ]
    path = save_dicom(tmp_path / "a.dcm", VOLUME[0], SequenceOfUltrasoundRegions=regions)
    scan = read_scan(edited(path, "PixelSpacing"))
    assert (scan.spacing, scan.unit) == (pytest.approx((0.3, 0.2)), "mm")


@pytest.mark.parametrize("implicit", [False, True])
def test_a_united_imaging_grid(tmp_path, implicit):
    grid = np.block([list(VOLUME[:3]), [*VOLUME[3:], 0 * VOLUME[0]]])
    path = save_dicom(tmp_path / "a.dcm", grid, ImageType=["ORIGINAL", "PRIMARY", "M", "VFRAME"])
    file = pydicom.dcmread(path)
    tiles = [item(ImagePositionPatient=[0, 0, 3 * k]) for k in range(5)]
    file.private_block(0x0065, "Image Private Header", create=True).add_new(0x51, "SQ", tiles)
    if implicit:
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    file.save_as(path)
    scan = read_scan(path)
    assert np.array_equal(scan.data, VOLUME) and scan.spacing[0] == 3


@pytest.mark.parametrize("encoding", [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("place", ["retired", "location"])
def test_files_of_older_scanners(tmp_path, encoding, place):
    """No suffix, preamble, UIDs or colour model, and a decimal comma."""
    for name, k in enumerate([3, 0, 4, 1, 2]):
        file = item(Modality="CT", Rows=12, Columns=14, BitsAllocated=16, PixelSpacing=[0.5, 0.75])
        file.update({"ImageType": "ORIGINAL", "SeriesNumber": 2, "SliceLocation": 3 * k})
        if place == "retired":
            file.update({"ImagePosition": [0, 0, 3 * k], "ImageOrientation": [1, 0, 0, 0, 1, 0]})
        file.add_new("PixelData", "OW", VOLUME[k].astype("<u2" if encoding[1] else ">u2").tobytes())
        path = tmp_path / f"I.{name:03}"
        file.save_as(path, implicit_vr=encoding[0], little_endian=encoding[1])
        path.write_bytes(path.read_bytes().replace(b"0.5\\0.75", b"0,5\\0,75"))
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.data, VOLUME) and scan.spacing == (3, 0.5, 0.75)
    assert scan.grid.is_placed == (place == "retired")


def test_video_is_not_called_damage(tmp_path):
    file = pydicom.dcmread(get_testdata_file("JPEG2000.dcm", download=False))
    file.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    file.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match=r"not supported.*MPEG"):
        read_scan(tmp_path / "a.dcm")


def test_a_series_is_found_again_after_others_have_joined_it(tmp_path):
    origin = read_scan(save_series(tmp_path, VOLUME, SeriesNumber=5)).origin.file
    save_series(tmp_path / "more", VOLUME + 1, SeriesInstanceUID="1.2.4")
    assert np.array_equal(read_again(tmp_path, origin).data, VOLUME)
