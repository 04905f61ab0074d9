import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from objects.scenes import red_discs, textured
from objects.tiny_model import tiny_model

from benchmarks.common import dice
from napari_coseg import (
    Cancelled,
    InputError,
    Progress,
    cell_pair,
    cosegment,
    fit_object,
    read_scan,
)
from napari_coseg.coseg.object.model import training

CELLS = cell_pair((160, 200))


@pytest.fixture(scope="module")
def model():
    return fit_object(CELLS.control, CELLS.strokes)


def labels(path):
    return np.asarray(read_scan(path, level=0).data) > 0


def test_a_pickled_model_finds_what_a_run_does(model):
    saved = pickle.dumps(model)
    run = cosegment(CELLS.control, CELLS.treated, "object", seeds=(CELLS.strokes, None))
    assert np.array_equal(pickle.loads(saved).apply(CELLS.treated), run.foreground[1])


def test_a_model_of_one_object_knows_its_colours():
    first, second = red_discs()
    model = pickle.loads(pickle.dumps(fit_object(first.image, first.strokes, channel_axis=-1)))
    assert dice(model.apply(second.image, channel_axis=-1), second.truth) > 0.98


@pytest.mark.parametrize("as_saved", [lambda x: x, lambda x: x * np.uint8(255)])
def test_a_full_mask_stands_in_for_strokes(as_saved):
    first, second = textured(0), textured(1)
    found = fit_object(first.image[..., 0], as_saved(first.truth)).apply(second.image[..., 0])
    assert dice(found, second.truth) > 0.85
    assert found.sum() == pytest.approx(second.truth.sum(), rel=0.15)


def test_a_mask_of_ones_and_zeros_is_not_taken_for_strokes():
    first, second = textured(0), textured(1)
    saved, exact = (
        fit_object(first.image[..., 0], mask).apply(second.image[..., 0])
        for mask in ((~first.truth).astype(np.uint8), ~first.truth)
    )
    assert np.array_equal(saved, exact) and dice(saved, ~second.truth) > 0.85


def test_runs_with_one_example_fit_it_once(monkeypatch):
    fits, fit = [], training._train
    monkeypatch.setattr(training, "_train", lambda *given: fits.append(1) or fit(*given))
    example = cell_pair((80, 80), seed=99)
    for seed in range(3):
        other = cell_pair((80, 120), seed).treated
        cosegment(other, example.control, "object", seeds=(None, example.strokes))
    assert len(fits) == 1


def test_unsuitable_input_is_named(model):
    with pytest.raises(InputError, match="3D with 1 channels, but the example was 2D"):
        model.apply(np.random.default_rng(0).random((9, 9, 9)))
    with pytest.raises(InputError, match="mark no object"):
        fit_object(CELLS.control, CELLS.strokes * (CELLS.strokes == 2))


@pytest.mark.parametrize("learned", [False, True])
def test_tiles_leave_no_seams(tmp_path, learned):
    options = {"compare_by": "learned", "model_folder": tiny_model(tmp_path)} if learned else {}
    example = textured(0)
    model = fit_object(example.image[..., 0], example.strokes, **options)
    image = np.hstack([textured(seed).image[..., 0] for seed in (1, 2, 3)])[:161, :545]
    tiled = labels(model.write_labels(da.from_array(image, 100), tmp_path / "a.zarr", tile=96))
    assert np.mean(tiled != model.apply(image)) < 0.003


def test_a_stack_is_written_with_its_pixel_size(tmp_path):
    cells = cell_pair((40, 40, 80))
    path = fit_object(cells.control, cells.strokes).write_labels(
        cells.treated, tmp_path / "a.zarr", tile=48
    )
    assert dice(labels(path), cells.nuclei[1]) > 0.9
    assert (read_scan(path).spacing, read_scan(path).unit) == (cells.treated.spacing, "µm")


def test_a_large_image_is_read_in_tiles_and_gets_a_pyramid(model, tmp_path, monkeypatch):
    from napari_coseg.coseg.object import tiles

    sizes, read = [], tiles._Image.read
    monkeypatch.setattr(
        tiles._Image, "read", lambda *given: sizes.append((part := read(*given)).size) or part
    )
    image = da.tile(da.from_array(CELLS.treated.data), (10, 10)).rechunk(800)
    group = zarr.open_group(model.write_labels(image, tmp_path / "a.zarr"), mode="r")
    assert max(sizes) < image.size / 2
    assert dice(group["0"][:] > 0, np.tile(CELLS.nuclei[1], (10, 10))) > 0.95
    assert np.array_equal(group["1"][:], group["0"][::2, ::2])


def test_nothing_is_replaced_or_left_half_written(model, tmp_path):
    path = model.write_labels(CELLS.treated, tmp_path / "a.zarr")
    before = labels(path)
    with pytest.raises(InputError, match="already holds"):
        model.write_labels(CELLS.control, path)
    with pytest.raises(InputError, match="not a folder of labels"):
        model.write_labels(CELLS.control, tmp_path, overwrite=True)
    progress = Progress(lambda fraction, _: fraction > 0.1 and progress.cancel())
    with pytest.raises(Cancelled):
        model.write_labels(CELLS.control, path, tile=32, overwrite=True, progress=progress)
    assert list(tmp_path.iterdir()) == [path] and np.array_equal(labels(path), before)
