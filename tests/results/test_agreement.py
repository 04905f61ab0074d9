import math

import nibabel as nib
import numpy as np
import pytest
from file_samples import save_nifti
from scipy import ndimage

from napari_coseg import InputError
from napari_coseg.results.agreement import agreement


def blobs(seed, shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, *shape)), 1.2)
    return noise > np.quantile(noise, 0.9)


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_medpy(seed):
    medpy = pytest.importorskip("medpy.metric.binary")
    shape, spacing = ((12, 20, 24), (3, 0.9, 0.8)) if seed % 2 else ((40, 50), (0.5, 2))
    mask, truth = blobs(seed, shape)
    agreed = agreement(mask, truth, spacing=spacing)
    assert agreed.dice == pytest.approx(medpy.dc(mask, truth))
    assert agreed.hd95 == pytest.approx(medpy.hd95(mask, truth, spacing))
    assert agreed.volume_error == pytest.approx(medpy.ravd(mask, truth))


@pytest.mark.parametrize("seed", range(6))
def test_lesion_f1_agrees_with_medpy_where_lesions_pair_off(seed):
    """MedPy matches lesions one to one, so here each has a cell of its own."""
    medpy = pytest.importorskip("medpy.metric.binary")
    rng = np.random.default_rng(seed)
    mask, truth = masks = np.zeros((2, 12, 18, 24), bool)
    for each in masks:
        for cell in np.argwhere(rng.random((2, 3, 4)) < 0.7):
            corner = 6 * cell + rng.integers(0, 3, 3)
            each[*map(slice, corner, corner + 2)] = each[*corner + 2] = True  # joined at a corner
    recall = medpy.obj_tpr(truth, mask, connectivity=3)
    precision = medpy.obj_tpr(mask, truth, connectivity=3)
    assert 0 < recall < 1
    assert agreement(mask, truth).lesion_f1 == pytest.approx(2 / (1 / recall + 1 / precision))


def test_a_spacing_without_a_unit_is_not_called_pixels():
    assert agreement(np.eye(4), np.eye(4), spacing=2).unit == ""


def test_lesions_count_when_they_overlap_and_are_large_enough():
    mask, truth = np.zeros((2, 3, 30), bool)
    truth[1, [0, 1, 5, 6, 10, 11]] = True
    mask[1, [1, 2, 6, 7, 20, 21, 25]] = True
    assert agreement(mask, truth).lesion_f1 == pytest.approx(2 / (4 / 2 + 3 / 2))
    assert agreement(mask, truth, min_size=2).lesion_f1 == pytest.approx(2 / 3)


def test_empty_masks():
    empty, some = np.zeros((4, 4)), np.eye(4)
    assert str(agreement(empty, empty)) == "Dice 1.00, HD95 0.0 px, size +0%, lesion F1 1.00"
    assert str(agreement(empty, some)) == "Dice 0.00, size -100%, lesion F1 0.00"
    assert math.isnan(agreement(some, empty).volume_error)
    assert agreement(some, empty).lesion_f1 == 0


def test_files_give_their_spacing_whatever_their_orientation(tmp_path):
    mask, truth = blobs(0, (12, 20, 24)).astype(np.uint8)
    affine = np.diag([3, 0.9, 0.8, 1])
    turned = nib.Nifti1Image(truth, affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned.to_filename(tmp_path / "truth.nii")
    path = save_nifti(tmp_path / "mask.nii", mask, affine)
    expected = agreement(mask, truth, spacing=(3, 0.9, 0.8))
    for agreed in agreement(path, tmp_path / "truth.nii"), agreement(path, truth):
        assert (agreed.dice, agreed.hd95) == pytest.approx((expected.dice, expected.hd95))
    with pytest.raises(InputError, match="shape"):
        agreement(mask, truth[1:])


def test_one_region_matches_one_lesion_at_most():
    truth = np.zeros((9, 9), bool)
    truth[1::2, 1::2] = True
    assert agreement(np.ones_like(truth), truth).lesion_f1 == pytest.approx(2 / 17)
