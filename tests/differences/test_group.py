"""Comparing images with each other."""

import csv
import itertools

import numpy as np
import pytest
import tifffile

from benchmarks.common import dice
from napari_coseg import InputError, cell_pair, cosegment, cosegment_group
from napari_coseg.cli import main
from napari_coseg.coseg import group
from napari_coseg.coseg.differences.detection import Binned, excess_energy
from napari_coseg.cut import GridGraph
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.solve import solve

PAIRS = [cell_pair((120, 120), seed) for seed in range(6)]
NORMAL = [each.control.data for each in PAIRS]
TREATED = [each.treated.data for each in PAIRS]


def test_what_few_have_is_residual_and_what_most_have_is_not():
    results = cosegment_group([*TREATED[:2], *NORMAL[2:]])
    assert all(dice(results[i].residual[0], PAIRS[i].arrested) > 0.7 for i in range(2))
    assert max(each.unusualness for each in results[2:]) < 0.2 * results[0].unusualness
    assert all(each.lower_bound <= each.energy for each in results)
    common = cosegment_group([*TREATED[:5], NORMAL[5]])
    assert np.mean([r.residual[0][p.arrested].mean() for r, p in zip(common[:5], PAIRS)]) < 0.3


def test_a_black_surround_is_no_finding():
    rng = np.random.default_rng(0)
    images = rng.normal(120, 12, (5, 120, 120)).astype(np.uint8)
    corner = np.add(*np.indices((120, 120))) < 45
    images[0, corner], images[0, 70:90, 70:90] = 1, 1
    found = cosegment_group(images)[0].residual[0]
    assert found[70:90, 70:90].mean() > 0.8
    assert found[corner].mean() < 0.05


def test_order_and_repeats_change_nothing_even_among_few_peers(monkeypatch):
    monkeypatch.setattr(group, "MOST_PEERS", 3)
    images = [TREATED[0], *NORMAL[1:5]]
    first = cosegment_group(np.stack(images))
    again = cosegment_group([*images[::-1], *[TREATED[0].copy()] * 4])[4::-1]
    assert first[0].residual[0].any()
    for one, other in zip(first, again):
        assert np.array_equal(one.score[0], other.score[0])
        assert np.array_equal(one.inconsistent[0], other.inconsistent[0])


def test_an_image_among_its_own_references_hides_nothing():
    for normals in (
        {"references": [2.0 * TREATED[0], NORMAL[1]]},
        {
            "image2": TREATED[0],
            "references": [NORMAL[1]],
        },
    ):
        result = cosegment(TREATED[0], **normals)
        assert dice(result.residual[0], PAIRS[0].arrested) > 0.7
        assert any("is the same image as" in note for note in result.notes)


def test_an_image_of_another_kind_is_named_and_the_rest_go_on(tmp_path):
    rng = np.random.default_rng(0)
    stripes = 200 + 150 * np.sin(np.arange(120) / 2) + rng.normal(0, 5, (120, 120))
    odd = rng.random((9, 40, 40)), np.ones((50, 50)), tmp_path / "gone.png", stripes
    results = cosegment_group([*NORMAL[1:5], TREATED[0], *odd])
    assert dice(results[4].residual[0], PAIRS[0].arrested) > 0.7
    said = "image 6 is 3D", "image 7 is constant", "gone.png", "image 9 is unlike the other images"
    assert all(words in " ".join(each.notes) for words, each in zip(said, results[5:]))
    assert not any("another kind" in note for each in results[:5] for note in each.notes)


def test_too_few_images_are_refused():
    for images in NORMAL[:2], [NORMAL[0]] * 4:
        with pytest.raises(InputError, match=r"at least 3 different images.*image \d"):
            cosegment_group(images)


@pytest.mark.parametrize("seed", range(8))
def test_roof_duality_on_each_image_holds_for_the_whole_group(seed):
    """Against every labelling of three images of 2×2 pixels, with the energy written out."""
    rng, push, saturation = np.random.default_rng(seed), 1.5, 0.2
    bins, unary = rng.integers(0, 2, (3, 2, 2), np.int32), rng.normal(-0.5, 1, (3, 2, 2))
    counts = np.array([np.bincount(each.ravel(), minlength=2) for each in bins])
    normal = np.median(counts, axis=0) / 2 + 0.01
    graph = GridGraph((2, 2), contrast_edges(np.zeros((1, 2, 2)), (1, 1), 0.3))
    parts = [Binned(graph, b[np.newaxis], d, normal / 4) for b, d in zip(bins, unary)]
    solved = [solve(excess_energy([each], push, saturation), exact_roof=True) for each in parts]

    x = np.array(list(itertools.product((0, 1), repeat=12))).reshape(-1, 3, 2, 2)
    kept = np.stack([(x * (bins == b)).sum((2, 3)) for b in range(2)], -1)
    weights = push / (normal + saturation * np.maximum(counts - normal, 0))
    mismatch = (weights * (kept - np.minimum(counts, normal)) ** 2).sum((1, 2))
    cuts = sum(np.abs(np.diff(x, axis=axis)).sum((1, 2, 3)) for axis in (2, 3))
    energies = (x * unary + np.maximum(-unary, 0)).sum((1, 2, 3)) + 0.3 * cuts + mismatch

    labels = np.array([each.labels[0] for each in solved])
    sure = ~np.array([each.inconsistent[0] for each in solved])
    ours = energies[(x == labels).all((1, 2, 3))].item()
    assert sum(each.energy for each in solved) == pytest.approx(ours, abs=1e-5)
    assert sum(each.lower_bound for each in solved) <= energies.min() + 1e-5
    assert np.array_equal(x[energies.argmin()][sure], labels[sure])


@pytest.mark.parametrize("as_stack", [False, True])
def test_a_batch_gives_the_same_and_ranks_them(tmp_path, as_stack):
    images, source = [*NORMAL[1:4], TREATED[0]], tmp_path / "wells"
    source.mkdir()
    for name, image in {"stack": np.stack(images)}.items() if as_stack else enumerate(images):
        tifffile.imwrite(source / f"{name}.tif", image, photometric="minisblack")
    assert main(["batch", str(source), "--group", "-o", str(tmp_path / "out"), "-j1", "-q"]) == 0
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
        shares = [float(row["unusualness"]) for row in csv.DictReader(file)]
    assert shares == pytest.approx([each.unusualness for each in cosegment_group(source)], abs=1e-4)
    assert np.argmax(shares) == 3
