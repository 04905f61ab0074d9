"""Which pixels `differences` compares, which need not be the ones that the user's masks report on.

Histograms only compare like with like. A generous mask would add the padding around a scan, and a
small one on a single scan would set a detail against a whole organ.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.kind import Recognition
from napari_coseg.image.masks.tissue import without_padding
from napari_coseg.scan.views import volume_around

_BRAIN_MASK = 0.85  # the least overlap with the automatic mask at which a user's is one too
_DETAIL = 0.25  # of the brain
_HUMAN_VIEW = 140.0  # millimetres; a scan of a human organ is at least this wide


def with_compared_mask(
    subject: StandardSubject, seen: Recognition, others: Sequence[Recognition] = ()
) -> Recognition:
    """`seen` with the mask to compare, and in the lengths that the terms are meant for.

    `others` are the other subjects that have no mask of the user's.
    """
    if subject.mask is None:
        return seen
    given = _less_padding(subject.mask, subject.values)
    common = np.count_nonzero(given & seen.tissue)
    size, tissue = np.count_nonzero(given), np.count_nonzero(seen.tissue)
    if common and seen.atlas and 2 * common < _BRAIN_MASK * (size + tissue):
        return replace(seen, mask=seen.tissue | given if size < _DETAIL * tissue else seen.tissue)
    if common and others and not seen.atlas:
        wanted = _log_volume(others[0].mask, others[0])
        given = min(given, seen.tissue, key=lambda mask: abs(_log_volume(mask, seen) - wanted))
    return replace(seen, mask=given)


def _log_volume(mask: np.ndarray, seen: Recognition) -> float:
    return math.log(int(np.count_nonzero(mask)) * math.prod(seen.spacing))


def _less_padding(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    content = without_padding(values)
    if content is None or not (mask & ~content).any() or not (mask & content).any():
        return mask
    return mask & shapes.filled(content)


def nominal_spacing(subject: StandardSubject, pair: Sequence[StandardSubject]) -> tuple[float, ...]:
    """Without an atlas: in millimetres for a human scan, else in units of about a pixel.

    A field of view that is too small for a human's, as a rodent's is, counts as enlarged to one.
    """
    alike = [each for each in pair if each.unit == subject.unit] or [subject]
    pixel = float(np.exp(np.mean(np.log([each.spacing for each in alike]))))
    wanted = 1.0 if subject.unit == "px" else pixel
    if subject.unit == "mm":
        scans = [volume_around(each.scan) or each.scan for each in alike]
        wanted = min(max(np.multiply(s.shape, s.spacing).max() for s in scans) / _HUMAN_VIEW, 1.0)
    unit = float(np.clip(wanted, pixel / 3, 2.5 * pixel))
    return tuple(step / unit for step in subject.spacing)
