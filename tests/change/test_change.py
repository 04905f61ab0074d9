import numpy as np
import pytest
from change_samples import ball, brain, noisy, rescanned, rigid, shaded, with_skull
from scipy import ndimage

from benchmarks import change as benchmark
from benchmarks.common import dice
from napari_coseg import CosegOptions, cosegment
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.change import task as change
from napari_coseg.coseg.session import Session
from napari_coseg.scan.scan import Scan

IMAGE, SPACING = brain()
HERE, THERE = (ball(IMAGE.shape, SPACING, place, 7) for place in ((0.35, 0.6), (0.66, 0.4)))


def scan(image, seed, spacing=SPACING, noise=0.03):
    return Scan(noisy(image, noise, seed) * (image != 0), spacing, unit="mm")


def visits(before=0.0, after=0.0):
    """The slice with these changes of intensity, under different shading and gain."""
    return scan(IMAGE * (1 + before), 1), scan(3 * shaded(IMAGE * (1 + after)), 2, noise=0.09)


def find(first, second, **options):
    return cosegment(first, second, "change", **options)


def is_empty(result):
    return not result.residual[0].any() and not result.residual[1].any()


@pytest.mark.parametrize("contrast", [0.5, -0.45])
def test_a_new_lesion_belongs_to_the_second_visit_alone(contrast):
    result = find(*visits(after=contrast * HERE))
    assert dice(result.residual[1], HERE) > 0.85
    assert not result.residual[0].any() and result.notes == ()


@pytest.mark.parametrize("shape", [(160, 192), (80, 96, 48)])
def test_new_and_vanished_tissue_lie_on_their_own_grids(shape):
    image, spacing = brain(shape)
    old, new = (ball(image.shape, spacing, (x, 0.55, 0.6), 9) for x in (0.35, 0.65))
    grid = tuple(int(0.9 * n) for n in image.shape), tuple(1.15 * step for step in spacing)
    motion = rigid(len(shape), 7, 4)
    head = with_skull(image, spacing)
    later = 2 * shaded(rescanned(head + 0.6 * new, spacing, motion, *grid))
    result = find(scan(head + 0.6 * old, 1, spacing), scan(later, 2, grid[1], 0.06))
    assert dice(result.residual[0], old) > 0.75
    assert dice(result.residual[1], rescanned(new, spacing, motion, *grid) > 0.5) > 0.75
    assert dice(result.masks[0], image != 0) > 0.9
    assert result.aligned[1].shape == grid[0]
    assert np.corrcoef(result.aligned[0].ravel(), head.ravel())[0, 1] > 0.85
    assert "aligned" in result.notes[0]
    assert result.lower_bound <= result.energy + 1e-6


def test_headers_that_already_place_the_visits_are_believed():
    image, spacing = brain((64, 77, 58))
    lesion = ball(image.shape, spacing, (0.35, 0.55, 0.6), 10)
    affine = np.diag([*spacing, 1.0])
    cropped = affine.copy()
    cropped[2, 3] = 25 * spacing[2]
    first = Scan(scan(image, 1).data, spacing, affine=affine, unit="mm")
    second = Scan(scan(image + 0.6 * lesion, 2).data[..., 25:], spacing, affine=cropped, unit="mm")
    result = find(first, second)
    assert result.notes == () and not result.masks[0][..., :25].any()
    assert dice(result.residual[1], lesion[..., 25:]) > 0.85 and not result.residual[0].any()


@pytest.mark.parametrize(("small", "large"), [(10, 14), (20, 24)])
def test_only_the_rim_of_a_growing_tumour_is_new(small, large):
    before, after = (ball(IMAGE.shape, SPACING, (0.35, 0.55), r) for r in (small, large))
    result = find(*visits(0.7 * before, 0.7 * after))
    assert dice(result.residual[1], after & ~before) > 0.8 and not result.residual[0].any()


def test_a_large_dark_lesion_that_flattens_the_anatomy_is_new():
    lesion = ball(IMAGE.shape, SPACING, (0.38, 0.38), 20)
    result = find(*visits(after=-0.5 * lesion))
    assert dice(result.residual[1], lesion) > 0.8 and not result.residual[0].any()


def test_nothing_is_found_without_change():
    assert is_empty(find(scan(IMAGE, 1), scan(IMAGE, 1)))
    assert is_empty(find(*visits(0.6 * HERE, 0.6 * HERE)))
    assert is_empty(find(scan(IMAGE, 1), scan(rescanned(IMAGE, SPACING, rigid(2, 9, 5)), 2)))


