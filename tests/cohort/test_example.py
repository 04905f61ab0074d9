import numpy as np
import pytest
import tifffile
from cohort_tools import summary

from napari_coseg import InputError, agreement, cosegment, load_run, open_cohort, run_cohort
from napari_coseg.cli import main


def cells(seed):
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[:64, :72]
    mask = np.any([np.hypot(y - a, x - b) < 7 for a, b in rng.uniform(10, 55, (3, 2))], axis=0)
    return np.uint8(60 + 100 * mask + rng.normal(0, 8, mask.shape)), mask


def test_a_masked_example_is_found_in_a_folder(tmp_path, computed, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        tifffile.imwrite(f"{seed}.tif", cells(seed)[0])
    tifffile.imwrite("mask.tif", cells(0)[1] * np.uint8(255))
    words = ["batch", ".", "--example", "0.tif", "--example-mask", "mask.tif", "-o", "out"]
    assert main(words) == main(words) == 0
    assert computed == list("012")
    cohort = open_cohort("out")
    for seed in range(3):
        assert agreement(cohort.load(str(seed)).foreground[0], cells(seed)[1]).dice > 0.9
    assert {line["image"] for line in summary(tmp_path / "out", "regions.csv")} == {"1"}
    assert "size2" not in summary(tmp_path / "out")[0]
    again = cosegment(**load_run("out/2").arguments)
    assert np.array_equal(again.foreground[0], cohort.load("2").foreground[0])
    tifffile.imwrite("mask.tif", np.uint8(~cells(0)[1]))
    assert main(words) == 0
    assert computed == list("012012")


def test_strokes_on_a_movies_first_frame_serve_every_frame(tmp_path, computed):
    frames, masks = zip(*map(cells, range(3)))
    movie = tmp_path / "movie.tif"
    tifffile.imwrite(movie, np.array(frames), imagej=True, metadata={"axes": "TYX"})
    strokes = np.where(masks[0], 1, 2) * (np.arange(72) % 4 == 0)
    cohort = run_cohort(movie, tmp_path / "out", frames=True, example=movie, example_seeds=strokes)
    for case, mask in zip(cohort.cases, masks, strict=True):
        assert agreement(cohort.load(case).foreground[0], mask).dice > 0.9


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either strokes"),
        ({"example_mask": np.zeros((64, 72))}, "Nothing is marked"),
        ({"example_mask": cells(0)[1]}, "Leave out image2"),
    ],
)
def test_an_example_that_cannot_serve_is_refused_at_once(tmp_path, rows, given, cause):
    with pytest.raises(InputError, match=cause):
        run_cohort(rows, tmp_path / "out", example=cells(0)[0], **given)
    assert not (tmp_path / "out").exists()
