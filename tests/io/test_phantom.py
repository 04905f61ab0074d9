import numpy as np
import pytest

from napari_coseg import brain_phantom_pair
from napari_coseg.image.kind import recognise


@pytest.mark.parametrize("shape", [(40, 48, 36), (64, 80)])
def test_the_lesion_is_bright_and_only_the_patient_has_it(shape):
    patient, healthy, lesion = brain_phantom_pair(shape)
    assert patient.shape == healthy.shape == lesion.shape == shape
    relative = [scan.data / np.median(scan.data[scan.data > 0]) for scan in (patient, healthy)]
    assert np.median(relative[0][lesion]) > 1.5 > relative[1].max()
    assert not np.array_equal(patient.data > 0, healthy.data > 0)
    assert np.array_equal(brain_phantom_pair(shape).patient.data, patient.data)


def test_the_anatomy_is_the_same_size_at_any_resolution():
    coarse, fine = brain_phantom_pair((40, 48, 36)), brain_phantom_pair((80, 64, 48))
    volumes = [pair.lesion.sum() * pair.patient.voxel_size for pair in (coarse, fine)]
    assert volumes[0] == pytest.approx(volumes[1], rel=0.1)


@pytest.mark.parametrize("shape", [(20, 24, 18), (40, 48, 20)])
def test_even_small_phantoms_are_taken_for_flair_brains(shape):
    for scan in brain_phantom_pair(shape, seed=1)[:2]:
        found = recognise(scan.channels.astype("f4"), scan.spacing, "mm", scan.affine)
        assert found.atlas is not None and found.contrasts == ("flair",)
