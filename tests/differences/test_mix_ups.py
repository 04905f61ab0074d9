"""Scans and pairs that could give a confident wrong answer."""

import nibabel as nib
import numpy as np
import pytest
from differences.brains import LEFT_WHITE, as_t2, ball, like, pair
from scipy import ndimage

from benchmarks.common import dice
from napari_coseg import InputError, Scan, cosegment


def scan_of(values, spacing):
    return Scan(values, spacing, None, np.diag([*spacing, 1]), "mm")


def rodent(seed, lesion=False, head=False):
    """A brain 15 mm wide with bright ventricles, and where its lesion is."""
    rng, spacing = np.random.default_rng(seed), (0.3, 0.3, 0.8)
    x, y, z = np.ix_(*((np.arange(n) - n / 2) * step for n, step in zip((84, 84, 25), spacing)))
    radius = np.sqrt((x / 7.5) ** 2 + ((y - 4) / 5) ** 2 + (z / 11) ** 2)
    brain = radius < 1
    stroke = brain & ((x - 5) ** 2 + (y - 5) ** 2 + z**2 < 9)
    values = 100.0 * brain + 55 * lesion * stroke
    values[(abs(x) - 2.5) ** 2 + (y - 4.5) ** 2 / 3 + z**2 / 9 < 0.5] = 200
    values[(radius > 1.1) & (np.hypot(x, y) < 11)] = 55 * head
    values[(radius > 1.1) & (abs(np.hypot(x, y) - 11) < 0.5)] = 130 * head
    values = abs(ndimage.gaussian_filter(values, (0.5, 0.5, 0)) + rng.normal(0, 5, values.shape))
    return scan_of(values if head else values * brain, spacing), stroke


def test_lengths_shrink_with_a_small_animal():
    (patient, stroke), (healthy, _) = rodent(0, lesion=True), rodent(1)
    assert dice(cosegment(patient, healthy).residual[0], stroke) > 0.9
    assert not cosegment(rodent(2)[0], healthy).residual[0].any()


@pytest.mark.parametrize("as_control", [False, True])
def test_the_rest_of_a_head_is_no_finding_against_a_bare_organ(as_control):
    head, organ = rodent(0, head=True)[0], rodent(1)[0]
    result = cosegment(head, references=[organ]) if as_control else cosegment(head, organ)
    assert not result.residual[0].any()
    assert "times as much tissue" in result.notes[0]


def test_what_is_no_brain_is_not_silently_compared_with_one():
    healthy, organ = pair().healthy, rodent(0)[0]
    noise = like(healthy, np.random.default_rng(0).normal(100, 10, healthy.shape))
    with pytest.raises(InputError, match=r"none was found in scan.*give a mask"):
        cosegment(noise, healthy)
    for normal in {"references": [healthy]}, {"image2": healthy}:
        with pytest.raises(InputError, match="is a human brain, but none was found"):
            cosegment(organ, **normal)


def test_beside_a_brain_a_weak_fit_will_do(monkeypatch):
    patient, healthy, lesion = pair()
    cosegment(healthy)  # its sure fit is remembered
    monkeypatch.setattr("napari_coseg.image.kind._SURE", np.inf)
    result = cosegment(like(patient, patient.data * 1.01), healthy)
    assert "uncertain atlas fit" in result.taken_for[0]
    assert dice(result.residual[0], lesion) > 0.9


def test_volumes_by_a_wrong_header_come_with_a_note(tmp_path):
    patient, _, lesion = pair()
    nib.save(
        nib.Nifti1Image(patient.data, np.diag([10, 10, 10, 1]) @ patient.affine), tmp_path / "a.nii"
    )
    result = cosegment(tmp_path / "a.nii")
    assert dice(result.residual[0], lesion) > 0.9 and "10 times as wide" in result.notes[0]
    assert not cosegment(patient).notes


def test_a_result_in_t1_alone_or_an_unknown_contrast_is_called_unsure(monkeypatch):
    assert "In T1 alone" in cosegment(pair().healthy, contrast="t1").notes[0]
    monkeypatch.setattr("napari_coseg.image.kind._contrast", lambda *_: None)
    healthy = like(pair().healthy, pair().healthy.data * 1.02)
    assert "could not be told" in cosegment(healthy).notes[0]


def test_a_dark_vessel_on_the_brain_is_no_lesion_in_t2_but_a_bleed_in_it_is():
    healthy, bleed = pair().healthy, ball(LEFT_WHITE, 6)
    back = ball((0, -88, 0), 12) & ndimage.binary_dilation(healthy.data > 0, iterations=3)
    values = as_t2(healthy).data.copy()
    values[back | bleed] = 10
    assert dice(cosegment(like(healthy, values)).residual[0], bleed) > 0.7
