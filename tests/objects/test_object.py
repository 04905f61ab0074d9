import numpy as np
import pytest
from objects.scenes import BLUE, GREEN, RED, YELLOW, Scene, ball, nuclei, red_discs, scene

from benchmarks.common import dice
from napari_coseg import Cancelled, CosegOptions, Progress, Session, cosegment

STROKES = {
    "both": lambda a, b: (a, b),
    "first": lambda a, b: (a, None),
    "second": lambda a, b: (None, b),
    "object only": lambda a, b: (a * (a == 1), None),
    "background only": lambda a, b: (None, b * (b == 2)),
    "one kind on each": lambda a, b: (a * (a == 1), b * (b == 2)),
    "none": lambda a, b: (None, None),
}


def find(pair, strokes="first", **arguments):
    a, b = pair
    arguments.setdefault("seeds", STROKES[strokes](a.strokes, b.strokes))
    return cosegment(a.image, b.image, "object", channel_axis=-1, **arguments)


def worst_dice(result, pair):
    return min(dice(found, one.truth) for found, one in zip(result.foreground, pair))


def grey(first=(0.7, 0.2), second=(0.7, 0.35), noise=0.05):
    return (
        scene((96, 96), (0.5, 0.45), 18, *first, noise),
        scene((80, 120), (0.45, 0.55), 26, *second, noise),
    )


PAIRS = {
    "colour": red_discs,
    "no noise": lambda: red_discs(0),
    "grey": grey,
    "noise near the contrast": lambda: grey((0.6, 0.4), (0.6, 0.4), 0.13),
    "lighter then darker": lambda: grey((0.5, 0.1), (0.5, 0.9)),
    "twice the exposure": lambda: grey((0.5, 0.1), (1.0, 0.2), 0.02),
    "eight channels": lambda: grey(([0.7, 0.2] * 4, [0.3] * 8), ([0.7, 0.2] * 4, [0.4] * 8), 0.1),
    "small and off centre": lambda: (
        scene((200, 200), (0.3, 0.6), 8, 0.7, 0.2),
        scene((200, 200), (0.7, 0.3), 11, 0.7, 0.2),
    ),
    "volumes": lambda: (
        scene((24, 28, 28), (0.5, 0.5, 0.4), 7, 0.7, 0.2),
        scene((22, 26, 30), (0.5, 0.55, 0.6), 8, 0.7, 0.3),
    ),
    "nuclei": lambda: (nuclei(0, 40, 10), nuclei(1, 100, 60)),
    "dark nuclei": lambda: (nuclei(0, -40, 200), nuclei(1, -100, 220)),
}


@pytest.mark.parametrize("strokes", STROKES)
@pytest.mark.parametrize("name", PAIRS)
def test_the_object_is_found_with_any_strokes(name, strokes):
    pair = PAIRS[name]()
    result = find(pair, strokes)
    assert worst_dice(result, pair) > 0.93
    assert 0 <= result.lower_bound <= result.energy
    assert result.gap < 0.02


@pytest.mark.parametrize("strokes", ["first", "none"])
def test_what_only_one_image_shows_is_background(strokes):
    pair = red_discs()
    pair[0].image[ball((96, 96), (0.25, 0.8), 11)] += np.subtract(BLUE, GREEN)
    pair[1].image[ball((80, 120), (0.6, 0.15), 11)] += np.subtract(YELLOW, BLUE)
    assert worst_dice(find(pair, strokes), pair) > 0.98


def test_an_object_may_cross_the_border():
    pair = red_discs()[0], scene((96, 96), (0.95, 0.9), 26, RED, BLUE)
    assert worst_dice(find(pair), pair) > 0.98


