"""TIFFs and pictures as people save them, against Pillow or the array that was saved."""

import imageio.v2 as imageio
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from napari_coseg import InputError, Scan, as_scan, read_scan, write_image
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.read import checksum, read_again
from napari_coseg.scan.scan import FileOrigin

pytestmark = pytest.mark.filterwarnings("ignore:.*(photometric|separate):DeprecationWarning")

RNG = np.random.default_rng(0)
COLOURS = RNG.integers(0, 256, (20, 30, 3), np.uint8)
GREY = COLOURS[..., 0]
DISC = np.hypot(*np.indices((20, 30)) - 10) < 7


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "LA", "RGBA"])
def test_colour_models_give_what_pillow_shows(tmp_path, mode, compression):
    picture = Image.fromarray(COLOURS).convert(mode)
    picture.save(tmp_path / "a.tif", compression=compression)
    shown = np.array(picture.convert("L" if mode == "LA" else "RGB"))
    scan = as_scan(tmp_path / "a.tif")
    np.testing.assert_allclose(scan.data.astype(int), shown, atol=1)
    assert scan.rgb == (mode != "LA")


def test_a_palette_is_ignored_for_labels_and_in_imagej(tmp_path):
    table = RNG.integers(0, 2**16, (3, 256), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", GREY, colormap=table)
    tifffile.imwrite(tmp_path / "ij.tif", GREY, colormap=table, imagej=True)
    assert np.array_equal(as_labels(tmp_path / "a.tif", Scan(GREY), "The mask"), GREY)
    assert np.array_equal(read_scan(tmp_path / "ij.tif").data, GREY)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(dtype), photometric="miniswhite")
    assert np.array_equal(read_scan(tmp_path / "a.tif").data, ~GREY.astype(dtype))


def test_one_bit_masks(tmp_path):
    half = np.indices(DISC.shape)[1] < 22
    for stored, options, wanted, told in [
        (DISC, {}, DISC, False),
        (half, {}, half, False),
        (~DISC, {"photometric": "miniswhite"}, DISC, True),
        (~half, {"photometric": "miniswhite", "metadata": None}, half, False),
    ]:
        tifffile.imwrite(tmp_path / "a.tif", stored, **options)
        notes = []
        assert np.array_equal(as_labels(tmp_path / "a.tif", Scan(GREY), "The mask", notes), wanted)
        assert bool(notes) == told


@pytest.mark.parametrize("planes", [3, 4, 5])
@pytest.mark.parametrize("save", [tifffile.imwrite, imageio.mimwrite])
def test_a_stack_is_read_as_the_array_that_was_saved(tmp_path, planes, save):
    stack = RNG.integers(0, 9, (planes, 20, 30), np.uint16)
    save(tmp_path / "a.tif", stack)
    assert as_scan(tmp_path / "a.tif").shape == stack.shape
    assert np.array_equal(as_scan(tmp_path / "a.tif", channel_axis=0).channels, stack)
    save(tmp_path / "b.tif", stack.astype(np.uint8))
    assert np.array_equal(as_labels(tmp_path / "b.tif", Scan(stack), "The mask"), stack)


@pytest.mark.parametrize(
    ("shape", "axis"), [((20, 30, 4), -1), ((2, 5, 20, 30), 0), ((5, 4, 20, 30), 1)]
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_no_channel_of_an_array_is_lost(tmp_path, shape, axis, dtype):
    values = RNG.integers(0, 256, shape, dtype)
    tifffile.imwrite(tmp_path / "a.tif", values)
    scan = as_scan(tmp_path / "a.tif", channel_axis=axis)
    assert np.array_equal(scan.channels, np.moveaxis(values, axis, 0))


def test_alpha_is_dropped_and_doubts_are_noted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([COLOURS, DISC * np.uint8(255)]))
    assert np.array_equal(as_scan(tmp_path / "a.tif").data, COLOURS)
    tifffile.imwrite(tmp_path / "b.tif", np.moveaxis(COLOURS, -1, 0))
    assert "red, green and blue" in read_scan(tmp_path / "b.tif").notes[0]
    tifffile.imwrite(tmp_path / "c.ome.tif", np.stack([GREY] * 9))
    assert "9 planes are read as channels" in read_scan(tmp_path / "c.ome.tif").notes[0]


def test_channels_keep_their_names(tmp_path):
    metadata = {"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.ones((3, 2, 8, 9), "u1"), metadata=metadata)
    assert as_scan(tmp_path / "a.ome.tif", time=1).channel_names == ("DAPI", "GFP")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation(tmp_path, orientation, suffix):
    picture, path = Image.fromarray(GREY), tmp_path / f"a.{suffix}"
    picture.getexif()[274] = orientation
    picture.save(path, exif=picture.getexif())
    shown = np.array(ImageOps.exif_transpose(Image.open(path) if suffix == "jpg" else picture))
    scan = read_scan(path)
    assert np.array_equal(scan.data, shown) and bool(scan.notes) == (orientation > 1)
    assert np.array_equal(as_labels(write_image(tmp_path / "m.png", shown, scan), scan, "M"), shown)
    if orientation > 4 and suffix != "jpg":  # the shape shows that this was drawn unturned
        Image.fromarray(GREY).save(tmp_path / "unturned.png")
        assert np.array_equal(as_labels(tmp_path / "unturned.png", scan, "M"), shown)


def test_a_file_is_read_again_as_the_first_format_version_saw_it(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, photometric="miniswhite")
    origin = FileOrigin(None, checksum(GREY.copy()), literal=True)
    assert np.array_equal(read_again(tmp_path / "a.tif", origin).data, GREY)
    assert read_again(tmp_path / "a.tif", FileOrigin(None, origin.checksum)) is None


def test_a_wrong_suffix_does_not_matter(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.tif", "PNG")
    tifffile.imwrite(tmp_path / "a.png", GREY)
    assert all(np.array_equal(read_scan(each).data, GREY) for each in tmp_path.iterdir())


def test_lab_colours_are_not_called_damage(tmp_path):
    Image.fromarray(COLOURS).convert("LAB").save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"not supported \(Lab"):
        read_scan(tmp_path / "a.tif")
