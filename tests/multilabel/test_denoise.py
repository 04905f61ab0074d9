import numpy as np
import pytest
from scipy import ndimage
from skimage import data as pictures
from skimage.restoration import denoise_tv_chambolle

from napari_coseg import InputError, Progress, Scan, denoise, minimize_labels
from napari_coseg.cut import Edges, GridGraph, face_offsets
from napari_coseg.image.noise import noise_level
from napari_coseg.multilabel.costs import DistanceCosts
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.methods import minimize_energy
from napari_coseg.multilabel.priors import make_prior

CLEAN = pictures.camera()[100:228, 180:308].astype(float)
NOISY = CLEAN + np.random.default_rng(0).normal(0, 15, CLEAN.shape)


def error(image, clean=CLEAN):
    return np.sqrt(np.mean((image - clean) ** 2))


@pytest.mark.parametrize("prior", ["linear", "huber"])
def test_the_default_matches_a_tuned_tv_denoiser(prior):
    result = denoise(NOISY, prior=prior)
    best = min(error(denoise_tv_chambolle(NOISY, weight)) for weight in (6, 8, 10, 13))
    assert result.exact
    assert result.noise == pytest.approx([15], rel=0.1)
    assert error(result.image) < 1.03 * best


@pytest.mark.parametrize("noise", [10, 20])
def test_a_smooth_picture_matches_a_tuned_tv_denoiser(noise):
    clean = pictures.cell()[:512, :512].astype(float)
    noisy = clean + np.random.default_rng(0).normal(0, noise, clean.shape)
    best = min(error(denoise_tv_chambolle(noisy, noise * w), clean) for w in (1.4, 2, 2.8))
    result = denoise(noisy)
    assert (result.exact, result.method) == (True, "bits")
    assert error(result.image, clean) < 10 ** (0.5 / 20) * best
    small = noisy[:96, :96]
    assert denoise(small).energy == pytest.approx(denoise(small, engine="pymaxflow").energy)


@pytest.mark.parametrize(("peak", "gain"), [(10, 1), (100, 1), (20, 8)])
@pytest.mark.parametrize(("blur", "gained_db"), [(3, -0.7), (0, 3)])
def test_photon_noise_against_the_best_gaussian_mean(peak, gain, blur, gained_db):
    rng = np.random.default_rng(0)
    cells = ndimage.gaussian_filter(rng.normal(size=(160, 160)), 7) > 0.03
    photons = peak * (0.02 + ndimage.gaussian_filter(cells.astype(float), blur))
    clean, noisy = gain * photons, (gain * rng.poisson(photons)).astype(np.uint16)
    means = (ndimage.gaussian_filter(noisy.astype(float), w) for w in (0.5, 0.7, 1, 1.4, 2, 2.8))
    result = denoise(noisy)
    best = min(error(mean, clean) for mean in means)
    assert result.exact and 20 * np.log10(best / error(result.image, clean)) > gained_db
    assert result.noise == pytest.approx([error(noisy, clean)], rel=0.15)
    assert peak == 100 or result.image.dtype == (np.uint16 if gain > 1 else np.float32)


def test_photon_noise_in_a_masked_volume():
    clean = np.broadcast_to(CLEAN[:64, :64] / 8, (6, 64, 64))
    noisy, mask = np.random.default_rng(0).poisson(clean).astype(float), clean > 0
    mask[..., :8] = False
    image = denoise(noisy, mask=mask, spacing=(2, 1, 1)).image
    assert np.array_equal(image[~mask], noisy[~mask])
    assert error(image[mask], clean[mask]) < 0.4 * error(noisy, clean)


def test_faint_flat_parts_keep_their_edges():
    clean = 20.0 * (np.hypot(*np.indices((256, 256)) - 128) < 70)
    noisy = clean + np.random.default_rng(0).normal(0, 10, clean.shape)
    assert error(denoise(noisy).image, clean) < 1.0  # the best Gaussian mean leaves 1.7


@pytest.mark.parametrize("prior", ["linear", "huber", "quadratic"])
def test_engines_agree(prior):
    ours, theirs = (denoise(NOISY[:32, :32], prior=prior, engine=e) for e in ("numba", "pymaxflow"))
    assert ours.energy == pytest.approx(theirs.energy)


