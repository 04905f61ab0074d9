"""`differences` between pictures."""

import numpy as np
import pytest
from objects.scenes import ball, textured
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import cell_pair, cosegment

CELLS = cell_pair((240, 240))
TREATED, CONTROL = CELLS.treated.data.astype(float), CELLS.control.data.astype(float)


def compare(*images, **options):
    return cosegment(*images, compare_by="texture", **options)


@pytest.mark.parametrize("shape", [(320, 320), (40, 120, 120)])
def test_arrested_cells_are_found_and_no_others(shape):
    cells = cell_pair(shape)
    result = cosegment(cells.treated, cells.control)
    assert dice(result.residual[0], cells.arrested) > 0.7 and not result.residual[1].any()
    assert np.array_equal(result.score[0] > 0, result.residual[0])


def test_swapping_changes_nothing():
    one, other = compare(TREATED, CONTROL), compare(CONTROL, TREATED)
    assert all(map(np.array_equal, one.residual, other.residual[::-1]))


@pytest.mark.parametrize("image", [TREATED, textured(0).image[..., 0]], ids=["cells", "texture"])
@pytest.mark.parametrize("seed", range(3))
def test_a_crop_has_nothing_that_its_picture_lacks(image, seed):
    top, left, height, width = np.random.default_rng(seed).integers(
        [0, 0, 50, 50], [80, 80, 110, 110]
    )
    result = compare(image, image[top : top + height, left : left + width])
    assert not result.residual[1].any() and not any("gain" in note for note in result.notes)


def test_a_gain_is_removed_and_reported_unless_the_exposure_was_the_same():
    other = 4 * cell_pair((240, 240), seed=1).control.data
    result = compare(other, CONTROL)
    assert not result.residual[0].any()
    assert any("image 1 has 4" in note or "image 1 has 3.9" in note for note in result.notes)
    kept = compare(other, CONTROL, same_exposure=True)
    assert kept.residual[0].mean() > 0.2 and not any("gain" in note for note in kept.notes)


def test_what_a_reference_shows_is_normal():
    assert not compare(TREATED, CONTROL, references=[2 * TREATED[::-1]]).residual[0].any()
    alone = compare(TREATED, references=[CONTROL, TREATED])
    assert dice(alone.residual[0], CELLS.arrested) > 0.7
    assert any("is the same image" in note for note in alone.notes)


def test_look_for_picks_the_side():
    images = np.random.default_rng(0).normal(100, 3, (2, 128, 128))
    spots = {
        "brighter": ball((128, 128), (0.3, 0.3), 10),
        "darker": ball((128, 128), (0.7, 0.7), 10),
    }
    images[0] += 30.0 * spots["brighter"] - 30.0 * spots["darker"]
    for side, spot in {**spots, "any": spots["brighter"] | spots["darker"]}.items():
        assert dice(compare(*images, look_for=side).residual[0], spot) > 0.9


def shadowed(shape, seed):
    """Speckle, with a shadow along one side that is as dark and as plain as a cyst."""
    speckle = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1)
    light = np.interp(np.arange(shape[-1]) / shape[-1], [0.75, 0.8], [1, 0.2])
    return (100 + 15 * speckle / speckle.std()) * light


@pytest.mark.parametrize("sign", [1, -1], ids=["dark", "bright"])
@pytest.mark.parametrize("shape", [(200, 200), (4, 120, 120)])
def test_a_plain_mass_is_found_though_a_shadow_looks_like_it(shape, sign):
    sample, control = shadowed(shape, 0), shadowed(shape, 1)
    assert not np.any(compare(sign * sample, sign * control).residual)
    mass = np.broadcast_to(ball(shape[-2:], (0.5, 0.35), 0.15 * shape[-1]), shape)
    sample = sign * sample * ndimage.gaussian_filter(np.where(mass, 0.2, 1), 2)
    result = compare(sample, sign * control)
    assert dice(result.residual[0], mass) > 0.85 and not result.residual[1].any()
    twin = sample[..., ::-1, :]
    assert not compare(sample, sign * control, references=[twin]).residual[0].any()


def test_background_that_cells_enclose_is_no_mass():
    images = np.random.default_rng(0).normal(20, 2, (2, 160, 160))
    ring = ball((160, 160), (0.5, 0.5), 45) & ~ball((160, 160), (0.5, 0.5), 25)
    images[0] += 100 * ring
    images[1] += 100 * (ring & ~ball((160, 160), (0.5, 0.75), 30))
    assert not compare(*images).residual[0][ball((160, 160), (0.5, 0.5), 20)].any()


def test_odd_little_inputs_give_sound_results():
    rng = np.random.default_rng(0)
    for trial in range(24):
        shapes = [tuple(rng.integers(2, 14, 2 + trial % 2)) for _ in range(2)]
        images = [rng.integers(0, rng.choice([2, 200]), shape) for shape in shapes]
        masks = [rng.random(shape) < rng.choice([0.2, 1]) for shape in shapes]
        for image, mask in zip(images, masks):
            image.flat[[0, -1]], mask.flat[[0, -1]] = (0, 1), True
        result = compare(*images, masks=masks)
        assert 0 <= result.lower_bound <= result.energy < np.inf
        assert all(np.isfinite(score).all() for score in result.score)
