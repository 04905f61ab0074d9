from functools import partial

import numpy as np
import pytest

from benchmarks.common import dice
from napari_coseg import Scan, Session, cosegment
from napari_coseg.samples.phantom import brain_phantom_pair

SHAPE = (96, 96)


def ball(centre, radius, shape=SHAPE):
    grid = np.ogrid[tuple(map(slice, shape))]
    return sum((axis - at * n) ** 2 for axis, at, n in zip(grid, centre, shape)) <= radius**2


def organ(seed, *spots, noise=5.0, shape=SHAPE):
    """Two tissues on a zero background, with a value in each of `spots`."""
    centre = (0.5,) * len(shape)
    image = 130.0 * ball(centre, 0.45 * shape[0], shape)
    image[ball(centre, 0.39 * shape[0], shape)] = 100
    for where, value in spots:
        image[where] = value
    return image + (image > 0) * np.random.default_rng(seed).normal(0, noise, shape)


SPOT, OTHER_SPOT = ball((0.62, 0.6), 9), ball((0.35, 0.38), 8)


def same_masks(one, other):
    names = ("foreground", "residual", "inconsistent")
    return all(
        np.array_equal(a, b) for name in names for a, b in zip(getattr(one, name), other(name))
    )


@pytest.fixture(scope="module")
def phantom():
    patient, healthy, lesion = brain_phantom_pair((54, 64, 48))
    return patient, healthy, lesion, cosegment(patient, healthy)


def test_the_phantoms_lesion_is_the_residual(phantom):
    _, _, lesion, result = phantom
    assert dice(result.residual[0], lesion) > 0.85
    assert not result.residual[1].any()
    assert np.array_equal(result.foreground[0] ^ result.residual[0], result.masks[0])
    assert 0 <= result.lower_bound <= result.energy and result.gap < 0.01
    assert result.residual_volume[0] == pytest.approx(lesion.sum() * phantom[0].voxel_size, rel=0.3)


def test_order_and_intensity_scale_do_not_matter(phantom):
    patient, healthy, _, result = phantom
    swapped = cosegment(healthy, patient)
    assert same_masks(result, lambda name: getattr(swapped, name)[::-1])
    scaled = cosegment(
        Scan(10.0 * patient.data, patient.spacing, None, patient.affine, "mm"), healthy
    )
    assert same_masks(result, lambda name: getattr(scaled, name))