@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [
        (0.5, 50, np.uint8),
        (100, 9000, np.uint16),
        (5, -1000, np.int16),
        (1e-9, 0, np.float32),
        (1, 1e12, np.float64),
        (1e100, 0, np.float64),
    ],
)
def test_dtype_and_range_do_not_matter(gain, offset, dtype):
    given = (NOISY * gain + offset).astype(dtype)
    before = given.copy()
    image = denoise(given).image
    assert image.dtype == dtype
    assert np.array_equal(given, before)
    assert error((image.astype(float) - offset) / gain, denoise(NOISY).image) < 1.5


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 65535, 1e30, -1e30])
def test_one_wild_pixel_spoils_no_other(outlier):
    given = NOISY.copy()
    given[50, 50] = outlier
    image = denoise(given).image
    assert image[50, 50] == pytest.approx(outlier, rel=0.01, nan_ok=True)
    image[50, 50] = CLEAN[50, 50]
    assert error(image) < 1.05 * error(denoise(NOISY).image)


def test_masks_channels_and_volumes():
    mask = np.hypot(*np.indices(CLEAN.shape) - 60) < 40
    colour = np.stack([NOISY, NOISY * 0 + 7, NOISY * 2], axis=-1)
    image = denoise(colour, mask=mask, channel_axis=-1).image
    assert np.array_equal(image[~mask], colour[~mask])
    assert np.all(image[..., 1] == 7)
    assert error(image[mask, 2] / 2, CLEAN[mask]) < 10
    volume = CLEAN[:48, :48] + np.random.default_rng(0).normal(0, 15, (12, 48, 48))
    thin, thick = (denoise(volume, spacing=(z, 1, 1)).image for z in (1, 8))
    assert error(thin, CLEAN[:48, :48]) < error(thick, CLEAN[:48, :48]) < 10
    assert np.array_equal(denoise(NOISY[np.newaxis]).image[0], denoise(NOISY).image)


def test_laplacian_noise_removes_salt_and_pepper():
    draw = np.random.default_rng(0).random(CLEAN.shape)
    given = np.select([draw < 0.03, draw > 0.97], [0, 255], CLEAN).astype(np.uint8)
    assert error(denoise(given, distribution="laplacian").image) < error(given) / 3


def test_nothing_to_remove_changes_nothing():
    drawing = np.hypot(*np.indices((64, 64)) - 30) < 20
    for image in (drawing, drawing * 3.7, np.ones((9, 9)), np.ones((1, 1))):
        assert np.array_equal(denoise(image).image, image)
    assert np.array_equal(denoise(NOISY, strength=0).image, NOISY)


@pytest.mark.parametrize("shape", [(1, 300), (300, 1), (3, 100), (2, 2, 80)])
def test_thin_images(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    assert denoise(noise).image.std() < 0.6


def test_levels_limit_the_values():
    assert np.unique(denoise(NOISY, levels=8).image).size <= 8


def test_noise_is_measured_past_padding_and_clipping():
    assert noise_level(np.pad(NOISY.clip(0, 255), 90), (1, 1), None) == pytest.approx(15, rel=0.1)


def test_an_empty_mask_is_refused():
    with pytest.raises(InputError, match="empty"):
        denoise(NOISY, mask=np.zeros(NOISY.shape))


@pytest.mark.parametrize("prior", ["linear", "quadratic"])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("shape", [(40,), (11, 13), (5, 6, 7)])
def test_implicit_costs_reach_the_layered_optimum(shape, squared, prior):
    rng = np.random.default_rng(0)
    target, mask = rng.uniform(-2, 22, shape), rng.random(shape) < 0.9
    graph = GridGraph(shape, [Edges(offset, 0.7) for offset in face_offsets(len(shape))], mask)
    energy = LabelEnergy(DistanceCosts(target, squared), graph, make_prior(prior, 21))
    distance = np.abs(np.arange(21) - target[..., np.newaxis])
    costs = distance**2 / 2 if squared else distance
    best = minimize_labels(costs, prior, 0.7, mask=mask, method="layers", engine="pymaxflow")
    assert minimize_energy(energy, "auto", "numba", Progress()).energy == pytest.approx(best.energy)


def test_a_constant_surround_stays_and_hides_no_noise():
    inside = np.hypot(*np.indices(CLEAN.shape) - 64) < 45
    result = denoise(np.where(inside, NOISY - 60.3, 0))
    assert result.noise == pytest.approx([15], rel=0.2)
    assert not result.image[~inside].any()


def test_reconstructed_noise_is_found_in_medical_volumes():
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(4, 64, 64)), (0, 0.8, 0.8)
    )
    result = denoise(Scan(noise, (5, 1, 1), affine=np.diag([5, 1, 1, 1])))
    assert result.noise == pytest.approx([noise.std()], rel=0.2)
