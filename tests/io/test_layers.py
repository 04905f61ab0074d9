"""napari layers as inputs, and the layers of our reader. None of this needs a window."""

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
import tifffile
from file_samples import random_affine, result_of, save_nifti
from napari_layers import Image, Labels, Points, layer_source

from napari_coseg import InputError, TooLargeError, as_scan, find_regions, read_scan, save_result
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.layers import display_layers
from napari_coseg.scan.write import write_layer

VOLUME = np.random.default_rng(0).random((8, 10, 12), np.float32)


def opened(path):
    return [Image(data, **settings) for data, settings in display_layers(read_scan(path))]


@pytest.mark.parametrize("seed", range(4))
def test_our_layers_are_upright_and_their_masks_overlay_the_file(tmp_path, seed):
    affine = random_affine(np.random.default_rng(seed))
    source = nib.load(save_nifti(tmp_path / "a.nii.gz", VOLUME, affine))
    (layer,) = opened(tmp_path / "a.nii.gz")
    assert np.array_equal(
        layer.data, nib.as_closest_canonical(source).get_fdata().T[::-1, ::-1, ::-1]
    )
    assert np.array_equal(layer.affine.affine_matrix, np.eye(4))  # strokes miss on oblique layers
    layer.translate, layer.name = (5, 60, 7), "renamed"
    result = result_of(layer, layer)
    assert result.residual[0].shape == layer.data.shape
    save_result(result, tmp_path / "out")
    labels = Labels(result.residual[0], scale=layer.scale, metadata=layer.metadata)
    write_layer(tmp_path / "dialog.nii", *labels.as_layer_data_tuple()[:2])
    for name in "out/1_residual.nii.gz", "dialog.nii":
        saved = nib.load(tmp_path / name)
        assert np.array_equal(saved.dataobj, VOLUME > 0.5)
        assert np.array_equal(saved.affine, source.affine)
    from_file = find_regions(result_of(source.get_filename(), layer)).rows[0]
    assert find_regions(result).rows[0].centre == pytest.approx(from_file.centre)


def test_scans_of_one_space_overlay_whatever_their_axes(tmp_path):
    image = nib.load(save_nifti(tmp_path / "a.nii", VOLUME, np.diag([2, -3, 4, 1])))
    image.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "b.nii")
    (a,), (b,) = opened(tmp_path / "a.nii"), opened(tmp_path / "b.nii")
    assert np.array_equal(a.data, b.data)
    np.testing.assert_allclose(a.extent.world, b.extent.world)


def test_our_channel_and_time_layers(tmp_path):
    stack = VOLUME.reshape(2, 2, 2, 10, 12)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    layers = opened(tmp_path / "a.tif")
    assert np.array_equal(layers[1].data, stack[:, :, 1])
    assert np.array_equal(as_scan(layers, time=1).channels, stack[1].swapaxes(0, 1))
    with pytest.raises(InputError, match="2 time points"):
        as_scan(layers[0])


def test_a_changed_scale_counts_but_saved_masks_keep_the_files(tmp_path):
    (layer,) = opened(save_nifti(tmp_path / "a.nii", VOLUME))
    layer.scale = (3, 1, 1)
    assert as_scan(layer).voxel_size == pytest.approx(3)
    save_result(result_of(layer, layer), tmp_path)
    assert np.array_equal(nib.load(tmp_path / "1_residual.nii.gz").affine, np.eye(4))


def test_the_whole_transform_gives_spacing_and_centres():
    data = np.zeros((8, 10, 12))
    data[2, 3, 4] = 1
    affine = np.diag([2.0, 1, 1, 1])[[0, 2, 1, 3]]
    layer = Image(
        data, scale=(-2, 0.5, 0.25), translate=(1, 2, 3), rotate=30, affine=affine, units="um"
    )
    scan = as_scan(layer)
    assert (scan.spacing, scan.unit) == (pytest.approx((4, 0.5, 0.25)), "µm")
    region = find_regions(result_of(layer, layer)).rows[0]
    assert region.centre == pytest.approx(layer.data_to_world((2, 3, 4))[::-1])


def test_mixed_units():
    scan = as_scan(Image(VOLUME, scale=(2, 500, 500), units=("um", "nm", "nm")))
    assert (scan.spacing, scan.unit) == (pytest.approx((2000, 500, 500)), "nm")


