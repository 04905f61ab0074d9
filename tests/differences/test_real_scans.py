import numpy as np
import pytest

from benchmarks import differences as cases
from benchmarks.common import dice
from napari_coseg import Scan, cosegment, read_scan
from napari_coseg.cli import main

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("brats2018/CBICA_ABM/t2", 0.7),
        ("ms_mni/patient19/flair", 0.8),
        ("ms_isbi2015/training03/flair", 0.6),
        ("ms_thick/105465/flair", 0.6),
        ("stroke_dwi/case0003/dwi", 0.8),
        ("other_brains/chronic_stroke/t2", 0.7),
    ],
)
def test_one_scan_of_each_kind(data, name, least):
    path = data / f"{name}.nii.gz"
    assert dice(cosegment(cases.scans(path)[0]).residual[0], cases.truth(path)) > least


def test_faint_lesions_are_the_same_with_a_second_image_as_with_a_reference(data):
    path, normal = data / "ms_mslesseg/P18_visit1/flair.nii.gz", cases.NORMAL["flair"]
    second, listed = cosegment(path, normal), cosegment(path, references=[normal])
    assert dice(second.residual[0], cases.truth(path)) > 0.2
    assert dice(second.residual[0], listed.residual[0]) > 0.99


def test_the_command_finds_the_tumour(data, tmp_path):
    path = data / "brats2018/TCIA01_201/flair.nii.gz"
    main(["run", str(path), str(cases.NORMAL["flair"]), "-o", str(tmp_path)])
    assert dice(read_scan(tmp_path / "1_residual.nii.gz").data > 0, cases.truth(path)) > 0.9


@pytest.mark.parametrize("name", ["ibsr18/IBSR_03/t1", "healthy/kirby113/t2"])
def test_healthy_scans_leave_almost_nothing(data, name):
    assert cosegment(data / f"{name}.nii.gz").residual_volume[0] < 500


def test_mirroring_swapping_and_scaling(data):
    patient = read_scan(data / "brats2018/TCIA02_606/flair.nii.gz")
    normal = read_scan(cases.NORMAL["flair"])

    def like_patient(values):
        return Scan(values, patient.spacing, None, patient.affine, patient.unit)

    assert not any(r.any() for r in cosegment(patient, like_patient(patient.data[::-1])).residual)
    result, other = cosegment(patient, normal), cosegment(normal, like_patient(patient.data * 8.0))
    for name in ("foreground", "residual", "inconsistent"):
        for one, swapped in zip(getattr(result, name), getattr(other, name)[::-1]):
            assert np.array_equal(one, swapped)
    rounded = cosegment(like_patient(patient.data * 10.0), normal)  # unlike a power of two
    assert dice(rounded.residual[0], result.residual[0]) > 0.999