@pytest.mark.parametrize("step", [0.6, -0.45])
def test_strokes_can_pick_one_kind_of_blob(step):
    pair = []
    for seed in range(2):
        image, strokes, truth = nuclei(seed, 1, 0)
        image[..., 0] = np.random.default_rng(seed).normal(0, 0.03, truth.shape) + truth
        bright = truth & (np.arange(160) // 40 % 2 == 1)
        image[bright] += step
        strokes[truth & ~bright & (np.arange(160)[:, None] < 40)] = 2
        pair.append(Scene(image, strokes, bright))
    assert worst_dice(find(pair), pair) > 0.9


def test_thick_slices():
    spacing = (5, 1, 1)
    pair = [scene((10, 64, 64), (0.5, 0.5, 0.45), r, 0.7, 0.2, 0.07, spacing) for r in (13, 17)]
    assert worst_dice(find(pair, spacing=(spacing, spacing)), pair) > 0.95


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("strokes", ["both", "first", "none"])
@pytest.mark.parametrize("name", ["noise near the contrast", "nuclei"])
def test_swapped_inputs_give_the_same_masks(name, strokes, preset):
    a, b = PAIRS[name]()
    seeds = STROKES[strokes](a.strokes, b.strokes)
    one = find((a, b), seeds=seeds, preset=preset, paper_lambda=0.001)
    other = find((b, a), seeds=seeds[::-1], preset=preset, paper_lambda=0.001)
    assert all(map(np.array_equal, one.foreground, other.foreground[::-1]))
    assert all(map(np.array_equal, one.inconsistent, other.inconsistent[::-1]))
    assert np.array_equal(one.histograms.after, other.histograms.after[::-1])
    assert one.energy == other.energy


def eight_bits(image):
    return (image.clip(0, 1) * 255).astype(np.uint8)


def with_alpha(image):
    return np.pad(eight_bits(image), [(0, 0), (0, 0), (0, 1)], constant_values=255)


@pytest.mark.parametrize(
    "convert",
    [
        (eight_bits, lambda x: x),
        (eight_bits, lambda x: eight_bits(x).astype(np.uint16) * 257),
        (lambda x: x, lambda x: x * 10),
        (lambda x: x * 1e-9,) * 2,
        (lambda x: (x * 2000 - 1000).astype(np.int16),) * 2,
        (lambda x: x * [1, 1000, 0.01],) * 2,
        (with_alpha,) * 2,
    ],
)
def test_types_and_ranges_do_not_matter(convert):
    pair = [one._replace(image=way(one.image)) for one, way in zip(red_discs(), convert)]
    assert worst_dice(find(pair), pair) > 0.99


@pytest.mark.parametrize("name", ["colour", "nuclei"])
def test_seeds_are_hard_and_masks_limit_the_result(name):
    a, b = PAIRS[name]()
    wrong = b.strokes.copy()
    wrong[5, 5], wrong[tuple(np.argwhere(b.truth & (wrong == 0))[40])] = 1, 2
    mask = ball(a.truth.shape, (0.55, 0.6), 0.42 * len(a.truth))
    a.image[~mask] = 1e6
    result = find((a, b), seeds=(a.strokes, wrong), masks=(mask, None))
    assert result.foreground[1][wrong == 1].all() and not result.foreground[1][wrong == 2].any()
    assert np.array_equal(result.foreground[0] | result.residual[0], mask)
    assert worst_dice(result, (a._replace(truth=a.truth & mask), b)) > 0.93


def test_a_correcting_dab_leaves_the_rest_alone():
    a, b = pair = red_discs()
    for label, place in ((1, (30, 60)), (2, (70, 10))):
        dab = np.zeros_like(b.strokes)
        dab[place] = label
        assert worst_dice(find(pair, seeds=(a.strokes, dab)), pair) > 0.99


def test_nan_pixels_are_left_out():
    pair = red_discs()
    pair[1].image[60:70, 5:30] = np.nan
    result = find(pair)
    assert result.non_finite == (0, 250) and worst_dice(result, pair) > 0.99


def test_feature_images_can_be_all_that_shows_the_object():
    seen = grey()
    blind = [one._replace(image=np.random.default_rng(0).random(one.image.shape)) for one in seen]
    assert worst_dice(find(blind), seen) < 0.8
    assert worst_dice(find(blind, features=[one.image[..., 0] * 1e-3 for one in seen]), seen) > 0.95


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_smoothness_shortens_the_outline(preset):
    def outline(smoothness):
        found = find(grey(noise=0.2), "both", smoothness=smoothness, preset=preset).foreground[1]
        return np.count_nonzero(np.diff(found))

    assert outline(0) > 2 * outline(1)


def test_the_histogram_weight_brings_the_histograms_together():
    a, b = red_discs()
    b.image[b.truth & (np.arange(120) > 80)] += (0.1, 0.15, 0)  # a patch that the first lacks
    areas = [find((a, b), "both", histogram_weight=w).foreground[1].sum() for w in (0, 1, 100)]
    assert areas[0] == areas[1] == b.truth.sum() > areas[2]


def test_a_session_gives_what_a_fresh_run_does():
    a, b = pair = PAIRS["noise near the contrast"]()
    session = Session(a.image, b.image, channel_axis=-1)
    for strokes, changes in [("none", {}), ("both", {"smoothness": 0.3}), ("first", {})]:
        seeds = STROKES[strokes](a.strokes, b.strokes)
        kept = session.run(CosegOptions(task="object", **changes), seeds)
        assert kept.energy == find(pair, strokes, **changes).energy


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_odd_little_inputs_keep_their_seeds_and_a_true_bound(preset):
    rng = np.random.default_rng(0)
    for trial in range(60):
        shapes = [tuple(rng.integers(2, 9, 2 + trial % 2)) for _ in range(2)]
        images = [rng.integers(0, rng.choice([2, 200]), shape) for shape in shapes]
        masks = [rng.random(shape) < rng.choice([0.2, 1]) for shape in shapes]
        for image, mask in zip(images, masks):
            image.flat[[0, -1]], mask.flat[[0, -1]] = (0, 1), True
        odds = [[0.8, 0.1, 0.1], [0, 1, 0], [0, 0, 1], [1, 0, 0]]
        seeds = [rng.choice(3, shape, p=odds[rng.integers(4)]) for shape in shapes]
        with np.errstate(all="raise", under="ignore"):
            result = cosegment(
                *images, "object", masks, seeds, preset=preset, auto_lambda=trial % 10 == 0
            )
        assert 0 <= result.lower_bound <= result.energy < np.inf
        for found, painted, mask in zip(result.foreground, seeds, masks):
            assert found[mask & (painted == 1)].all() and not found[~mask | (painted == 2)].any()


def test_finding_nothing_is_said():
    a, _ = red_discs()
    result = find((a, scene((60, 60), (0.5, 0.5), 9, GREEN, GREEN)))
    assert not result.foreground[1].any()
    assert "No object was found in image 2" in result.notes[0]


def test_cancel():
    progress = Progress(lambda fraction, _: fraction > 0.1 and progress.cancel())
    with pytest.raises(Cancelled):
        find(red_discs(), progress=progress)


def test_strokes_pick_one_stain_of_several():
    pair = []
    for seed, gain in ((0, 40), (1, 90)):
        stain, other = nuclei(seed, gain, 10), np.roll(nuclei(seed + 5, 60, 0).image, 20, axis=0)
        pair.append(stain._replace(image=np.concatenate([other, stain.image], axis=-1)))
    assert worst_dice(find(pair), pair) > 0.93
