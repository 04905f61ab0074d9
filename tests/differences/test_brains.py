from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from differences.brains import LEFT_WHITE, RIGHT_WHITE, as_t2, ball, like, painted, pair

from benchmarks.common import dice
from napari_coseg import (
    CosegOptions,
    InputError,
    Session,
    brain_phantom_pair,
    cosegment,
    find_regions,
)
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads import preparation, scans
from napari_coseg.coseg.differences.heads.by_evidence import unshared_evidence
from napari_coseg.coseg.differences.heads.evidence import evidence_maps
from napari_coseg.coseg.differences.heads.normalised import normalise
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.logistic import Model
from napari_coseg.scan.views import view_scan

SPOTS = ball(LEFT_WHITE, 4.5), ball(RIGHT_WHITE, 4.5)


@pytest.fixture(scope="module")
def session():
    return Session(*pair()[:2])


@pytest.fixture(scope="module")
def faint():
    """A lesion at the limit of what is found."""
    lesion = ball(LEFT_WHITE, 7)
    return Session(painted(pair().healthy, (lesion, 1.15))), lesion


def test_one_scan_is_enough(session):
    patient, healthy, lesion = pair()
    alone = cosegment(patient)
    assert dice(alone.residual[0], lesion) > 0.9
    assert dice(alone.residual[0], session.run().residual[0]) > 0.97
    assert not cosegment(healthy).residual[0].any()


def test_the_sample_has_one_lesion_and_its_twin_none():
    patient, healthy, lesion = brain_phantom_pair()
    result = cosegment(patient)
    assert len(find_regions(result)) == 1 and dice(result.residual[0], lesion) > 0.9
    assert result.inconsistent[0][lesion].mean() < 0.2
    assert not cosegment(healthy).residual[0].any()


def test_without_an_atlas_a_second_image_is_needed():
    with pytest.raises(InputError, match="second image is needed"):
        cosegment(pair().patient, anatomy="other")


def test_small_lesions_are_found_on_both_sides():
    mirrored = ball(np.multiply(LEFT_WHITE, (-1, 1, 1)), 4.5)
    found = cosegment(painted(pair().healthy, *((s, 1.6) for s in (*SPOTS, mirrored)))).residual[0]
    assert all(found[spot].mean() > 0.7 for spot in (*SPOTS, mirrored))
    assert dice(found, SPOTS[0] | SPOTS[1] | mirrored) > 0.8


def test_a_mass_that_is_no_brighter_than_fluid_is_found_by_its_place():
    mass = ball((-34, -10, 14), 15)
    assert dice(cosegment(as_t2(pair().healthy, (mass, 2.0))).residual[0], mass) > 0.8
    assert not cosegment(as_t2(pair().healthy)).residual[0].any()


def test_in_t2_small_lesions_are_found_though_fluid_is_brighter():
    found = cosegment(as_t2(pair().healthy, *((s, 1.9) for s in SPOTS))).residual[0]
    assert dice(found, SPOTS[0] | SPOTS[1]) > 0.7


def test_what_the_other_hemisphere_has_too_is_less_likely_a_lesion():
    patch, odds = ball((-46, -10, 14), 16) & (pair().healthy.data > 0), []
    for bright in patch, patch | patch[::-1]:
        subject = StandardSubject.of(as_t2(pair().healthy, (bright, 2.4)))
        scan = normalise(subject, recognition_of(subject, Progress()), CosegOptions(), Progress())
        maps = evidence_maps(scan.brain, Progress())
        odds.append(np.median(maps[0, 1][subject.take(patch)[scan.box]]))
    assert odds[0] > max(odds[1] + 1, 0)


def test_look_for_in_a_brain():
    cavity = ball((34, -10, 14), 14)
    session = Session(painted(pair().healthy, (SPOTS[0], 1.8), (cavity, 0.25)))
    brighter, darker = (session.run(CosegOptions(look_for=way)) for way in ("brighter", "darker"))
    assert dice(brighter.residual[0], SPOTS[0]) > 0.7
    assert darker.residual[0][cavity].mean() > 0.8 and not darker.residual[0][SPOTS[0]].any()


MASS, SUSPECT = ball(LEFT_WHITE, 9), ball(LEFT_WHITE, 12)


@pytest.fixture
def with_evidence(monkeypatch):
    """Runs on a scan whose evidence is set by the test: `odds` in and around its lesion."""
    scan = painted(pair().healthy, (MASS, 1.8))
    session = Session(scan)

    def run(odds, refine=False, **options):
        def evidence(normalised, *given):
            suspect = scan.grid.standard().take(SUSPECT)[normalised.box]
            fixed = np.where(suspect, np.float32(odds), np.float32(-6))
            return replace(unshared_evidence(normalised, *given), odds=fixed)

        monkeypatch.setattr(scans, "unshared_evidence", evidence)
        return session.run(CosegOptions(refine=refine, **options))

    return run


def test_the_histogram_term_finds_what_the_data_term_does_not(with_evidence):
    assert dice(with_evidence(0.6).residual[0], SUSPECT) > 0.6
    for without in ({"method": "independent"}, {"histogram_weight": 0}):
        assert not with_evidence(0.6, **without).residual[0].any()


def test_the_rounding_decides_what_the_sweeps_leave_open(with_evidence):
    tight, plain = with_evidence(0.6), with_evidence(0.6, rounding="independent")
    assert tight.inconsistent[0][SUSPECT].all()
    assert tight.energy < plain.energy and tight.gap < plain.gap
    assert tight.residual[0].any() and not plain.residual[0].any()


def test_refine_off_shows_the_detection(with_evidence):
    assert np.array_equal(with_evidence(3).residual[0], SUSPECT)


