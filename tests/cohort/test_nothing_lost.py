import shutil

import numpy as np
import pytest
from cohort_tools import contents, hold_open, summary, table
from file_samples import save_series

from napari_coseg import (
    InputError,
    Progress,
    open_cohort,
    read_scan,
    run_cohort,
    save_result,
    with_edits,
)
from napari_coseg.results.privacy import input_paths, inputs_by_role


def reviews(folder):
    return {line["id"]: line["review"] for line in summary(folder)}


def copy_to(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, target)


def test_a_case_keeps_its_id_as_the_study_grows_shrinks_and_moves(tmp_path, rows, computed):
    study = tmp_path / "study"
    for name in "siteB/sub0", "siteB/sub1":
        copy_to(rows[0]["image1"], study / f"{name}.nii.gz")

    def resume(pattern="site*/*", **changes):
        return run_cohort(study, study / "out", reference=healthy, pattern=pattern, **changes)

    healthy = rows[0]["image2"]
    resume().accept("sub0")
    copy_to(rows[0]["image1"], study / "siteA/sub0.nii.gz")  # the same name and the same bytes
    resume().exclude("siteA_sub0")
    resume("siteA/*")
    resume()
    expected = {"siteA_sub0": "excluded", "sub0": "accepted", "sub1": "unreviewed"}
    assert list(reviews(study / "out").items()) == list(expected.items())
    study = study.rename(tmp_path / "moved")
    resume()
    assert list(reviews(study / "out").items()) == list(expected.items())
    healthy = healthy.parent.rename(tmp_path / "archive") / healthy.name
    assert resume().load("sub0").scans[1].path == healthy
    assert len(computed) == 3


@pytest.mark.parametrize("extra", ["features", "channels"])
def test_a_kept_case_follows_inputs_that_were_renamed(tmp_path, rows, computed, extra):
    def resume(prefix):
        row = {
            f"{kind}{n}": copy_to(rows[0][f"image{n}"], tmp_path / f"{prefix}{kind}{n}.nii.gz")
            for kind in ("image", extra)
            for n in (1, 2)
        }
        return [*row.values()], run_cohort([row], tmp_path / "out")

    for path in resume("old_")[0]:
        path.unlink()
    paths, cohort = resume("new_")
    case = cohort.load("old_image1").case
    assert sorted(input_paths(inputs_by_role(case).values())) == sorted(paths)
    assert [scan.path for scan in case.scans] == paths[:2]
    assert len(computed) == 1


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("clash", ["its own scan", "another folder", "the table"])
def test_inputs_are_never_moved_or_replaced(tmp_path, rows, computed, overwrite, clash):
    if clash == "its own scan":
        rows[0]["image1"] = copy_to(rows[0]["image1"], tmp_path / "a/flair.nii.gz")
    elif clash == "another folder":
        copy_to(rows[0]["image1"], tmp_path / "a/t1.nii.gz")
    pairs = table(tmp_path / ("summary.csv" if clash == "the table" else "pairs.csv"), rows)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"never moved|not a result") as refusal:
        run_cohort(pairs, tmp_path, overwrite=overwrite)
    assert "overwrite" not in str(refusal.value).replace(str(tmp_path), "")
    assert {path: data for path, data in contents(tmp_path).items() if data} == before


def test_other_files_in_a_dicom_folder_cost_no_review(tmp_path, rows, computed):
    plane = np.uint16(read_scan(rows[0]["image1"]).data.clip(0))
    pairs = [rows[0] | {"image1": (folder := save_series(tmp_path / "dicom", plane[None]))}]
    run_cohort(pairs, tmp_path / "out").accept("a")
    (folder / "Thumbs.db").write_text("Windows")
    copy_to(rows[0]["image1"], folder / "converted.nii.gz")
    assert run_cohort(pairs, tmp_path / "out")["a"].review == "accepted"
    save_series(folder, plane[None] + 1)
    assert run_cohort(pairs, tmp_path / "out")["a"].review == "unreviewed"


def test_a_single_result_cannot_replace_a_batchs_key(tmp_path, rows, computed):
    result = run_cohort(rows[:1], tmp_path / "out").load("a")
    with pytest.raises(InputError, match="holds a batch"):
        save_result(result, tmp_path / "out", overwrite=True)


def test_a_second_batch_on_the_folder_is_refused(tmp_path, rows, computed):
    refusals = []

    def start_another(fraction, _):
        if 0 < fraction < 1:
            with pytest.raises(InputError, match="Another batch") as refusal:
                run_cohort(rows, tmp_path / "out")
            refusals.append(refusal)

    assert not run_cohort(rows[:2], tmp_path / "out", progress=Progress(start_another)).failed
    assert refusals
    assert computed == ["a", "b"]


