"""Arrays and masks, and the maps between grids."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from file_samples import random_affine, save_dicom, save_nifti, values_at
from nibabel.affines import apply_affine
from PIL import Image

from napari_coseg import (
    InputError,
    Scan,
    as_scan,
    brain_phantom_pair,
    cosegment,
    read_scan,
    view_scan,
    write_image,
)
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.views import directions, upright

VOLUME = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)


@pytest.mark.parametrize("seed", range(12))
def test_views_keep_every_value_at_its_place(seed):
    rng = np.random.default_rng(seed)
    scan = Scan(VOLUME, affine=random_affine(rng))
    shown = upright(scan)
    assert directions(shown) == ("S→I", "A→P", "R→L")
    index = [slice(1, 4), slice(None, None, -2), 2 if seed % 2 else slice(2, 3)]
    part = view_scan(shown, tuple(index[i] for i in rng.permutation(3)), rng.permutation(3))
    indices = np.argwhere(np.ones((*part.shape, 1)[:3]))
    assert np.array_equal(values_at(scan, apply_affine(part.affine, indices))[0], part.data.ravel())
    assert np.array_equal(part.grid.take(VOLUME), part.data)
    assert np.array_equal(part.grid.put_back(part.data), VOLUME * np.isin(VOLUME, part.data))


@pytest.mark.parametrize("seed", range(8))
def test_a_mask_in_another_orientation_is_turned(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cube = VOLUME[:5, :5, :5] if seed % 2 else VOLUME
    scan = read_scan(save_nifti(tmp_path / "image.nii", cube, random_affine(rng)))
    turn = np.c_[rng.permutation(3), rng.choice([-1, 1], 3)]
    nib.load(scan.path).as_reoriented(turn).to_filename(tmp_path / "mask.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "mask.nii"), tmp_path / "mask.nrrd")
    for grid in scan, upright(scan), view_scan(upright(scan), (2,)), as_scan(scan, spacing=2):
        for name in "mask.nii", "mask.nrrd":
            assert np.array_equal(as_labels(tmp_path / name, grid, "The mask"), grid.data)


@pytest.mark.parametrize("change", [(0, 3, 1.0), (1, 3, 0.4), (2, 2, 0.1), (0, 0, -2.0)])
def test_a_mask_at_another_place_is_refused(tmp_path, change):
    scan, affine = read_scan(save_nifti(tmp_path / "image.nii", VOLUME)), np.eye(4)
    affine[change[:2]] += change[2]
    with pytest.raises(InputError, match="another place"):
        as_labels(save_nifti(tmp_path / "mask.nii", VOLUME, affine), scan, "The mask")


def test_a_mask_without_geometry_follows_the_source_file(tmp_path):
    cube = VOLUME[:5, :5, :5]
    shown = upright(read_scan(save_nifti(tmp_path / "image.nii", cube)))
    nib.Nifti1Image(cube, None).to_filename(tmp_path / "mask.nii")
    tifffile.imwrite(tmp_path / "mask.tif", cube)
    for mask in tmp_path / "mask.nii", tmp_path / "mask.tif", shown.data:
        assert np.array_equal(as_labels(mask, shown, "The mask"), shown.data)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".tif", ".png"])
def test_masks_of_square_pictures_come_back_unturned(tmp_path, suffix):
    square = VOLUME[0, :, :6].astype(np.uint16)
    Image.fromarray(square).save(tmp_path / "picture.png")
    dicom = save_dicom(tmp_path / "a.dcm", square)
    placeless = save_dicom(tmp_path / "b.dcm", square, ImageOrientationPatient=None)
    nifti = save_nifti(tmp_path / "c.nii", square)
    for image in square, tmp_path / "picture.png", dicom, placeless, nifti:
        scan = as_scan(image)
        path = write_image(tmp_path / f"mask{suffix}", square, scan, overwrite=True)
        assert np.array_equal(as_labels(path, scan, "The mask"), square)


def test_an_itk_mask_of_a_picture(tmp_path):
    square = VOLUME[0, :, :6].astype(np.uint8)
    Image.fromarray(square).save(tmp_path / "picture.png")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "picture.png"), tmp_path / "mask.nii")
    scan = read_scan(tmp_path / "picture.png")
    assert np.array_equal(as_labels(tmp_path / "mask.nii", scan, "The mask"), square)


def test_paletted_and_grey_rgb_masks(tmp_path):
    seeds = (VOLUME[0] % 3).astype(np.uint8)
    paletted = Image.fromarray(seeds)
    paletted.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    paletted.save(tmp_path / "p.png")
    Image.fromarray(seeds).convert("RGBA").save(tmp_path / "rgba.png")
    for name in "p.png", "rgba.png":
        assert np.array_equal(as_labels(tmp_path / name, Scan(seeds), "The seeds"), seeds)
    with pytest.raises(InputError, match="in colour"):
        as_labels(read_scan(tmp_path / "p.png"), Scan(seeds), "The seeds")


def test_whole_floats_are_labels_and_fractions_are_not():
    floats = VOLUME.astype(np.float32)
    floats[0, 0, 0] = np.nan
    labels = as_labels(floats, Scan(VOLUME), "The mask")
    assert labels.dtype.kind in "iu"
    assert np.array_equal(labels, VOLUME)
    with pytest.raises(InputError, match="The mask holds fractions"):
        as_labels(VOLUME / 2, Scan(VOLUME), "The mask")


def test_a_mask_of_another_shape_names_both():
    with pytest.raises(InputError, match=r"The mask.*5×6×3.*5×6×7"):
        as_labels(VOLUME[..., :3], Scan(VOLUME), "The mask")


def test_a_list_is_channels_even_from_files_in_other_orientations(tmp_path):
    first = save_nifti(tmp_path / "a.nii", VOLUME)
    nib.load(first).as_reoriented([[2, -1], [0, 1], [1, 1]]).to_filename(tmp_path / "b.nii")
    scan = as_scan([first, tmp_path / "b.nii", VOLUME])
    assert np.array_equal(scan.channels, [VOLUME] * 3)
    assert as_scan([[1, 2], [3, 4]]).shape == (2, 2)


@pytest.mark.parametrize(
    ("image", "settings", "cause"),
    [
        (np.zeros(5), {}, "2D or 3D"),
        (np.zeros((2, 3, 4, 5)), {}, "2×3×4×5"),
        (np.zeros((0, 3)), {}, "2D or 3D"),
        (np.zeros((3, 3), complex), {}, "complex"),
        (None, {}, "not an image"),
        ([], {}, "empty list"),
        (VOLUME, {"spacing": (1, 1)}, "3 positive numbers"),
        (VOLUME, {"spacing": (1, 0, np.nan)}, "3 positive numbers"),
        (VOLUME, {"channel_axis": 3}, "axis 3"),
    ],
)
def test_bad_images(image, settings, cause):
    with pytest.raises(InputError, match=cause):
        as_scan(image, **settings)


def test_the_ripples_of_a_jpeg_mask_are_not_inside_it(tmp_path):
    disc = np.hypot(*np.indices((64, 64)) - 30) < 20
    Image.fromarray(disc * np.uint8(255)).save(tmp_path / "mask.jpg")
    assert np.array_equal(as_labels(tmp_path / "mask.jpg", Scan(disc), "The mask") != 0, disc)
    Image.fromarray(disc * np.uint8(2)).save(tmp_path / "seeds.jpg")
    with pytest.raises(InputError, match="JPEG"):
        as_labels(tmp_path / "seeds.jpg", Scan(disc), "The mask")


def test_grey_saved_in_colour_gives_the_same_regions(tmp_path):
    for name, scan in zip("ab", brain_phantom_pair((96, 112))):
        picture = Image.fromarray((scan.data / scan.data.max() * 255).clip(0).astype(np.uint8))
        for mode in "L", "P", "RGBA":
            picture.convert(mode).save(tmp_path / f"{name}{mode}.png")
    grey = cosegment(tmp_path / "aL.png", tmp_path / "bL.png")
    assert grey.residual[0].any()
    for first, second in ("RGBA", "RGBA"), ("L", "P"):
        colour = cosegment(tmp_path / f"a{first}.png", tmp_path / f"b{second}.png")
        assert np.array_equal(colour.residual, grey.residual)
