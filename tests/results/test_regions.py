import csv
import io

import numpy as np
import pytest
from file_samples import random_affine, result_of
from nibabel.affines import apply_affine
from skimage.measure import label, regionprops

from napari_coseg import CosegOptions, Scan, find_regions, with_edits
from napari_coseg.results.measurements import regions_csv
from napari_coseg.results.regions import label_regions
from napari_coseg.scan.views import upright


@pytest.mark.parametrize("seed", range(4))
def test_measures_agree_with_regionprops_in_any_orientation(seed):
    rng = np.random.default_rng(seed)
    scan = Scan(rng.random((9, 10, 11)), affine=random_affine(rng), unit="mm")
    labels, rows = label_regions(scan.data > 0.92, scan)
    assert len(rows) == label(scan.data > 0.92).max()
    assert [row.pixels for row in rows] == sorted((row.pixels for row in rows), reverse=True)
    for row, other in zip(rows, regionprops(labels, scan.data), strict=True):
        assert row.size == pytest.approx(other.area * abs(np.linalg.det(scan.affine)))
        assert row.centre == pytest.approx(apply_affine(scan.affine, other.centroid))
        assert row.mean_intensity == pytest.approx(other.intensity_mean)
        assert labels[row.index] == row.number
    shown = upright(scan)
    turned = label_regions(shown.data > 0.92, shown)[1]
    np.testing.assert_allclose([row.centre for row in turned], [row.centre for row in rows])


@pytest.mark.parametrize("shape", [(40, 90), (1, 40, 90)])
def test_touching_discs_split_and_an_ellipse_does_not(shape):
    y, x = np.ogrid[:40, :90]
    discs = (np.hypot(y - 20, x - 12) < 10) | (np.hypot(y - 20, x - 29) < 10)
    mask = (discs | (np.hypot(2.2 * (y - 20), x - 66 + 0.3 * (y - 20)) < 19)).reshape(shape)
    assert len(label_regions(mask, Scan(mask))[1]) == 2
    labels, rows = label_regions(mask, Scan(mask), split=True)
    assert len(rows) == 3
    assert np.array_equal(labels > 0, mask)


def test_the_table_of_a_calibrated_picture():
    image = np.zeros((10, 12))
    image[2:4, 5:8] = 7
    scan = Scan(image, (0.5, 2), unit="µm")
    result = result_of(scan, image * 0)
    table = regions_csv(result, find_regions(result)).decode("ascii")
    (row,) = csv.DictReader(io.StringIO(table))
    assert list(row.values())[:8] == ["1", "1", "6", "6", "um2", "12", "1.25", "7"]


@pytest.mark.parametrize("task", ["differences", "object"])
def test_edits_keep_foreground_and_residual_apart(task):
    result = result_of(np.eye(4), np.eye(4), options=CosegOptions(task=task))
    assert with_edits(result, residual=result.residual) is result
    residual, foreground = result.residual[0].copy(), result.foreground[0].copy()
    residual[0, :2] = False, True
    foreground[3, 3] = True
    edited = with_edits(result, residual=(residual, None), foreground=(foreground, None))
    assert np.argwhere(edited.residual[0]).tolist() == [[0, 1], [1, 1], [2, 2]]
    assert np.array_equal(edited.foreground[0], ~edited.residual[0])
    assert np.array_equal(edited.residual[1], np.eye(4))
    assert edited.edited