@pytest.mark.parametrize("degrees", [0, 5])
def test_swapping_the_visits_swaps_the_answer(degrees):
    first, second = visits(0.5 * THERE, 0.5 * HERE)
    second = Scan(rescanned(second.data, SPACING, rigid(2, degrees, 0)), SPACING, unit="mm")
    forwards, backwards = find(first, second), find(second, first)
    for one, other in zip(forwards.residual, backwards.residual[::-1]):
        assert dice(one, other) > 0.98


@pytest.mark.parametrize("order", [1, -1])
def test_a_clipped_lesion_has_not_faded(order):
    first, second = visits(0.9 * HERE, 0.9 * HERE)
    second.data[...] = np.minimum(second.data, np.percentile(second.data[IMAGE != 0], 97))
    assert is_empty(find(*(first, second)[::order]))


def test_gain_and_flips_change_nothing():
    first, second = (each.data for each in visits(0.5 * THERE, 0.5 * HERE))
    expected = find(first, second).residual
    assert np.array_equal(find(first, 10 * second).residual, expected)
    assert np.array_equal(np.flip(find(first[::-1], second[::-1]).residual, 1), expected)


@pytest.mark.parametrize(("look_for", "wanted"), [("brighter", HERE), ("darker", THERE)])
def test_look_for_picks_the_kind_of_lesion(look_for, wanted):
    result = find(*visits(after=0.5 * HERE - 0.45 * THERE), look_for=look_for)
    assert dice(result.residual[1], wanted) > 0.85 and not result.residual[0].any()


def test_the_sliders_act_in_their_direction():
    session = Session(*visits(after=0.1 * HERE + 0.5 * THERE))

    def found(**changes):
        return session.run(CosegOptions(task="change", **changes)).residual[1]

    assert found(sensitivity=0.25).sum() < found().sum() < found(sensitivity=4).sum()
    rough, smooth = (ndimage.label(found(sensitivity=3, smoothness=s))[1] for s in (0, 3))
    assert rough > smooth >= 1


def test_strokes_are_obeyed_without_comparing_again(monkeypatch):
    session, options = Session(*visits(after=0.5 * HERE)), CosegOptions(task="change")
    before = session.run(options)
    monkeypatch.delattr(change, "compare")
    monkeypatch.delattr(change, "aligned_pair")
    result = session.run(options, (2 * THERE, HERE))
    assert result.residual[0][THERE].all() and not result.residual[1][HERE].any()
    assert np.array_equal(session.run(options).residual, before.residual)


@pytest.mark.parametrize("as_feature", [False, True])
def test_a_change_in_any_channel_counts(as_feature):
    plain, changed = visits(after=0.5 * HERE), visits(after=-0.45 * THERE)
    if as_feature:
        result = find(*plain, features=changed)
    else:
        stacks = (np.stack([a.data, b.data, np.ones_like(a.data)]) for a, b in zip(plain, changed))
        result = find(*stacks, channel_axis=0)
    assert dice(result.residual[1], HERE | THERE) > 0.85 and not result.residual[0].any()
    assert result.aligned[0].shape == (IMAGE.shape if as_feature else (3, *IMAGE.shape))


@pytest.mark.parametrize("both", [False, True])
def test_a_tight_mask_limits_the_answer_without_hiding_the_lesion(both):
    region = ndimage.binary_dilation(HERE, iterations=2)
    masks = (region if both else None), region
    result = find(*visits(0.5 * THERE, 0.5 * HERE), masks=masks)
    assert np.array_equal(result.masks, [region, region])
    assert dice(result.residual[1], HERE) > 0.85 and not result.residual[0].any()


def test_padding_inside_the_users_mask_is_no_change():
    first, second = visits(after=0.5 * HERE)
    first.data[:, :50] = 0
    result = find(first, second, masks=(IMAGE != 0, IMAGE != 0))
    assert not result.masks[1][:, :50].any() and result.masks[1][:, 50:].any()
    assert dice(result.residual[1], HERE) > 0.85 and not result.residual[0].any()


@pytest.mark.parametrize("shape", [(64, 64), (40, 48, 48)])
@pytest.mark.parametrize("contrast", [0.6, -0.5])
def test_shading_of_even_tissue_does_not_hide_a_lesion(shape, contrast):
    ones = (1.0,) * len(shape)
    body, lesion = ball(shape, ones, (0.5,) * 3, 0.45 * shape[0]), ball(shape, ones, (0.4,) * 3, 6)
    result = find(noisy(body, 0.03, 1), noisy(shaded(body + contrast * lesion, 0.15), 0.03, 2))
    assert dice(result.residual[1], lesion) > 0.85 and not result.residual[0].any()


