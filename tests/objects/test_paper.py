import numpy as np
import pytest
from objects.scenes import BLUE, GREEN, RED, ball, red_discs, scene
from objects.test_object import find, worst_dice
from scipy import ndimage

from napari_coseg import Progress, cosegment
from napari_coseg.coseg.object.paper.energy import LAMBDAS
from napari_coseg.coseg.object.paper.information import foreground_information
from napari_coseg.coseg.view import View


@pytest.mark.parametrize("strokes", ["both", "first", "object only", "none"])
def test_the_preset_finds_the_object_with_an_exact_roof(strokes):
    pair = red_discs()
    result = find(pair, strokes, preset="paper")
    assert worst_dice(result, pair) > 0.97
    assert result.roof_exact and result.roof_bound <= result.energy


def test_the_preset_rounds_by_the_independent_cuts():
    pair = red_discs()
    paper = find(pair, preset="paper", paper_lambda=0.1, paper_bins=24)
    alone = find(pair, preset="paper", method="independent")
    assert paper.inconsistent_share > 0.02 and paper.energy > alone.energy
    for found, plain, open_ in zip(paper.foreground, alone.foreground, paper.inconsistent):
        assert np.array_equal(found[open_], plain[open_])
    assert find(pair, preset="paper", paper_lambda=0).energy == pytest.approx(alone.energy)


def test_the_preset_says_when_the_exact_roof_is_out_of_reach():
    result = find(
        [scene((128, 128), (0.5, 0.5), r, RED, GREEN, 0) for r in (35, 45)],
        preset="paper",
        paper_lambda=1,
        paper_bins=2,
    )
    assert not result.roof_exact and "exact roof dual" in result.notes[0]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_automatic_lambda_keeps_the_best_of_its_curve(preset):
    pair = red_discs(0.08)
    pair[1].image[pair[1].truth & (np.arange(120) > 88)] += (
        0.1,
        0.15,
        0,
    )  # for a high lambda to cut
    result = find(pair, preset=preset, auto_lambda=True)
    curve = dict(result.lambda_curve)
    assert tuple(curve) == LAMBDAS
    assert preset == "paper" or min(curve.values()) < max(curve.values())
    chosen = float(result.notes[0].split()[1])
    assert curve[chosen] == max(curve.values())
    weight = min(chosen / 0.01 + 1e-9, 100)  # at exactly 1, painted images are not coupled
    same = {"paper_lambda": chosen} if preset == "paper" else {"histogram_weight": weight}
    assert result.energy == pytest.approx(find(pair, preset=preset, **same).energy)
    assert worst_dice(result, pair) > 0.95


def test_mutual_information_sees_through_an_affine_map():
    shape, rng = (80, 80), np.random.default_rng(0)
    region = ball(shape, (0.5, 0.5), 22)
    first, other = (0.5 + 4 * ndimage.gaussian_filter(rng.normal(size=shape), 4) for _ in range(2))

    def information(image, matrix, offset):
        warped = [
            ndimage.affine_transform(x * 1.0, matrix, offset, order=1) for x in (image, region)
        ]
        pictures = [
            View(x[np.newaxis].astype(np.float32), 1, np.ones(shape, bool), (1.0, 1.0))
            for x in (first, warped[0])
        ]
        return foreground_information(pictures, [region, warped[1] > 0.5], Progress())

    warp = [[0.8, 0.12], [-0.1, 0.95]], (6, 3)
    same, moved = information(first, np.eye(2), 0), information(first, *warp)
    assert same > moved > 0.7 * same > information(other, *warp)


@pytest.mark.parametrize("method", ["independent", "l1", "tolerance"])
@pytest.mark.parametrize("task", ["object", "differences", "change"])
def test_every_method_runs_on_every_task(task, method):
    if task == "object":
        pair = [scene((28, 28), (0.5, 0.5), 7, RED, other) for other in (GREEN, BLUE)]
        result, expected = find(pair, method=method, tolerance=50), pair[0].truth
    else:
        expected, tissue = ball((48, 48), (0.4, 0.5), 5), ball((48, 48), (0.5, 0.5), 21)
        images = np.random.default_rng(0).normal(100, 3, (2, 48, 48)) * tissue
        images[0][expected] += 60
        result = cosegment(
            *images,
            task,
            (tissue, tissue),
            method=method,
            tolerance=50,
            align="never",
            compare_by="texture",
        )
    assert np.mean(result.findings[0] != expected) < 0.02
    assert 0 <= result.lower_bound <= result.energy
    assert result.roof_bound is None and result.inconsistent_share == 0
