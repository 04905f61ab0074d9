"""A tumour's parts and their measures."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.shapes import bounding_box, filled_in_planes, main_parts
from napari_coseg.image.tumour import DEAD_CORE, ENHANCING, OEDEMA, Tumour, rano_diameters, t1_pair
from napari_coseg.scan.formats.segment import Segment
from napari_coseg.scan.scan import Scan

PARTS = (
    Segment("Dead core", (0, 114, 178), ("6574001", "Necrosis")),
    Segment("Oedema", (0, 158, 115), ("79654002", "Edema")),
    Segment("Enhancing tumour", (230, 159, 0), ("108369006", "Neoplasm")),
)
_EVERY = 3  # voxel along each axis is enough to tell the contrasts


def tumour_parts(result: CosegResult) -> np.ndarray:
    """Split the first scan's findings, with what they enclose, into a tumour's parts.

    Parameters
    ----------
    result
        For a volume of a brain whose channels include T1 before and after contrast, in any order.

    Returns
    -------
    numpy.ndarray
        1 dead core, 2 oedema, 3 enhancing, else 0. A tumour that does not enhance is all 2.

    Examples
    --------
    >>> result = cosegment(["flair.nii.gz", "t1.nii.gz", "t1ce.nii.gz"])  # doctest: +SKIP
    >>> enhancing = tumour_parts(result) == 3  # doctest: +SKIP
    """
    subject, tumour = tumour_of(result)
    parts = np.zeros(subject.shape, np.uint8)
    if tumour:
        parts[tumour.box] = tumour.parts()
    parts, changes = subject.put_back(parts), result.corrections[0]
    return parts * ~changes.removed if changes else parts


def tumour_of(result: CosegResult) -> tuple[StandardSubject, Tumour | None]:
    scan, to_atlas, pair = result.scans[0], result.to_atlas[0], None
    if to_atlas is not None and scan.ndim == 3:
        subject = StandardSubject.of(scan)
        found, brain = subject.take(result.findings[0]), subject.take(result.masks[0])
        box, few = bounding_box(found, margin=1), (slice(None, None, _EVERY),) * 3
        tumour = np.zeros_like(found)
        tumour[box] = filled_in_planes(found[box])
        normal = brain & ~tumour
        fit = AtlasFit(to_atlas @ subject.grid.to_source @ np.diag([_EVERY] * 3 + [1]))
        pair = t1_pair(subject.values[:, *few], normal[few], fit)
    if pair is None:
        raise InputError(
            f"A tumour's parts need a volume of a brain with T1 before and after contrast among "
            f"its channels, but {scan.name} is: {result.taken_for[0] or 'none'}. Add them."
        )
    given = subject.values[list(pair)], tumour, normal, subject.spacing
    return subject, Tumour(*given) if found.any() else None


def tumour_measures(parts: np.ndarray, scan: Scan) -> dict[str, float]:
    """Each part's volume, and RANO's diameters of the largest enhancing lesion with its core."""
    names = {"enhancing": ENHANCING, "dead_core": DEAD_CORE, "oedema": OEDEMA}
    row = {f"{x}_ml": float(scan.pixel_sizes(parts == n).sum()) / 1000 for x, n in names.items()}
    parts = parts[bounding_box(parts > 0)]
    lesion = main_parts(filled_in_planes(parts == ENHANCING))
    longest, across = rano_diameters(lesion, scan.grid.to_world[:3, :3])
    return row | {"longest_mm": longest, "perpendicular_mm": across}
