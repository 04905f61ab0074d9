from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from file_samples import result_of, save_nifti
from scipy import ndimage
from skimage.measure import regionprops

from napari_coseg import (
    CosegOptions,
    Scan,
    brain_phantom_pair,
    cosegment,
    find_regions,
    read_scan,
    with_edits,
)
from napari_coseg.results.measurements import channel_names, region_columns


def columns_of(result, image=1):
    return region_columns(result, find_regions(result), image)


@pytest.mark.parametrize(("shape", "spacing"), [((60, 70), (0.5, 2)), ((16, 30, 30), (3, 1, 1))])
def test_shapes_and_intensities_agree_with_regionprops(shape, spacing):
    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5)
    scan = Scan(values, spacing, unit="mm")
    result = result_of(scan, scan, np.quantile(values, 0.85), score=(values, values))
    table, labels = columns_of(result), find_regions(result).labels[0]
    inner = np.pad(np.ones(np.subtract(shape, 2), bool), 1)
    for row, other in enumerate(regionprops(labels, values, spacing=spacing)):
        assert table["index"][row] == other.label
        assert table["max_intensity"][row] == other.intensity_max
        assert table["integrated_intensity"][row] == pytest.approx(other.image_intensity.sum())
        assert table["score"][row] == pytest.approx(other.intensity_mean, abs=0.001)
        assert table["touches_border"][row] == (labels[~inner] == other.label).any()
        if other.num_pixels > 100:
            diameter = pytest.approx(other.feret_diameter_max, rel=0.04)
            assert table["longest_diameter"][row] == diameter
            ratio = other.axis_major_length / other.axis_minor_length
            assert table["elongation"][row] == pytest.approx(ratio, rel=0.06)
    assert max(table["pixels"]) > 100


def test_a_ball_in_thick_slices_and_a_speck():
    z, y, x = np.ogrid[-20:21:2, -20:21, -20:21]
    mask = np.sqrt(z**2 + y**2 + x**2) <= 15
    mask[0, 0, 0] = True
    table = columns_of(result_of(Scan(mask, (2, 1, 1), unit="mm"), mask))
    assert table["ml"] == pytest.approx([4 / 3 * np.pi * 1.5**3, 0.002], rel=0.02)
    assert table["longest_diameter"] == pytest.approx([31, 2], rel=0.03)
    assert table["elongation"] == pytest.approx([1, 2], rel=0.03)
    assert table["roundness"][0] == pytest.approx(30 / table["longest_diameter"][0], rel=0.01)


def test_channels_are_named_without_what_their_files_share(tmp_path):
    def stacked(*names):
        planes = enumerate(names, 1)
        paths = [
            save_nifti(tmp_path / f"{name}.nii", n * np.eye(4)[..., None]) for n, name in planes
        ]
        return result_of(paths, paths)

    table = columns_of(stacked("Zelda_FLAIR", "Zelda_t1"))
    assert (table["mean_flair"], table["integrated_t1"], table["mean_t1"]) == ([1], [8], [2])
    assert channel_names(stacked("flair_Zelda", "t1").scans[0]) == ["channel_0", "channel_1"]
    cells = Scan(np.ones((2, 4, 4)), channel_axis=0, channel_names=("DAPI", "Alexa 488"))
    assert channel_names(cells) == ["dapi", "alexa_488"]
    assert channel_names(replace(cells, channel_names=("a", "A"))) == ["channel_0", "channel_1"]


def test_change_says_what_is_new_and_what_vanished():
    result = result_of(np.eye(4), np.eye(4), options=CosegOptions(task="change"))
    assert [columns_of(result, image)["finding"] for image in (1, 2)] == [["vanished"], ["new"]]


@pytest.mark.parametrize("turn", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]]])
def test_the_side_is_the_patients_however_the_file_is_turned(tmp_path, turn):
    healthy = brain_phantom_pair((30, 36, 27)).healthy
    canonical = nib.as_closest_canonical(nib.Nifti1Image(healthy.data, healthy.affine))
    mask = np.zeros(canonical.shape, np.uint8)  # its first axis runs towards the right
    mask[20:23, 16:19, 14:16] = mask[7:9, 16:18, 14:16] = mask[13:17, 24, 14] = 1
    for name, image in ("scan", canonical), ("mask", nib.Nifti1Image(mask, canonical.affine)):
        image.as_reoriented(turn).to_filename(tmp_path / f"{name}.nii")
    result = cosegment(read_scan(tmp_path / "scan.nii"))
    table = columns_of(with_edits(result, residual=(tmp_path / "mask.nii", None)))
    assert table["side"] == ["right", "left", "both"]
    assert table["share_of_brain"][0] == pytest.approx(18 / result.masks[0].sum())
    masked = replace(result.case.subjects[0], mask=result.masks[0])
    by_atlas = replace(result, case=replace(result.case, subjects=(masked,)))
    table = columns_of(with_edits(by_atlas, residual=(tmp_path / "mask.nii", None)))
    assert table["share_of_brain"][0] == pytest.approx(18 / result.masks[0].sum(), rel=0.15)
