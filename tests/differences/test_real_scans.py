import numpy as np
import pytest

from benchmarks import differences as cases
from benchmarks.common import dice
from napari_coseg import Scan, cosegment, read_scan
from napari_coseg.cli import main

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("reference", cases.REFERENCES)
def test_gliomas(reference):
    normal = read_scan(cases.REFERENCES[reference])
    scores = [cases.lesion_dice(folder, normal) for folder in cases.gliomas()]
    assert len(scores) == 10 and np.mean(scores) >= 0.80 and min(scores) >= 0.40


def test_the_command_finds_the_tumour(data, tmp_path):
    case = data / "brats2018/TCIA01_201"
    normal = cases.REFERENCES["patient07"]
    main(["run", str(case / "flair.nii.gz"), str(normal), "-o", str(tmp_path)])
    found = read_scan(tmp_path / "1_residual.nii.gz").data > 0
    assert dice(found, read_scan(case / "mask.nii.gz").data > 0) > 0.9


@pytest.mark.parametrize("pair", cases.HEALTHY_PAIRS)
def test_healthy_pairs_leave_almost_nothing(pair):
    assert cases.residual_percent(*cases.HEALTHY_PAIRS[pair]) < 0.3


@pytest.mark.parametrize("contrasts", [["flair"], ["flair", "t1", "t2"]])
def test_multiple_sclerosis(contrasts):
    assert cases.ms_dice(contrasts) >= 0.55


def test_mirroring_swapping_and_scaling(data):
    patient = read_scan(data / "brats2018/TCIA02_606/flair.nii.gz")
    normal = read_scan(cases.REFERENCES["patient07"])

    def like_patient(values):
        return Scan(values, patient.spacing, None, patient.affine, patient.unit)

    assert not any(r.any() for r in cosegment(patient, like_patient(patient.data[::-1])).residual)
    result, other = cosegment(patient, normal), cosegment(normal, like_patient(patient.data * 10.0))
    for name in ("foreground", "residual", "inconsistent"):
        for one, swapped in zip(getattr(result, name), getattr(other, name)[::-1]):
            assert np.array_equal(one, swapped)
