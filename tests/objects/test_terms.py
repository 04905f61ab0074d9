import numpy as np
import pytest

from napari_coseg import Progress
from napari_coseg.coseg.object.colour.outline import _geodesic_distance
from napari_coseg.coseg.object.paper.terms import joint_bins, rbf_costs
from napari_coseg.image.codebook import Codebook


def test_a_palette_entry_is_the_mean_of_its_pixels():
    values = np.random.default_rng(0).normal(size=(3, 4000)).astype(np.float32)
    palette = Codebook.fit(values, 64)
    entries = palette.entries(values, Progress())
    means = [values[:, entries == entry].mean(axis=1) for entry in range(64)]
    assert palette.colours == pytest.approx(np.array(means), abs=1e-5)
    assert np.mean((palette.colours[entries] - values.T) ** 2) < 0.15


def test_rbf_costs_are_those_of_the_kernel_summed_over_the_examples():
    rng = np.random.default_rng(1)
    colours = list(rng.random((2, 2, 12, 12), np.float32))  # fewer than the palette has entries
    objects, backgrounds = rng.random((2, 2, 12, 12)) < 0.3

    def density(image, examples):
        squares = ((image[..., None] - examples[:, None, None]) ** 2).sum(axis=0)
        return np.exp(-squares / (2 * 0.05**2)).mean(axis=-1) + 1e-4

    shared = np.concatenate([image[:, chosen] for image, chosen in zip(colours, objects)], axis=1)
    costs = rbf_costs(colours, objects, backgrounds, Progress())
    for image, chosen, found in zip(colours, backgrounds, costs):
        inside, outside = density(image, shared), density(image, image[:, chosen])
        assert found == pytest.approx((outside - inside) / (outside + inside), abs=1e-3)


def test_joint_bins_are_the_distinct_rows_of_levels():
    planes = np.random.default_rng(2).random((2, 4, 9, 9))
    bins, count = joint_bins(planes, 3, Progress())
    levels = (np.moveaxis(planes, 1, -1) * 3).astype(int).reshape(-1, 4)
    rows, numbers = np.unique(levels, axis=0, return_inverse=True)
    assert count == len(rows) and np.array_equal(np.ravel(bins), numbers.ravel())


def test_a_geodesic_distance_adds_up_the_steps_in_colour():
    colours = np.zeros((1, 12, 12), np.float32)
    colours[0, :, 4:], colours[0, :, 8:] = 2, 5
    found = _geodesic_distance(colours, np.indices((12, 12))[1] == 0)
    assert found[6, [2, 5, 11]] == pytest.approx([0, 2, 5], abs=0.3)
