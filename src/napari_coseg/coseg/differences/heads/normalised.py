"""One scan as `differences` sees it: cropped to its tissue, on a lattice, on the common scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.features import Brain, EvidenceKind
from napari_coseg.coseg.differences.heads.levels import (
    IntensityScale,
    derived_channels,
    fit_scale,
    on_lattice,
)
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.priors import Cells, spatial_priors
from napari_coseg.coseg.differences.heads.slice_features import bleed_odds
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.filters import smooth_within_edges
from napari_coseg.image.kind import Recognition
from napari_coseg.image.masks.ct import is_ct
from napari_coseg.image.repair import fill_uncovered
from napari_coseg.image.sampling import Box, Lattice, nearest_pixels

_SAMPLE_FROM = 120_000  # pixels in the mask; a smaller one is used whole


@dataclass(frozen=True, eq=False)
class NormalisedScan:
    """`mask` and `channels` cover `box` of the scan; `levels` are on `priors.lattice`.

    The first `intensities` channels are the image's own, and the rest are features. A slice or
    box has the `brain` of its whole volume, and `cells` are its own cells' flat indices in that.
    """

    box: Box
    mask: np.ndarray
    spacing: tuple[float, ...]
    channels: Sequence[np.ndarray]
    intensities: int
    priors: Cells
    scales: Sequence[IntensityScale]
    levels: np.ndarray
    brain: Brain
    cells: np.ndarray | None = None

    def taken(self, image: np.ndarray) -> np.ndarray:
        """An image on the lattice of `brain`, on this scan's."""
        return image if self.cells is None else image.take(self.cells)

    @property
    def fluids(self) -> tuple[float, ...]:
        """The level of fluid in each of the image's own channels."""
        return tuple(scale.fluid for scale in self.scales[: self.intensities])

    def fine_levels(self, box: Box) -> np.ndarray:
        """The levels at full resolution, in a part of the scan's own box."""
        widths = [P.noise_width / step for step in self.spacing]
        levels = np.empty((len(self.channels), *self.mask[box].shape), np.float32)
        for level, channel, scale in zip(levels, self.channels, self.scales):
            np.subtract(channel[box], self.priors.lattice.expand(scale.offset, box), out=level)
            level /= scale.unit
            level[...] = smooth_within_edges(level, self.mask[box], widths, P.edge)
        return levels


def normalise(
    subject: StandardSubject,
    seen: Recognition,
    options: CosegOptions,
    progress: Progress,
    volume: Brain | None = None,
) -> NormalisedScan:
    """Of `seen.mask`. A slice or box of a brain takes its scale and evidence from its `volume`."""
    box = shapes.bounding_box(seen.mask)
    mask = np.ascontiguousarray(seen.mask[box])
    small = np.count_nonzero(mask) < _SAMPLE_FROM and volume is None
    lattice = Lattice(mask.shape, seen.spacing, 0 if small else P.cell)
    share = lattice.shrink(mask)
    if share.max() <= 0.5:  # a mask thinner than the cells
        lattice = Lattice(mask.shape, seen.spacing, 0)
        share = lattice.shrink(mask)
    to_scan = lattice.matrix
    to_scan[: mask.ndim, 3] += [span.start for span in box]
    assert seen.atlas is not None
    atlas, inside = seen.atlas.on(to_scan), share > 0.5001

    first, *further = subject.values[:, *box]
    own = [first, *(fill_uncovered(each, first, mask) for each in further)]
    channels = [*own, *(() if subject.features is None else subject.features[:, *box])]
    channels += derived_channels(own, mask, seen.spacing, options.gradient, options.texture)
    coarse = [on_lattice(channel, mask, share, lattice) for channel in channels]
    progress.check()

    def levels_by(scales: Sequence[IntensityScale]) -> np.ndarray:
        return np.stack([(c - s.offset) / s.unit * inside for c, s in zip(coarse, scales)])

    given = box, mask, seen.spacing, channels, len(own)
    if volume:
        to_whole = np.linalg.solve(volume.priors.atlas.to_atlas, atlas.to_atlas)
        cells = nearest_pixels(to_whole, lattice.shape, volume.priors.mask.shape)
        scales = [replace(each, offset=each.offset.take(cells)) for each in volume.scales]
        return NormalisedScan(
            *given, Cells(lattice, inside), scales, levels_by(scales), volume, cells
        )
    priors = spatial_priors(lattice, inside, atlas)
    contrasts = [*seen.contrasts, *[None] * len(coarse)]
    scales = [fit_scale(each, priors, contrast) for each, contrast in zip(coarse, contrasts)]
    brain = Brain.of(levels_by(scales), scales, len(own), priors)
    if seen.contrasts[0] == "ct" and is_ct(subject.values[0]):
        brain.evidence[EvidenceKind(0, 1)] = odds = bleed_odds(
            first, mask, lattice, atlas, progress
        )
        brain.evidence[EvidenceKind(0, -1)] = np.full_like(odds, odds.min())  # no real examples
    return NormalisedScan(*given, priors, scales, brain.levels, brain)
