import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from cohort_tools import summary, table

from napari_coseg import (
    InputError,
    Progress,
    find_regions,
    open_cohort,
    read_scan,
    run_cohort,
    with_edits,
    write_image,
)
from napari_coseg.cli import main
from napari_coseg.cohort import runners


def test_a_bad_pair_is_reported_and_names_stay_text(tmp_path, rows, computed, capsys):
    rows[0]["id"], rows[1]["id"] = "=1+1", "../<b>x</b>"
    rows[2]["image1"] = tmp_path / "Quibble_Zelda/gone.nii"
    assert main(["batch", table(tmp_path / "pairs.csv", rows), "-o", str(tmp_path / "out")]) == 1
    assert "c failed: There is no file" in capsys.readouterr().err
    lines = summary(tmp_path / "out")
    assert [line["id"] for line in lines] == ["'=1+1", "../<b>x</b>", "c"]
    assert [line["status"] for line in lines] == ["done", "done", "failed"]
    assert float(lines[0]["size1"]) == pytest.approx(
        open_cohort(tmp_path / "out").load("=1+1").residual_volume[0]
    )
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page
    assert "Quibble" not in page + str(lines)
    assert f'src="{lines[1]["folder"]}/overlay.png"' in page
    assert {path.name for path in tmp_path.iterdir()} == {"scans", "pairs.csv", "out"}


def test_review_is_recorded_and_survives_a_resume(tmp_path, rows, computed):
    run_cohort(rows, tmp_path / "out")
    cohort = open_cohort(tmp_path / "out")
    result = cohort.load("b")
    painted = np.zeros_like(result.residual[0])
    painted[40:42, 50:53] = painted[60, 60] = True
    edited = with_edits(result, residual=(painted, None))
    regions = find_regions(edited)
    cohort.accept("a")
    cohort.save_edit("b", edited, regions.without(regions.rows[1:2]))
    cohort.accept("b")
    cohort.exclude("c")
    resumed = run_cohort([*rows, {**rows[0], "id": "d"}], tmp_path / "out")
    assert computed == list("abcd")
    assert resumed.load("b").residual[0].sum() == 6
    lines = summary(tmp_path / "out")
    assert [line["review"] for line in lines] == ["accepted", "edited", "excluded", "unreviewed"]
    assert float(lines[1]["size1"]) == pytest.approx(6 * result.scans[0].voxel_size)


def test_other_options_are_never_reused_and_edits_never_lost(tmp_path, rows, computed):
    out = tmp_path / "out"
    scan = run_cohort(rows, out).load("a").scans[0]
    elsewhere = write_image(out / "a/1_residual.nii.gz", scan.data > 0, scan, overwrite=True)
    edit = elsewhere.read_bytes()
    with pytest.raises(InputError, match=r"other options \(smoothness was 1"):
        run_cohort(rows, out, smoothness=2)
    cohort = run_cohort(rows, out, smoothness=2, overwrite=True)
    assert cohort.load("a").options.smoothness == 2
    assert [path.name for path in out.glob("*.earlier*")] == ["a.earlier1"]
    assert (out / "a.earlier1/1_residual.nii.gz").read_bytes() == edit
    kept = cohort.load("a")
    assert kept.residual[0][kept.automatic.foreground[0] & (scan.data > 0)].mean() > 0.99
    assert (cohort["a"].review, cohort.accept("a").review) == ("edited", "edited")


def test_changed_inputs_failures_and_damaged_cases_are_computed_again(tmp_path, rows, computed):
    out, scan = tmp_path / "out", read_scan(rows[0]["image1"])
    rows[0]["image1"] = write_image(tmp_path / "own.nii", scan.data, scan)
    rows[1]["image1"] = tmp_path / "late.nii"
    run_cohort([*rows, {**rows[2], "id": "d"}], out)
    for row in rows[:2]:
        write_image(row["image1"], scan.data[::-1], scan, overwrite=True)
    (out / "c/2_residual.nii.gz").unlink()
    assert not run_cohort([*rows, {**rows[2], "id": "d"}], out).failed
    assert computed == list("abcdabc")


def test_a_cell_can_list_channels(tmp_path, rows, computed):
    row = {name: f"{rows[0][name]} | {rows[0][name]}" for name in ("image1", "image2")}
    assert len(run_cohort([row], tmp_path / "out").load("patient").scans[1].channels) == 2


