"""Where each visit has lesions.

Outlines drawn on one scan at a time flicker: a faint lesion is found at one visit and missed at
the next. So a lesion comes or goes only where subtracting the two visits shows a change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.follow.rows import Source
from napari_coseg.follow.visit import Visit, connected, points_of
from napari_coseg.image.atlas.location import Zones
from napari_coseg.image.filters import joined_to

# The share of a lesion that must have come or gone for all of it to have. Found outlines are rough.
_MOST_OF_GIVEN, _MOST_OF_FOUND = 3 / 4, 1 / 3


@dataclass(eq=False)
class Observation:
    """What is known of one visit, as masks on its `visit.grid`.

    Attributes
    ----------
    seen, gained, lost
        The pixels that were analysed, are new since the visit before, and vanish by the next.
    outline, is_given
        Its lesions by this scan alone, if they could be told, and whether they are the user's.
    nearly
        The pixels that this scan alone nearly takes for lesions.
    numbered
        Each lesion's points as first numbered, before any edit.
    """

    visit: Visit
    seen: np.ndarray
    gained: np.ndarray
    lost: np.ndarray
    outline: np.ndarray | None = None
    is_given: bool = False
    nearly: np.ndarray | None = None
    numbered: dict[int, np.ndarray] = field(default_factory=dict)

    def source(self, lesion: int, points: np.ndarray | None) -> Source | None:
        if points is None:
            return None
        if not np.array_equal(points, self.numbered.get(lesion, ())):
            return "edited"
        if self.is_given:
            return "given"
        return "found" if self.own_lesions[*points.T].mean() > 0.5 else "carried over"

    def location(self, points: np.ndarray) -> str:
        return "" if self._zones is None else self._zones.location(points)

    @cached_property
    def _zones(self) -> Zones | None:
        grid, to_atlas = self.visit.grid, self.visit.to_atlas
        if to_atlas is None or not self.seen.any():
            return None
        values = grid.take(self.visit.scan.channels[0])
        return Zones(values, self.seen, self.own_lesions, to_atlas @ grid.to_source)

    @cached_property
    def own_lesions(self) -> np.ndarray:
        changed = self.gained | self.lost
        if self.outline is None:  # resampling leaves slivers at sharp edges
            return joined_to(changed, changed, 2**changed.ndim)
        if self.is_given or self.nearly is None:
            return self.outline
        # A change that the outline misses is a lesion only if the scan itself nearly shows one.
        return self.outline | (joined_to(changed, self.nearly) & ~joined_to(changed, self.outline))


def lesion_masks(observations: Sequence[Observation], progress: Progress) -> list[np.ndarray]:
    """Each visit's own lesions, and those of its neighbours that it misses without any change."""
    masks = [each.own_lesions.copy() for each in observations]
    forwards = [(now, now + 1) for now in range(len(masks) - 1)]
    for now, then in [*forwards, *(pair[::-1] for pair in reversed(forwards))]:
        source, target = observations[now], observations[then]
        changed = source.lost if then > now else source.gained
        most = _MOST_OF_GIVEN if source.is_given else _MOST_OF_FOUND
        for points in () if target.is_given else points_of(connected(masks[now])).values():
            progress.check()
            unchanged = points[~changed[*points.T]]
            if len(unchanged) > (1 - most) * len(points):
                landed = tuple(source.visit.carry(unchanged, target.visit).T)
                if target.outline is None or not masks[then][landed].any():
                    masks[then][landed] |= target.seen[landed]
    return masks
