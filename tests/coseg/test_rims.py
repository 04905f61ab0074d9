"""Rejected regions stay rejected in later runs, and the others keep their numbers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_coseg import (
    brain_phantom_pair,
    cosegment,
    find_regions,
    load_run,
    save_result,
    with_edits,
)
from napari_coseg.coseg.rims import find_rims
from napari_coseg.results.folder import load_regions, load_result

SHAPE = (96, 112)


def disc(row, column, radius):
    return np.hypot(*(np.indices(SHAPE).T - (row, column)).T) < radius


def left(findings, removed, kept):
    findings = findings & ~removed
    findings.flat[find_rims(findings | removed, removed, kept)[0]] = False
    return findings


@pytest.fixture(scope="module")
def result():
    return cosegment(*brain_phantom_pair(SHAPE)[:2])


def finding(result, found):
    masks = (np.ones(SHAPE, bool), result.masks[1])
    return replace(
        result, masks=masks, residual=(found, found & False), foreground=(~found, masks[1])
    )


def test_a_rim_goes_but_not_a_neighbour_a_new_region_or_a_large_one():
    rejected, speck, kept = disc(20, 20, 6), disc(70, 70, 2), disc(20, 38, 5)
    new, large = disc(60, 15, 3), disc(70, 75, 20)
    grown = disc(20, 20, 9.5) | disc(20, 38, 9.5)  # the two now touch
    after = left(grown | new | large, rejected | speck, kept)
    assert not after[:40, :28].any()
    assert after[disc(20, 38, 8) | new | (large & ~speck)].all()


@pytest.mark.parametrize("seed", range(10))
def test_a_rim_is_nearer_to_what_was_removed_along_the_findings(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(12, 14, 16)), 1.2)
    first, later = (field > np.quantile(field, share) for share in (0.93, 0.85))
    removed = first & (ndimage.label(first, np.ones((3, 3, 3)))[0] % 2 == 1)
    steps = []
    for reached in (removed, first & ~removed):
        steps.append(np.zeros(field.shape))
        for _ in range(30):
            steps[-1] += ~reached
            reached = ndimage.binary_dilation(reached, np.ones((3, 3, 3)), mask=later)
    rim, source = find_rims(later, removed, first & ~removed)
    assert rim.size and removed.flat[source].all() and not first.flat[rim].any()
    assert (steps[0] <= steps[1]).flat[rim].all()
    missed = later & ~first & (steps[0] < steps[1])
    missed.flat[rim] = False
    assert missed.sum() <= 0.05 * rim.size  # those of specks that have grown beyond a rim


def test_a_rejected_lesion_stays_away_at_a_higher_sensitivity_also_once_saved(result, tmp_path):
    rejected = with_edits(result, residual=(np.zeros(SHAPE, bool), None))
    save_result(rejected, tmp_path)
    near = ndimage.binary_dilation(result.residual[0], np.ones((3, 3)))
    for arguments in (rejected.case.arguments, load_run(tmp_path).arguments):
        again = cosegment(**arguments, sensitivity=4, smoothness=0.2)
        assert (again.automatic.residual[0] & near & ~result.residual[0]).any()
        assert not again.residual[0][near].any()


@pytest.mark.parametrize("split", [False, True])
def test_regions_keep_their_numbers_through_edits_and_saving(result, tmp_path, split):
    cells = [disc(20, 20, 12), disc(20, 41, 11), disc(60, 20, 8), disc(60, 60, 6), disc(80, 90, 3)]
    result = finding(result, np.any(cells, axis=0))
    regions = first = find_regions(result, split)
    drawn = disc(5, 100, 2), disc(40, 90, 14)
    wanted = result.findings[0] & ~cells[2] | disc(60, 60, 13)
    for more in drawn:
        edited = with_edits(result, residual=(wanted := wanted | more, None))
        regions = find_regions(edited, split, regions)
    still = wanted & result.findings[0]
    np.testing.assert_array_equal(regions.labels[0][still], first.labels[0][still])
    assert [regions.labels[0][each].max() for each in drawn] == [len(first) + 1, len(first) + 2]
    np.testing.assert_array_equal(
        find_regions(edited, split).labels[0][still], first.labels[0][still]
    )
    save_result(edited, tmp_path, regions=regions)
    again = load_regions(tmp_path, load_result(tmp_path), split)
    np.testing.assert_array_equal(again.labels[0], regions.labels[0])