def test_axis_order_in_the_file_does_not_matter(phantom):
    patient, healthy, _, result = phantom
    to_old = np.array([[0, -1, 0, patient.shape[0] - 1], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    data = patient.data[::-1].transpose(2, 0, 1)
    spacing = tuple(np.take(patient.spacing, [2, 0, 1]))
    turned = cosegment(Scan(data, spacing, None, patient.affine @ to_old, "mm"), healthy)
    assert np.array_equal(turned.residual[0], result.residual[0][::-1].transpose(2, 0, 1))


def test_a_lesion_that_both_have_is_shared():
    both = cosegment(organ(0, (SPOT, 250), (OTHER_SPOT, 180)), organ(1, (OTHER_SPOT[::-1], 180)))
    assert dice(both.residual[0], SPOT) > 0.95


def test_the_engines_give_the_same_regions(phantom):
    patient, healthy, _, result = phantom
    reference = cosegment(patient, healthy, engine="pymaxflow")
    assert dice(reference.residual[0], result.residual[0]) > 0.999


@pytest.mark.parametrize("shape", [SHAPE, (44, 44, 44)])
@pytest.mark.parametrize("noises", [(0, 0), (3, 8), (8, 3), (8, 8)])
def test_noise_and_gain_are_not_differences(shape, noises):
    spot = ball((0.62,) * len(shape), 0.12 * shape[0], shape)
    first = organ(0, (spot, 200), noise=noises[0], shape=shape)
    result = cosegment(first, 3 * organ(1, noise=noises[1], shape=shape))
    assert dice(result.residual[0], spot) > 0.95
    assert not result.residual[1].any()


@pytest.mark.parametrize(
    ("look_for", "expected"),
    [("any", SPOT | OTHER_SPOT), ("brighter", SPOT), ("darker", OTHER_SPOT)],
)
def test_look_for(look_for, expected):
    result = cosegment(organ(0, (SPOT, 190), (OTHER_SPOT, 55)), organ(1), look_for=look_for)
    assert dice(result.residual[0], expected) > 0.95


def test_a_lesion_in_one_channel_or_in_a_feature_is_found():
    plain, marked = [organ(seed) for seed in range(5)], organ(5, (SPOT, 190))
    stacks = np.stack([*plain[:2], marked], -1), np.stack(plain[2:], -1)
    assert dice(cosegment(*stacks, channel_axis=-1).residual[0], SPOT) > 0.95
    assert dice(cosegment(*plain[:2], features=(marked, plain[2])).residual[0], SPOT) > 0.9


@pytest.mark.parametrize("feature", ["texture", "gradient"])
def test_a_patch_that_differs_in_texture_alone(feature):
    rng = np.random.default_rng(0)
    smooth, other = rng.normal(100, 10, (2, 160, 160))
    patch = ball((0.5, 0.5), 25, smooth.shape)
    smooth[patch] = rng.normal(100, 1, patch.sum())
    assert not cosegment(smooth, other, compare_by="intensity").residual[0][patch].any()
    assert dice(cosegment(smooth, other, **{feature: True}).residual[0], patch) > 0.8


def test_what_any_reference_has_is_normal():
    patient = organ(0, (SPOT, 250), (OTHER_SPOT, 175))
    assert dice(cosegment(patient, organ(1)).residual[0], SPOT | OTHER_SPOT) > 0.95
    pooled = cosegment(patient, organ(1), references=[organ(2), organ(3, (SPOT, 175))])
    assert dice(pooled.residual[0], SPOT) > 0.95


def test_strokes_are_hard_and_spread_to_their_region():
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[33, 32:42] = 2
    seeds[59, 52:64] = 1
    seeds[0, 0] = 2  # outside the automatic mask
    session = Session(organ(0, (SPOT, 190), (OTHER_SPOT, 130)), organ(1))
    assert dice(session.run().residual[0], SPOT) > 0.95
    result = session.run(seeds=(seeds, None))
    assert result.residual[0][seeds == 2].all() and result.foreground[0][seeds == 1].all()
    assert result.residual[0][OTHER_SPOT].mean() > 0.9
    assert result.residual[0][SPOT].mean() < 0.1


def test_a_session_follows_changed_options():
    images = organ(0, (SPOT, 190), (OTHER_SPOT, 55)), organ(1)
    session = Session(*images)
    options = session.run().options
    for change in (
        {"look_for": "darker"},
        {"smoothness": 9},
        {"texture": True},
        {"task": "object"},
    ):
        fresh = cosegment(*images, **change)
        assert same_masks(session.run(options.updated(**change)), fresh.__getattribute__)


def test_smallest_region_is_in_physical_units():
    images = organ(0, (SPOT, 190), (OTHER_SPOT, 190)), organ(1)
    between = (SPOT.sum() + OTHER_SPOT.sum()) / 2
    result = cosegment(*images, spacing=[(0.5, 0.5)] * 2, min_size=between / 4)
    assert dice(result.residual[0], SPOT) > 0.95
    assert result.foreground[0][OTHER_SPOT].all()


def test_a_generous_mask_or_a_small_one_changes_only_where_the_answer_is_given(phantom):
    patient, healthy, lesion, result = phantom
    everything = np.ones(patient.shape, bool)
    generous = cosegment(patient, healthy, masks=(everything, everything))
    assert np.array_equal(generous.residual[0], result.residual[0])
    assert generous.masks[0].all() and not generous.residual[1].any()
    half = lesion & (np.indices(lesion.shape)[1] > np.nonzero(lesion)[1].mean())
    small = cosegment(patient, healthy, masks=(half, None))
    assert np.array_equal(small.residual[0], result.residual[0] & half)
    assert np.array_equal(small.foreground[0] | small.residual[0], half)


@pytest.mark.parametrize(("anatomy", "least"), [("other", 0.99), ("auto", 0.97)])
def test_flipping_and_transposing_a_plain_array_does_the_same_to_its_regions(anatomy, least):
    patient, healthy, _ = (getattr(x, "data", x) for x in brain_phantom_pair((80, 97, 72)))
    result = cosegment(patient, healthy, anatomy=anatomy).residual[0]
    turned = cosegment(patient[::-1, :, ::-1].T, healthy[:, ::-1], anatomy=anatomy).residual[0]
    assert dice(turned, result[::-1, :, ::-1].T) >= least


def test_a_lesion_stroke_on_ordinary_tissue_does_not_flood_it():
    seeds = np.zeros(SHAPE, np.uint8)
    seeds[47:50, 40:56] = 2
    residual = cosegment(organ(0), organ(1), seeds=(seeds, None)).residual[0]
    assert residual[seeds == 2].all() and residual.sum() < 3 * np.count_nonzero(seeds)


def test_same_exposure_keeps_a_difference_in_brightness():
    plain, stretched = organ(0, (SPOT, 150)), organ(1, (SPOT, 150))
    stretched[stretched > 0] = 100 + 2 * (stretched[stretched > 0] - 100)
    run = partial(cosegment, stretched, plain, anatomy="other")  # its bright rim is like a scalp
    assert not run().residual[0].any()
    assert run(same_exposure=True).residual[0][SPOT].mean() > 0.9


def test_all_but_heads_go_by_their_look(phantom):
    assert "look" not in phantom[-1].taken_for[0]
    for images in (organ(0), organ(1)), np.random.default_rng(0).random((2, 64, 64)):
        assert "look" in cosegment(*images).taken_for[0]
        assert "same image" in cosegment(images[0], images[0]).notes[0]
