"""version2.zip holds results and a reviewed batch that napari-coseg 0.2.0 made of 2D phantoms."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cohort_tools import contents, summary

from napari_coseg import load_result, load_run, read_scan, run_cohort, save_result

pytestmark = pytest.mark.filterwarnings("ignore::napari_coseg.results.stored.OtherVersionWarning")


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version2.zip"), tmp_path)
    return tmp_path


def verdicts(study):
    names = "id", "review", "accepted", "exclusion_reason", "size1", "dice1", "age"
    return [[line[name] for name in names] for line in summary(study)]


@pytest.mark.parametrize(
    ("name", "pixels"), [("edited", [67, 0]), ("copied", [88, 0]), ("change", [0, 88])]
)
def test_a_result_opens_and_saves_again_unchanged(old, name, pixels):
    result = load_result(old / name)
    assert [each.sum() for each in result.residual] == pixels
    assert result.edited == bool(load_run(old / name).case.subjects[0].corrections)
    assert result.edited == (name == "edited")
    save_result(result, old / "new")
    again = load_result(old / "new")
    assert np.array_equal(again.automatic.residual, result.automatic.residual)
    assert np.array_equal(again.scans[0].data, result.scans[0].data)
    for path in (old / name).glob("[12]_[fri][oen][rsc]*"):
        assert np.array_equal(read_scan(path).data, read_scan(old / "new" / path.name).data)


def test_a_batch_resumes_whole(old, computed):
    study = old / "study"
    before = verdicts(study)
    masks = {path: data for path, data in contents(study).items() if path.suffix == ".gz"}
    cohort = run_cohort(old / "cases.csv", study)
    assert (computed, verdicts(study)) == ([], before)
    assert masks.items() <= contents(study).items()
    assert [cohort.load(case).residual[0].sum() for case in cohort.cases] == [102, 95, 52]
    assert cohort.save_edit("p2", cohort.load("p2")).accepted
    assert cohort.save_edit("p2", cohort.load("p2").automatic).review == "unreviewed"


def test_a_case_that_it_had_set_aside_comes_back(old, computed):
    (old / "study/p0").rename(old / "study/p0.earlier1")
    assert run_cohort(old / "cases.csv", old / "study")["p0"].accepted
    assert computed == []
