import numpy as np
import pytest
from change_samples import ball, brain, noisy, rescanned, rigid, shaded
from scipy import ndimage

from napari_coseg._base.errors import Cancelled
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.matching import match_shading, tissue_at_one
from napari_coseg.image.align import MIN_AGREEMENT, Placed, align
from napari_coseg.image.resampling import grid_matrix, moved, resample


def placed(image, spacing, seed):
    matrix = grid_matrix(spacing, -(np.array(image.shape) - 1) / 2 * spacing)
    return Placed(noisy(image, 0.02, seed), image > 0.1, matrix)


def moved_pair(shape, degrees, shift):
    image, spacing = brain(shape)
    motion = rigid(len(shape), degrees, shift)
    later = 2 * shaded(rescanned(image, spacing, motion))
    return placed(image, spacing, 1), placed(later, spacing, 2), motion


@pytest.mark.parametrize("shape", [(160, 192), (64, 77, 58)])
@pytest.mark.parametrize(("degrees", "shift"), [(0, 0.8), (3, 2), (-12, 7), (35, -4)])
def test_the_motion_is_recovered(shape, degrees, shift):
    first, second, motion = moved_pair(shape, degrees, shift)
    found = align(first, second, "auto", Progress())
    points = moved(first.matrix, np.argwhere(first.region))
    errors = np.linalg.norm(moved(found.motion, points) - moved(motion, points), axis=1)
    assert errors.mean() < 0.25 * first.matrix[0, 0]
    assert found.agreement > MIN_AGREEMENT


def test_alignment_repeats_and_swapping_inverts_it():
    first, second, _ = moved_pair((160, 192), 6, 3)
    motion = align(first, second, "auto", Progress()).motion
    assert np.array_equal(align(first, second, "auto", Progress()).motion, motion)
    assert np.allclose(align(second, first, "auto", Progress()).motion @ motion, np.eye(3))


def test_aligned_visits_are_not_moved():
    first, second, _ = moved_pair((160, 192), 0, 0)
    assert np.array_equal(align(first, second, "auto", Progress()).motion, np.eye(3))


def test_a_plain_disc_is_not_turned_to_match_its_lesions():
    disc = ball((128, 128), (1, 1), (0.5, 0.5), 55)
    first, second = (
        placed(disc + 0.8 * ball(disc.shape, (1, 1), place, 8), (1.0, 1.0), seed)
        for seed, place in enumerate([(0.3, 0.45), (0.3, 0.55)])
    )
    assert np.array_equal(align(first, second, "auto", Progress()).motion, np.eye(3))


def test_registration_can_be_cancelled():
    progress = Progress(lambda *_: progress.cancel())
    with pytest.raises(Cancelled):
        align(*moved_pair((160, 192), 6, 3)[:2], "auto", progress)


@pytest.mark.parametrize("shape", [(20, 31), (12, 17, 9)])
def test_resampling_agrees_with_scipy(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    matrix = rigid(len(shape), 20, 1.5) @ np.diag([*np.linspace(0.7, 1.2, len(shape)), 1])
    target = tuple(n + 3 for n in shape)
    expected = ndimage.affine_transform(image, matrix, output_shape=target, order=1, cval=np.nan)
    inside = np.isfinite(expected)
    result = resample(image, matrix, target, -1, Progress())
    assert np.allclose(result[inside], expected[inside], atol=1e-5) and result.min() == -1


@pytest.mark.parametrize("offset", [0, 150, -80])
def test_shading_is_removed_and_a_large_lesion_is_not(offset):
    image, spacing = brain()
    mask, lesion = image != 0, ball(image.shape, spacing, (0.35, 0.5), 22)
    later = 300 * shaded(image * (1 + 0.4 * lesion)) + offset
    scaled = [tissue_at_one(each.astype("f4"), mask, None) for each in (image, later)]
    one, two = match_shading(np.stack(scaled), mask)
    assert np.percentile(np.abs(two - one)[mask & ~lesion], 95) < 0.03
    assert np.median(two[lesion & mask] / one[lesion & mask]) == pytest.approx(1.4, abs=0.08)
