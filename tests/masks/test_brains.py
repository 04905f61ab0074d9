"""Brains as they are really saved are recognised and masked alike, and other things are not."""

import numpy as np
import pytest
from change_samples import ball, brain, noisy, shaded, with_skull
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import InputError, Scan, read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg import recognition
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.kind import could_match

IMAGE, SPACING = brain((54, 64, 48))
TRUTH = IMAGE != 0
HEAD = np.abs(noisy(with_skull(IMAGE, SPACING), 0.03))


def seen(image, spacing=SPACING, placed=True, mask=None, **overrules):
    """The recognition, and its mask on the image's own axes."""
    affine = np.diag([*spacing, 1]) if placed else None
    scan = image if isinstance(image, Scan) else None
    if scan is None:
        scan = Scan(np.float32(image), spacing, affine=affine, unit="mm" if placed else "px")
    subject = StandardSubject.of(scan, mask)
    found = recognition.recognition_of(subject, Progress(), **overrules)
    return found, subject.put_back(found.mask)


@pytest.mark.parametrize(
    ("step", "least"),
    [
        (lambda a: np.where(TRUTH, (a - a[TRUTH].mean()) / a[TRUTH].std(), 0), 1.0),
        (lambda a: np.where(TRUTH, a, np.nan), 0.999),
        (lambda a: np.where(TRUTH, a, -9999), 1.0),
        (lambda a: ndimage.shift(a, 0.1, order=3), 0.97),
        (lambda a: ndimage.gaussian_filter(a, 0.6), 0.97),
        (lambda a: a + np.abs(noisy(0 * a, 0.02)), 0.97),
    ],
    ids=["z-scores", "nan", "marker", "spline", "blur", "noisy air"],
)
def test_a_stripped_brain_keeps_its_own_edge(step, least):
    found, mask = seen(step(IMAGE))
    assert dice(mask, TRUTH) >= least
    assert found.contrasts == ("flair",) and "skull removed" in found.description


def test_the_neck_stays_out():
    head, truth = (np.pad(each, ((0, 0), (0, 0), (25, 0))) for each in (HEAD, TRUTH))
    neck = ball(head.shape[:2], SPACING[:2], (0.5, 0.5), 62)[..., None] & (np.arange(83) < 48)
    skull = ndimage.binary_dilation(truth, iterations=3)
    found, mask = seen(np.where(neck & ~skull, noisy(0 * head + 0.8, 0.15), head))
    assert dice(mask, truth) > 0.95 and "skull on" in found.description


@pytest.mark.parametrize(
    "part", [np.s_[..., ::2], np.s_[..., 28:], np.s_[..., 20:38], np.s_[..., 32:35]]
)
def test_thick_slices_and_slabs_under_shading(part):
    spacing = (*SPACING[:2], SPACING[2] * (part[-1].step or 1))
    assert dice(seen(shaded(HEAD, 0.3)[part], spacing)[1], TRUTH[part]) > 0.95


@pytest.mark.parametrize("size", [0.001, 0.1, 0.7, 10])
def test_a_wrong_unit_or_a_small_brain_gives_an_adults_millimetres(size):
    found, mask = seen(HEAD, tuple(np.multiply(SPACING, size)))
    assert dice(mask, TRUTH) > 0.95
    assert found.spacing == pytest.approx(SPACING, rel=0.12)


def test_a_wrong_orientation_in_the_header_is_overcome():
    assert dice(seen(HEAD[:, ::-1, ::-1])[1], TRUTH[:, ::-1, ::-1]) > 0.95


def test_a_stack_without_a_slice_thickness():
    assert dice(seen(HEAD[..., ::3], (1, 1, 1), placed=False)[1], TRUTH[..., ::3]) > 0.93


def test_a_bare_array_gives_one_mask_for_any_axes_and_scale():
    _, mask = seen(HEAD, (1, 1, 1), placed=False)
    _, turned = seen(4 * HEAD.transpose(2, 0, 1)[::-1], (1, 1, 1), placed=False)
    assert dice(mask, TRUTH) > 0.95
    assert np.array_equal(turned, mask.transpose(2, 0, 1)[::-1])
    assert dice(seen(3.3 * HEAD - 70, (1, 1, 1), placed=False)[1], mask) > 0.99


@pytest.mark.parametrize("value", [0.35, 1.9])
def test_a_large_tumour_at_the_surface_is_inside(value):
    tumour = ball(IMAGE.shape, SPACING, (0.72, 0.55, 0.6), 32) & TRUTH
    _, mask = seen(np.where(tumour, value, HEAD))
    assert mask[tumour].mean() > 0.9 and dice(mask, TRUTH) > 0.95


