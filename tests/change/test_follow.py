import base64
import csv
import io
import re

import numpy as np
import pytest
from change_samples import ball, brain, noisy, rescanned, rigid, shaded
from PIL import Image
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import Cancelled, InputError, Progress, Scan, follow_up, read_scan, write_image
from napari_coseg.cli import main
from napari_coseg.follow.visit import Visit
from napari_coseg.image.resampling import as_4x4

IMAGE, SPACING = brain()
PLACES = (0.35, 0.6), (0.66, 0.4), (0.36, 0.35), (0.64, 0.66), (0.5, 0.78)
RADII = (7, 7, 7), (5, 9, 9), (9, 6, 0), (0, 7, 7), (6, 0, 6)
COURSES = (
    ["baseline", "stable", "stable"],
    ["baseline", "enlarging", "stable"],
    ["baseline", "shrinking", "resolved"],
    ["absent", "new", "stable"],
    ["baseline", "resolved", "new"],
)


def discs(*lesions):
    """The mask of `(place, radius)` pairs."""
    masks = [ball(IMAGE.shape, SPACING, place, radius) for place, radius in lesions if radius]
    return np.any([np.zeros(IMAGE.shape, bool), *masks], axis=0)


def scans_of(masks, moves=True):
    """Each visit with its own pose, shading and gain, and its lesions as they lie there."""
    scans, outlines = [], []
    for visit, mask in enumerate(masks):
        motion = rigid(2, 4 * visit * moves, -3 * visit * moves)
        image = rescanned(np.where(mask, 1.6, IMAGE), SPACING, motion)
        image = (1 + visit) * noisy(shaded(image, 0.05 * visit), 0.02, visit) * (image != 0)
        scans.append(Scan(image, SPACING, unit="mm"))
        outlines.append(rescanned(mask, SPACING, motion) > 0.5)
    return scans, outlines


def statuses(result, lesion):
    return [row.status for row in result.lesions if row.lesion == lesion]


def number_at(result, place, visit=0):
    return result.labels[visit][tuple(np.multiply(place, IMAGE.shape).astype(int))]


@pytest.fixture(scope="module")
def study():
    return scans_of([discs(*zip(PLACES, radii)) for radii in zip(*RADII)])


@pytest.fixture(scope="module")
def followed(study):
    return follow_up(study[0], lesions=study[1], names=["<b>2021</b>", "=2022", "2023"])


def test_each_lesion_keeps_its_number_and_gets_its_status(study, followed):
    assert sorted(statuses(followed, n) for n in range(1, 6)) == sorted(COURSES)
    assert statuses(followed, number_at(followed, PLACES[1])) == COURSES[1]
    assert len(followed.lesions) == 15
    for labels, outline in zip(followed.labels, study[1]):
        assert np.array_equal(labels > 0, outline)
    for row in followed.lesions:
        labels = followed.labels[row.visit - 1]
        assert row.size == pytest.approx((labels == row.lesion).sum() * np.prod(SPACING))
        assert labels[row.index] == (row.lesion if row.size else 0)
    second = followed.visits[1]
    counts = second.new, second.enlarging, second.stable, second.shrinking, second.resolved
    assert counts == (1, 1, 1, 1, 1) and second.lesions == 4
    assert second.new_size == pytest.approx(np.pi * 7**2, rel=0.1)


def test_rows_are_easy_to_use(followed):
    row = followed.lesions[0]
    assert row["status"] == row.status == dict(row)["status"] == "baseline"
    table = pytest.importorskip("pandas").DataFrame(followed.lesions)
    assert table.groupby("visit")["size"].sum().tolist() == pytest.approx(
        [visit.size for visit in followed.visits]
    )


def test_without_outlines_a_picture_lists_what_changed():
    masks = discs((PLACES[2], 7)), discs((PLACES[0], 7)), discs((PLACES[0], 7))
    scans, outlines = scans_of([mask | discs((PLACES[1], 7)) for mask in masks])
    result = follow_up(scans)
    assert statuses(result, 1) == ["baseline", "resolved", "absent"]
    assert statuses(result, 2) == ["absent", "new", "stable"] and len(result.lesions) == 6
    assert outlines[2][result.labels[2] == 2].mean() > 0.8
    assert "Only what changed" in result.notes[-1]


def test_one_outlined_visit_serves_the_others(study):
    result = follow_up(study[0], lesions=[study[1][0], None, None])
    assert sorted(statuses(result, n) for n in range(1, 6)) == sorted(COURSES)
    assert dice(result.labels[2] > 0, study[1][2]) > 0.85