@pytest.mark.parametrize("colours", [3, 4])
def test_rgb_is_not_a_thin_volume(colours):
    scan = as_scan(Image(VOLUME[..., :colours], rgb=True, scale=(2, 3)))
    assert (scan.channels.shape, scan.spacing) == ((3, 8, 10), (2, 3))
    assert as_scan(Image(VOLUME[..., :colours], rgb=False)).shape == (8, 10, colours)


def test_channels_leave_the_transform_and_are_not_depth():
    stack = VOLUME.reshape(4, 2, 10, 12)
    labelled = Image(stack, scale=(3, 9, 2, 1), axis_labels=("z", "c", "y", "x"))
    for scan in as_scan(labelled), as_scan(Image(stack, scale=(3, 9, 2, 1)), channel_axis=1):
        assert (scan.channels.shape, scan.spacing) == ((2, 4, 10, 12), (3, 2, 1))


def test_time_needs_a_choice():
    for layer in (
        Image(VOLUME, axis_labels=("t", "y", "x")),
        Image(VOLUME, units=("s", "um", "um")),
        Image(VOLUME.reshape(8, 2, 5, 12)),
    ):
        with pytest.raises(InputError, match="8 time points"):
            as_scan(layer)
        assert np.array_equal(as_scan(layer, time=3).data, layer.data[3])


def test_a_pyramid_gives_full_resolution_unless_a_level_is_picked():
    layer = Image([da.from_array(VOLUME), da.from_array(VOLUME[:, ::2, ::2])], multiscale=True)
    assert np.array_equal(as_scan(layer).data, VOLUME)
    coarse = as_scan(layer, level=1)
    assert (coarse.shape, coarse.spacing) == ((8, 5, 6), (1, 2, 2))
    with pytest.raises(InputError, match="no level 2"):
        as_scan(layer, level=2)


def test_a_huge_lazy_image_is_refused_but_its_box_loads():
    huge = da.ones((2**15,) * 3, chunks=(2**11,) * 3, dtype=np.uint8)
    with pytest.raises(TooLargeError, match="GB"):
        as_scan(huge)
    assert as_scan(huge, index=(5, slice(9), slice(4))).data.sum() == 36


@pytest.mark.parametrize("dtype", [bool, "i1", "u8", "f2", ">f4", "f8"])
def test_any_dtype(dtype):
    scan = as_scan(Image((VOLUME > 0.5).astype(dtype)))
    assert scan.data.dtype.isnative
    assert np.array_equal(as_labels(Labels(VOLUME > 0.5), scan, "The mask"), scan.data)


def test_points_are_no_image():
    with pytest.raises(InputError, match="holds no pixels"):
        as_scan(Points(np.ones((5, 2))))


def test_a_tiff_from_naparis_reader_gets_its_calibration(tmp_path):
    stack, metadata = VOLUME.reshape(4, 2, 10, 12), {"axes": "ZCYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(2, 2), metadata=metadata)
    with layer_source(path=str(tmp_path / "a.tif")):
        scan = as_scan(Image(stack))
    assert (scan.spacing, scan.unit, scan.channel_axis) == ((3, 0.5, 0.5), "µm", 1)


def test_a_nifti_from_another_reader_saves_on_its_file(tmp_path):
    path = save_nifti(tmp_path / "a.nii", VOLUME, random_affine(np.random.default_rng(0)))
    with layer_source(path=str(path)):
        layer = Image(VOLUME.T[:, ::-1].copy())
    save_result(result_of(layer, layer), tmp_path)
    saved = nib.load(tmp_path / "1_residual.nii.gz")
    assert np.array_equal(saved.dataobj, VOLUME > 0.5)
    assert np.array_equal(saved.affine, nib.load(path).affine)


def test_any_layer_saved_as_nifti_reopens_in_place(tmp_path):
    layer = Labels(VOLUME > 0.5, scale=(3, 2, 1), translate=(4, 5, 6))
    (back,) = opened(write_layer(tmp_path / "a.nii.gz", *layer.as_layer_data_tuple()[:2]))
    assert np.array_equal(back.data, layer.data)
    np.testing.assert_allclose(back.extent.world, layer.extent.world)


def test_a_huge_pyramid_layer_gives_a_level_that_fits(monkeypatch):
    monkeypatch.setattr("napari_coseg.scan.levels.available_memory", lambda: 2**30)
    levels = [da.ones((40000 >> n,) * 2, dtype=np.uint8) for n in range(7)]
    scan = as_scan(Image(levels, multiscale=True, contrast_limits=(0, 1)))
    assert (scan.shape, scan.spacing) == ((1250, 1250), (32, 32))
    assert "Level 5" in scan.notes[0] and scan.origin.layer.choices == {"level": 5}
