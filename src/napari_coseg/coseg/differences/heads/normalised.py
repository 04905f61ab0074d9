"""One scan as `differences` sees it: cropped to its tissue, on a lattice, on the common scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.features import Brain
from napari_coseg.coseg.differences.heads.levels import (
    IntensityScale,
    derived_channels,
    fit_scale,
    on_lattice,
)
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.priors import AtlasPriors, SpatialPriors, spatial_priors
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.filters import smooth_within_edges
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.kind import Recognition
from napari_coseg.image.repair import fill_uncovered
from napari_coseg.image.sampling import Box, Lattice, cell_width, nearest_pixels

_SAMPLE_FROM = {2: 40_000, 3: 120_000}  # pixels in the mask; a smaller one is used whole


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
    priors: SpatialPriors
    scales: Sequence[IntensityScale]
    levels: np.ndarray
    brain: Brain | None = None
    cells: np.ndarray | None = None

    def taken(self, image: np.ndarray) -> np.ndarray:
        """An image on the lattice of `brain`, on this scan's."""
        return image if self.cells is None else image.take(self.cells)

    @property
    def fluids(self) -> tuple[float, ...]:
        """The level of fluid in each of the image's own channels, or zero without an atlas."""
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

    def rescaled(self, maps: Sequence[LinearMap]) -> NormalisedScan:
        """With each channel's levels put through its map."""
        levels = [each(level) * self.priors.mask for level, each in zip(self.levels, maps)]
        scales = [
            IntensityScale(s.offset - np.float32(offset / gain * s.unit), s.unit / gain)
            for s, (gain, offset) in zip(self.scales, maps)
        ]
        return replace(self, levels=np.stack(levels), scales=scales)


def normalise(
    subject: StandardSubject,
    seen: Recognition,
    options: CosegOptions,
    progress: Progress,
    volume: NormalisedScan | None = None,
) -> NormalisedScan:
    """Of `seen.mask`. A slice or box of a brain takes its scale and evidence from its `volume`."""
    box = shapes.bounding_box(seen.mask, margin=0 if seen.atlas else 1)
    mask = np.ascontiguousarray(seen.mask[box])
    small = np.count_nonzero(mask) < _SAMPLE_FROM[mask.ndim] and volume is None
    lattice = Lattice(mask.shape, seen.spacing, 0 if small else cell_width(seen.spacing, P.cell))
    share = lattice.shrink(mask)
    if share.max() <= 0.5:  # a mask thinner than the cells
        lattice = Lattice(mask.shape, seen.spacing, 0)
        share = lattice.shrink(mask)
    to_scan = lattice.matrix
    to_scan[: mask.ndim, 3] += [span.start for span in box]
    atlas = seen.atlas and seen.atlas.on(to_scan)
    priors = spatial_priors(lattice, share > 0.5001, None if volume else atlas)

    first, *further = subject.values[:, *box]
    own = [first, *(fill_uncovered(each, first, mask) for each in further)]
    channels = [*own, *(() if subject.features is None else subject.features[:, *box])]
    channels += derived_channels(own, mask, seen.spacing, options.gradient, options.texture)
    contrasts = [*seen.contrasts, *[None] * len(channels)]
    scales, coarse = [], []
    for channel, contrast in zip(channels, contrasts):
        progress.check()
        means, raw_width = on_lattice(channel, mask, share, lattice)
        coarse.append(means)
        if volume is None:
            scales.append(fit_scale(means, raw_width, priors, contrast))

    brain, cells = volume and volume.brain, None
    if brain and atlas:
        to_whole = np.linalg.solve(brain.priors.atlas.to_atlas, atlas.to_atlas)
        cells = nearest_pixels(to_whole, lattice.shape, brain.priors.mask.shape)
        scales = [replace(each, offset=each.offset.take(cells)) for each in brain.scales]
    levels = np.stack([(c - s.offset) / s.unit * priors.mask for c, s in zip(coarse, scales)])
    if isinstance(priors, AtlasPriors):
        brain = Brain.of(levels, scales, len(own), priors)
    return NormalisedScan(
        box, mask, seen.spacing, channels, len(own), priors, scales, levels, brain, cells
    )
