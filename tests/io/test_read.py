import subprocess
import sys

import imagecodecs
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from file_samples import random_affine, save_nifti
from PIL import Image

from napari_coseg import InputError, Scan, as_scan, list_series, read_scan, write_image
from napari_coseg.scan.read import count_values

VOLUME = np.random.default_rng(0).integers(0, 999, (6, 17, 18)).astype(np.uint16)


@pytest.mark.parametrize(
    "name", ["a.nii", "SCAN.NII.GZ", "Mixed.Nii.Gz", "脳 é.1.nii.gz", "b.NRRD", "ü.mha", "c.TIF"]
)
def test_any_name_keeps_values_type_and_spacing(tmp_path, name):
    scan = Scan(VOLUME, (3, 2, 1), affine=np.diag([3.0, 2, 1, 1]), unit="mm")
    back = read_scan(write_image(tmp_path / name, VOLUME, scan))
    itk = name.lower().endswith(("nrrd", "mha"))
    assert np.array_equal(back.data, VOLUME.T if itk else VOLUME)
    assert back.data.dtype == np.uint16
    assert back.spacing == pytest.approx((1, 2, 3) if itk else (3, 2, 1))
    assert count_values(back.path) == VOLUME.size


def test_scaled_big_endian_nifti_in_microns(tmp_path):
    header = nib.Nifti1Header(endianness=">")
    image = nib.Nifti1Image(VOLUME * 0.37 - 5, np.diag([500, 500, 2000, 1]), header, dtype="i2")
    image.header.set_xyzt_units("micron")
    image.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert scan.data.dtype == np.float32
    np.testing.assert_allclose(scan.data, VOLUME * 0.37 - 5, atol=0.01)
    assert scan.spacing == pytest.approx((0.5, 0.5, 2))


def test_a_last_axis_of_one_is_dropped(tmp_path):
    assert read_scan(save_nifti(tmp_path / "a.nii", VOLUME[..., None])).data.shape == VOLUME.shape
    assert as_scan(VOLUME[..., None]).data.shape == VOLUME.shape
    assert as_scan(VOLUME[..., None], channel_axis=-1).shape == VOLUME.shape


def test_time_is_never_taken_for_depth(tmp_path):
    tifffile.imwrite(tmp_path / "t.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    nifti = save_nifti(tmp_path / "t.nii", np.moveaxis(VOLUME, 0, -1)[:, :, None])
    for path, axis in (tmp_path / "t.tif", 0), (nifti, -1):
        with pytest.raises(InputError, match="6 time points"):
            as_scan(path)
        with pytest.raises(InputError, match="no time point 6"):
            as_scan(path, time=6)
        assert np.array_equal(as_scan(path, time=4).data.squeeze(), VOLUME[4])
        assert np.array_equal(as_scan(path, channel_axis=axis).channels.squeeze(), VOLUME)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_hyperstack(tmp_path, kind):
    stack = VOLUME.reshape(3, 2, 2, 17, 9)
    metadata = {"axes": "TZCYX", "spacing": 2, "unit": "micron"}
    if kind == "ome":
        metadata = {"axes": "TZCYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
        metadata |= {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}
    tifffile.imwrite(
        tmp_path / "a.tif", stack, resolution=(4, 2), metadata=metadata, **{kind: True}
    )
    scan = as_scan(tmp_path / "a.tif", time=2)
    assert np.array_equal(scan.channels, stack[2].swapaxes(0, 1))
    assert (scan.spacing, scan.unit) == (pytest.approx((2, 0.5, 0.25)), "µm")


def test_lzw_tiff_and_its_print_resolution(tmp_path):
    Image.fromarray(VOLUME[0]).save(tmp_path / "a.tif", compression="tiff_lzw", dpi=(300, 300))
    scan = read_scan(tmp_path / "a.tif")
    assert np.array_equal(scan.data, VOLUME[0])
    assert (scan.spacing, scan.unit) == ((1, 1), "px")


def test_several_tiff_series_offer_the_choice(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(VOLUME[0])
        file.write(VOLUME[1, :9])
    with pytest.raises(InputError, match=r"2 series(.|\n)*2: YX 9×18"):
        read_scan(tmp_path / "a.ome.tif")
    assert [series.number for series in list_series(tmp_path / "a.ome.tif")] == [1, 2]
    assert np.array_equal(read_scan(tmp_path / "a.ome.tif", 2).data, VOLUME[1, :9])


def test_16_bit_colour_png(tmp_path):
    colours = np.ascontiguousarray(np.moveaxis(VOLUME[:3], 0, -1))
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(colours))
    assert np.array_equal(read_scan(tmp_path / "a.png").data, colours)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_itk_formats_agree_with_nifti(tmp_path, suffix):
    nifti = read_scan(
        save_nifti(tmp_path / "a.nii", VOLUME, random_affine(np.random.default_rng(1)))
    )
    sitk.WriteImage(sitk.ReadImage(nifti.path), tmp_path / f"a{suffix}")
    scan = read_scan(tmp_path / f"a{suffix}")
    assert np.array_equal(scan.data.T, VOLUME)
    np.testing.assert_allclose(scan.affine[:, [2, 1, 0, 3]], nifti.affine, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
@pytest.mark.parametrize(
    "name",
    [
        "a.nii",
        "a.nii.gz",
        "a.nrrd",
        "a.mha",
        "a.tif",
        "ij.tif",
        "pages.tif",
        "a.ome.tif",
        "a.png",
        "a.jpg",
    ],
)
def test_truncated_files_are_named(tmp_path, name, share):
    path = tmp_path / name
    if name.endswith(("png", "jpg")):
        Image.fromarray(VOLUME.reshape(34, -1).astype(np.uint8)).save(path)
    elif name == "pages.tif":
        first, *rest = map(Image.fromarray, VOLUME)
        first.save(path, save_all=True, append_images=rest)
    elif name in ("ij.tif", "a.ome.tif"):
        tifffile.imwrite(path, VOLUME, imagej=name == "ij.tif", metadata={"axes": "ZYX"})
    else:
        write_image(path, VOLUME, Scan(VOLUME))
    read_scan(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} cannot be read; it may be truncated"):
        read_scan(path)


def test_what_is_no_image(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in ("gone.nii", "no file"), ("notes.txt", "no format"), (".", "no DICOM"):
        with pytest.raises(InputError, match=cause):
            read_scan(tmp_path / path)


def test_only_the_library_at_hand_is_imported(tmp_path):
    path = save_nifti(tmp_path / "a.nii", VOLUME)
    code = f"import sys, napari_coseg; napari_coseg.as_scan({str(path)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"SimpleITK", "tifffile", "napari", "numba", "qtpy"} & set(loaded)


def test_a_changed_bit_in_a_compressed_nifti_is_noticed(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 40), np.uint8)
    path = save_nifti(tmp_path / "a.nii.gz", noise)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_scan(path)
