"""Fields as microscopes give them: of any size, with debris and gaps, or empty."""

import numpy as np
import pytest
from objects.scenes import ball, lines, nuclei, textured
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import fit_object

EXAMPLE, OTHER = nuclei(0, 60, 20), nuclei(1, 60, 20)


@pytest.fixture(scope="module")
def model():
    return fit_object(EXAMPLE.image[..., 0], EXAMPLE.strokes)


def beside(image, level, noise=0.0):
    return np.hstack([image, np.random.default_rng(0).normal(level, noise, image.shape)])


@pytest.mark.parametrize("level", [0, 255, 600])
@pytest.mark.parametrize("radius", [5, 25])
def test_debris_hides_nothing(model, level, radius):
    image = np.where(ball((160, 160), (0.25, 0.25), radius), level, OTHER.image[..., 0])
    clear = ~ball((160, 160), (0.25, 0.25), radius + 10)
    assert dice(model.apply(image) & clear, OTHER.truth & clear) > 0.9


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (255, 0), (240, 1.5)])
def test_glass_and_unscanned_tiles_are_no_object(level, noise):
    first, second = textured(0), textured(1)
    model = fit_object(120 + 20 * first.image[..., 0], first.strokes)
    found = model.apply(beside(120 + 20 * second.image[..., 0], level, noise))
    assert dice(found[:, :192], second.truth) > 0.7 and not found[:, 220:].any()


@pytest.mark.parametrize("haze", [0, 3])
def test_an_empty_well_is_empty_and_doubted(model, haze):
    rng = np.random.default_rng(0)
    clouds = ndimage.gaussian_filter(rng.normal(size=(200, 200)), 15)
    well = model.predict(25 + haze * clouds / clouds.std() + rng.normal(0, 3, clouds.shape))
    assert not well.mask().any() and well.doubt > 0.5 > model.doubt(OTHER.image)


def test_another_kind_of_picture_is_doubted(model):
    assert model.doubt(60 * textured(0).image[..., 0]) > 2 * model.doubt(OTHER.image)


def test_an_object_is_the_same_wherever_it_lies_in_any_image(model):
    field = OTHER.image[..., 0]
    alone = model.objects(field)
    for shift in (3, 14):
        slide = np.pad(field, (shift, 700), "symmetric")
        found = model.apply(slide)[shift : shift + 160, shift : shift + 160]
        assert dice(found, alone > 0) > 0.99
        areas = [np.bincount(alone[x], minlength=17)[1:] for x in (found, alone > 0)]
        assert areas[0] == pytest.approx(areas[1], rel=0.03)


@pytest.mark.parametrize("scale", [1, 3])
def test_touching_objects_part_at_the_painted_size(scale):
    shape, rng = (120 * scale, 160 * scale), np.random.default_rng(0)
    centres = [(0.2, 0.15), (0.25, 0.8), (0.8, 0.15), (0.6, 0.5), (0.6, 0.61), (0.6, 0.72)]
    discs = np.any([ball(shape, centre, 10 * scale) for centre in centres], axis=0)
    image = 20 + 80 * ndimage.gaussian_filter(discs * 1.0, scale) + rng.normal(0, 2, shape)
    strokes = ball(shape, centres[0], 3 * scale).astype(np.uint8)
    strokes[-3] = 2
    numbered = fit_object(image, strokes).objects(image[::-1])[::-1]
    middles = numbered[*(np.multiply(centres, shape).astype(int).T)]
    assert sorted(middles) == list(range(1, 7)) and numbered.max() == 6


def test_lines_are_not_parted():
    scene = lines(0)
    model = fit_object(scene.image[..., 0], scene.strokes)
    numbered = model.objects(scene.image)
    assert numbered.max() == ndimage.label(numbered > 0, np.ones((3, 3)))[1]


def test_small_nuclei_beside_large_ones_are_found_in_a_field_and_in_a_slide():
    shape, rng = (300, 300), np.random.default_rng(0)
    small = np.any([ball(shape, (0.8, x), 7) for x in (0.2, 0.4, 0.6, 0.8)], axis=0)
    cells = small | ball(shape, (0.3, 0.25), 45) | ball(shape, (0.3, 0.75), 45)
    field = 20 + 90 * ndimage.gaussian_filter(cells * 1.0, 1.5) + rng.normal(0, 4, shape)
    strokes = np.zeros(shape, np.uint8)
    strokes[88:92, 45:105], strokes[180:183, 20:280] = 1, 2
    model = fit_object(field, strokes)
    for found in model.apply(field), model.apply(np.tile(field, (3, 3)))[300:600, 300:600]:
        assert found[small].mean() > 0.95
