from dataclasses import replace

import numpy as np
import pytest
from file_samples import random_affine, save_nifti, save_series

from napari_coseg import InputError, Scan, as_scan, read_scan, view_scan
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.read import scans_in
from napari_coseg.scan.records import GridRecord, ViewRecord

SHAPE = (5, 6, 7)
NUMBERED = np.arange(1, 211, dtype=np.int16).reshape(SHAPE)


def random_view(rng, grid):
    picks = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, -2)]
    index = [picks[n] for n in rng.integers(0, 4, grid.ndim)]
    if grid.ndim == 3 and rng.random() < 0.3:
        index[rng.integers(3)] = 0
    return grid.view(tuple(index), rng.permutation(grid.ndim))


@pytest.mark.parametrize("seed", range(20))
def test_taken_pixels_keep_their_place_and_go_back_to_it(seed):
    rng = np.random.default_rng(seed)
    source = Scan(NUMBERED, affine=random_affine(rng)).grid
    grid = random_view(rng, random_view(rng, source))
    taken = grid.take(NUMBERED)
    own = np.argwhere(taken > 0)
    own = np.c_[own, np.zeros((len(own), 3 - grid.ndim)), np.ones(len(own))]
    there = np.c_[*np.unravel_index(taken.ravel() - 1, SHAPE), np.ones(len(own))]
    np.testing.assert_allclose(own @ grid.affine.T, there @ source.affine.T)
    np.testing.assert_allclose(own @ grid.to_source.T, there)
    back = grid.put_back(np.stack([taken, -taken]))
    assert np.array_equal(back[1], -NUMBERED * np.isin(NUMBERED, taken))


@pytest.mark.parametrize("seed", range(5))
def test_the_standard_grid_runs_up_forward_and_right_and_leads_back_to_the_view(seed):
    scan = Scan(NUMBERED, affine=random_affine(np.random.default_rng(seed)))
    scan = view_scan(scan, (slice(1, 4),))
    standard = scan.grid.standard()
    steps = standard.affine[2::-1, :3]
    assert (np.diag(steps) > 0.9 * np.linalg.norm(steps, axis=0)).all()
    assert np.array_equal(standard.put_back(standard.take(scan.data)), scan.data)


def test_the_standard_grid_drops_a_flat_axis_and_evens_gaps(tmp_path):
    assert Grid((4, 1, 3), (1, 2, 3)).standard().spacing == (1, 3)
    scan = read_scan(save_series(tmp_path, NUMBERED, heights=[0, 1, 2, 5, 8]))
    standard = scan.grid.standard()
    assert standard.shape[0] == 9 and standard.spacing[0] == pytest.approx(1)
    assert np.array_equal(standard.put_back(standard.take(scan.channels)), scan.channels)


def test_a_grid_survives_json(tmp_path):
    whole = read_scan(save_series(tmp_path, NUMBERED, heights=[0, 1, 2, 5, 8]))
    scan = as_scan(whole, spacing=(1, 2, 3), index=(slice(1, None), 2))
    grid = GridRecord.model_validate_json(GridRecord.describe(scan.grid).model_dump_json()).build()
    np.testing.assert_allclose(grid.affine, scan.affine)
    np.testing.assert_allclose(grid.source.affine, whole.affine)
    np.testing.assert_allclose(grid.uneven.shifts, scan.uneven.shifts)
    assert grid.source.header == whole.grid.header and scan.origin.dicom
    assert np.array_equal(grid.take(NUMBERED), scan.data)
    assert ViewRecord.describe(scan.grid).of_scan(whole).shape == scan.shape


def test_the_grid_follows_the_fields_of_its_scan():
    scan = replace(Scan(NUMBERED), spacing=(1, 2, 3), unit="µm")
    assert (scan.grid.voxel_size, scan.grid.unit) == (6, "µm")
    assert Scan(NUMBERED, channel_axis=0, metadata={"time_points": 5}).time_points == 5


def test_the_scans_in_a_folder(tmp_path):
    with pytest.raises(InputError, match="holds no scans"):
        scans_in(tmp_path)
    series, file = save_series(tmp_path / "a", NUMBERED), save_nifti(tmp_path / "b.nii", NUMBERED)
    (tmp_path / "notes.txt").write_text("not a scan")
    assert scans_in(tmp_path) == [series, file] and scans_in(series) == [series]
