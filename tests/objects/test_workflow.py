"""One model through the commands: the same objects alone, in a batch and in tiles."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

from napari_coseg import (
    cell_pair,
    cosegment,
    fit_object,
    load_model,
    load_result,
    load_run,
    read_scan,
)
from napari_coseg.cli import main
from napari_coseg.cohort.job import run_job
from napari_coseg.coseg.object.tile_objects import join_tiles, measure_tile

CELLS = cell_pair((128, 160))


def command(*words):
    return main([*map(str, words), "-q"])


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def same_objects(first, second):
    pairs = np.unique([first.ravel(), second.ravel()], axis=1)
    return pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "napari_coseg.cohort.batch.run_locally", lambda jobs, *_: ((x, run_job(x)) for x in jobs)
    )
    Path("in").mkdir()
    for name, values in ("in/a", CELLS.control.data), ("in/b", CELLS.treated.data):
        tifffile.imwrite(f"{name}.tif", values)
    tifffile.imwrite("strokes.tif", CELLS.strokes)
    return tmp_path


@pytest.fixture(scope="module")
def model():
    return fit_object(CELLS.control.data, CELLS.strokes)


def test_a_saved_model_gives_the_same_objects_in_every_command(here):
    assert command("fit", "in/a.tif", "strokes.tif", "-o", "m.coseg", "--threshold", 0.7) == 0
    wanted = load_model("m.coseg").objects("in/b.tif")
    assert command("run", "in/b.tif", "--model", "m.coseg", "-o", "one") == 0
    assert command("batch", "in", "--model", "m.coseg", "-o", "all") == 0
    assert command("tiles", "in/b.tif", "--model", "m.coseg", "-o", "b.zarr") == 0
    for path in "one/1_regions.tif", "all/b/1_regions.tif", "b.zarr":
        assert same_objects(np.asarray(read_scan(path).data), wanted)
    tables = [rows(f"{place}/regions.csv") for place in ("one", "b.zarr")]
    for column in "pixels", "centre_x", "centre_y", "mean_intensity":
        ours, tiled = (sorted(float(row[column]) for row in table) for table in tables)
        assert tiled == pytest.approx(ours) and len(ours) == wanted.max() > 3
    for table in map(rows, ("one/regions.csv", "all/regions.csv", "all/summary.csv")):
        assert all(any(row[name] for row in table) for name in table[0])
    assert len(list(here.glob("all/**/*.coseg"))) == 1
    for place in "one", "all/b":
        assert np.array_equal(cosegment(**load_run(place).arguments).foreground[0], wanted > 0)


def test_a_batch_measures_each_class_also_after_its_model_is_deleted(here):
    strokes = CELLS.strokes.copy()
    image = CELLS.control.data.copy()
    image[:, -20:], strokes[:, -20:] = 2 * image.max(), 0
    strokes[10:100, -10] = 3
    tifffile.imwrite("in/a.tif", image)
    tifffile.imwrite("strokes.tif", strokes)
    names = "nuclei", "ground", "=glass"
    assert command("fit", "in/a.tif", "strokes.tif", "--classes", *names, "-o", "m.coseg") == 0
    wanted = np.bincount(load_model("m.coseg").apply("in/a.tif").ravel())[1:].tolist()
    for _ in range(2):
        assert command("batch", "in", "--model", "m.coseg", "-o", "all") == 0
    first = rows("all/summary.csv")[0]
    assert [float(first[name]) for name in first if "area" in name] == wanted
    assert len(wanted) == 3 and min(wanted) > 1000
    next(here.glob("all/**/*.coseg")).unlink()
    assert load_result("all/a").class_sizes() == dict(zip(names, wanted))
    assert command("tiles", "in/a.tif", "--model", "m.coseg", "-o", "a.zarr") == 0
    assert [int(row["pixels"]) for row in rows("a.zarr/classes.csv")] == wanted


@pytest.mark.parametrize("shape", [(50, 61), (17, 20, 23)])
def test_joined_tiles_are_the_connected_regions_of_the_whole(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    mask, touch = noise > noise.std() / 2, np.ones((3,) * len(shape))
    joined, parts = np.zeros(shape, int), []
    for corner in np.ndindex(*(-(-n // 8) for n in shape)):
        own = tuple(slice(8 * at, min(8 * at + 8, n)) for at, n in zip(corner, shape))
        around = tuple(slice(max(span.start - 3, 0), span.stop + 3) for span in own)
        labels = ndimage.label(mask[around], touch)[0]
        parts.append((own, *measure_tile(labels, noise[around][None], around, own, shape)))
    for (own, labels, _), table in zip(parts, join_tiles([each[2] for each in parts])):
        joined[own] = np.r_[0, table][labels]
    assert same_objects(joined, ndimage.label(mask, touch)[0])


def test_tiles_number_an_object_once_and_an_empty_image_has_none(model, tmp_path):
    tiled = read_scan(model.write_labels(CELLS.treated.data, tmp_path / "a.zarr", tile=32))
    assert np.asarray(tiled.data).max() == model.objects(CELLS.treated.data).max()
    blank = np.random.default_rng(0).normal(np.median(CELLS.treated.data), 1, (70, 70))
    assert rows(model.write_labels(blank, tmp_path / "b.zarr", tile=32) / "regions.csv") == []


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_labels_under_an_image_take_its_axes_and_are_listed(model, tmp_path, zarr_format):
    group = zarr.open_group(path := tmp_path / "a.zarr", mode="w", zarr_format=zarr_format)
    axes = [{"name": n, "type": t} for n, t in zip("tcyx", ("time", "channel", "space", "space"))]
    datasets = []
    for step in 1, 3:
        group.create_array(f"s{step}", data=CELLS.treated.data[None, None, ::step, ::step])
        scale = [{"type": "scale", "scale": [1, 1, step, step]}]
        datasets.append({"path": f"s{step}", "coordinateTransformations": scale})
    about = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update(about if zarr_format == 2 else {"ome": about})
    for name in "one", "two", "one":
        model.write_labels(path, path / "labels" / name, tile=64, overwrite=True)
    labels = zarr.open_group(path / "labels", mode="r")
    assert labels.attrs.get("ome", labels.attrs)["labels"] == ["one", "two"]
    pyramid = labels["one"].attrs.get("ome", labels["one"].attrs)["multiscales"][0]
    assert (pyramid["axes"], pyramid["datasets"]) == (axes, datasets)
    assert np.array_equal(labels["one/s3"][:], labels["one/s1"][..., ::3, ::3])
    assert labels["one/s3"][:].any() and read_scan(path / "labels/one").metadata["labels"]


def test_a_failed_last_rename_through_a_link_loses_nothing(model, tmp_path, monkeypatch):
    real = model.write_labels(CELLS.treated.data, tmp_path / "real.zarr")
    (link := tmp_path / "link.zarr").symlink_to(real)
    before, rename = (real / "regions.csv").read_bytes(), Path.replace

    def refuse(source, target):
        if source.parent.name == "new":
            raise OSError("no room")
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no room"):
        patch.setattr(Path, "replace", refuse)
        model.write_labels(CELLS.control.data, link, overwrite=True)
    assert (link / "regions.csv").read_bytes() == before
    model.write_labels(CELLS.control.data, link, overwrite=True)
    assert link.is_symlink() and (real / "regions.csv").read_bytes() != before
