"""Where our own findings disagree with a mask that another tool made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.regions import Region, label_regions


@dataclass(frozen=True, eq=False)
class Suggestion:
    """To "add" or "remove" a `region`, whose `pixels` index its scan."""

    action: Literal["add", "remove"]
    region: Region
    pixels: tuple[np.ndarray, ...] = field(repr=False)

    def apply(self, result: CosegResult) -> CosegResult:
        """The result with this suggestion as a correction."""
        findings = list(result.findings)
        findings[self.region.image - 1] = edited = findings[self.region.image - 1].copy()
        edited[self.pixels] = self.action == "add"
        return with_edits(result, findings=findings)


def suggestions(result: CosegResult) -> list[Suggestion]:
    """The whole regions that we would add to a given outline, or remove from it.

    Parameters
    ----------
    result
        Of a run with `outlines`. Regions that the user has corrected are not suggested again.

    Returns
    -------
    list of Suggestion
        The largest first.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> patient, _, lesion = brain_phantom_pair((54, 64, 48))
    >>> result = cosegment(patient, outlines=(np.zeros_like(lesion), None))
    >>> bool(suggestions(result)[0].apply(result).residual[0].any())
    True
    """
    found = []
    for index, subject in enumerate(result.case.subjects):
        if subject.outline is None or result.score is None:
            continue
        ours, theirs = result.score[index] > 0, result.findings[index]
        decided = np.zeros_like(ours) if subject.seeds is None else subject.seeds != 0
        if subject.corrections:
            decided = decided | subject.corrections.added | subject.corrections.removed
        for adds, mask, other in (True, ours, theirs), (False, theirs, ours):
            labels, regions = label_regions(mask, subject.scan, index + 1)
            agreed, boxes = set(np.unique(labels[other | decided])), ndimage.find_objects(labels)
            for region in (each for each in regions if each.number not in agreed):
                box = boxes[region.number - 1]
                inside = np.nonzero(labels[box] == region.number)
                pixels = tuple(axis + side.start for axis, side in zip(inside, box))
                found.append(Suggestion("add" if adds else "remove", region, pixels))
    return sorted(found, key=lambda each: -each.region.size)