def test_a_folder_of_other_things_is_not_written_over(tmp_path, rows, computed):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already holds summary\.csv"):
        run_cohort(rows, tmp_path)


def test_workers_are_limited_by_memory(tmp_path, rows, monkeypatch):
    counts = []
    monkeypatch.setattr(runners, "_in_processes", lambda jobs, count, _: counts.append(count) or [])
    monkeypatch.setattr(runners, "available_memory", lambda: 800e6)
    run_cohort(rows, tmp_path / "out", workers=8)
    assert counts[0] == 2


def test_a_pair_that_ends_its_worker_does_not_stop_the_rest(tmp_path, rows, monkeypatch):
    def dying(job, progress):
        return os._exit(1) if job.case.id == "a" else job.failed("ran")

    monkeypatch.setattr(runners, "run_job", dying)
    fractions = []
    progress = Progress(lambda fraction, _: fractions.append(fraction))
    cohort = run_cohort(rows[:2], tmp_path / "out", workers=2, progress=progress)
    assert "worker stopped" in cohort["a"].message
    assert cohort["b"].message == "ran"
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_batch_leaves_no_worker_and_resumes(tmp_path, rows, computed):
    out, rows = tmp_path / "out", [{**rows[0], "id": f"p{n}"} for n in range(30)]
    words = "batch", table(tmp_path / "pairs.csv", rows), "-o", str(out), "-q", "-j", "1"
    with subprocess.Popen([sys.executable, "-m", "napari_coseg", *words]) as process:
        while not (out / "p0/case.json").exists():
            assert process.poll() is None
            time.sleep(0.01)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    deadline = time.monotonic() + 30
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    finished = [case.id for case in open_cohort(out).cases if case.status == "done"]
    table(tmp_path / "pairs.csv", rows := rows[: len(finished) + 1])
    assert main(words) == 0
    assert finished
    assert sorted(finished + computed) == sorted(row["id"] for row in rows)
    assert not list((out / rows[-1]["id"]).glob(".*"))


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": 1})
    with (
        impatient,
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **settings
        ) as local,
    ):
        yield local


def test_dask_gives_the_same(tmp_path, rows, computed, cluster):
    rows[1]["image2"] = "missing.nii"
    run_cohort(rows, tmp_path / "here")
    words = "-o", str(tmp_path / "there"), "--scheduler", cluster.scheduler_address
    assert main(["batch", table(tmp_path / "pairs.csv", rows), *words]) == 1
    assert summary(tmp_path / "there") == summary(tmp_path / "here")
    assert computed == list("abc")


def test_a_lost_scheduler_is_named_and_fails_no_case(tmp_path, rows, cluster):
    cluster.scale(0)

    class LosesScheduler(Progress):
        def check(self):
            if cluster.scheduler.tasks and cluster.scheduler.status.name == "running":
                cluster.sync(cluster.scheduler.close)

    with pytest.raises(InputError, match="scheduler was lost"):
        address = cluster.scheduler_address
        run_cohort(rows, tmp_path / "out", scheduler=address, progress=LosesScheduler())
    assert {line["status"] for line in summary(tmp_path / "out")} == {"pending"}


def test_a_review_outlasts_a_resume_without_the_inputs(tmp_path, rows, computed):
    out = tmp_path / "out"
    run_cohort(rows, out).accept("a")
    (tmp_path / "scans").rename(tmp_path / "unplugged")
    assert len(run_cohort(rows, out).failed) == 3
    (tmp_path / "unplugged").rename(tmp_path / "scans")
    computed.clear()
    cohort = run_cohort(rows, out)
    assert (cohort["a"].review, cohort.failed, computed) == ("accepted", [], [])
    assert not list(out.glob("*.earlier*"))


def test_values_beside_a_header_count_as_input(tmp_path, rows, computed):
    scan = read_scan(rows[0]["image1"])
    row = {**rows[0], "image1": tmp_path / "a.nhdr"}
    for values in scan.data, scan.data + 1:
        sitk.WriteImage(sitk.GetImageFromArray(values), row["image1"], useCompression=True)
        run_cohort([row], tmp_path / "out")
    assert computed == ["a", "a"]
