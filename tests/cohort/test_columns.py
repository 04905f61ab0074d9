import numpy as np
import pytest
import tifffile
from cohort_tools import summary
from file_samples import result_of, save_phantoms

from napari_coseg import InputError, Scan, cosegment, read_scan, run_cohort, with_edits, write_image
from napari_coseg.cohort import CohortCase
from napari_coseg.cohort.measures import doubt
from napari_coseg.cohort.report import by_doubt, volume_agreements


def test_a_row_gives_what_cosegment_would(tmp_path, rows, computed):
    one, other = rows[0]["image1"], rows[0]["image2"]
    cells = {"channels1": one, "channels2": other, "features1": one, "features2": other}
    cohort = run_cohort(
        [rows[0] | cells | {"spacing1": "3 3", "spacing2": "3x3"}], tmp_path / "out"
    )
    direct = cosegment([one, one], [other, other], features=(one, other), spacing=((3, 3), (3, 3)))
    saved = cohort.load("a")
    assert (saved.energy, saved.residual_volume) == (direct.energy, direct.residual_volume)
    assert (saved.scans[1].spacing, len(saved.case.subjects[1].features)) == ((3, 3), 1)


def test_one_scan_and_a_folder_of_references_that_holds_it(tmp_path, computed):
    patient, healthy, _ = save_phantoms(tmp_path / "scans")
    out = tmp_path / "out"
    cohort = run_cohort([{"image1": patient, "image2": ""}], out, references=tmp_path / "scans")
    saved = cohort.load("patient")
    assert (len(saved.case.subjects), saved.case.references) == (1, (healthy,))
    assert not list(out.glob("patient/2_*"))
    assert [summary(out)[0].get(name) for name in ("size2", "unit1")] == [None, "mm3"]
    run_cohort([{"image1": patient}], out, references=tmp_path / "scans")
    assert computed == ["patient"]
    with pytest.raises(InputError, match="image2 column"):
        run_cohort([{"image1": patient}], tmp_path / "other", task="change")


def test_a_truth_added_later_is_measured_and_follows_edits(tmp_path, rows, computed):
    out = tmp_path / "out"
    result = run_cohort(rows, out).load("a")
    found, truths = result.residual[0], []
    for row, grown in zip(rows, (0, 10, 50)):
        truths.append(found | (np.arange(found.size) < grown).reshape(found.shape))
        row["truth1"] = write_image(tmp_path / f"{grown}.nii", truths[-1], result.scans[0])
    cohort = run_cohort(rows, out)
    dice = [2 * found.sum() / (found.sum() + truth.sum()) for truth in truths]
    assert [float(line["dice1"]) for line in summary(out)] == pytest.approx(dice)
    (agreed,) = volume_agreements(cohort.cases)
    bias, spread = np.array([-20, 1.96 * np.sqrt(700)]) * result.scans[0].voxel_size
    assert (agreed.bias, *agreed.limits) == pytest.approx((bias, bias - spread, bias + spread))
    assert (out / "index.html").read_text(encoding="utf-8").count('<a xlink:href="#') == 6

    edited = with_edits(result, residual=(cohort.truth("c")[0], None))
    assert cohort.save_edit("c", edited).measures["dice1"] == 1
    assert computed == list("abc")
    regions = summary(out, "regions.csv")
    for line in summary(out):
        sizes = [float(e["size"]) for e in regions if (e["id"], e["image"]) == (line["id"], "1")]
        assert sum(sizes) == pytest.approx(float(line["size1"]))


@pytest.mark.parametrize(
    ("task", "times"), [("change", [(0, 1), (1, 2)]), ("differences", [(1, 0), (2, 0)])]
)
def test_every_frame_of_a_movie(tmp_path, rows, computed, task, times):
    healthy, patient = (read_scan(rows[0][name]).data for name in ("image2", "image1"))
    frames = np.float32([healthy, healthy + 1, patient])
    tifffile.imwrite(tmp_path / "movie.tif", frames, imagej=True, metadata={"axes": "TYX"})
    cohort = run_cohort(tmp_path / "movie.tif", tmp_path / "out", frames=True, task=task)
    lines = summary(tmp_path / "out")
    assert [(e["id"], e["frame"]) for e in lines] == [("movie_t0001", "1"), ("movie_t0002", "2")]
    for case, pair in zip(cohort.cases, times):
        assert np.array_equal([scan.data for scan in cohort.load(case).scans], frames[list(pair)])
    with pytest.raises(InputError, match="no time axis"):
        run_cohort(rows, tmp_path / "stills", frames=True)


def test_doubt_is_the_share_on_an_outline_or_inconsistent_and_orders_the_cases():
    nothing, slab, unsettled = np.zeros((3, 3, 14, 14), bool)
    slab[1, 2:12, 2:12] = unsettled[1, 5:7, 5:7] = unsettled[1, 0, 0] = True

    def of(found, inconsistent, spacing=(5, 1, 1)):
        return doubt(result_of(Scan(found, spacing), nothing, inconsistent=(inconsistent, nothing)))

    doubts = [of(slab, nothing), of(nothing, nothing), of(slab, unsettled)]
    assert doubts == [0.36, 1, round(41 / 101, 3)]
    assert of(slab, nothing, (1, 1, 1)) == 1
    cases = [CohortCase(str(n), "", "done", measures={"doubt": d}) for n, d in enumerate(doubts)]
    assert [case.id for case in by_doubt([CohortCase("x", "", "failed"), *cases])] == list("120x")
