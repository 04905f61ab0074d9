import numpy as np
import pytest

from napari_coseg.image.intensity import LinearMap, fit_shading, match_intensity

Y, X = np.mgrid[-1:1:80j, -1:1:90j]
POINTS = np.indices(X.shape).reshape(2, -1)
NOISE = np.random.default_rng(0).normal(size=X.shape)


def tissues(*sizes, seed=0):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(at, 1, n) for at, n in zip((11, 20, 26), sizes)])


def test_shading_follows_the_tissue_and_not_the_lesion():
    drift = 1.5 * X + Y**2
    image = drift + NOISE + 8 * (np.hypot(X - 0.3, Y) < 0.3)
    shading = fit_shading(image.ravel(), POINTS, X.shape)
    assert np.std(shading.on_grid() - drift) < 0.15
    np.testing.assert_allclose(shading.at(POINTS), shading.on_grid().ravel(), atol=1e-4)


def test_shading_is_fitted_within_classes_and_to_any_degree():
    drift, classes = 2 * X**3 + Y, X > 0
    image = drift + 0.3 * NOISE + 9 * classes
    shading = fit_shading(image.ravel(), POINTS, X.shape, classes.ravel(), degree=3)
    assert abs(shading.on_grid() - drift).max() < 0.15


@pytest.mark.parametrize("gain, offset", [(1.15, 0), (255, 0), (1 / 257, 0), (1, -6), (3, 500)])
def test_intensities_are_matched_though_the_tallest_peaks_are_other_tissues(gain, offset):
    clean = tissues(1000, 4000, 5000, seed=1)
    match = match_intensity(gain * clean + offset, tissues(1000, 5000, 4000))
    assert abs(match(gain * clean + offset) - clean).max() < 0.4


def test_other_proportions_and_flat_images_are_left_alone():
    assert match_intensity(tissues(4000, 4000, 2000), tissues(1000, 3000, 6000)) == LinearMap()
    assert match_intensity(np.ones(50), np.arange(50)) == LinearMap()


def test_one_map_serves_all_channels():
    colours = tissues(1000, 5000, 4000) * np.array([[1], [0.6], [0.3]])
    assert match_intensity(colours / 2, colours) == pytest.approx((2, 0), abs=0.02)
