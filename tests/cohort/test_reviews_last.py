"""A review outlasts other references, reviewers, batches and programs; the tables stay true."""

import errno
import socket

import numpy as np
import pytest
from cohort_tools import summary

from napari_coseg import (
    Session,
    open_cohort,
    read_scan,
    run_cohort,
    with_edits,
    write_image,
)
from napari_coseg.cohort import ChangedElsewhereError, batch, locks
from napari_coseg.cohort.job import run_job


def drawn(cohort, case, row):
    result = cohort.load(case)
    mask = result.residual[0].copy()
    mask[row, 2:6] = True
    return with_edits(result, residual=(mask, None))


def alter(path, change):
    scan = read_scan(path)
    write_image(path, change(scan.data), scan, overwrite=True)


@pytest.mark.parametrize("moved", [False, True])
def test_reviews_outlast_another_reference_but_not_another_scan(tmp_path, rows, computed, moved):
    out = tmp_path / "out"
    cohort = run_cohort(rows, out)
    cohort.exclude("a", "motion")
    cohort.save_edit("b", drawn(cohort, "b", 2))
    cohort.accept("c")
    if moved:
        scan = rows[0]["image1"].rename(tmp_path / "elsewhere.nii.gz")
        rows = [row | {"image1": scan} for row in rows]
    alter(rows[0]["image2"], lambda _: read_scan(rows[0]["image1"]).data)
    cohort = run_cohort(rows, out)
    assert (cohort["a"].review, cohort["a"].reason) == ("excluded", "motion")
    assert cohort["b"].review == "edited"
    assert cohort.load("b").residual[0][2, 2:6].all()
    assert cohort["c"].accepted == np.array_equal(
        *(read_scan(out / name / "1_residual.nii.gz").data for name in ("c", "c.earlier1"))
    )
    assert cohort["c"].accepted != any(note.startswith("c: It needs") for note in cohort.notes)

    alter(rows[0]["image1"], np.flipud)
    cohort = run_cohort(rows[:2], out)
    assert [case.review for case in cohort.cases] == ["unreviewed"] * 2
    assert not cohort.load("b").edited
    assert sum("another scan" in note for note in cohort.notes) == 2


def test_strokes_of_a_review_outlast_every_new_run(tmp_path, rows, computed):
    cohort = run_cohort(rows[:1], out := tmp_path / "out")
    seeds = np.zeros((64, 72), np.uint8)
    seeds[31:33, 20:24] = 2
    cohort.save_edit("a", Session(cohort.load("a").case).run(seeds=(seeds, None)))
    for smoothness in 2, 3:
        cohort = run_cohort(rows[:1], out, smoothness=smoothness, overwrite=True)
        assert cohort["a"].review == "edited"
        assert cohort.load("a").residual[0][seeds > 0].all()


@pytest.mark.parametrize("other", ["reviewer", "batch", "program"])
def test_a_stale_review_undoes_nothing(tmp_path, rows, computed, other):
    mine = run_cohort(rows[:1], out := tmp_path / "out")
    edit = drawn(mine, "a", 2)
    if other == "reviewer":
        theirs = open_cohort(out)
        theirs.save_edit("a", drawn(theirs, "a", 60))
    elif other == "batch":
        run_cohort(rows[:1], out, smoothness=2, overwrite=True)
    else:
        alter(out / "a/1_residual.nii.gz", np.zeros_like)
    expected = open_cohort(out).load("a")
    for stale in lambda: mine.save_edit("a", edit), lambda: mine.accept("a"):
        with pytest.raises(ChangedElsewhereError):
            stale()
    now = mine.load("a")
    assert now.options == expected.options
    assert np.array_equal(now.residual, expected.residual)
    assert mine.accept("a").accepted


def test_a_batch_keeps_an_edit_that_is_saved_while_the_case_runs(
    tmp_path, rows, computed, monkeypatch
):
    review = run_cohort(rows[:1], out := tmp_path / "out")
    edit = drawn(review, "a", 2)

    def overtaken(jobs, *_):
        late = run_job(jobs[0])
        review.save_edit("a", edit)
        yield jobs[0], late

    monkeypatch.setattr(batch, "run_locally", overtaken)
    result = run_cohort(rows[:1], out, smoothness=2, overwrite=True).load("a")
    assert result.options.smoothness == 2
    assert result.residual[0][2, 2:6].all()


@pytest.mark.parametrize("how", ["open", "load", "resume", "shared"])
def test_tables_follow_a_mask_that_was_edited_elsewhere(tmp_path, rows, computed, how):
    cohort = run_cohort(rows[:1], out := tmp_path / "out")
    cohort.accept("a")
    alter(path := out / "a/1_residual.nii.gz", lambda _: 2 * np.eye(64, 72, dtype=np.uint8))
    theirs = path.read_bytes()
    if how == "shared":
        (out / "a/private_inputs.json").unlink()
    {"load": lambda: cohort.load("a"), "resume": lambda: run_cohort(rows[:1], out)}.get(
        how, lambda: open_cohort(out)
    )()
    (line,) = summary(out)
    assert (line["review"], line["accepted"], line["regions1"]) == ("edited", "no", "1")
    assert float(line["size1"]) == pytest.approx(64 * read_scan(path).voxel_size)
    assert [e["pixels"] for e in summary(out, "regions.csv") if e["image"] == "1"] == ["64"]
    assert (path.read_bytes(), computed) == (theirs, ["a"])


@pytest.mark.parametrize(
    "name", ["1_residual.nii.gz", "1_score.nii.gz", "run.json", "regions.csv", "overlay.png"]
)
def test_damage_is_told_or_mended(tmp_path, rows, computed, name):
    cohort = run_cohort(rows[:1], out := tmp_path / "out")
    cohort.save_edit("a", drawn(cohort, "a", 2))
    whole, table = (out / "a" / name).read_bytes(), summary(out, "regions.csv")
    (out / "a" / name).write_bytes(whole[:60])
    if name in ("regions.csv", "overlay.png"):
        assert not open_cohort(out).failed
        assert (out / "a" / name).read_bytes() == whole
        return
    assert "damaged" in open_cohort(out)["a"].message
    assert (summary(out)[0].get("size1"), summary(out, "regions.csv")) == (None, [])
    result = run_cohort(rows[:1], out).load("a")
    if name != "run.json":
        assert result.residual[0][2, 2:6].all()
        assert summary(out, "regions.csv") == table


def test_a_batch_needs_no_flock_and_outwaits_a_node_that_died(
    tmp_path, rows, computed, monkeypatch
):
    def no_flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    (out := tmp_path / "out").mkdir()
    with locks.running(out):
        left = (out / ".batch.lease").read_text().replace(socket.gethostname(), "another-node")
    assert "another-node" in left
    (out / ".batch.lease").write_text(left)
    assert not run_cohort(rows[:1], out).failed
