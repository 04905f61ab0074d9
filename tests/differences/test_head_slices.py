"""Lone slices of heads, as people save them."""

import numpy as np
import pytest
from change_samples import ball, noisy, with_skull
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import Progress, Scan, brain_phantom_pair, cosegment, read_scan
from napari_coseg.image.atlas import maps
from napari_coseg.image.head_slice import HeadSlice
from napari_coseg.image.symmetry import symmetry_axis

PAIR = brain_phantom_pair((160, 192), seed=11)
BRAIN, LESION = np.pad(PAIR.patient.data > 0, 30), np.pad(PAIR.lesion, 30)


def head(scan):
    """In 8 bits, with a scalp that is brighter than the lesion."""
    brain = np.pad(scan.data / np.median(scan.data[scan.data > 0]), 30)
    return np.uint8(np.clip(abs(noisy(with_skull(brain, (1, 1), (0.1, 2.2)), 0.03)) * 100, 0, 255))


PATIENT, HEALTHY = head(PAIR.patient), head(PAIR.healthy)


def lettered(image):
    picture = Image.fromarray(image)
    ImageDraw.Draw(picture).text((3, 2), "DOE J.\nSe 4", 255 * int(image.max() > 1), font_size=14)
    return np.array(picture)


@pytest.mark.parametrize(
    "saved",
    [
        np.array,
        lettered,
        lambda a: ndimage.rotate(a, 130, order=1),
        lambda a: ndimage.zoom(a, 0.55, order=1),
        lambda a: ndimage.zoom(a, 3, order=1),
        lambda a: np.pad(a, ((20, 35), (50, 10)), constant_values=255 * (a.max() > 1)),
    ],
    ids=["plain", "lettered", "turned", "small", "large", "framed"],
)
def test_a_slice_alone_gives_its_lesion_and_never_its_scalp(saved):
    result = cosegment(saved(PATIENT))
    assert dice(result.residual[0], saved(np.uint8(LESION)) > 0) > 0.85
    assert dice(result.masks[0], saved(np.uint8(BRAIN)) > 0) > 0.9
    assert "skull on" in result.taken_for[0]
    assert result.inconsistent[0][result.residual[0]].mean() < 0.3


def test_a_healthy_slice_has_no_finding():
    result = cosegment(HEALTHY)
    assert not result.residual[0].any() and "lesion" in result.summary[0]


def test_a_stripped_slice_keeps_its_own_edge():
    result = cosegment(PAIR.patient)
    assert np.array_equal(result.masks[0], PAIR.patient.data > 0)
    assert dice(result.residual[0], PAIR.lesion) > 0.85


def test_the_data_type_changes_nothing():
    assert np.array_equal(cosegment(PATIENT).residual[0], cosegment(PATIENT / 256).residual[0])


def atlas_plane(axis, level):
    """A T1 of the atlas itself."""
    lines = [np.arange(-110, 111.0)] * 2
    lines.insert(axis, np.array([level]))
    places = np.float32(np.meshgrid(*lines, indexing="ij")).squeeze()
    return maps.look_up("t1", places) * (maps.look_up("depth", places) > 0), places


@pytest.mark.parametrize(("axis", "level"), [(0, 25.0), (1, -20.0), (2, -10.0), (2, 25.0)])
def test_the_plane_and_level_are_recovered(axis, level):
    image, places = atlas_plane(axis, level)
    found = HeadSlice.of(image, (1, 1), Progress()).atlas.places(image.shape)
    errors = [abs(found[0]) - abs(places[0]), *(found[1:] - places[1:])]
    assert np.linalg.norm(errors, axis=0)[image > 0].mean() < 5


@pytest.mark.parametrize(
    "second", [atlas_plane(1, -20.0)[0][::2, ::2], np.random.default_rng(0).random((70, 70))]
)
def test_an_unlike_second_image_changes_nothing(second):
    result = cosegment(PATIENT, second)
    assert dice(result.residual[0], cosegment(PATIENT).residual[0]) > 0.995
    assert "set aside" in result.notes[0]


def test_what_both_slices_have_is_shared_and_said():
    assert dice(cosegment(PATIENT, HEALTHY).residual[0], LESION) > 0.85
    result = cosegment(PATIENT, head(brain_phantom_pair((160, 192), seed=12).patient))
    assert result.residual[0].sum() < 0.3 * LESION.sum()
    assert any("counts as shared" in note for note in result.notes)


@pytest.mark.parametrize("window", [None, (0, 80), (-20, 180)])
def test_a_bleed_on_the_bone_is_found_in_any_window(window):
    brain = np.pad(PAIR.healthy.data / np.median(PAIR.healthy.data[PAIR.healthy.data > 0]), 30)
    bleed = ball(brain.shape, (1, 1), (0.24, 0.55), 20) & (brain > 0)
    units = np.where(bleed, 68, 32 * brain)
    units = noisy(ndimage.gaussian_filter(with_skull(units, (1, 1), (900, 20), -1000), 0.5), 2)
    image = Scan(units, (1, 1), unit="mm") if window is None else np.interp(units, window, (0, 255))
    result = cosegment(image)
    assert "CT" in result.taken_for[0] and dice(result.residual[0], bleed) > 0.8


def test_the_options_steer_it():
    assert not cosegment(PATIENT, look_for="darker").residual[0][LESION].any()
    sizes = [cosegment(PATIENT, sensitivity=each).residual[0].sum() for each in (0.3, 3)]
    assert sizes[0] < sizes[1]
    assert "T2" in cosegment(PATIENT, contrast="t2").taken_for[0]


@pytest.mark.parametrize("degrees", [0, 25, 100, 160])
def test_the_axis_of_symmetry_follows_a_rotation(degrees):
    image = ndimage.rotate(atlas_plane(2, 10.0)[0], degrees, order=1)
    axis = symmetry_axis(image, image > 0.1, (1, 1))
    assert abs(np.sin(axis.angle - np.radians(degrees))) < 0.03 and axis.correlation > 0.9


@pytest.mark.parametrize(
    ("case", "name", "least"),
    [
        ("lgg/DU_7298", "image.png", 0.85),
        ("lgg/HT_7693", "pre_flair_post.tif", 0.85),
        ("brisc/meningioma_sa_02237", "image.png", 0.75),
        ("ct_bleeds/145014", "image.png", 0.85),
    ],
)
def test_real_slices(data, case, name, least):
    truth = np.array(Image.open(data / "slices" / case / "mask.png")) > 0
    assert dice(cosegment(data / "slices" / case / name).residual[0], truth) > least


@pytest.mark.parametrize(
    "path", ["pictures/breast_us/normal_2/image.png", "formats/dicom/single/RG3_J2KI.dcm"]
)
def test_real_pictures_of_other_things_are_no_heads(data, path):
    with pytest.raises(ValueError, match="second image is needed"):
        cosegment(data / path)


def test_bleeds_are_found_in_a_real_ct_volume(data):
    scan = read_scan(data / "formats/dicom/ct_head_ge_tilt_uneven")
    bleed = ball(scan.shape, scan.spacing, (0.55, 0.5, 0.4), 14)
    units = np.float32(scan.data + 36 * bleed)
    result = cosegment(Scan(units, scan.spacing, unit="mm", affine=scan.affine))
    assert dice(result.residual[0], bleed) > 0.8