def test_a_size_that_was_not_measured_says_so(study):
    result = follow_up(study[0][:2], outlines=[study[1][0], None])
    rows = [row for row in result.lesions if row.lesion == number_at(result, PLACES[0])]
    assert [row.outline for row in rows] == ["given", "carried over"]


def test_a_change_within_the_measurement_error_is_stable():
    masks = [discs((PLACES[0], small), (PLACES[1], large)) for small, large in [(2, 8), (2.3, 10)]]
    result = follow_up(scans_of(masks, moves=False)[0], outlines=masks)
    small, large = (
        next(r for r in result.lesions if (r.lesion, r.visit) == (number_at(result, place), 2))
        for place in PLACES[:2]
    )
    assert (
        small.status == "stable" and 0.2 * (small.size - small.change) < small.change < small.error
    )
    assert large.status == "enlarging" and large.change > large.error


def test_the_tables_follow_rejecting_redrawing_and_relabelling(followed):
    stable, grown, gone = (number_at(followed, place) for place in PLACES[:3])
    labels = [np.where(each == gone, 0, each) for each in followed.labels]
    labels[2][ndimage.binary_dilation(labels[2] == stable, iterations=3)] = stable
    edited = followed.edited(labels, {(grown, 2): "new"})
    assert statuses(edited, gone) == [] and edited.visits[0].lesions == 3
    assert statuses(edited, stable) == ["baseline", "stable", "enlarging"]
    assert [r.outline for r in edited.lesions if r.lesion == stable] == ["given", "given", "edited"]
    assert (edited.visits[1].new, edited.visits[1].enlarging) == (2, 0)
    assert edited.edited().lesions == edited.lesions
    assert edited.edited(followed.labels, {}).lesions == followed.lesions
    with pytest.raises(InputError, match="no status 'bigger'"):
        followed.edited(statuses={(1, 2): "bigger"})


def test_the_report_shows_nothing_far_from_what_was_analysed(tmp_path):
    masks = [discs(), discs((PLACES[0], 7))]
    pages = []
    for scalp in 1.0, 2.0:
        scans = [
            scan.data + scalp * (ndimage.distance_transform_edt(IMAGE == 0, SPACING) > 6)
            for scan in scans_of(masks, moves=False)[0]
        ]
        scans = [Scan(each, SPACING, unit="mm") for each in scans]
        result = follow_up(scans, outlines=masks, masks=[IMAGE != 0] * 2, align="never")
        result.save(tmp_path, overwrite=True)
        pages.append(re.findall('base64,(.*?)"', (tmp_path / "report.html").read_text("utf-8")))
    assert pages[0] == pages[1] and len(pages[0]) == 2 + 4


def test_lesions_that_merge_and_part_again_keep_their_numbers():
    left, right = (0.35, 0.5), (0.35, 0.58)
    masks = [discs((left, radius), (right, radius)) for radius in (6, 11, 6)]
    result = follow_up(scans_of(masks, moves=False)[0], lesions=masks)
    for place in left, right:
        assert len({number_at(result, place, visit) for visit in range(3)}) == 1
        assert statuses(result, number_at(result, place)) == ["baseline", "enlarging", "shrinking"]
    assert len(result.lesions) == 6


@pytest.mark.parametrize(
    ("cut", "expected"),
    [(0, ["not covered", "baseline", "stable"]), (1, ["baseline", "not covered", "stable"])],
)
def test_a_lesion_that_a_visit_misses_is_neither_new_nor_resolved(cut, expected):
    lesion = discs((PLACES[0], 7))
    masks, outlines = [None] * 3, [lesion] * 3
    masks[cut] = (IMAGE != 0) & (np.arange(len(IMAGE)) > 90)[:, np.newaxis]
    outlines[cut] = discs()
    result = follow_up(scans_of([lesion] * 3, moves=False)[0], lesions=outlines, masks=masks)
    assert statuses(result, 1) == expected


def test_a_brain_needs_no_outlines(tmp_path):
    image, spacing = brain((80, 96, 72))
    old, new = (ball(image.shape, spacing, (x, 0.52, 0.62), 8) for x in (0.38, 0.62))
    affine = np.diag([*spacing, 1.0])
    visits = [
        Scan(
            noisy(np.where(lesions, 1.7, image), 0.02, seed) * (image != 0),
            spacing,
            None,
            affine,
            "mm",
        )
        for seed, lesions in enumerate([old, old | new])
    ]
    result = follow_up(visits, subject="<P7>")
    assert statuses(result, np.median(result.labels[1][old])) == ["baseline", "stable"]
    assert statuses(result, np.median(result.labels[1][new])) == ["absent", "new"]
    assert result.visits[1].new == 1
    assert result.visits[1].new_ml == pytest.approx(4 / 3 * np.pi * 0.8**3, rel=0.35)
    row = next(row for row in result.lesions if row.status == "new")
    assert (row.side, row.outline) == ("right", "found") and row.location
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>&lt;P7&gt;" in page and "By location" in page and f"right {row.location}" in page
    shown = int(re.search(rf"slice (\d+) of {image.shape[2]}", page)[1])
    assert abs(shown - np.argwhere(new)[:, 2].mean()) <= 2


