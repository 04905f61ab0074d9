"""The features of each pixel at which two aligned visits may have changed."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.pairing import AlignedPair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.subtraction import Subtraction
from napari_coseg.image.atlas.maps import look_up
from napari_coseg.image.filters import maximum_filter

#: Whether lesions are usually brighter (1) or darker (-1) than the tissue around them.
_USUAL_SIGN = {"flair": 1, "t2": 1, "dwi": 1, "t1": -1}


class Candidates(NamedTuple):
    """The pixels whose change exceeds its standard deviation, with a value for each in the rest.

    `bright` tells whether the lesion is brighter than the tissue around it, and `in_fixed`
    whether it is the fixed visit that holds it.
    """

    points: tuple[np.ndarray, ...]
    features: dict[str, np.ndarray]
    bright: np.ndarray
    in_fixed: np.ndarray


def candidates(
    visits: AlignedPair, pair: Subtraction, contrast: str | None, progress: Progress
) -> Candidates:
    """Features are bounded, so that the models hold for changes unlike any they were fitted to."""
    usual = _USUAL_SIGN.get(contrast or "", 0)
    deviation = np.sqrt(pair.variance())
    parts = [np.abs(pair.gap) > 2 * deviation]
    unlike_fluid = usual * pair.fluid < 0
    if visits.atlas and unlike_fluid:  # a lesion may fade right beside a ventricle that widens
        fluid = pair.mean / pair.fluid > P.fluid_part
        parts = [parts[0] & fluid, parts[0] & ~fluid]
    bright, clarity = _polarity(pair, parts, P.lean * usual, progress)
    points = np.nonzero(pair.mask & (np.abs(pair.gap) > deviation))
    gap, bright = pair.gap[points], bright[points] | pair.is_sparse
    # A bright change belongs to the brighter visit and a dark one to the darker, so a new bright
    # lesion is not also a vanished dark one.
    in_fixed = (gap > 0) == bright
    # How far the visit with the lesion departs from normal tissue.
    departure = np.where(bright, 1, -1) * pair.mean[points] + np.abs(gap) / 2
    # Going from one kind of normal tissue to another is no lesion, unless it has a new outline.
    size = np.clip(departure + pair.noise + clarity[points] * np.abs(gap), 1e-6, np.abs(gap))
    deviation = deviation[points]
    if visits.atlas:  # atrophy moves the edge of fluid, so a change towards it has more to prove
        reach = P.atrophy_reaches[unlike_fluid]
        shifted = P.atrophy * pair.fluid * pair.beside_fluid(points, reach) ** 4
        like_atrophy = (bright == (pair.fluid > 0)) | (departure < pair.spread / 2)
        deviation = np.hypot(deviation, shifted * like_atrophy)
    progress.check()
    peak = local_maximum(size, points, visits, P.outline_reach)
    clear = size[size > 3 * deviation]
    strong = np.percentile(clear, 90) if clear.size and not pair.is_sparse else 0
    white, fluid = _tissue_shares(visits, points)
    features = {
        "z": np.log(np.clip(size / deviation, 0.5, P.surest)),
        "contrast": np.log(np.clip(size, P.least_noise, 0.5 if visits.atlas else P.darkest)),
        "abnormality": np.clip(departure / pair.spread, 0, 3),
        "unusual sign": np.where(bright, usual < 0, usual > 0),
        "white": white,
        "fluid": fluid,
        "inside": pair.inside(points),
        "of strong": np.minimum(size / np.clip(strong, peak, 3 * peak), 0.5),
        "unblurred": np.clip(pair.sharp_gap[points] * np.sign(gap) / peak, 0, 1),
    }
    return Candidates(points, features, bright, in_fixed)


def local_maximum(
    values: np.ndarray, points: tuple[np.ndarray, ...], visits: AlignedPair, reach: float
) -> np.ndarray:
    """For positive `values` at `points`, the largest within `reach` along each axis."""
    image = np.zeros(visits.context.shape, np.float32)
    image[points] = values
    return maximum_filter(image, [int(reach / step) for step in visits.spacing])[points]


def _tissue_shares(visits: AlignedPair, points: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """The atlas's white matter and fluid. Vessels, flow and the coil disturb white matter least."""
    if not visits.atlas:
        return [np.full(len(points[0]), share) for share in (1.0, 0.0)]
    places = np.stack([each[points] for each in visits.atlas.places(visits.context.shape)])
    return [look_up(name, places) for name in ("white", "fluid")]


def _polarity(
    pair: Subtraction, parts: list[np.ndarray], lean: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each change is of something bright, and how clearly one visit has its outline.

    Each region of the changed `parts` decides as a whole. The visit that holds the lesion is the
    one further from the tissue around, and with an edge where the region ends. Either makes the
    regression of the visits' mean on their gap slope by +1/2 if it is bright, or -1/2 if dark.
    """
    detail = pair.mean - pair.blurred(pair.mean, P.grain)
    bright, clarity = pair.mean > 0, np.zeros_like(pair.mean)
    for sign, part in itertools.product((1, -1), parts):
        progress.check()
        pixels = part & (sign * pair.gap > 0)
        regions = ndimage.label(pixels)[0][pixels] - 1
        gap, grain = sign * pair.gap[pixels], sign * pair.grain[pixels]
        level = _slopes(gap, pair.mean[pixels], gap, regions)
        # Weighted towards the outline, since a lesion may flatten the anatomy inside it.
        edge = _slopes(grain, detail[pixels], np.maximum(grain, 0) ** 2, regions)
        # The level around is known only as well as the tissue is even.
        size = np.bincount(regions, gap) / np.bincount(regions)
        vote = level * np.minimum(size / (2 * pair.spread), 2) + 1.5 * edge + lean
        bright[pixels] = (vote > 0)[regions]
        clarity[pixels] = np.clip(2 * edge * np.sign(vote), 0, 1)[regions] ** 2
    return bright, clarity


def _slopes(x: np.ndarray, y: np.ndarray, weights: np.ndarray, regions: np.ndarray) -> np.ndarray:
    rise, run = (np.bincount(regions, weights * each) for each in (y, x))
    return np.clip(rise / np.maximum(run, 1e-30), -0.5, 0.5)
