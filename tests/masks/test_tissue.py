import numpy as np
import pytest
from change_samples import ball, brain, noisy, with_skull
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg.image import shapes
from napari_coseg.image.kind import recognise
from napari_coseg.image.sampling import Lattice

SHAPES = [(160, 192), (64, 77, 58)]


def mask_of(image, spacing=None, unit="mm"):
    values = np.ascontiguousarray(image, np.float32)[np.newaxis]
    return recognise(values, spacing or (1.0,) * image.ndim, unit).mask


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("offset", [0.0, -0.5, -1.0, 7.0])
def test_a_stripped_brain_is_all_but_its_background(shape, offset):
    image, spacing = brain(shape)
    image += np.float32(offset)
    assert np.array_equal(mask_of(image, spacing), image != image.flat[0])


def test_a_speck_of_tissue_is_not_taken_for_noise():
    image = np.zeros((200, 200))
    image[90:93, 100:102] = [1, 2]
    assert np.array_equal(mask_of(image), image != 0)


def test_channels_are_joined_and_non_finite_pixels_left_out():
    values = np.zeros((2, 40, 40), np.float32)
    values[0, 10:20, 10:30], values[1, 15:30, 10:30] = 1, 2
    finite = np.ones((40, 40), bool)
    finite[12, 12] = False
    assert np.array_equal(
        recognise(values, (1, 1), finite=finite).mask, values.any(axis=0) & finite
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("scalp", "lesion_value"), [(0.8, 2.0), (2.0, 0.3)])
def test_the_skull_goes_and_lesions_stay(shape, scalp, lesion_value):
    image, spacing = brain(shape)
    truth = image != 0
    lesion = ball(image.shape, spacing, (0.3, 0.5, 0.55), 16) & truth
    head = with_skull(np.where(lesion, lesion_value, image), spacing, (0.08, scalp))
    mask = mask_of(np.abs(noisy(head, 0.03)), spacing)
    assert dice(mask, truth) > 0.93
    assert mask[lesion].mean() > 0.95


def test_the_mask_of_a_slice_follows_flips_swaps_and_gain():
    image, spacing = brain()
    head = np.abs(noisy(with_skull(image, spacing), 0.03))
    mask = mask_of(head, spacing)
    assert np.array_equal(np.flip(mask_of(np.flip(head), spacing)), mask)
    assert np.array_equal(mask_of(head.T, spacing[::-1]).T, mask)
    assert np.array_equal(mask_of(10 * head, spacing), mask)
    assert dice(mask_of(head, unit="px"), mask) > 0.97


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("padding", [-1024, -3024])
def test_ct_keeps_the_brain_and_a_bleed(shape, padding):
    image, spacing = brain(shape)
    bleed = ball(image.shape, spacing, (0.4, 0.5, 0.55), 10)
    scan = noisy(with_skull(np.where(bleed, 75, 30 * image), spacing, (1200, 40), -1000), 4)
    scan[:2], scan[-2] = padding, 50  # outside the reconstruction, and a table
    mask = mask_of(scan, spacing)
    assert dice(mask, image != 0) > 0.93
    assert mask[bleed].all() and np.abs(scan[mask]).max() < 200


@pytest.mark.parametrize("shape", [(96, 96), (40, 48, 48)])
@pytest.mark.parametrize("clipped", [False, True])
def test_one_object_on_noise_is_kept_with_its_dark_core(shape, clipped):
    ones = (1.0,) * len(shape)
    body, core = (ball(shape, ones, (0.5,) * 3, shape[0] * size) for size in (0.38, 0.1))
    image = noisy(100.0 * (body & ~core), 4)
    mask = mask_of(np.maximum(image, 0) if clipped else image, unit="px")
    assert dice(mask, body) > 0.97 and mask[core].all()


@pytest.mark.parametrize("unit", ["px", "µm"])
def test_cells_and_scenes_lose_nothing(unit):
    rng = np.random.default_rng(0)
    cells = sum(ball((128, 128), (1, 1), rng.random(2), 6) for _ in range(25))
    assert mask_of(rng.poisson(5 + 80 * cells), unit=unit).all()
    scene = ndimage.gaussian_filter(rng.uniform(0, 255, (128, 128)), 3)
    scene[:50] = 255  # a burnt-out sky
    assert mask_of(scene, unit=unit).all()


@pytest.mark.parametrize("shape", [(1, 9), (2, 2), (3, 5), (2, 3, 2), (2, 40, 40)])
def test_tiny_images_are_whole(shape):
    assert mask_of(np.random.default_rng(0).uniform(1, 2, shape)).all()


@pytest.mark.parametrize("seed", range(5))
def test_depth_is_the_distance_transform_up_to_its_limit(seed):
    rng = np.random.default_rng(seed)
    mask, spacing = rng.random((9, 14, 12)) > 0.02, tuple(rng.uniform(0.5, 3, 3))
    exact = ndimage.distance_transform_edt(mask, spacing)
    assert np.allclose(shapes.depth(mask, spacing, 4.0), np.where(exact > 4, np.inf, exact))


@pytest.mark.parametrize("n", range(1, 14))
@pytest.mark.parametrize("cell", [1, 2, 3, 5])
def test_the_coarse_grid_is_centred_and_keeps_ramps(n, cell):
    grid = Lattice((n, 4), (1, 9), cell)
    image = np.random.default_rng(n).random((n, 4))
    assert np.allclose(grid.shrink(image[::-1])[::-1], grid.shrink(image), atol=1e-6)
    places = grid.origin[0] + grid.factors[0] * np.arange(grid.shape[0])
    assert np.allclose(grid.expand(np.outer(places, np.ones(4)))[:, 0], np.arange(n), atol=1e-5)
