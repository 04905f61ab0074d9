import numpy as np
import pytest
from scipy import ndimage, sparse

from napari_coseg import Progress
from napari_coseg.coseg.object.cells import Cells, cell_width
from napari_coseg.coseg.object.colour.geodesic import Geodesics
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


@pytest.mark.parametrize("shape", [(12, 20), (8, 12, 20)])
def test_cells_average_blocks_and_interpolate_linearly(shape):
    image = np.random.default_rng(3).random(shape, np.float32)
    cells = Cells(np.ones(shape, bool), [1] * len(shape), 4)
    blocks = image.reshape([n for size in shape for n in (size // 4, 4)])
    means = blocks.mean(axis=tuple(range(1, blocks.ndim, 2)))
    assert cells.means(image) == pytest.approx(means, abs=1e-6)
    zoomed = ndimage.zoom(means, 4, order=1, mode="nearest", grid_mode=True)
    assert cells.expand(means) == pytest.approx(zoomed, abs=1e-6)


def test_thick_slices_leave_their_cells_to_the_plane():
    assert cell_width((4, 100, 100), (30, 1, 1), 400) == pytest.approx(10)


def test_geodesic_distances_are_shortest_paths():
    colours = np.zeros((1, 10, 10), np.float32)
    colours[0, 3:7, 3:7] = 1
    cells = Cells(np.ones((10, 10), bool), (1, 1), 1)
    apart = np.abs(np.indices((10, 10)).reshape(2, -1, 1) - np.indices((10, 10)).reshape(2, 1, -1))
    steps = (np.abs(colours.reshape(-1, 1) - colours.ravel()) + 0.027) * (apart.sum(axis=0) == 1)
    found = Geodesics(colours, cells).distance(np.arange(100).reshape(10, 10) == 13)
    assert found.ravel() == pytest.approx(sparse.csgraph.dijkstra(steps, indices=13), abs=1e-5)
