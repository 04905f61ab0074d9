"""version1.zip holds results and a reviewed batch that napari-coseg 0.1.0 made of 2D phantoms."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from cohort_tools import contents, summary, table

from napari_coseg import (
    cosegment,
    load_result,
    load_run,
    open_cohort,
    read_scan,
    run_cohort,
    save_result,
    write_image,
)
from napari_coseg.results.stored import OtherVersionWarning


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version1.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize(("name", "pixels"), [("edited", 73), ("copied", 96), ("channels", 104)])
def test_a_result_opens_and_saves_again_unchanged(old, name, pixels):
    result = load_result(old / name)
    assert (result.residual[0].sum(), result.edited) == (pixels, name == "edited")
    save_result(result, old / "new")
    assert load_result(old / "new").version == result.version == "0.1.0"
    assert np.array_equal(load_result(old / "new").scans[0].data, result.scans[0].data)
    for path in (old / name).glob("[12]_*"):
        assert np.array_equal(read_scan(path).data, read_scan(old / "new" / path.name).data)
    assert b"healthy" not in (old / "new/run.json").read_bytes()


@pytest.mark.parametrize("where", ["napari-coseg", "another program"])
def test_repeating_an_edited_run_keeps_its_cleaning_and_says_what_changed(old, where):
    folder = old / ("edited" if where == "napari-coseg" else "channels")
    mask = read_scan(folder / "1_residual.nii.gz")
    if where == "another program":
        mask.data[:, ::2] = 0
        write_image(mask.path, mask.data, mask, overwrite=True)
    with pytest.warns(OtherVersionWarning, match=r"0\.1\.0"):
        again = cosegment(**load_run(folder).arguments)
    analysed = load_result(folder).masks[0]
    assert np.array_equal(again.residual[0] & analysed, mask.data > 0)
    assert not np.array_equal(again.automatic.residual[0], again.residual[0])


def test_a_batch_resumes_whole_and_records_each_cases_version(old, computed):
    study = old / "study"
    table(study / "summary.csv", [{**line, "dice1": "0.5"} for line in summary(study)])
    before = {path: data for path, data in contents(study).items() if path.parent != study}
    (old / "siteB").mkdir()
    scan = read_scan(old / "siteA/p0.nii.gz")
    write_image(old / "siteB/p0.nii.gz", scan.data + 1, scan)
    with pytest.warns(OtherVersionWarning, match="3 of 4 cases"):
        run_cohort(old, study, reference=old / "healthy.nii.gz", pattern="site*/*", split=True)
    assert computed == ["siteB_p0"]
    assert before.items() <= contents(study).items()
    assert [(e["review"], e["version"] == "0.1.0", e["dice1_own"]) for e in summary(study)] == [
        *((review, True, "0.5") for review in ("accepted", "excluded", "edited")),
        ("unreviewed", False, ""),
    ]
    cohort = open_cohort(study)
    assert [cohort.load(name).residual[0].sum() for name in ("p0", "p1", "p2")] == [104, 96, 60]
    assert cohort.save_edit("p0", cohort.load("p0")).review == "accepted"
    assert cohort.accept("p2").review == "edited"
    assert cohort.load("p2").residual[0].sum() == 60