@pytest.mark.parametrize("seed", range(10))
def test_a_carried_region_keeps_its_size_and_place(seed):
    rng = np.random.default_rng(seed)
    motion = as_4x4(rigid(3, rng.uniform(-10, 10), rng.uniform(-2, 2, 3))) @ np.diag([1, 1, 5, 1])
    thin = Visit(Scan(np.zeros((60, 60, 60))), np.eye(4))
    thick = Visit(Scan(np.zeros((60, 60, 12)), (1, 1, 5)), motion)
    points = np.argwhere(ball((60,) * 3, (1,) * 3, rng.uniform(0.4, 0.6, 3), rng.uniform(1, 8)))
    carried = thin.carry(points, thick)
    assert len(carried) == max(round(len(points) / 5), 1)
    assert np.linalg.norm((motion @ [*carried.mean(0), 1])[:3] - points.mean(0)) < 3


def test_the_saved_files(followed, tmp_path):
    followed.save(tmp_path)
    for number, labels in enumerate(followed.labels, 1):
        assert np.array_equal(read_scan(tmp_path / f"visit{number}_lesions.tif").data, labels)
    rows = list(csv.DictReader((tmp_path / "lesions.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == [row.status for row in followed.lesions]
    assert rows[1]["name"] == "'=2022"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b>2021" not in page and "&lt;b&gt;2021" in page and "<svg" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    pictures = re.findall('base64,(.*?)"', page)[3:]  # after each visit's overview
    assert len(pictures) == 4 * 6
    assert re.search(r"\b1[45] mm across at =2022", page)  # the new lesion's radius is 7
    before, after, subtraction = (
        np.array(Image.open(io.BytesIO(base64.b64decode(each))))[96, 96, 0] for each in pictures[:3]
    )
    assert after > before and subtraction > 200  # the first change is the new lesion
    with pytest.raises(InputError, match="already holds"):
        followed.save(tmp_path)


def test_the_command_names_no_file_and_replaces_no_input(study, tmp_path, capsys):
    visits = [
        str(write_image(tmp_path / f"Mueller{n}.tif", scan.data, scan))
        for n, scan in enumerate(study[0])
    ]
    out = tmp_path / "out"
    assert main(["follow", *visits, "-o", str(out), "-q"]) == 0
    assert "Visit 3:" in capsys.readouterr().out
    assert not any(b"Mueller" in path.read_bytes() for path in out.iterdir())

    saved = out / "visit1_lesions.tif"
    content, again = saved.read_bytes(), ["follow", *visits[:2], "-o", str(out), "--overwrite"]
    assert main([*again, "--lesions", str(saved), "-"]) == 2
    assert "input" in capsys.readouterr().err and saved.read_bytes() == content
    assert main(again) == 0 and not (out / "visit3_lesions.tif").exists()


def test_a_follow_up_without_lesions_is_saved(tmp_path):
    result = follow_up(scans_of([discs()] * 2)[0])
    assert result.lesions == [] and result.summary[1] == "Visit 2: no lesions"
    result.save(tmp_path)
    assert "No lesion changed" in (tmp_path / "report.html").read_text("utf-8")


def test_bad_input_is_refused_and_a_run_can_be_cancelled(study):
    scans, outlines = study
    with pytest.raises(InputError, match="two or more"):
        follow_up(scans[:1])
    with pytest.raises(InputError, match="each of the 3 visits"):
        follow_up(scans, lesions=outlines[:2])
    with pytest.raises(InputError, match="lesion mask of Visit 2"):
        follow_up(scans, lesions=[None, np.ones((9, 9)), None])
    with pytest.raises(InputError, match="share"):
        follow_up(scans, growth=20)
    progress = Progress(lambda share, _: share > 0.3 and progress.cancel())
    with pytest.raises(Cancelled):
        follow_up(scans, progress=progress)


def test_real_outlines_give_the_published_new_lesions(data):
    folders = [data / f"ms_mslesseg/P14_visit{number}" for number in (1, 2)]
    result = follow_up(
        [each / "flair.nii.gz" for each in folders], lesions=[f / "mask.nii.gz" for f in folders]
    )
    new = np.isin(result.labels[1], [row.lesion for row in result.lesions if row.status == "new"])
    assert np.array_equal(new, read_scan(folders[1] / "newmask.nii.gz").data == 1)
