"""Where each visit has lesions, judged from all the visits together.

Outlines drawn on one scan at a time flicker: a faint lesion is found at one visit and missed at
the next. So tissue changes its state only where comparing two visits found a change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.follow.visit import Visit, connected, points_of

_KINDS = ("found", "gained", "lost")
# The share of a lesion that must have come or gone for all of it to have. Found outlines are rough.
_MOST_OF_GIVEN, _MOST_OF_FOUND = 3 / 4, 1 / 3


@dataclass(eq=False)
class Observation:
    """What is known of one visit, on its `visit.grid`.

    Attributes
    ----------
    seen
        The pixels that were analysed.
    regions
        Lists of points: those "found" in this scan alone, "gained" since the visit before, and
        "lost" by the visit after.
    given
        The user's lesion mask, which is final.
    searched
        Whether "found" was looked for, so that its absence says something.
    """

    visit: Visit
    seen: np.ndarray
    regions: dict[str, list[np.ndarray]] = field(default_factory=dict)
    given: np.ndarray | None = None
    searched: bool = False

    def note(self, kind: str, mask: np.ndarray) -> None:
        """Keep the regions of a mask on the scan's own grid."""
        self.regions[kind] = list(points_of(connected(self.visit.grid.take(mask))).values())
        self.searched |= kind == "found"


def lesions_at(now: int, observations: Sequence[Observation], progress: Progress) -> np.ndarray:
    """The lesion mask of visit `now`."""
    this = observations[now]
    if this.given is not None:
        return this.given
    points, (found, gained, lost) = _gathered(this.visit, observations, progress)
    mask = np.zeros(this.seen.shape, bool)
    mask[tuple(points.T)] = True
    clusters = connected(mask)[tuple(points.T)]

    # A spell is a row of visits between which the pixel did not change.
    spell = np.cumsum(gained | np.roll(lost, 1, axis=0), axis=0)
    alike = spell == spell[now]
    looked = np.array(
        [each.searched & each.visit.look_up(each.seen, points, this.visit) for each in observations]
    )
    votes = alike * np.where(found, 1, -1 * looked)
    by_user = votes[[each.given is not None for each in observations]].sum(axis=0)
    by_scans = (votes.sum(axis=0) >= 0) & (votes > 0).any(axis=0)
    by_change = (alike & (gained | lost)).any(axis=0)
    absent = (alike & (np.roll(lost, 1, axis=0) | np.roll(gained, -1, axis=0))).any(axis=0)

    def share_of_cluster(marks: np.ndarray) -> np.ndarray:
        return np.bincount(clusters, marks)[clusters] / np.bincount(clusters)[clusters]

    # An outline is often wider than the change inside it, but that rim is no lesion of its own.
    is_rim = share_of_cluster(absent) > np.where(by_user > 0, _MOST_OF_GIVEN, _MOST_OF_FOUND)
    is_rim &= share_of_cluster(found[now] | by_change) == 0
    outlined = np.where(by_user != 0, by_user > 0, by_scans) & ~is_rim
    mask[tuple(points.T)] = outlined | (by_change & (by_user == 0))
    mask &= this.seen
    # Outlines from several visits leave slivers, which would pass for the start of a lesion.
    regions = connected(mask)[mask]
    mask[mask] = (np.bincount(regions) * this.visit.grid.voxel_size >= this.visit.least_size)[
        regions
    ]
    return mask


def _gathered(
    visit: Visit, observations: Sequence[Observation], progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The points of `visit` that any region falls on, and `(kinds, visits, points)` flags."""
    shape, carried = visit.grid.shape, []
    for number, observation in enumerate(observations):
        for kind, regions in observation.regions.items():
            for region in regions:
                progress.check()
                pixels = np.ravel_multi_index(
                    tuple(observation.visit.carry(region, visit).T), shape
                )
                carried.append((_KINDS.index(kind), number, pixels))
    used = np.unique(np.concatenate([np.empty(0, np.intp), *(each[2] for each in carried)]))
    flags = np.zeros((len(_KINDS), len(observations), len(used)), bool)
    for row, number, pixels in carried:
        flags[row, number, np.searchsorted(used, pixels)] = True
    return np.transpose(np.unravel_index(used, shape)), flags
