"""What `change` gains from the atlas, and the mix-ups that it catches."""

import numpy as np
import pytest
from change_samples import ball, brain, noisy, shaded, with_skull
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import InputError, Scan, cosegment, view_scan, write_image

IMAGE, SPACING = brain((60, 72, 54))
LESION = ball(IMAGE.shape, SPACING, (0.38, 0.52, 0.62), 10)


def scan(image, seed):
    values = np.abs(noisy(image, 0.02, seed)) * (image != 0)
    return Scan(values, SPACING, affine=np.diag([*SPACING, 1.0]), unit="mm")


def test_the_result_says_what_the_visits_were_taken_for_and_how_sure_it_is():
    result = cosegment(scan(IMAGE, 1), scan(np.where(LESION, 1.6, IMAGE), 2), "change")
    assert dice(result.residual[1], LESION) > 0.8 and not result.residual[0].any()
    assert all("FLAIR" in words for words in result.taken_for)
    assert np.median(result.score[1][LESION]) > 0 > np.percentile(result.score[1][~LESION], 99)
    centre = result.to_atlas[1] @ [*np.argwhere(IMAGE != 0).mean(axis=0), 1]
    assert np.allclose(centre[:3], (0, -22, 10), atol=8)
    assert np.allclose(result.motion, np.eye(4))


def test_wider_ventricles_are_no_lesion():
    offsets = (np.indices(IMAGE.shape).T - np.argwhere(IMAGE != 0).mean(axis=0)).T
    radius = np.linalg.norm((offsets.T * SPACING).T, axis=0)
    places = np.indices(IMAGE.shape) - 0.2 * offsets * np.exp(-((radius / 35) ** 2))
    later = ndimage.map_coordinates(IMAGE, places, order=1)
    result = cosegment(scan(IMAGE, 1), scan(np.where(LESION, 1.6, later), 2), "change")
    assert dice(result.residual[1], LESION) > 0.8 and not result.residual[0].any()


@pytest.mark.parametrize("gamma", [0.7, 1.4])
def test_an_old_lesion_under_another_gamma_and_shading_is_no_change(gamma):
    image = np.where(LESION, 1.6, np.abs(IMAGE))
    result = cosegment(scan(image, 1), scan(shaded(image**gamma), 2), "change")
    assert result.residual_volume == (0, 0)


def test_steep_shading_at_one_pole_is_no_lesion():
    depth = np.indices(IMAGE.shape)[1] * SPACING[1]
    depth = depth - depth[IMAGE != 0].min()
    later = IMAGE * (1 + 0.5 * np.exp(-depth.clip(0) / 20))
    assert cosegment(scan(IMAGE, 1), scan(later, 2), "change").residual_volume == (0, 0)


def test_a_lesion_as_dark_as_cortex_in_t1_is_new():
    t1 = np.where(IMAGE == 0, 0, np.interp(IMAGE, [0.2, 0.8, 0.88, 1.1], [0.2, 1.0, 1.0, 0.65]))
    lesion = LESION & (t1 > 0.9)
    result = cosegment(scan(t1, 1), scan(np.where(lesion, 0.65, t1), 2), "change", contrast="t1")
    assert dice(result.residual[1], lesion) > 0.8 and not result.residual[0].any()


def test_a_slab_is_not_bent_out_of_its_slices():
    slab = np.s_[:, :, 39:41]
    visits = scan(IMAGE, 1), scan(np.where(LESION, 1.6, IMAGE), 2)
    result = cosegment(*(view_scan(visit, slab) for visit in visits), "change")
    assert dice(result.residual[1], LESION[slab]) > 0.8 and not result.residual[0].any()


def test_a_loose_mask_costs_nothing():
    before = with_skull(IMAGE, SPACING)
    after = with_skull(np.where(LESION, 1.6, IMAGE), SPACING, (0.08, 2.0))  # the scalp is fatter
    result = cosegment(scan(before, 1), scan(after, 2), "change", masks=(before != 0, after != 0))
    assert dice(result.residual[1], LESION) > 0.8 and not result.residual[0].any()
    assert "beyond the brain" in result.notes[-1]


def test_the_same_scan_twice_is_named(tmp_path):
    one = scan(IMAGE, 1)
    assert "twice" in cosegment(one, scan(IMAGE, 1), "change", anatomy="other").notes[0]
    path = write_image(tmp_path / "one.nii", one.data, one)
    with pytest.raises(InputError, match="same file"):
        cosegment(path, path, "change")


def test_two_contrasts_are_refused():
    t2 = np.where(IMAGE == 0, 0, np.interp(IMAGE, [0.2, 0.8, 1.2], [3.0, 0.9, 1.4]))
    with pytest.raises(InputError, match="same contrast"):
        cosegment(scan(IMAGE, 1), scan(t2, 2), "change")


@pytest.mark.parametrize(
    ("second", "cause"),
    [("training03/flair", "two different people"), ("../healthy/kirby113/t2", "T2")],
)
def test_real_mix_ups_are_refused(data, second, cause):
    folder = data / "ms_isbi2015"
    with pytest.raises(InputError, match=cause):
        cosegment(folder / "training01/flair.nii.gz", folder / f"{second}.nii.gz", "change")
