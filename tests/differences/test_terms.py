import numpy as np
import pytest
from scipy import ndimage

from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import blur, smooth_within_edges
from napari_coseg.image.intensity import main_peak, rematch, shading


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


def test_shading_follows_the_tissue_and_not_the_lesion():
    y, x = np.mgrid[-1:1:80j, -1:1:90j]
    drift = 1.5 * x + y**2
    image = drift + np.random.default_rng(0).normal(size=x.shape) + 8 * (np.hypot(x - 0.3, y) < 0.3)
    field = shading(image.ravel(), np.indices(x.shape).reshape(2, -1), x.shape)
    assert np.std(field - drift) < 0.15


def test_scans_whose_tallest_peaks_are_different_tissues_are_rematched():
    rng = np.random.default_rng(0)

    def tissues(*sizes):
        return np.concatenate([rng.normal(at, 1, n) for at, n in zip((-9, 0, 6), sizes)])

    centre, width = rematch(tissues(1000, 5000, 4000), tissues(1000, 4000, 5000) - 6).peak
    assert centre == pytest.approx(-6, abs=0.5) and width == pytest.approx(1, abs=0.15)


def test_a_boundary_costs_the_same_whatever_the_spacing():
    def cost_per_volume(spacing):
        shape = [round(12 / step) for step in spacing]
        weights = contrast_edges(np.zeros((1, *shape)), spacing, 1.0, 1.0)[0].forward
        return weights[0].sum() / np.prod(shape)

    assert cost_per_volume((3, 0.5, 1)) == pytest.approx(cost_per_volume((1, 1, 1)))