def test_the_image_decides_the_outline_where_the_evidence_is_even(with_evidence, monkeypatch):
    fitted, halfway = Model.named, Model(("share_of_peak",), (np.float32([[-2, 4]]),))
    monkeypatch.setattr(Model, "named", lambda name: halfway if name == "pixel" else fitted(name))
    detected, outlined = with_evidence(0), with_evidence(0, refine=True)
    assert detected.energy == outlined.energy
    assert dice(outlined.residual[0], MASS) > max(dice(detected.residual[0], MASS), 0.85)


def test_grey_matter_is_no_lesion_in_a_scan_with_little_noise():
    assert not cosegment(brain_phantom_pair((150, 180, 140)).healthy).residual[0].any()


def test_outlines_are_finer_than_the_lattice():
    scan = brain_phantom_pair((150, 180, 140)).healthy
    place = np.linalg.solve(scan.affine, [*LEFT_WHITE, 1])[:3]
    lesion = sum((i - at) ** 2 for i, at in zip(np.indices(scan.shape, sparse=True), place)) < 30
    session = Session(replace(scan, data=scan.data * (1 + 0.7 * lesion)))
    coarse, fine = (
        dice(session.run(CosegOptions(refine=each)).residual[0], lesion) for each in (False, True)
    )
    assert fine > max(coarse, 0.9)


def test_the_sweeps_settle_all_but_the_lesions_margin(session):
    result, lesion = session.run(), pair().lesion
    unsure = result.inconsistent[0]
    assert 0 < unsure.sum() < 0.05 * result.masks[0].sum()
    assert not unsure[ball((33, 16, 14), 6)].any()
    assert unsure[result.residual[0] ^ lesion].mean() > 0.5


def test_the_score_is_positive_on_the_residual_and_shows_near_misses(session, faint):
    result = session.run()
    assert np.array_equal(result.score[0] > 0, result.residual[0])
    missed = faint[0].run(CosegOptions(sensitivity=0.25))
    best = np.unravel_index(missed.score[0].argmax(), missed.score[0].shape)
    assert faint[1][best] and f"around pixel ({', '.join(map(str, best))})" in missed.notes[0]


def test_sensitivity_only_adds(faint):
    sizes = [faint[0].run(CosegOptions(sensitivity=s)).residual[0].sum() for s in (0.25, 1, 4)]
    assert sizes[0] < sizes[1] <= sizes[2]


def test_what_a_control_has_at_the_same_place_is_normal(tmp_path, monkeypatch):
    patient = painted(pair().healthy, (SPOTS[0], 1.6), (SPOTS[1], 1.6))
    one, t2 = painted(pair(1).healthy, (ball(RIGHT_WHITE, 6), 1.7)), as_t2(pair().healthy)
    for name, scan in ("one", one), ("t2", t2):
        nib.save(nib.Nifti1Image(scan.data, scan.affine), tmp_path / f"{name}.nii")
    surveyed = []
    monkeypatch.setattr(
        preparation, "normalise", lambda s, *a: surveyed.append(s.name) or normalise(s, *a)
    )
    for _ in range(2):
        result = cosegment(patient, references=tmp_path)
        assert dice(result.residual[0], SPOTS[0]) > 0.7
        assert "t2 has another contrast" in result.notes[0]
    assert sorted(surveyed) == ["one", "scan", "scan", "t2"]


def test_a_reference_of_another_contrast_is_set_aside():
    patient, healthy, lesion = pair()
    result = cosegment(patient, as_t2(healthy))
    assert "another contrast" in result.notes[0] and "set aside" in result.notes[0]
    assert dice(result.residual[0], lesion) > 0.9 and not result.residual[1].any()


def test_the_same_scan_twice_is_noticed():
    patient, _, lesion = pair()
    result = cosegment(patient, patient)
    assert "is the same image as" in result.notes[0]
    assert dice(result.residual[0], lesion) > 0.9


def test_a_lesion_that_both_have_is_shared_and_named():
    patient = pair().patient
    result = cosegment(patient, like(patient, patient.data[::-1]))
    assert not any(residual.any() for residual in result.residual)
    assert "looks like a lesion but counts as shared" in result.notes[0]


def test_lesions_in_unlike_places_are_both_reported():
    patient, healthy, lesion = pair()
    other = ball((-28, -42, 10), 14)
    result = cosegment(patient, painted(healthy, (other, 1.85)))
    assert dice(result.residual[0], lesion) > 0.9 and dice(result.residual[1], other) > 0.8
    assert "Both scans have large lesions" in result.notes[0]


@pytest.mark.parametrize(
    "index",
    [np.s_[:, :, 34], np.s_[45, :, :], np.s_[36:58, 32:58, 24:46]],
    ids=["axial", "sagittal", "box"],
)
def test_a_slice_or_box_takes_its_place_from_the_volume(index):
    patient, _, lesion = pair()
    found = cosegment(view_scan(patient, index)).residual[0]
    assert dice(found, lesion[index]) > 0.85


def test_a_box_drawn_tightly_around_a_lesion_keeps_it():
    patient, _, lesion = pair()
    box = tuple(slice(each.min() + 2, each.max() - 1) for each in np.nonzero(lesion))
    result = cosegment(view_scan(patient, box))
    assert lesion[box].mean() > 0.65
    assert dice(result.residual[0], lesion[box]) > 0.85 and not result.notes


def test_most_of_the_tissue_is_never_a_finding(monkeypatch):
    monkeypatch.setattr(
        "napari_coseg.coseg.differences.heads.scans.trace_outlines", lambda s, *_: s.mask
    )
    result = cosegment(pair().patient)
    assert not result.residual[0].any() and "too much to report" in result.notes[0]
