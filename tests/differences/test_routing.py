"""What an image shows chooses the engine, and not how it is stored."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from benchmarks.common import dice
from napari_coseg import InputError, Scan, cosegment

Y, X = np.indices((160, 160)) - 80
SPOT = np.hypot(Y - 20, X + 15) < 11


def fundus(seed, spot=False):
    """An orange disc on black, as uint8."""
    rng = np.random.default_rng(seed)
    grain = 1 + 0.3 * ndimage.gaussian_filter(rng.normal(size=Y.shape), 1.5)
    colours = np.where((SPOT & spot)[..., None], (225, 200, 70), (170, 85, 35))
    return np.uint8((colours * (grain * (np.hypot(Y, X) < 72))[..., None]).clip(0, 255))


@pytest.mark.parametrize("stored", [np.float32, np.uint16, lambda a: a / 256])
def test_a_photograph_gives_one_result_in_any_data_type(stored):
    pair = fundus(0, spot=True), fundus(1)
    first = cosegment(*pair, channel_axis=-1)
    second = cosegment(*map(stored, pair), channel_axis=-1)
    assert dice(first.residual[0], SPOT) > 0.8
    assert np.array_equal(first.residual[0], second.residual[0])


def test_an_affine_does_not_choose_the_engine():
    rng = np.random.default_rng(0)
    pair = ndimage.gaussian_filter(rng.normal(100, 30, (2, 24, 40, 40)), (0, 1, 1, 1))
    bare, placed = (
        cosegment(*(Scan(each, (1, 1, 1), unit="mm", affine=affine) for each in pair))
        for affine in (None, np.eye(4))
    )
    assert bare.taken_for == placed.taken_for


@pytest.mark.parametrize("name", ["retina", "coins", "cell", "camera", "astronaut", "text"])
def test_other_pictures_are_no_heads(name):
    picture = getattr(data, name)()[::2, ::2]
    with pytest.raises(InputError, match="second image is needed"):
        cosegment(picture, channel_axis=-1 if picture.ndim == 3 else None)
