import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import hessian_matrix, hessian_matrix_eigvals

from napari_coseg import Progress
from napari_coseg.image.features import Features, Norms, Weights


def waves(shape, width=4):
    noise = np.random.default_rng(0).normal(size=shape)
    return ndimage.gaussian_filter(noise, width).astype(np.float32)


def everywhere(image, spacing=None):
    features = Features(image[np.newaxis], spacing or (1,) * image.ndim, Progress())
    return features, features.at(np.indices(image.shape).reshape(image.ndim, -1))


def test_the_finest_features_are_those_of_scipy_and_skimage():
    image = waves((60, 70))
    blurred, slope, valley, ridge, _ = everywhere(image)[0].levels[0]
    curvatures = hessian_matrix_eigvals(hessian_matrix(image, 1, use_gaussian_derivatives=False))
    expected = ndimage.gaussian_filter(image, 1), ndimage.gaussian_gradient_magnitude(image, 1)
    for found, wanted in zip((blurred, slope, valley, ridge), (*expected, *curvatures)):
        assert np.abs(found - wanted)[6:-6, 6:-6].max() < 0.08 * np.abs(wanted).max()


def test_thick_slices_give_the_features_of_thin_ones():
    image = waves((49, 33, 33), 6)
    thin, thick = everywhere(image)[1], everywhere(image[::4], (4, 1, 1))[1]
    thin = thin.reshape(49, -1, *thin.shape[1:])[::4].reshape(thick.shape)
    for feature in range(4):
        assert np.corrcoef(thin[:, 2, feature], thick[:, 2, feature])[0, 1] > 0.9


@pytest.mark.parametrize("shape", [(97, 129), (17, 25, 33)])
def test_the_weighted_sum_is_that_of_the_features(shape):
    features, values = everywhere(waves(shape))
    norms, weights = (
        Norms.of(values),
        Weights(*np.random.default_rng(1).normal(size=(3, *values.shape[1:]))),
    )
    shared = (slice(None, None, 2 ** (values.shape[1] - 1)),) * len(shape)  # on every scale's grid
    expected = weights.of(norms.standardise(values)).reshape(shape)
    found = features.weighted_sum(weights, norms, Progress())
    assert found[shared] == pytest.approx(expected[shared], abs=1e-3)
