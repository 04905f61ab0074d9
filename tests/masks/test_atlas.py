"""The packaged atlas, and the arithmetic of its fit."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.fit import AtlasFit, DisplacementField
from napari_coseg.image.atlas.likelihood import likelihood
from napari_coseg.image.atlas.priors import CLASSES, tissue_priors
from napari_coseg.image.kind import recognise


def random_placing(rng, shape, step):
    """From an index to MNI millimetres, with the brain near the middle."""
    turn = Rotation.from_euler("xyz", rng.uniform(-20, 20, 3), degrees=True).as_matrix()
    matrix = np.eye(4)
    matrix[:3, :3] = rng.uniform(1.0, 1.2, (3, 1)) * turn * step
    middle = maps.CENTRE + rng.uniform(-8, 8, 3)
    matrix[:3, 3] = middle - matrix[:3, :3] @ (np.array(shape) - 1) / 2
    return matrix


def test_landmarks_have_their_tissue():
    # The corpus callosum, the left caudate's head, the right ventricle, and air above the head.
    places = np.array([[0, 24, 4], [-13, 14, 8], [6, 4, 16], [0, 0, 105]], np.float32).T
    shares = np.array([maps.look_up(name, places) for name in ("white", "grey", "fluid")])
    assert np.allclose(shares, np.eye(3, 4), atol=0.2)
    assert maps.FILE.with_name("NOTICE.txt").read_text().count("Louis Collins") == 1


def test_sampling_is_trilinear_mirrored_and_follows_a_part():
    rng, shape = np.random.default_rng(0), (20, 24, 18)
    fit = AtlasFit(random_placing(rng, shape, 8))
    places = np.tensordot(fit.to_atlas[:3], [*np.indices(shape), np.ones(shape)], 1)
    indices = (np.array([abs(places[0]), *places[1:]]).T - maps.CORNER).T / maps.STEP
    expected = ndimage.map_coordinates(maps.atlas_map("grey"), indices, order=1, mode="nearest")
    assert np.allclose(fit.sample("grey", shape), expected, atol=1e-3)
    assert np.allclose(fit.on(fit.mirror).sample("grey", shape), expected, atol=1e-3)

    shifts = rng.normal(0, 3, (3, 5, 6, 5)).astype(np.float32)
    bent = AtlasFit(fit.to_atlas, DisplacementField(shifts, np.diag([0.2, 0.2, 0.2, 1])))
    plane = np.array([[0, 0, 1, 7], [2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])
    whole = bent.sample("depth", shape)
    assert np.allclose(bent.on(plane).sample("depth", (12, 18)), whole[7, ::2], atol=1e-3)
    assert not np.allclose(whole, fit.sample("depth", shape), atol=1)


def test_the_slopes_are_those_of_the_likelihood():
    rng = np.random.default_rng(0)
    # The middles of the atlas's cells, within which the interpolation is smooth.
    places = (rng.integers(-15, 15, (3, 300)) * 4 + 2).astype(np.float32)
    histograms, bins = (
        rng.uniform(0.1, 1, (5, CLASSES)).astype("f4"),
        rng.integers(0, 5, 300, np.uint8),
    )
    found = likelihood(tissue_priors(2.5), places, bins, histograms)
    for slopes, step in zip(found.slopes, 0.2 * np.eye(3, dtype="f4")[..., None]):
        after, before = (
            likelihood(tissue_priors(2.5), places + s, bins, histograms) for s in (step, -step)
        )
        assert np.allclose(np.log(after.likelihoods / before.likelihoods) / 0.4, slopes, atol=1e-3)
    assert np.allclose(found.counts.sum(axis=1), np.bincount(bins), rtol=1e-4)


@pytest.mark.parametrize(
    ("contrast", "levels"),
    [("t1", (1, 0.7, 0.2)), ("t2", (1, 1.4, 3)), ("flair", (1, 1.2, 0.3)), ("adc", (1, 1.1, 3.6))],
)
def test_a_known_placing_and_contrast_are_recovered(contrast, levels):
    rng, shape = np.random.default_rng(len(contrast) + int(levels[2])), (60, 68, 60)
    truth = AtlasFit(random_placing(rng, shape, 3))
    shares = [truth.sample(name, shape) for name in ("white", "grey", "fluid")]
    image = np.tensordot(levels, shares, 1) * rng.normal(1, 0.03, shape)
    found = recognise(image[None].astype("f4"), (3, 3, 3), "mm", np.diag([3.0, 3, 3, 1]))
    errors = np.linalg.norm(
        AtlasFit(found.atlas.to_atlas).places(shape) - truth.places(shape), axis=0
    )
    assert errors[image > 0].mean() < 2
    assert found.contrasts == (contrast,)