def lump(seed, shape=(48, 56, 48)):
    """A textured organ of a brain's size, in cells of 4 mm."""
    rng = np.random.default_rng(seed)
    broad, fine = (ndimage.gaussian_filter(rng.normal(size=shape), width) for width in (5, 1.5))
    radius = np.linalg.norm((np.indices(shape).T / shape - 0.5).T, axis=0)
    return (radius + 0.03 * broad / broad.std() < 0.35) * (1 + 0.15 * fine / fine.std())


@pytest.mark.parametrize("seed", range(4))
def test_another_organ_is_no_brain(seed):
    found, mask = seen(lump(seed), (4, 4, 4), placed=bool(seed % 2))
    assert found.atlas is None and found.contrasts == (None,)
    assert np.array_equal(mask, lump(seed) > 0)


@pytest.mark.parametrize("seed", range(8))
def test_odd_volumes_are_no_brains(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(6, 30, 3)) ** rng.choice([1, 8, 200])
    spacing = tuple(np.exp(rng.normal(0, 2, 3)))
    found, mask = seen(np.round(image * rng.choice([1, 255]) + 0.4), spacing, bool(seed % 2))
    assert found.atlas is None and mask.any()


def test_a_skull_with_no_brain_in_it_asks_for_a_mask():
    inside = ball((52, 52, 52), (4, 4, 4), (0.5,) * 3, 75)
    head = np.abs(noisy(with_skull(1.0 * inside, (4, 4, 4)), 0.03))
    with pytest.raises(InputError, match="Give a mask"):
        seen(head, (4, 4, 4))
    assert np.array_equal(seen(head, (4, 4, 4), mask=inside)[1], inside)
    assert seen(head, (4, 4, 4), anatomy="other")[1][inside].all()


def test_guesses_can_be_overruled():
    assert seen(IMAGE, anatomy="other")[0].atlas is None
    assert seen(lump(0), (4, 4, 4), mask=lump(0) > 0, anatomy="brain")[0].atlas is not None
    found, _ = seen(IMAGE, contrast="t2")
    assert found.contrasts == ("t2",) and found.description == "brain MRI, T2, skull removed"
    assert (
        could_match("flair", "dwi") and could_match(None, "t1") and not could_match("t2", "flair")
    )


def test_a_diffusion_pair_is_named_in_either_order():
    adc = np.where(TRUTH, np.interp(IMAGE, [0.25, 0.8], [3, 0.8]), 0)
    for channels, names in ([IMAGE, adc], ("dwi", "adc")), ([adc, IMAGE], ("adc", "dwi")):
        scan = Scan(np.array(channels), SPACING, unit="mm", channel_axis=0)
        assert seen(scan)[0].contrasts == names


def test_a_fit_is_remembered_until_a_value_changes(monkeypatch):
    calls, recognise = [], recognition.recognise
    monkeypatch.setattr(recognition, "recognise", lambda *a: calls.append(1) or recognise(*a))
    image = 1.5 * IMAGE
    seen(image)[0].mask[:] = False
    assert np.array_equal(seen(image)[1], TRUTH) and len(calls) == 1
    image[31, 37, 29] = 0
    assert not seen(image)[1][31, 37, 29]


@pytest.mark.parametrize(
    "path", ["ms_longitudinal/patient01/study2_flair.nii.gz", "ms_isbi2015/training01/flair.nii.gz"]
)
def test_real_heads_match_their_given_masks(data, path):
    found, mask = seen(read_scan(data / path))
    assert dice(mask, read_scan((data / path).with_name("brainmask.nii.gz")).data > 0) > 0.93
    assert found.description == "brain MRI, FLAIR, skull on"


@pytest.mark.parametrize(
    ("path", "contrast"),
    [
        ("formats/dicom/ct_head_ge_tilt_uneven", "ct"),
        ("healthy/head_and_neck/t1.nii.gz", "t1"),
        ("other_brains/chronic_stroke/t2.nii.gz", "t2"),
        ("stroke_dwi/case0002/adc.nii.gz", "adc"),
    ],
)
def test_real_scans_give_their_contrast_and_a_brains_volume(data, path, contrast):
    scan = read_scan(data / path)
    found, mask = seen(scan)
    assert found.contrasts == (contrast,) and 1.0e6 < mask.sum() * scan.voxel_size < 1.8e6
