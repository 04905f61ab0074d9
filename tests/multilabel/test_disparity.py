import numpy as np
import pytest
from scipy import ndimage

from benchmarks.multilabel import bad_pixels
from napari_coseg import InputError, disparity


def stereo_pair(far=2, near=7):
    """A textured square before a textured wall. Returns both views and the true shifts."""
    wall, square = ndimage.gaussian_filter(np.random.default_rng(0).random((2, 48, 80)), (0, 1, 1))
    inside = np.zeros(wall.shape, bool)
    inside[12:36, 30:56] = True
    right = np.where(np.roll(inside, -near, 1), np.roll(square, -near, 1), np.roll(wall, -far, 1))
    return np.where(inside, square, wall), right, np.where(inside, near, far)


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
@pytest.mark.parametrize("prior", ["truncated_linear", "linear", "quadratic", "potts"])
def test_shifts_are_recovered(prior, engine):
    left, right, truth = stereo_pair()
    result = disparity(left, right, 9, prior=prior, engine=engine)
    assert np.mean(result.labels == truth) > 0.92
    assert result.exact == (prior in ("linear", "quadratic"))


def test_negative_shifts_other_exposures_nan_and_masks():
    left, right, truth = stereo_pair(-3, 2)
    left[5, 5] = right[40, 40] = np.nan
    mask = np.indices(left.shape)[1] < 70
    result = disparity(left, right * 4000 + 900, 4, mask, min_disparity=-5)
    assert np.mean(result.labels == truth * mask) > 0.95
    assert len(result.notes) == 2


def test_colour_slices_of_a_stack():
    *views, truth = stereo_pair()
    left, right = ((np.stack([view] * 3, -1)[np.newaxis] * 255).astype(np.uint8) for view in views)
    labels = disparity(left, right, channel_axis=-1).labels
    assert labels.shape == (1, 48, 80)
    assert np.mean(labels == truth) > 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a, b: (a, b[1:]), "one size"),
        (lambda a, b: (np.stack([a] * 3, -1), np.stack([b] * 3, -1)), "channel_axis"),
        (lambda a, b: (a, b * 0), "constant"),
        (lambda a, b: (a, b, 80), "width of 80"),
        (lambda a, b: (a, b, 0), "must exceed"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        disparity(*change(*stereo_pair()[:2]))


def test_tsukuba(data):
    folder = data / "middlebury" / "tsukuba"
    assert bad_pixels(disparity(folder / "imL.png", folder / "imR.png").labels) < 2.0
