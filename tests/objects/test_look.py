"""Objects known by their look: textures, thin lines, and fields of nuclei."""

import numpy as np
import pytest
from objects.scenes import ball, lines, nuclei, red_discs, textured
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import InputError, Scan, cell_pair, cosegment


def find(painted, other, **arguments):
    arguments.setdefault("channel_axis", -1)
    return cosegment(painted.image, other, "object", seeds=(painted.strokes, None), **arguments)


@pytest.mark.parametrize("make", [textured, lines])
def test_the_look_carries_over_to_another_exposure(make):
    first, second = make(0), make(1)
    result = find(first, 0.4 * second.image + 3)
    assert dice(result.foreground[1], second.truth) > 0.8
    assert np.mean((result.score[1] > 0) == result.foreground[1]) > 0.9


def test_intensity_alone_is_blind_to_texture():
    first, second = textured(0), textured(1)
    assert dice(find(first, second.image, compare_by="intensity").foreground[1], second.truth) < 0.7


def shaded_disc():
    """Its background has the object's colour too, so only nearness to the strokes tells."""
    scene = red_discs()[0]
    scene.image[ball((96, 96), (0.8, 0.85), 8)] = 0.78, 0.22, 0.2
    return scene


@pytest.mark.parametrize("turn", [lambda x: x, np.fliplr, np.rot90])
@pytest.mark.parametrize("make", [lambda: textured(0), lambda: nuclei(0, 40, 10), shaded_disc])
def test_a_copy_gets_the_same_object(make, turn):
    scene = make()
    own, copied = find(scene, turn(scene.image)).foreground
    assert dice(turn(own), copied) > 0.98


def test_a_painted_dim_nucleus_is_found_whole():
    scene, dim = nuclei(0, 1, 0), ball((160, 160), (0.5, 0.5), 8)
    scene.image[..., 0] = (
        scene.truth + 0.2 * dim + np.random.default_rng(0).normal(0, 0.02, dim.shape)
    )
    scene.strokes[80, 77:83] = 1
    found = find(scene, nuclei(1, 1, 0).image).foreground[0]
    assert found[dim].mean() > 0.85 and dice(found, scene.truth | dim) > 0.95


def test_a_hazy_channel_does_not_stretch_the_object():
    truth = ball((40, 48, 48), (0.5, 0.5, 0.5), 9)
    haze = ndimage.gaussian_filter(truth * 1.0, (25, 2, 2))
    rng = np.random.default_rng(0)
    images = [
        np.stack([truth, 30 * haze], -1) + rng.normal(0, 0.1, (*truth.shape, 2)) for _ in "12"
    ]
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[20, 24, 19:30], strokes[20, 3, 3:45] = 1, 2
    result = cosegment(*images, "object", seeds=(strokes, None), channel_axis=-1)
    assert min(dice(found, truth) for found in result.foreground) > 0.85


@pytest.mark.parametrize("gain", [1, 5])
def test_a_field_without_nuclei_has_no_object(gain):
    cells = cell_pair((160, 160))
    blank = gain * np.random.default_rng(0).poisson(30, (160, 160))
    result = cosegment(cells.control, blank, "object", seeds=(cells.strokes, None))
    assert not result.foreground[1].any()


def test_a_picture_taken_alike_may_lack_the_texture():
    assert find(textured(0), textured(1, patches=False).image).foreground[1].mean() < 0.01


def test_known_pixel_sizes_are_allowed_for():
    first, second = lines(0), lines(1)
    finer = ndimage.zoom(second.image[..., 0], 3, order=3, grid_mode=True, mode="mirror")
    scans = Scan(first.image[..., 0], (3, 3), unit="µm"), Scan(finer, (1, 1), unit="µm")
    found = cosegment(*scans, "object", seeds=(first.strokes, None)).foreground[1]
    assert dice(found[1::3, 1::3], second.truth) > 0.75


def test_one_painted_image_is_enough():
    cells = cell_pair((120, 120))
    result = cosegment(cells.control, task="object", seeds=(cells.strokes,))
    assert dice(result.foreground[0], cells.nuclei[0]) > 0.95
    with pytest.raises(InputError, match="Paint on the object"):
        cosegment(cells.control, task="object")


def test_a_large_object_is_outlined_on_the_pixels():
    truth = ball((400, 500), (0.5, 0.45), 120)
    image = np.where(truth, 0.7, 0.3) + np.random.default_rng(0).normal(0, 0.05, truth.shape)
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[200, 150:300], strokes[10] = 1, 2
    result = cosegment(image, image[::-1, 50:], "object", seeds=(strokes, None))
    assert np.count_nonzero(result.foreground[0] != truth) < 40
