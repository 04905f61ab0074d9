"""OME-Zarr, pyramidal TIFF and microscopes' own formats."""

import sys

import numpy as np
import pytest
import tifffile
import zarr
from file_samples import save_ome_zarr

from napari_coseg import InputError, as_scan, list_series, read_scan
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.read import count_values, read_again, scans_in

VALUES = np.random.default_rng(0).integers(0, 999, (2, 3, 4, 32, 48), np.uint16)


@pytest.fixture
def little_memory(monkeypatch):
    """Room for 500 pixels."""
    monkeypatch.setattr("napari_coseg.scan.levels.available_memory", lambda: 500 * 600)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_is_lazy_and_calibrated(tmp_path, version):
    path = save_ome_zarr(tmp_path / "a.ome.zarr", VALUES, version=version)
    assert not isinstance(read_scan(path).data, np.ndarray)
    for level, step in (None, 1), (1, 2):
        scan = as_scan(path, time=1, level=level)
        assert np.array_equal(scan.channels, VALUES[1, :, :, ::step, ::step])
        assert (scan.spacing, scan.unit, scan.notes) == ((2, step / 2, step / 2), "µm", ())
    assert scan.name == "a" and scans_in(tmp_path) == scans_in(path) == [path]
    with pytest.raises(InputError, match="no level 2"):
        read_scan(path, level=2)


def test_a_huge_pyramid_gives_a_level_that_fits_or_a_box(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_coseg.scan.levels.available_memory", lambda: 2**30)
    path = save_ome_zarr(tmp_path / "a.zarr", None, levels=7, shape=(40000, 40000))
    scan = as_scan(path)
    assert (scan.shape, scan.spacing, count_values(path)) == ((1250, 1250), (16, 16), 1250**2)
    assert "Level 5 (1250×1250)" in scan.notes[0]
    assert read_again(path, scan.origin.file).shape == scan.shape
    box = as_scan(path, index=(slice(30000, 30010), slice(20)))
    assert (box.data.sum(), box.spacing) == (200, (0.5, 0.5))


def test_the_images_of_a_plate_are_series_and_a_bare_array_is_read(tmp_path):
    zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2).create_group("A/1")
    for field in 0, 1:
        save_ome_zarr(tmp_path / f"a.zarr/A/1/{field}", VALUES[[field], :1, :1])
    assert list(map(str, list_series(tmp_path / "a.zarr"))) == ["1: A/1/0", "2: A/1/1"]
    assert np.array_equal(as_scan(read_scan(tmp_path / "a.zarr", 2)).data, VALUES[1, 0, 0])
    zarr.save_array(tmp_path / "b.zarr", VALUES[0, 0])
    assert np.array_equal(as_scan(tmp_path / "b.zarr").data, VALUES[0, 0])


def test_a_tiff_pyramid_and_its_full_size_mask(tmp_path, little_memory):
    picture = np.moveaxis(VALUES[0, :, 0], 0, -1).astype(np.uint8)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(picture, subifds=1, tile=(16, 16), metadata=sizes)
        file.write(picture[::2, ::2], subfiletype=1, tile=(16, 16))
    scan = read_scan(tmp_path / "a.ome.tif")
    assert np.array_equal(scan.data, picture[::2, ::2]) and scan.rgb and "Level 1" in scan.notes[0]
    np.testing.assert_allclose(scan.grid.to_world @ [1, 0, 0, 1], [1.25, 0.25, 0, 1])
    mask = np.kron(scan.channels[0] > 99, np.ones((2, 2), bool))
    assert np.array_equal(as_labels(mask, scan, "The mask"), scan.channels[0] > 99)
    assert np.array_equal(as_scan(tmp_path / "a.ome.tif", level=0).data, picture)


def test_czi(tmp_path):
    pytest.importorskip("bioio_czi")
    from pylibCZIrw import czi

    picture = np.moveaxis(VALUES[0, :, 0], 0, -1).astype(np.uint8)
    with czi.create_czi(str(tmp_path / "stack.czi")) as file:
        for c, z in np.ndindex(3, 4):
            file.write(VALUES[0, c, z, ..., None], plane={"C": c, "Z": z})
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6, scale_z=2e-6)
    with czi.create_czi(str(tmp_path / "colour.czi")) as file:
        file.write(picture[..., ::-1].copy())  # the format is BGR
    scan = read_scan(tmp_path / "stack.czi")
    assert np.array_equal(scan.channels, VALUES[0])
    assert (scan.spacing, scan.unit) == (pytest.approx((2, 0.5, 0.5)), "µm")
    assert np.array_equal(read_scan(tmp_path / "colour.czi").data, picture)


def test_a_box_of_a_czi_reads_only_its_tiles(tmp_path, monkeypatch):
    pytest.importorskip("bioio_czi")
    from pylibCZIrw import czi

    slide = np.random.default_rng(0).integers(0, 255, (3000, 2500, 1), np.uint8)
    with czi.create_czi(str(tmp_path / "slide.czi")) as file:
        file.write(slide)
    read, sizes = czi.CziReader.read, []
    monkeypatch.setattr(
        czi.CziReader, "read", lambda *a, **k: sizes.append((got := read(*a, **k)).size) or got
    )
    box = slice(2100, 2356), slice(1100, 1356)
    assert np.array_equal(as_scan(tmp_path / "slide.czi", index=box).data, slide[box][..., 0])
    assert 0 < sum(sizes) <= 1024**2


def test_leica_scans_of_any_plane_and_of_wavelengths(data):
    liffile = pytest.importorskip("liffile")
    path = data / "formats/microscopes/two_channels_xz.lif"
    assert [each.description for each in list_series(path)] == ["xzt", "xzy", "xz"]
    movie, volume = read_scan(path, 1), read_scan(path, 2)
    assert (movie.shape, movie.time_points, len(movie.channels)) == ((128, 128), 20, 40)
    assert np.array_equal(volume.channels, liffile.imread(path, 1).transpose(1, 2, 0, 3))
    assert volume.spacing == pytest.approx((0.14028, 0.22906, 0.14028), abs=1e-4)
    sweep = read_scan(path.with_name("wavelength_sweep.lif"), 3)
    assert (sweep.shape, sweep.time_points, len(sweep.channels)) == ((11, 64, 64), 2, 20)


@pytest.mark.parametrize(
    "names", [("depth", "height", "width"), ("plane", "row", "col"), "xyz", "zyx", "yxz"]
)
def test_ome_zarr_axes_go_by_their_type(tmp_path, names):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("0", data=VALUES[0])
    axes = [{"name": "stain", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in names]
    steps = [{"type": "scale", "scale": [1, 2, 3, 5]}]
    steps += [{"type": "translation", "translation": [0, 10, 20, 30]}]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    scan = as_scan(tmp_path / "a.zarr")
    assert (scan.shape, scan.spacing, scan.unit) == ((4, 32, 48), (2, 3, 5), "µm")
    place = dict(zip(names if isinstance(names, str) else "zyx", (12, 23, 35)))
    assert (scan.grid.to_world @ [1, 1, 1, 1])[:3].tolist() == [place[axis] for axis in "zyx"]


@pytest.mark.parametrize("name", ["a.czi", "a.ND2", "a.lif"])
def test_without_its_reader_the_extra_is_named(tmp_path, monkeypatch, name):
    for module in "bioio_czi", "bioio_nd2", "liffile":
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(bytes(200))
    with pytest.raises(InputError, match=r"\.\[microscopy\]"):
        read_scan(tmp_path / name)
