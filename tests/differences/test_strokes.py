import numpy as np
import pytest
from differences.brains import LEFT_WHITE, ball, painted, pair

from benchmarks.common import dice
from napari_coseg import CosegOptions, Progress, Session
from napari_coseg.image.strokes import Spreader

NORMAL, LESION = 1, 2


def spread(image, found, seeds):
    spreader = Spreader([image.astype(np.float32)], np.ones(image.shape, bool), (1.0,) * image.ndim)
    return spreader.corrected(found, seeds, 1.0, Progress())


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4])
def test_a_stroke_follows_a_faint_bar_whichever_way_it_lies(ndim, angle):
    *depth, y, x = np.indices((70,) * ndim) - 35
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    bar = (abs(along) < 20) & (across**2 + sum(z**2 for z in depth) < 36)
    image = 4 * bar + np.random.default_rng(0).normal(size=bar.shape)
    seeds = LESION * (np.hypot(x, y) < 2.5) * (sum(abs(z) for z in depth) == 0)
    assert dice(spread(image, np.zeros_like(bar), seeds.astype(np.uint8)), bar) > 0.85


def test_on_a_flat_lesion_a_normal_stroke_takes_a_round_bite():
    found = np.zeros((200, 200), bool)
    found[10:-10, 10:-10] = True
    seeds = np.zeros(found.shape, np.uint8)
    seeds[98:103, 98:103] = NORMAL
    image = 9 * found + np.random.default_rng(0).normal(0, 0.01, found.shape) + ~found * 0.0
    y, x = np.nonzero(found & ~spread(image, found, seeds))
    radius = np.hypot(y - 100, x - 100).max()
    assert radius > 8 and y.size > 0.85 * np.pi * radius**2  # a square would fill 0.64


def test_a_normal_stroke_on_a_doubtful_margin_leaves_the_sure_lesion():
    y, x = np.indices((100, 100)) - 50
    found = (abs(y) < 12) & (abs(x) < 20)
    image = (6 * found + np.random.default_rng(0).normal(size=found.shape)).astype(np.float32)
    score = np.where(found, np.where(x < 8, 4, 0.5), -5).astype(np.float32)
    seeds = np.uint8(NORMAL) * (np.hypot(y, x - 13) < 2.5)
    blind, informed = (
        Spreader([image], np.ones_like(found), (1.0, 1.0), each).corrected(
            found, seeds, 1.0, Progress()
        )
        for each in (None, score)
    )
    assert blind[score == 4].mean() < 0.8 and informed[score == 4].all()
    assert informed[score == 0.5].mean() < 0.1


def test_strokes_are_kept_whatever_they_are_and_their_order_does_not_matter():
    rng = np.random.default_rng(1)
    image, found = rng.normal(size=(2, 60, 50))
    spreader = Spreader([image.astype(np.float32)], np.ones(image.shape, bool), (1.0, 1.0))
    seeds = np.zeros(image.shape, np.uint8)
    for _ in range(8):
        y, x = rng.integers(0, 48, 2)
        seeds[y : y + 3, x : x + 4] = rng.integers(1, 3)
        corrected = spreader.corrected(found > 0, seeds, 1.0, Progress())
        assert corrected[seeds == LESION].all() and not corrected[seeds == NORMAL].any()
    assert np.array_equal(corrected, spread(image, found > 0, seeds))


def test_a_stroke_works_in_a_brain_where_nothing_was_found():
    lesion = ball(LEFT_WHITE, 8)
    session = Session(painted(pair().healthy, (lesion, 0.7)))
    options = CosegOptions(look_for="brighter")
    assert not session.run(options).residual[0].any()
    seeds = LESION * ball(LEFT_WHITE, 3).astype(np.uint8)
    result = session.run(options, seeds=(seeds, None))
    assert dice(result.residual[0], lesion) > 0.85 and not result.notes


def test_a_stroke_spreads_over_a_lesion_that_other_tissue_looks_like():
    z, y, x = np.indices((70,) * 3) - 35
    lesion = x**2 + y**2 + z**2 < 12**2
    cortex = abs(x) > 25
    image = 2.5 * (lesion | cortex) + np.random.default_rng(0).normal(size=lesion.shape)
    seeds = LESION * ((abs(x) < 5) & (abs(y) < 2) & (z == 0)).astype(np.uint8)
    assert dice(spread(image, np.zeros_like(lesion), seeds), lesion) > 0.85
