"""What the models of a lone slice read at each cell, and the log odds of a lesion that they give.

The first model reads intensity, morphology, the mirror image and the atlas. The second reads the
first's probabilities around the cell too (auto-context: Tu and Bai 2010), which completes a mass.
Lengths are millimetres. Levels are z-scores against the brain's main histogram peak.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads.evidence import SURE
from napari_coseg.image import shapes
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.filters import reconstruction
from napari_coseg.image.head_slice import SELLA, HeadSlice
from napari_coseg.image.intensity import compressed, fit_shading, main_peak
from napari_coseg.image.logistic import Model
from napari_coseg.image.masks.ct import wide_window
from napari_coseg.image.resampling import as_4x4, box_matrix
from napari_coseg.image.sampling import Box, Lattice, sample_points
from napari_coseg.image.symmetry import symmetry_axis

_INSIDE = 0.7  # the share of a cell that is in the mask
_LEAST_AREA = 1500.0  # square millimetres of brain in a slice that can be judged
_CELL, _MARGIN = 1.2, 8.0
Features = dict[str, np.ndarray | float]


@dataclass(frozen=True, eq=False)
class SliceChannel:
    """One contrast of a slice, on `lattice`. `zones` are as in `HeadOutline`, and 0 is air."""

    lattice: Lattice
    image: np.ndarray
    mask: np.ndarray
    zones: np.ndarray
    atlas: AtlasFit
    contrasts: dict[str, float]

    @classmethod
    def all_of(
        cls, head: HeadSlice, values: np.ndarray, mask: np.ndarray
    ) -> tuple[Box, list[SliceChannel]]:
        """A box around `mask`, and each channel of `values` on a lattice over it."""
        box = shapes.bounding_box(mask, math.ceil(_MARGIN / min(head.spacing)))
        lattice = Lattice(mask[box].shape, head.spacing, _CELL)
        atlas = head.atlas.on(as_4x4(box_matrix(box)) @ lattice.matrix)
        cells, zones = (lattice.shrink(a[box]) for a in (mask, head.on_image(head.outline.zones)))
        images = (lattice.shrink(each[box]) for each in values)
        return box, [
            cls(lattice, i, cells > _INSIDE, zones, atlas, c) for i, c in zip(images, head.chances)
        ]

    @functools.cached_property
    def odds(self) -> np.ndarray:
        """Logarithms, with those of the nearest cell outside the mask."""
        features = self.features()
        features |= self.context(Model.named("slice").log_odds(features))
        odds = Model.named("slice_context").log_odds(features).clip(-SURE, SURE)
        nearest = ndimage.distance_transform_edt(
            ~self.mask, return_distances=False, return_indices=True
        )
        return odds[*nearest]

    @functools.cached_property
    def _brain(self) -> np.ndarray:
        sure = self.mask & (self.zones > 2.5)
        return sure if sure.sum() > self.mask.sum() / 5 else self.mask

    @functools.cached_property
    def _normalised(self) -> tuple[np.ndarray, float]:
        """The image as a share of normal brain less one, and that brain's standard deviation."""
        air = min(np.percentile(self.image, 1), np.percentile(self.image[self._brain], 1))
        image, points = self.image - air, sample_points(self._brain, 4000)
        image = image / (np.median(image[points]) + 1e-6)
        if "ct" not in self.contrasts:
            image = (
                image
                - fit_shading(image[points], np.array(points), image.shape, degree=1).on_grid()
            )
        smooth = self.lattice.blur(image, 1)[points]
        centre, width = main_peak(smooth)
        centre = max(centre, 0.5)
        return np.clip(image / centre - 1, -1, 3), max(width / centre, 0.03)

    @functools.cached_property
    def level(self) -> np.ndarray:
        ratio, width = self._normalised
        return compressed(self._mean(ratio, 0.7) / width)

    def _mean(self, image: np.ndarray, width: float) -> np.ndarray:
        weight = self.lattice.blur(self.mask, width) + 1e-4
        return self.lattice.blur(image * self.mask, width) / weight * self.mask

    def _disc(self, radius: float) -> np.ndarray:
        lines = (
            np.arange(-(radius // step), radius // step + 1) * step for step in self.lattice.spacing
        )
        return np.hypot(*np.ix_(*lines)) <= radius

    def features(self) -> Features:
        (ratio, width), level, steps = self._normalised, self.level, self.lattice.spacing
        places, brain = self.atlas.places(level.shape), self._brain
        means = {each: self._mean(level, each) for each in (2, 5, 12)}
        opened = {
            each: ndimage.grey_opening(level, footprint=self._disc(each)) for each in (2.5, 5)
        }
        thick = self._mean(opened[2.5], 3)

        like = self.lattice.blur(np.minimum(ratio, 0) + self.mask, 2)
        across = math.atan2(*(self.atlas.to_atlas[0, :2] / steps)[::-1])
        axis = symmetry_axis(like, shapes.grown(self.mask, steps, 4), steps, across)
        points = np.indices(level.shape).reshape(2, -1) * np.array(steps)[:, np.newaxis]
        opposite = axis.mirrored(points)
        sagittal = abs(self.atlas.to_atlas[0, 2]) / np.linalg.norm(self.atlas.to_atlas[:3, 2])
        midline = np.linalg.norm(opposite - points, axis=0).reshape(level.shape) / 2

        def mirrored(image: np.ndarray) -> np.ndarray:
            other = ndimage.map_coordinates(image, (opposite.T / steps).T, order=0)
            return other.reshape(level.shape) * (1 - sagittal)

        def around(image: np.ndarray) -> np.ndarray:
            return ndimage.grey_dilation(image, footprint=self._disc(4))

        outside = self.lattice.blur(np.clip(ratio, -1, 1), 1)
        off_brain = shapes.depth(~brain, steps, 20).clip(0, 20)
        return {
            **{name: self.contrasts.get(name, 0) for name in ("t1", "t2", "ct")},
            "sagittal": sagittal,
            "peak width": np.log(width),
            "brightest region": np.percentile(thick[self.mask], 99.5),
            "level": level,
            **{f"mean level {each}": mean for each, mean in means.items()},
            **{f"opening {each}": image for each, image in opened.items()},
            "thick level": thick,
            "closing": ndimage.grey_closing(level, footprint=self._disc(5)),
            "maximum": around(level),
            "rank": np.searchsorted(np.sort(means[2][brain]), means[2]) / brain.sum(),
            "ratio": np.tanh(self._mean(ratio, 1)),
            "mean ratio": self._mean(np.tanh(ratio), 4),
            "roughness": np.sqrt(self._mean((level - means[2]) ** 2, 3)),
            "darkest nearby": -around(-outside),
            "joined to the scalp": reconstruction(outside, ~shapes.grown(self.mask, steps, 3)),
            "depth of hole": -reconstruction(-level, ~self.mask) - level,
            "mirrored maximum": mirrored(around(means[2])),
            "mirrored mean": mirrored(means[5]),
            "mirrored thick level": mirrored(around(thick)),
            "mirrored mask": mirrored(1.0 * self.mask),
            "near the midline": np.exp(-midline / 8) * (1 - sagittal),
            "near the sella": np.exp(-np.linalg.norm(places.T - SELLA, axis=-1).T / 20),
            "height": np.tanh((places[2] + 10) / 25),
            "atlas depth": np.tanh(look_up("depth", places) / 12),
            **{name: self.lattice.blur(look_up(name, places), 2) for name in ("white", "fluid")},
            "depth in the mask": np.log1p(shapes.inner_distance(self.mask, steps)),
            "off the brain": np.log1p(off_brain),
            "zone": self.lattice.blur(self.zones, 1.5),
            "mean zone": self.lattice.blur(self.zones, 8),
        }

    def context(self, odds: np.ndarray) -> Features:
        """Of the first model's `odds`: how much lesion is near, and how like it the cell is."""
        chance, level = special.expit(odds) * self.mask, self.level
        near = self._mean(chance, 4)
        sure = chance**2
        weight = self._mean(sure, 12) + 1e-5
        typical = self._mean(sure * level, 12) / weight
        surest = near.max()
        return {
            "odds": compressed(odds),
            **{f"chance {each}": np.sqrt(self._mean(chance, each)) for each in (2, 6, 14)},
            "surest": surest,
            "share of the surest": near / (surest + 0.02),
            "joined to the surest": reconstruction(chance, near >= 0.8 * surest),
            "enclosed": -reconstruction(-chance, ~self.mask),
            "level of the lesion": typical,
            "share of that level": np.tanh(level / np.maximum(typical, 1)),
        }


def bleed_odds(
    image: np.ndarray, mask: np.ndarray, lattice: Lattice, atlas: AtlasFit, progress: Progress
) -> np.ndarray:
    """Of a CT volume on its `lattice`, slice by slice: the slices' models have seen real bleeds."""
    axis = int(np.argmax(np.round(lattice.spacing, 1)))
    others = [each for each in range(3) if each != axis]
    image, mask = lattice.shrink(wide_window(image)), lattice.shrink(mask) > _INSIDE
    plane = Lattice(
        np.take(mask.shape, others).tolist(), np.take(lattice.spacing, others).tolist(), 0
    )
    odds, to_volume = np.full(mask.shape, -SURE, np.float32), np.eye(4)[:, [*others, axis, 3]]
    for index, (values, cells, found) in enumerate(
        zip(*(np.moveaxis(a, axis, 0) for a in (image, mask, odds)))
    ):
        progress.check()
        if np.count_nonzero(cells) * math.prod(plane.spacing) > _LEAST_AREA:
            to_volume[axis, 3] = index
            own = SliceChannel(
                plane,
                values,
                cells,
                1 + 2 * cells.astype(np.float32),
                atlas.on(to_volume),
                {"ct": 1.0},
            )
            found[cells] = own.odds[cells]
    return odds
