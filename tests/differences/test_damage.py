"""Scans as they come from a scanner or a careless converter give the clean scan's result."""

import csv

import nibabel as nib
import numpy as np
import pytest
from differences.brains import LEFT_WHITE, RIGHT_WHITE, as_t2, ball, like, painted, pair
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import InputError, Scan, cosegment, find_regions, load_result, run_cohort
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.quality import measure_quality

MASS = ball((-30, -10, 14), 16)


def repaired(values):
    subject = StandardSubject.of(like(pair().healthy, values))
    return subject.put_back(subject.values[0]), " ".join(subject.notes)


def test_a_sound_scan_is_left_alone():
    for values in pair().patient.data, (pair().patient.data - 50).astype(np.int16) * 100:
        assert np.array_equal(repaired(values)[0], values) and not repaired(values)[1]


def test_wrapped_values_are_restored():
    stored = (pair().patient.data / pair().patient.data.max() * 50_000).astype(np.uint16)
    values, note = repaired(stored.view(np.int16))
    assert np.array_equal(values, stored) and "wrapped" in note


@pytest.mark.parametrize("axis", range(3))
def test_blank_slices_are_filled_in(axis):
    clean = pair().healthy.data.astype(np.float32)
    values = clean.copy()
    np.moveaxis(values, axis, 0)[30] = 0
    values, note = repaired(values)
    assert np.allclose(values.take(30, axis), clean.take([29, 31], axis).mean(axis), atol=1e-3)
    assert "Blank slices (1)" in note


@pytest.mark.parametrize("slices", [np.s_[30], np.s_[28:31], np.s_[::2]])
def test_brightness_that_jumps_between_slices_is_evened_out(slices):
    clean = pair().healthy.data.astype(np.float32)
    values = clean.copy()
    values[..., slices] *= 1.4
    values, note = repaired(values)
    gains = (values.sum(axis=(0, 1)) / clean.sum(axis=(0, 1)).clip(1))[18:40]
    assert np.ptp(gains) < 0.08 and "jumped" in note


def test_air_and_the_data_type_change_no_volume():
    scan = painted(pair().healthy, (ball(LEFT_WHITE, 6), 1.35), (ball(RIGHT_WHITE, 4), 1.35))
    padded = np.pad(scan.data, [(1, 2), (3, 0), (0, 1)])
    rounded = np.rint(scan.data * (30_000 / scan.data.max())).astype(np.int16)
    size, *others = (
        cosegment(like(scan, v)).residual_volume[0] for v in (scan.data, padded, rounded)
    )
    assert size > 0 and others == [size, pytest.approx(size, rel=0.03)]


def test_a_cyst_belongs_to_its_tumour():
    cyst = ball((-30, -10, 14), 10)
    found = cosegment(painted(pair().healthy, (MASS, 1.6), (cyst, 0.25))).residual[0]
    assert found[cyst].mean() > 0.9 and dice(found, MASS) > 0.85


def test_specks_are_no_lesions_unless_asked_for():
    scan = painted(pair().healthy, (ball(LEFT_WHITE, 5), 1.8))
    fine = Scan(scan.data, (2.4,) * 3, None, scan.affine @ np.diag([0.96] * 3 + [1]), "mm")
    fine.data[40, 30, 38] = 1.3 * fine.data.max()  # 14 mm³
    sizes = [[r.size for r in find_regions(cosegment(fine, min_size=s))] for s in (0, 1)]
    assert len(sizes[0]) == 1 and len(sizes[1]) == 2 and min(sizes[1]) < 15


def test_a_contrast_on_its_own_grid_is_aligned_and_may_cover_less():
    flair, t2 = painted(pair().healthy, (MASS, 1.6)), as_t2(pair().healthy, (MASS, 2.0))
    moved = ndimage.shift(t2.data, (2, -1, 0), order=0)
    thick = nib.affines.from_matvec(np.diag([1, 1, 2]), (0, 0, 0.5))
    slab = moved[..., :36].reshape(*t2.shape[:2], 18, 2).mean(axis=-1)
    own = Scan(slab, np.multiply(t2.spacing, (1, 1, 2)), None, t2.affine @ thick, "mm", name="t2")
    result = cosegment([flair, own])
    assert dice(result.residual[0], MASS) > 0.85
    assert "t2 was resampled" in result.notes[0]
    assert float(result.notes[1].split()[-5]) == pytest.approx(2.5 * 5**0.5, abs=1)
    far = nib.affines.from_matvec(np.eye(3), (0, 0, 500)) @ own.affine
    with pytest.raises(InputError, match="covers next to nothing"):
        cosegment([flair, Scan(slab, own.spacing, None, far, "mm")])


@pytest.mark.parametrize("fault", ["noise", "motion", "clipping"])
def test_the_quality_flag_names_the_fault(fault):
    rng, clean = np.random.default_rng(0), pair().healthy.data
    white = np.median(clean[clean > 0])
    values = np.pad(clean, [(8, 8), (8, 8), (0, 0)])
    values = abs(values + rng.normal(0, 0.02 * white, values.shape))
    seen = recognition_of(StandardSubject.of(like(pair().healthy, values)), Progress())
    damaged = {
        "noise": values + rng.normal(0, 0.2 * white, values.shape),
        "motion": values + 0.15 * np.roll(values, values.shape[1] // 2, axis=1),
        "clipping": np.minimum(values, np.quantile(clean[clean > 0], 0.95)),
    }
    flags = [
        measure_quality(StandardSubject.of(like(pair().healthy, each)).values[0], seen).flag
        for each in (values, damaged[fault])
    ]
    assert flags == ["good", f"poor: {fault}"]


def test_the_quality_is_saved_and_listed_in_a_batch(tmp_path):
    scan = pair().patient
    nib.save(nib.Nifti1Image(scan.data, scan.affine), tmp_path / "one.nii")
    run_cohort([{"id": "one", "image1": tmp_path / "one.nii"}], tmp_path / "out", workers=1)
    (row,) = csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines())
    quality = load_result(tmp_path / "out" / row["folder"]).quality[0]
    assert row["quality"] == quality.flag == "good"
    assert float(row["noise"]) == pytest.approx(quality.noise, rel=1e-3) and 0 < quality.noise < 0.1