def test_non_finite_pixels_are_left_out_of_both_visits():
    first, second = visits(after=0.5 * HERE)
    first.data[THERE] = np.nan
    result = find(first, second)
    assert not result.masks[0][THERE].any() and not result.masks[1][THERE].any()
    assert dice(result.residual[1], HERE) > 0.85 and not result.residual[0].any()


@pytest.mark.parametrize("noise", [0, 3])
def test_a_new_cell_on_an_empty_background_is_found(noise):
    rng = np.random.default_rng(3)
    cells = np.any([ball((128, 128), (1, 1), rng.uniform(0.1, 0.65, 2), 5) for _ in range(12)], 0)
    new = ball(cells.shape, (1, 1), (0.85, 0.8), 6)
    first, second = (
        noisy(100 * x * shaded(np.ones(x.shape), 0.05), noise, seed)
        for seed, x in enumerate([cells, cells | new])
    )
    result = find(first, second)
    assert dice(result.residual[1], new) > 0.85 and not result.residual[0].any()


def test_a_new_bleed_is_found_in_ct_whatever_the_padding():
    first, second = (
        noisy(with_skull(30 * IMAGE + bleed, SPACING, (1200, 40), -1000), 3, seed)
        for seed, bleed in enumerate([0, 40 * HERE])
    )
    second[:4] = -3024
    result = find(Scan(first, SPACING, unit="mm"), Scan(second, SPACING, unit="mm"))
    assert dice(result.residual[1], HERE) > 0.85 and not result.residual[0].any()


def test_a_failed_or_refused_alignment_is_reported():
    textures = (ndimage.gaussian_filter(noisy(np.ones((96, 96)), 1, seed), 2) for seed in (1, 2))
    assert "Alignment failed" in find(*textures).notes[0]
    later = scan(rescanned(IMAGE, SPACING, rigid(2, 9, 5)), 2)
    assert "not aligned" in find(scan(IMAGE, 1), later, align="never").notes[0]


def test_visits_that_cannot_be_compared_are_refused():
    with pytest.raises(InputError, match="no tissue in common"):
        find(*visits(), masks=(HERE, THERE))
    with pytest.raises(InputError, match="one unit"):
        find(scan(IMAGE, 1), Scan(IMAGE, SPACING, unit="µm"))


@pytest.mark.parametrize("shape", [(1, 9), (2, 2), (3, 5), (2, 3, 2), (2, 30, 30), (300, 4)])
def test_tiny_and_thin_images_run(shape):
    first, second = np.random.default_rng(0).uniform(1, 2, (2, *shape))
    assert is_empty(find(first, first.copy()))
    assert find(first, second).residual[1].shape == shape


@pytest.mark.parametrize("seed", range(4))
def test_cells_that_moved_vanish_and_appear_only_where_they_are(seed):
    rng = np.random.default_rng(seed)
    cells = [
        np.any([ball((160, 160), (1, 1), rng.random(2), rng.uniform(6, 14)) for _ in range(6)], 0)
        for _ in range(2)
    ]
    frames = [noisy(10 + rng.uniform(60, 200) * each, 2, seed + n) for n, each in enumerate(cells)]
    result = find(*frames, align="never")
    for found, own, other in zip(result.residual, cells, cells[::-1]):
        assert own[found].mean() > 0.9 and found[own & ~other].mean() > 0.9


def test_noise_alone_is_no_change():
    assert is_empty(find(*(noisy(np.ones((400, 400)), 0.05, seed) for seed in (1, 2))))


def test_real_nuclei_vanish_only_where_there_were_some(data):
    result = find(*(data / f"microscopy/xy_8bit__mitocheck_incenp_t{t}.tif" for t in (1, 70)))
    for found, frame in zip(result.residual, result.scans):
        nuclei = ndimage.binary_dilation(frame.data > np.median(frame.data) + 3, iterations=2)
        assert found.sum() > 3000 and nuclei[found].mean() > 0.95


def test_real_visits_need_neither_alignment_nor_masks(data):
    folder = data / "ms_longitudinal/patient01/raw"
    found = benchmark.on_common_grid(find(*benchmark.visits(folder)), folder)
    assert dice(found, benchmark.labels("patient01", "change_mask")) > 0.57


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("gain", [1e-20, 1e20])
def test_an_empty_ground_in_other_units_does_not_overflow(gain):
    rng = np.random.default_rng(0)
    empty, objects = rng.normal(1, 0.02, (2, *HERE.shape)) / np.sqrt(gain)
    result = find(gain * empty, objects * (1 + 5 * HERE), anatomy="other", align="never")
    assert np.isfinite(result.energy) and dice(result.residual[1], HERE) > 0.8
