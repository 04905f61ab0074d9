"""The head and its skull in a lone slice, from the intensities alone.

Lengths are millimetres of a head whose inscribed circle has a radius of `RADIUS`. Intensities are
0 in the air and 1 in the middle of the head.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from napari_coseg.cut import Edges, GridGraph, edge_ends, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.atlas.coarse import BODY_FROM
from napari_coseg.image.edges import neighbour_offsets
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.logistic import Model
from napari_coseg.image.sampling import Box, Lattice
from napari_coseg.image.shapes import Spacing
from napari_coseg.image.symmetry import Axis, symmetry_axis

RADIUS = 75.0
_CELL = 1.5
_FEWEST_PIXELS = 48
_SCALP, _SKULL = 7.0, 18.0  # below the skin, the one ends no higher and the other no lower
_RINGS = 0.0, 5.0, 10.0, 16.0, 25.0, RADIUS
_SOFT = 0.55  # the least intensity of soft tissue
_BONE = 1.25  # the least intensity of bone, in the narrowest window of CT
_SATURATED = 0.9  # of the highest intensity


@dataclass(frozen=True, eq=False)
class HeadOutline:
    """The `box` around the one body in an image of `shape`. All arrays are on `grid`.

    `scale` leads from `values` back to the image's.
    """

    shape: tuple[int, ...]
    box: Box
    grid: Lattice
    scale: LinearMap
    values: np.ndarray
    body: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, spacing: Spacing) -> HeadOutline | None:
        """None if nothing large is brighter than its surround."""
        if min(shape := image.shape) < _FEWEST_PIXELS:
            return None
        inner = _within_frame(image)
        image = image[inner]
        rough = Lattice(image.shape, spacing, max(np.multiply(image.shape, spacing)) / 128)
        small = rough.shrink(image)
        air, brightest = np.percentile(small, [5, 90])
        # The first threshold may leave only the skull, whose inside then sets the second.
        threshold = threshold_otsu(np.minimum(small, brightest))
        for _ in range(2):
            body = _largest_body(small > threshold, (1, 1), max(small.shape) / 32)
            depth = shapes.inner_distance(body, rough.spacing)
            radius = float(depth.max())
            level = float(np.median(small[depth >= radius / 3]))
            if level <= air or radius < 12 * max(spacing):
                return None
            around = small[~shapes.grown(body, rough.spacing, radius / 5)]
            noise = np.percentile(around, 75) if around.size else air
            air = min(max(air, noise - BODY_FROM * (level - noise) / 2), (air + level) / 2)
            threshold = air + BODY_FROM * (level - air)
        margin = round(radius / 8 / min(rough.spacing))
        box = rough.pixels_around(shapes.bounding_box(body, margin))
        grid = Lattice(image[box].shape, np.multiply(spacing, RADIUS / radius).tolist(), _CELL)
        values = (grid.shrink(image[box]) - np.float32(air)) / np.float32(level - air)
        box = tuple(slice(o.start + s.start, o.start + s.stop) for o, s in zip(inner, box))
        body = _largest_body(values > BODY_FROM, grid.spacing, _SCALP)
        is_solid = shapes.inner_distance(body, grid.spacing).max() > RADIUS / 2
        return (
            cls(shape, box, grid, LinearMap(level - air, air), values, body) if is_solid else None
        )

    @functools.cached_property
    def below_skin(self) -> np.ndarray:
        return shapes.inner_distance(self.body, self.grid.spacing)

    @functools.cached_property
    def features(self) -> dict[str, float]:
        """The intensity profile from the skin inwards, and the body's shape."""
        values, body = self.values, self.body
        top = np.percentile(values[body], 99)
        flat = abs(values - top) < top / 40
        found = {
            "brightest": np.log(max(top, 1)),
            "saturated": flat[body].mean(),
            "at the border": shapes.border(body).mean(),
            "area": np.log(body.sum() * np.prod(self.grid.spacing) / RADIUS**2),
            "bright surround": np.sum((values > _SOFT) & ~body) / body.sum(),
        }
        for near, far in itertools.pairwise(_RINGS):
            ring = (self.below_skin > near) & (self.below_skin <= far)
            kinds = {"dark": values < _SOFT, "bright": values > 1.4, "white": self._white}
            found |= {
                f"{name} at {near:g}": each[ring].sum() / (ring.sum() + 1)
                for name, each in kinds.items()
            }
        return found

    @functools.cached_property
    def is_ct(self) -> bool:
        """Saturated scalp fat can look like bone, but has the dark skull inside it."""
        if Model.named("slice_is_ct").log_odds(self.features) < 0:
            return False
        steps, white = self.grid.spacing, self._white
        lining = shapes.closed(white, steps, _SKULL) & shapes.grown(white, steps, 4.0) & ~white
        return bool(np.sum(self.values[lining] < _SOFT) <= 0.6 * lining.sum())

    @property
    def skull_features(self) -> dict[str, float]:
        return {**self.features, "enclosure": np.log(self.enclosure[1] + 0.01)}

    @functools.cached_property
    def has_skull(self) -> bool:
        # To take the scalp for brain is the worse mistake.
        return self.is_ct or bool(Model.named("slice_has_skull").log_odds(self.skull_features) > -1)

    @functools.cached_property
    def bone(self) -> np.ndarray:
        """What is saturated, in a CT."""
        return self._white & self.is_ct

    @property
    def bone_value(self) -> float:
        """The image's value from which a CT's pixel is bone."""
        return float(self.scale(self.values[self._white].min(initial=np.inf)))

    @functools.cached_property
    def _white(self) -> np.ndarray:
        return self.values > max(_SATURATED * np.percentile(self.values[self.body], 99), _BONE)

    @functools.cached_property
    def zones(self) -> np.ndarray:
        """0 in the air, 1 in the head, and 1 more for each of the two signs of brain."""
        if not self.has_skull:
            return 3 * self.body.astype(np.uint8)
        return self.body.astype(np.uint8) + self.solid + self.enclosed

    @functools.cached_property
    def enclosed(self) -> np.ndarray:
        """The `enclosure` less the dark skull that its boundary runs in."""
        steps, tissue = self.grid.spacing, self.enclosure[0] & (self.soft > _SOFT)
        opened = shapes.grown(~shapes.grown(~tissue, steps, 2), steps, 2)
        return shapes.closed(opened, steps, _SCALP) & ~self.bone

    @functools.cached_property
    def axis(self) -> Axis:
        """Of symmetry. Bright things are clipped, since lesions are among them."""
        image = self.grid.blur(np.minimum(self.soft, 1) + self.body, 2)
        return symmetry_axis(
            image, shapes.grown(self.body, self.grid.spacing, 4.0), self.grid.spacing
        )

    @functools.cached_property
    def soft(self) -> np.ndarray:
        """`values` with bone dark, as it is in MRI."""
        return np.where(self.bone, 0, np.clip(self.values, 0, 2))

    @functools.cached_property
    def steepness(self) -> np.ndarray:
        """The gradient's magnitude, as a share of that which makes an edge in this image."""
        slope = np.hypot(*np.gradient(self.grid.blur(self.soft, 1), *self.grid.spacing))
        return slope / (2 * np.median(slope[self.below_skin > _SKULL]) + 0.04)

    @functools.cached_property
    def solid(self) -> np.ndarray:
        """The large, deep regions of even soft tissue, by morphological opening."""
        steps, soft = self.grid.spacing, self.body & (self.soft > _SOFT)
        parts, _ = ndimage.label(~shapes.grown(~soft | (self.steepness > 1), steps, 3.0))
        weights = np.clip(self.below_skin - _SCALP, 0, _SKULL) * (abs(self.soft - 1) < 0.5)
        sizes = np.bincount(parts.ravel(), (weights * (parts > 0)).ravel())
        kept = (sizes > sizes.max() / 8)[parts]
        return shapes.closed(shapes.grown(kept, steps, 5.0) & soft, steps, _SCALP)

    @functools.cached_property
    def enclosure(self) -> tuple[np.ndarray, float]:
        """The region under the scalp with the least boundary cost per area, and that ratio.

        A boundary is cheap where the image is dark or steep, so the ratio is low within a skull.
        This is a minimum ratio cut, by Dinkelbach's method.
        """
        tissue = np.clip((self.soft - BODY_FROM) / _SOFT, 0, 1)
        cost = tissue**2 / (1 + self.steepness**2 / 2) + 0.04
        # Face and neck are a patchwork of fat, muscle and air, and count for little area.
        uneven = self.grid.blur(np.minimum(abs(self.soft - 1), 0.5) * self.body, 5.0)
        usual = np.percentile(uneven[self.below_skin > _SKULL], 30)
        area = tissue / (1 + self.steepness**4) / (1 + (uneven / (usual + 0.07)) ** 6)
        area = (area - self.bone).astype(np.float32)
        ends = {offset: edge_ends(offset) for offset in neighbour_offsets(2, diagonal=True)}
        edges = [
            Edges(offset, np.minimum(cost[a], cost[b]) / np.hypot(offset[0], offset[1]))
            for offset, (a, b) in ends.items()
        ]
        graph, allowed = (
            GridGraph(area.shape, edges),
            self.below_skin > _SCALP / (1 + self.bone.any()),
        )
        found = allowed
        for _ in range(4):
            region = found
            cut = sum(
                np.asarray(e.forward)[region[a] != region[b]].sum()
                for e, (a, b) in zip(edges, ends.values())
            )
            ratio = cut / (area[region].clip(0).sum() + 1)
            found = min_cut(graph, np.where(allowed, -ratio * area, np.inf).astype(np.float32))
            if found.sum() < allowed.sum() / 8:
                break
        return region, float(ratio * RADIUS / min(self.grid.spacing))


def _largest_body(raised: np.ndarray, spacing: Spacing, gap: float) -> np.ndarray:
    """Closed over any `gap` and then opened, which takes off lettering and a head rest."""
    solid = shapes.closed(np.pad(raised, 1), spacing, gap)[1:-1, 1:-1]
    return (
        shapes.grown(shapes.main_parts(shapes.inner_distance(solid, spacing) > gap), spacing, gap)
        & solid
    )


def _within_frame(image: np.ndarray) -> Box:
    """Less any margin or line around the picture that is of one bright value from end to end."""
    low, high = np.percentile(image[::4, ::4], [5, 99])
    box = []
    for lines in (image, image.T):
        first, last = np.percentile(lines[:, :: len(lines.T) // 64 + 1], [15, 75], axis=1)
        drawn = np.flatnonzero(
            (last - first < (high - low) / 50) & (first > low + (high - low) / 4)
        )
        near, far = drawn[drawn < len(lines) / 3], drawn[drawn > 2 * len(lines) / 3]
        box.append(slice(near.max(initial=-2) + 2, far.min(initial=len(lines) + 1) - 1))
    return tuple(box)
