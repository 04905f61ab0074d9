import numpy as np
import pytest
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import (
    InputError,
    Scan,
    classify,
    classify_pair,
    classify_parts,
    cosegment,
    read_scan,
    with_edits,
)


def blobs(shape=(96, 96), shares=(0.3, 0.7), seed=0):
    """Interleaved classes, numbered from 1."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 5)
    return 1 + np.digitize(field, np.quantile(field, shares))


def noisy(truth, noise=10, values=(60, 110, 160), seed=1):
    clean = np.array([values[0], *values], float)[truth]
    return clean + np.random.default_rng(seed).normal(0, noise, clean.shape)


def agreement(result, truth):
    return np.mean(result.labels == truth)


STRIPES = 1 + np.arange(96) // 32 + np.zeros((96, 1), int)
DISCS = 3 - np.digitize(np.hypot(*np.indices((96, 96)) - 47.5), [18, 36])


@pytest.mark.parametrize("distribution", ["gaussian", "laplacian"])
@pytest.mark.parametrize("order", ["auto", "unordered"])
@pytest.mark.parametrize("truth", [STRIPES, DISCS, np.roll(STRIPES, 32, 1)])
@pytest.mark.parametrize("noise", [0, 10, 30])
def test_classes_are_found_from_dark_to_bright(truth, noise, order, distribution):
    result = classify(noisy(truth, noise), order=order, distribution=distribution)
    assert agreement(result, truth) > 0.97
    assert result.exact == (order == "auto")


@pytest.mark.parametrize("engine", ["numba", "pymaxflow"])
def test_volumes_in_3d_with_a_mask_and_nan(engine):
    truth = blobs((20, 40, 40))
    image, mask = noisy(truth, 6), np.ones(truth.shape, bool)
    image[3, 4, 5], mask[:, :, 30:] = np.nan, False
    result = classify(Scan(image, (3, 0.5, 0.5), unit="mm"), 3, mask, engine=engine)
    assert agreement(result, truth * mask) > 0.99
    assert result.labels[3, 4, 5] == 0
    assert "1 NaN" in result.notes[0]
    assert result.volumes == {k: 0.75 * np.sum(result.labels == k) for k in (1, 2, 3)}
    assert [row["mean"] for row in result.table] == pytest.approx([60, 110, 160], abs=1)
    assert result.table[0]["unit"] == "mm³"


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.uint8),
        lambda x: (x * 200).astype(np.uint16),
        lambda x: (x - 400).astype(np.int16),
        lambda x: x * 1e-12,
        lambda x: x * 1e25,
        lambda x: x.astype(np.float16),
        lambda x: Scan(np.stack([x] * 3, -1), channel_axis=-1),
        lambda x: np.where(np.random.default_rng(0).random(x.shape) < 0.001, 65535, x),
    ],
)
def test_dtype_range_and_hot_pixels_do_not_matter(convert):
    result = classify(convert(noisy(blobs())))
    assert agreement(result, blobs()) > 0.98
    assert result.exact


def test_a_small_class_is_found():
    truth = blobs(shares=(0.85, 0.985))
    assert dice(classify(noisy(truth, 8)).labels == 3, truth == 3) > 0.9


def test_channels_tell_apart_what_brightness_cannot():
    truth = blobs()
    image = noisy(truth, 15, [(150, 50, 50), (50, 160, 50), (50, 50, 170)])
    result = classify(image, channel_axis=-1)
    assert agreement(result, truth) > 0.99
    assert (result.method, result.factor) == ("expansion", 2)
    assert np.array_equal(classify(list(np.moveaxis(image, -1, 0))).labels, result.labels)


def test_strokes_name_the_classes_and_are_kept():
    numbers = np.array([0, 300, 2, 5])[STRIPES]
    seeds = np.zeros_like(numbers)
    seeds[40] = numbers[40]
    seeds[80, 10] = 2
    result = classify(noisy(STRIPES, 15), seeds=seeds)
    assert result.classes == (2, 5, 300)
    assert agreement(result, numbers) > 0.99
    assert result.labels[80, 10] == 2


def test_shading_is_corrected_but_a_ramp_is_not_shading():
    truth = blobs((160, 160))
    image = noisy(truth, 5) * np.linspace(0.7, 1.3, 160)
    assert agreement(classify(image), truth) > 0.99
    assert agreement(classify(image, correct_bias=False), truth) < 0.9
    ramp = np.linspace(80, 120, 96) + np.random.default_rng(0).normal(0, 1, (96, 96))
    assert agreement(classify(ramp), STRIPES) > 0.9


def test_a_constant_surround_is_left_out_unless_it_is_a_class():
    padded = np.pad(noisy(blobs()), 20)
    assert agreement(classify(padded), np.pad(blobs(), 20)) > 0.99
    assert np.array_equal(classify(DISCS > 1, 2).labels, 1 + (DISCS > 1))
    padded = np.pad(noisy(blobs()) + 200, 20)
    seeds = np.zeros(padded.shape, int)
    seeds[2], seeds[60, 25:110] = 1, 2
    assert agreement(classify(padded, seeds=seeds), 1 + (padded != 0)) > 0.99


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1.15, 0), (10, 0), (3, -700)])
def test_two_scans_share_classes_across_scales(gain, offset):
    first, second = blobs(), blobs((80, 70), (0.35, 0.65), seed=2)
    results = classify_pair(noisy(first), noisy(second) * gain + offset)
    assert min(agreement(*pair) for pair in zip(results, (first, second))) > 0.98


@pytest.mark.parametrize("shares", [(0, 0.5), (0.5, 1), (0.05, 0.15)])
def test_a_scan_may_lack_a_shared_class(shares):
    first, second = blobs(shares=(0.5, 0.8)), blobs(shares=shares, seed=2)
    results = classify_pair(noisy(first), noisy(second))
    assert min(agreement(*pair) for pair in zip(results, (first, second))) > 0.98


def test_a_lesion_is_split_into_parts():
    radius = np.hypot(*np.indices((128, 128)) - 50)
    parts = np.select([radius < 8, radius < 14], [2, 1])
    healthy, patient = np.random.default_rng(0).normal(100, 4, (2, 128, 128))
    found = with_edits(cosegment(patient + 60 * parts, healthy), residual=(parts > 0, None))
    first, second = classify_parts(found, "residual", 2)
    assert np.array_equal(first.labels > 0, found.residual[0])
    assert dice(first.labels == 2, parts == 2) > 0.95
    assert np.array_equal(second.labels > 0, found.residual[1])


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (1, 30, 40), (3, 3), (2, 2, 9)])
def test_thin_and_tiny_images(shape):
    truth = 1 + np.arange(np.prod(shape)).reshape(shape) * 3 // np.prod(shape)
    assert agreement(classify(noisy(truth, 1)), truth) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.ones((9, 9))}, "constant"),
        ({"image": DISCS, "classes": 5}, "3 distinct values"),
        ({"classes": 1}, "classes"),
        ({"mask": np.zeros((96, 96))}, "empty"),
        ({"mask": np.ones((9, 9))}, "9×9"),
        ({"seeds": DISCS == 3}, "label of its own"),
        ({"seeds": -DISCS}, "from 1"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        classify(**{"image": noisy(DISCS), **arguments})


CENTRES = [(30, 35), (35, 110), (80, 75), (120, 30), (115, 120)]
NUCLEI = np.array([np.hypot(*(np.indices((150, 150)).T - at).T) < 13 for at in CENTRES])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, inside: rng.poisson(0.5 + 3 * inside),
        lambda rng, inside: rng.poisson(2 + 4 * inside),
        lambda rng, inside: rng.normal(15 + 25 * inside, 18).clip(0),
    ],
)
def test_noisy_nuclei_stay_whole(draw):
    inside = NUCLEI.any(axis=0)
    found = classify(draw(np.random.default_rng(0), inside), 2).labels == 2
    assert dice(found, inside) > 0.95 and ndimage.label(found)[1] <= len(NUCLEI) + 2


@pytest.mark.parametrize("noise", [6, 10])
def test_lines_one_pixel_wide_are_no_noise(noise):
    rows, columns = np.indices((160, 160))
    lines = (columns + rows // 3) % 20 == 0
    image = np.random.default_rng(0).normal(50 + 50 * lines, noise)
    assert dice(classify(image, 2).labels == 2, lines) > 0.95


def test_glare_on_a_dark_field_is_not_shading():
    clean = np.tensordot([60, 40, 45, 70, 50], NUCLEI, 1).astype(float)
    glare = np.geomspace(0.3, 5, 150)
    image = np.random.default_rng(0).normal(clean + glare, 0.05 + clean / 10)
    assert dice(classify(image, 2).labels == 2, clean > 0) > 0.99


def test_real_nuclei(data):
    noisy = classify(data / "microscopy/xy_8bit__nuclei_very_noisy.tif", 2).labels
    assert ndimage.label(noisy == 2)[1] == 3
    clean = classify(data / "microscopy/xy_8bit__nuclei_PLK1_inhibition.tif", 2).labels
    assert (clean[340:380, 375:410] == 2).all() and (clean[490:540, 160:200] == 2).all()


def test_brain_tissues(data):
    folder = data / "ibsr18" / "IBSR_03"
    labels, truth = classify(folder / "t1.nii.gz").labels, read_scan(folder / "labels.nii.gz").data
    assert dice(labels == 2, truth == 2) > 0.89
    assert dice(labels == 3, truth == 3) > 0.87
