"""Where lesions lie, by the McDonald criteria: whether they touch the ventricles or the cortex.

The atlas only says which fluid and grey matter are which. Their outlines are the scan's own, so
that wide ventricles and atrophy count.
"""

from __future__ import annotations

import functools

import numpy as np
from scipy import ndimage

from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.filters import joined_to
from napari_coseg.image.resampling import as_4x4, box_matrix
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import Spacing, bounding_box, grown

LOCATIONS = ("periventricular", "juxtacortical", "infratentorial", "deep")
_PERIVENTRICULAR, _JUXTACORTICAL, _INFRATENTORIAL = 1, 2, 4  # bits of a zone

_CELL = 2.0  # mm
_TOUCH = 3.0  # mm between cells: a blurred edge leaves about this much between things that touch
_POOL = 4.0  # mm across: less fluid than this is no ventricle
_CORTEX = 2.5  # mm, its thickness
_FLUID_FROM = 0.6  # of the way from white matter to fluid
_OUTER, _GREY, _BETWEEN, _VENTRICLE, _BELOW = range(5)  # the atlas's parts


class Zones:
    """What a lesion would touch at each place of one brain, in any one contrast, `values`."""

    def __init__(
        self, values: np.ndarray, brain: np.ndarray, lesions: np.ndarray, to_atlas: np.ndarray
    ) -> None:
        box = bounding_box(brain, margin=2)
        spacing = np.linalg.norm(to_atlas[:3, : brain.ndim], axis=0)
        lattice = Lattice(brain[box].shape, spacing, _CELL)
        share, taken, total = (
            lattice.shrink(each)
            for each in (brain[box], lesions[box], np.where(brain[box], values[box], 0))
        )
        to_pixels = as_4x4(box_matrix(box)) @ lattice.matrix
        self._to_cells = np.linalg.inv(to_pixels)[: brain.ndim, [*range(brain.ndim), 3]]
        places = AtlasFit(to_atlas @ to_pixels).places(lattice.shape)
        means = np.nan_to_num(total) / np.maximum(share, 1e-6)
        inside = share >= share.max() / 2
        self._zones = _zones(means, inside, taken > 0.25, places, lattice.spacing)

    def location(self, points: np.ndarray) -> str:
        """Of the lesion at indices `(n, ndim)`. One that touches both is periventricular."""
        cells = np.rint(points @ self._to_cells[:, :-1].T + self._to_cells[:, -1]).astype(int)
        zone = self._zones.flat[np.ravel_multi_index(tuple(cells.T), self._zones.shape, "clip")]
        if np.mean(zone == _INFRATENTORIAL) > 0.5:
            return "infratentorial"
        touched = np.bitwise_or.reduce(zone)
        if touched & _PERIVENTRICULAR:
            return "periventricular"
        return "juxtacortical" if touched & _JUXTACORTICAL else "deep"


def _zones(
    values: np.ndarray, brain: np.ndarray, lesions: np.ndarray, places: np.ndarray, spacing: Spacing
) -> np.ndarray:
    """`places` are MNI coordinates, `(3, *shape)`, and `spacing` is in millimetres."""
    corner = maps.CORNER.astype(np.float32).reshape(3, *[1] * values.ndim)
    cells = np.rint((np.stack([abs(places[0]), *places[1:]]) - corner) / maps.STEP).astype(np.int16)
    part = _parts().ravel()[np.ravel_multi_index(tuple(cells), maps.SHAPE, "clip")]
    normal = brain & ~lesions
    samples = [values[normal & (part == each)] for each in (_BETWEEN, _GREY, _VENTRICLE)]
    white, grey, around = (each if each.size else values[brain] for each in samples)
    white, grey = np.median(white), np.median(grey)
    # Fluid is whichever extreme is furthest from white matter, so any contrast will do.
    extreme = max(np.quantile(around, [0.03, 0.97]) - white, key=abs)
    fluid = normal & ((values - white) * extreme > _FLUID_FROM * extreme**2)

    inner = (part == _VENTRICLE) | (part == _BETWEEN)
    ventricles = joined_to(
        fluid & inner, fluid & (part == _VENTRICLE), np.prod(_POOL / np.array(spacing))
    )
    sulci = (fluid & ~inner | ~brain) & (part <= _BETWEEN)
    cortex = normal & ~fluid & (part == _GREY) & (abs(values - grey) < abs(values - white))
    touch = max(_TOUCH, 1.01 * min(spacing))
    by_cortex = grown(sulci, spacing, _CORTEX + _CELL) | grown(cortex, spacing, touch)
    zone = grown(ventricles, spacing, touch) * np.uint8(_PERIVENTRICULAR)
    return np.where(part == _BELOW, _INFRATENTORIAL, zone + by_cortex * np.uint8(_JUXTACORTICAL))


@functools.cache
def _parts() -> np.ndarray:
    """On the atlas's grid. `_BETWEEN` is white matter and the deep nuclei."""
    x, y, z = np.ix_(*(np.arange(n) * maps.STEP + c for n, c in zip(maps.SHAPE, maps.CORNER)))
    depth, fluid, grey = map(maps.atlas_map, ("depth", "fluid", "grey"))
    # The tentorium is a tent, whose ridge rises from the back to the top of the midbrain.
    ahead = np.maximum(y + 52, 0)
    tent = -np.hypot(x / 2, 0.6 * (y + 52) - 0.35 * ahead) - 0.02 * x * ahead
    below = (z < tent) & (y < -10 - 0.7 * x)
    cisterns = (x < 18) & (z < 6) & (y < 2)  # with the third ventricle
    pools = ndimage.label((fluid > 0.5) & (depth > 10) & (x > 2) & ~cisterns)[0]
    ventricle = pools == np.argmax(np.bincount(pools[depth > 30])[1:]) + 1
    nuclei = (x < 34) & (y > -36) & (y < 26) & (z > -12) & (z < 28) & ((x > 6) | (y < 8))
    between = (maps.atlas_map("white") > 0.5) | nuclei | grown(ventricle, (maps.STEP,) * 3, 6)
    cases = below, ventricle, between & ~(cisterns & (fluid > 0.2)), grey > 0.5
    return np.select(cases, (_BELOW, _VENTRICLE, _BETWEEN, _GREY), _OUTER).astype(np.uint8)
