"""Spreading a user's strokes along the image, whatever was found there.

Each stroke is one seeded graph cut (Boykov and Jolly 2001) in a box around it. The log odds that a
pixel takes the stroke's label are

    similarity * exp(-distance / decay) * (gain + local density of that label) - (1 - similarity)

where the similarity is a Gaussian of the difference from the stroke's own values. Smoothness is
contrast-sensitive. Lengths are millimetres, and values count widths of the main histogram peak.
A pixel resists by as much as the automatic score was surer of it than of the stroke's pixels, so a
stroke on a lesion's false margin leaves the lesion.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image.edges import even_edges
from napari_coseg.image.filters import blur, joined_to
from napari_coseg.image.intensity import main_peak
from napari_coseg.image.sampling import Box, Lattice, cell_width, sample
from napari_coseg.image.shapes import numbered_regions

_REMOVE, _ADD = 1, 2  # the values of seeds, as in a Labels layer of strokes
_CELL = 2.0  # of the coarse grid, for volumes
_TOGETHER = 4.0  # painted pixels this close are one stroke
_DECAY = 19.0
_REACH = 36.0
_GAIN = 2.4
_DENSITY_GAIN, _DENSITY_WIDTH = 4.0, 6.0
_WIDTH = 0.6  # the least standard deviation of a stroke's values
_BEYOND = 0.3  # see `_Appearance.similarity`
_RESISTANCE = 3, 0.5  # to a stroke that removes, and to one that adds
_SMOOTHNESS, _EDGE_FLOOR = 1.5, 0.15


@dataclass(eq=False)
class Spreader:
    """Strokes on one image, whose `channels` and `mask` share a grid with `spacing` in mm.

    `score` is the automatic result's log odds, if any. It remembers each stroke's region, so that
    a further stroke costs only its own cut.
    """

    channels: Sequence[np.ndarray]
    mask: np.ndarray
    spacing: tuple[float, ...]
    score: np.ndarray | None = None
    _regions: dict[Hashable, np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._units = [main_peak(sample(each, self.mask)).width for each in self.channels]

    def corrected(
        self, found: np.ndarray, seeds: np.ndarray, smoothness: float, progress: Progress
    ) -> np.ndarray:
        """`found` with the regions of the strokes where `seeds` is 2, less those where it is 1."""
        painted = np.array(np.unravel_index(np.flatnonzero(seeds), seeds.shape))
        painted = painted[:, self.mask[tuple(painted)]]
        kept: dict[Hashable, np.ndarray] = {}
        for seed, label in ((_ADD, True), (_REMOVE, False)):
            before, found = found, found.copy()
            own = painted[:, seeds[tuple(painted)] == seed]
            for box, stroke in self._strokes(own[:, before[tuple(own)] != label]):
                done = np.ascontiguousarray(before[box] == label)
                against = (seeds[box] != 0) & (seeds[box] != seed)
                parts = stroke, done, against
                key = str(box), label, smoothness, *(zlib.crc32(each.data) for each in parts)
                if key not in self._regions:
                    self._regions[key] = self._region(box, *parts, label, smoothness, progress)
                kept[key] = self._regions[key]
                found[box][kept[key]] = label
        self._regions = kept
        found[tuple(painted)] = seeds[tuple(painted)] == _ADD
        return found

    def _strokes(self, points: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
        """Each group of `points` as a mask, in a box that holds all that it can reach."""
        if not points.size:
            return
        sides = np.array([[max(round(_TOGETHER / step), 1)] for step in self.spacing])
        blocks = np.zeros(np.array(self.mask.shape) // sides[:, 0] + 1, bool)
        blocks[tuple(points // sides)] = True
        groups, count = numbered_regions(blocks)
        numbers = groups[tuple(points // sides)]
        margins = np.ceil(_REACH / np.array(self.spacing)).astype(int)
        for number in range(1, count + 1):
            own = points[:, numbers == number]
            starts = np.maximum(own.min(axis=1) - margins, 0)
            box = tuple(map(slice, starts.tolist(), (own.max(axis=1) + margins + 1).tolist()))
            stroke = np.zeros(self.mask[box].shape, bool)
            stroke[tuple(own - starts[:, np.newaxis])] = True
            yield box, stroke

    def _region(
        self,
        box: Box,
        stroke: np.ndarray,
        done: np.ndarray,
        against: np.ndarray,
        adds: bool,
        smoothness: float,
        progress: Progress,
    ) -> np.ndarray:
        """The pixels that take the stroke's label. `done` have it, and `against` never may."""
        mask = np.ascontiguousarray(self.mask[box])
        cell = cell_width(self.spacing, _CELL) if mask.ndim == 3 else 0
        lattice = Lattice(mask.shape, self.spacing, cell)
        share = np.maximum(lattice.shrink(mask), 1e-6)
        fine = [c[box] * (mask / np.float32(u)) for c, u in zip(self.channels, self._units)]
        levels = np.stack([lattice.shrink(each) / share for each in fine])
        marked, taken = lattice.shrink(stroke), lattice.shrink(done & mask) / share
        sources = marked >= 0.25 * marked.max()
        inside = (share > 0.3) | sources
        free = inside & (taken < 0.5) | sources

        appearance = _Appearance.of(levels, sources, free)
        alike = appearance.similarity(levels)
        away = ndimage.distance_transform_edt(~sources, lattice.spacing).astype(np.float32)
        nearness = np.exp(-away / _DECAY)
        if against.any():
            rival = ndimage.distance_transform_edt(lattice.shrink(against) == 0, lattice.spacing)
            lead = (rival - away) / (rival + away + 1e-6)
            nearness *= np.clip(0.1 + 2 * lead, 0, 1).astype(np.float32)
        density = lattice.blur(taken * inside, _DENSITY_WIDTH) / (
            lattice.blur(inside, _DENSITY_WIDTH) + 1e-6
        )
        # Looking like a stroke on ordinary tissue says little, since so much does.
        rarity = max(1 - 2 * adds * alike[free].mean(), 0)
        gain = nearness * (_GAIN * rarity + _DENSITY_GAIN * density)
        odds = gain * alike - (1 - alike * (nearness > 0))
        if self.score is not None:
            score = lattice.shrink(self.score[box] * mask) / share * (-1 if adds else 1)
            odds -= _RESISTANCE[adds] * np.maximum(score - score[sources].mean(), 0)
        odds[~free] = np.inf
        odds[free & (away > _REACH - _CELL)] = -np.inf
        odds[sources] = np.inf
        weight = _SMOOTHNESS * smoothness
        contrast = math.sqrt(len(levels))
        edges = even_edges(levels, lattice.spacing, weight, contrast, _EDGE_FLOOR)
        cut = min_cut(GridGraph(inside.shape, edges, inside), -odds, progress=progress)
        won = joined_to(cut & free, sources)
        if lattice.shape == mask.shape:
            return won & mask
        # Between the cells, pixels go by their own values.
        held, tissue = (lattice.blur(x, 1.3) for x in (won | inside & ~free, inside))
        held = lattice.expand(held / (tissue + 1e-6))
        smooth = np.stack([blur(each, [0.8 / s for s in self.spacing]) for each in fine])
        vote = held + 0.5 * (appearance.similarity(smooth) - 0.5)
        return mask & (vote > 0.5) & (lattice.expand(won) > 0)


@dataclass(frozen=True, eq=False)
class _Appearance:
    """A Gaussian of a stroke's values. `beyond` is the sign of their difference from the rest."""

    centre: np.ndarray
    width: np.ndarray
    beyond: np.ndarray

    @classmethod
    def of(cls, levels: np.ndarray, sources: np.ndarray, rest: np.ndarray) -> _Appearance:
        own = levels[:, sources]
        centre = own.mean(axis=1)
        gap = centre - np.median(levels[:, rest], axis=1)
        width = np.hypot(np.hypot(_WIDTH, own.std(axis=1)), 0.25 * gap)
        return cls(centre, width, np.sign(gap) * (abs(gap) > _WIDTH))

    def similarity(self, levels: np.ndarray) -> np.ndarray:
        """From 0 to 1. Going further from the rest than the stroke does costs little."""
        squares = np.zeros(levels.shape[1:], np.float32)
        for level, centre, width, beyond in zip(levels, self.centre, self.width, self.beyond):
            off = (level - centre) / width
            squares += np.where(off * beyond > 0, _BEYOND * off, off) ** 2
        return np.exp(-np.minimum(squares / (2 * len(levels)), 20))