def test_the_users_columns_last_however_they_came(tmp_path, rows, computed):
    out = tmp_path / "out"
    ids, extra = ("007", "=b"), {"z": "-1.5", "status": "@home", "t1": "x/t1.nii", "private_n": "Z"}
    rows = [{**row, "id": name, **extra} for row, name in zip(rows, ids)]
    run_cohort(rows, out)
    lines = summary(out)
    assert [lines[0].get(name) for name in ("z", "status", "status_own")] == [
        *("-1.5", "done", "'@home")
    ]
    assert not {"t1", "private_n"} & set(lines[0])
    assert summary(out, "private_key.csv")[0]["private_n"] == "Z"

    lines[0]["id"] = "7"  # as Excel saves it, sorted and with semicolons
    table(out / "summary.csv", [{**e, "rater": e["folder"]} for e in lines[::-1]], delimiter=";")
    run_cohort(rows, out).exclude("007", "moved, badly")
    assert [line["rater"] for line in summary(out)] == [line["folder"] for line in lines]
    assert summary(out)[0]["exclusion_reason"] == "moved, badly"
    assert not list(out.glob("summary.earlier*"))

    run_cohort(rows[:1], out)
    assert summary(out, "summary.earlier1.csv")[1]["rater"] == lines[1]["folder"]
    (out / "summary.csv").write_bytes(unreadable := "id,rater\n007,Zoë\n".encode("cp1252"))
    run_cohort(rows[:1], out)
    assert (out / "summary.earlier2.csv").read_bytes() == unreadable


def test_split_on_resume_only_measures_again(tmp_path, rows, computed):
    out = tmp_path / "out"
    cohort = run_cohort(rows[:2], out)
    y, x = np.ogrid[:64, :72]
    discs = (np.hypot(y - 30, x - 27) < 10) | (np.hypot(y - 30, x - 44) < 10)
    cohort.accept("a")
    cohort.save_edit("b", with_edits(cohort.load("b"), residual=(discs, None)))
    for split, count in (True, 2), (False, 1):
        cohort = run_cohort(rows[:2], out, split=split)
        assert (cohort.split, cohort["b"].measures["regions1"]) == (split, count)
        assert [cohort.accept(name).review for name in "ab"] == ["accepted", "edited"]
    assert computed == ["a", "b"]
    assert not list(out.glob("*.earlier*"))


def test_a_locked_file_loses_no_review_and_mixes_no_files(tmp_path, rows, computed, monkeypatch):
    out = tmp_path / "out"
    cohort = run_cohort(rows[:1], out)
    with monkeypatch.context() as excel:
        hold_open(excel, "summary.csv")
        assert cohort.accept("a").review == "accepted"
        assert "summary.csv is out of date" in cohort.notes[0]
    assert open_cohort(out).notes == ()
    assert reviews(out) == {"a": "accepted"}

    before, result = contents(out), cohort.load("a")
    hold_open(monkeypatch, "regions.csv")
    with pytest.raises(InputError, match=r"regions\.csv cannot be replaced"):
        cohort.save_edit("a", with_edits(result, residual=(np.eye(64, 72), None)))
    assert contents(out) == before


def test_a_verdict_stands_only_over_the_masks_that_were_accepted(tmp_path, rows, computed):
    cohort = run_cohort(rows[:1], tmp_path / "out")
    one, other = (with_edits(cohort.load("a"), residual=(np.eye(64, 72, k), None)) for k in (0, 5))
    assert cohort.accept("a").accepted
    assert cohort.save_edit("a", cohort.load("a")).accepted
    assert not cohort.save_edit("a", one).accepted
    assert cohort.accept("a").accepted
    assert cohort.save_edit("a", one).accepted
    assert ",yes," in (tmp_path / "out" / "summary.csv").read_text("utf-8")
    assert not cohort.save_edit("a", other).accepted
    assert ",yes," not in (tmp_path / "out" / "summary.csv").read_text("utf-8")


def test_reverting_is_no_edit_and_an_edit_keeps_an_exclusion(tmp_path, rows, computed):
    cohort = run_cohort(rows[:1], tmp_path / "out")
    edited = with_edits(cohort.load("a"), residual=(np.eye(64, 72), None))
    assert cohort.save_edit("a", edited).review == "edited"
    assert cohort.save_edit("a", cohort.load("a").automatic).review == "unreviewed"
    cohort.exclude("a", "motion")
    case = cohort.save_edit("a", edited)
    assert (case.review, case.reason) == ("excluded", "motion")
    assert (cohort.accept("a").review, cohort["a"].reason) == ("edited", "")
