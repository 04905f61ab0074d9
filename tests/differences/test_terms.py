import numpy as np
import pytest
from scipy import ndimage
from skimage import morphology

from napari_coseg.coseg.differences.heads.features import ring_features
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges, even_edges
from napari_coseg.image.filters import blur, maximum_filter, reconstruction, smooth_within_edges
from napari_coseg.image.intensity import main_peak
from napari_coseg.image.sampling import Lattice, cell_width, nearest_pixels


def test_blur_is_a_gaussian():
    image = np.random.default_rng(0).random((20, 31, 17))
    expected = ndimage.gaussian_filter(image, (2, 0, 1.2), truncate=2.5, mode="constant")
    np.testing.assert_allclose(blur(image, (2, 0, 1.2)), expected, atol=1e-5)


def test_smoothing_lowers_noise_but_keeps_steps_and_the_masks_edge():
    clean = np.where(np.arange(60) < 30, 50.0, 90.0) * np.ones((60, 1))
    mask = np.arange(60)[:, np.newaxis] + 0 * clean > 10
    noisy = (clean + np.random.default_rng(0).normal(size=clean.shape)) * mask
    error = (smooth_within_edges(noisy, mask, (0.8, 0.8), 2.5) - clean)[mask]
    assert error.std() < 0.6 and np.abs(error).max() < 4


def test_a_large_tumour_does_not_move_the_main_peak():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(100, 10, 16_000), rng.normal(170, 20, 4_000)])
    assert main_peak(values) == pytest.approx((100, 10), abs=1)


def test_a_boundary_costs_the_same_whatever_the_spacing():
    def cost_per_volume(spacing):
        shape = [round(12 / step) for step in spacing]
        weights = contrast_edges(np.zeros((1, *shape)), spacing, 1.0, 1.0)[0].forward
        return weights[0].sum() / np.prod(shape)

    assert cost_per_volume((3, 0.5, 1)) == pytest.approx(cost_per_volume((1, 1, 1)))


@pytest.mark.parametrize("ndim", [2, 3])
def test_with_even_edges_a_ball_costs_about_its_surface(ndim):
    grid = np.indices((50,) * ndim) - 24.5
    edges = even_edges(np.zeros((1, *grid.shape[1:])), (1.0,) * ndim, 1.0, 1.0, 0.0)
    graph = GridGraph(grid.shape[1:], edges)
    surface = (
        2 * np.pi * 20 if ndim == 2 else 4 * np.pi * 20**2
    )  # faces alone cost 1.27 and 1.5 times it
    assert graph.cut_cost((grid**2).sum(axis=0) < 20**2) == pytest.approx(surface, rel=0.07 * ndim)
    assert graph.cut_cost(grid[0] > 0) == pytest.approx(50 ** (ndim - 1), rel=0.03)


def test_the_quick_filters_agree_with_the_libraries():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((12, 15, 9), np.float32), 1)
    expected = ndimage.maximum_filter(image, (5, 1, 3), mode="nearest")
    assert np.array_equal(maximum_filter(image, (2, 0, 1)), expected)
    sources = np.zeros(image.shape, bool)
    sources[0] = True
    faces = ndimage.generate_binary_structure(3, 1)
    marker = np.where(sources, image, image.min())
    expected = morphology.reconstruction(marker, image, footprint=faces)
    assert np.array_equal(reconstruction(image, marker, rounds=20), expected)


def test_a_lattice_keeps_slopes_and_expands_any_box():
    rng = np.random.default_rng(0)
    for _ in range(20):
        shape, spacing = rng.integers(8, 30, 3), rng.choice([0.5, 1, 6], 3)
        lattice = Lattice(shape, spacing, cell_width(spacing, 2))
        slope = rng.normal(size=3)
        places = lattice.matrix[:3, :3] @ np.indices(lattice.shape).reshape(3, -1)
        coarse = (slope @ (places + lattice.matrix[:3, 3:])).reshape(lattice.shape)
        expected = np.tensordot(slope, np.indices(shape), 1)
        box = tuple(slice(start := rng.integers(n), rng.integers(start, n) + 1) for n in shape)
        np.testing.assert_allclose(lattice.expand(coarse, box), expected[box], atol=1e-4)


def test_nearest_pixels_is_a_resampling():
    image, matrix = np.random.default_rng(0).random((9, 12, 7)), np.eye(4)
    matrix[:3] += np.random.default_rng(1).normal(0, 0.2, (3, 4))
    expected = ndimage.affine_transform(image, matrix, order=0, mode="grid-constant")
    assert np.array_equal(np.append(image, 0)[nearest_pixels(matrix, *[image.shape] * 2)], expected)


@pytest.mark.parametrize("spacing", [(2, 2, 2), (7, 1.8, 1.8)])
def test_ring_features_tell_a_blob_from_a_sheet(spacing):
    level = np.zeros((9, 9, 19), np.float32)
    level[4, 4, 4] = level[:, :, 13] = 3
    cells = np.ravel_multi_index(([4, 4], [4, 4], [4, 13]), level.shape)
    features = ring_features(level, cells, spacing)
    assert features["ring_along"].tolist() == [0, 3]
    assert features["ring_across"].tolist() == [0, 0]
