"""Finding the head in a volume: many starts, of which fewer go on at each finer stage."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.climb import Placing, climb
from napari_coseg.image.atlas.head import head_odds
from napari_coseg.image.atlas.overview import Channel, Overview, overview
from napari_coseg.image.shapes import Spacing

USUAL_ZOOM = 1.09  # the atlas is larger than most brains
_RADII = (52.0, 68.0, 84.0)  # of the largest ball in an adult's brain, skull and fleshy head
_DOUBT = 50.0  # against a size or an orientation that contradicts the header
_SAME = 5.0  # millimetres within which two placings are one


class _Stage(NamedTuple):
    gap: float  # between samples, in millimetres
    blur: float
    give: float
    steps: int
    kept: int
    behind: float  # how far a placing's score may trail the best


_STAGES = (
    _Stage(14.0, 4.0, 0.1, 5, 10, np.inf),
    _Stage(10.0, 2.5, 0.15, 12, 4, 150.0),
    _Stage(8.0, 0.0, 0.3, 14, 1, 0.0),
)
_LAST = _Stage(5.0, 0.0, 1.0, 20, 1, 0.0)
_NEAR = -22.0  # the depth beyond which samples say nothing of the brain's place


def place_atlas(
    channel: Channel, spacing: Spacing, unit: str, affine: np.ndarray | None, progress: Progress
) -> tuple[Overview, Placing] | None:
    """The best affine placing of the head in a volume, be that a head or not."""
    to_world, shear = None, np.eye(3)
    if affine is not None:
        left, stretches, right = np.linalg.svd(
            affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        )
        to_world, shear = left @ right, right.T * stretches @ right
    progress.check()
    view = overview(channel, spacing, unit, shear)
    return None if view is None else (view, _search(view, to_world, progress))


def _search(view: Overview, to_world: np.ndarray | None, progress: Progress) -> Placing:
    """The best placing. `to_world` turns the view's points to RAS, if the header says how."""
    placings = list(_starts(view, to_world))
    for stage in _STAGES:
        samples, odds = view.samples(stage.gap), head_odds(stage.blur)
        for index, placing in enumerate(placings):
            progress.check()
            placings[index] = climb(placing, samples, odds, stage.steps, stage.give)
        placings = _leaders(placings, stage)
    samples = view.samples(_LAST.gap)
    samples = samples.where(maps.look_up("depth", placings[0].places(samples)) > _NEAR)
    progress.check()
    if samples.bins.size == 0:
        return placings[0]
    return climb(placings[0], samples, head_odds(_LAST.blur), _LAST.steps)


def _starts(view: Overview, to_world: np.ndarray | None) -> Iterator[Placing]:
    in_mm = view.scale == 1
    sizes = [(USUAL_ZOOM, 0.0)] if in_mm else []
    for radius in _RADII:
        if not in_mm or radius > 1.15 * view.radius:  # a child's
            sizes.append((USUAL_ZOOM * radius / view.radius, _DOUBT * in_mm))
    for index, (zoom, doubt) in enumerate(sizes):
        if to_world is not None:
            for pitch, lift in itertools.product((-18, 0, 18), (-20, 0, 20)):
                turn = Rotation.from_euler("x", pitch, degrees=True).as_matrix() @ to_world
                yield _start(view, turn, zoom, lift, doubt)
        if index == 0 or not in_mm or to_world is None:
            # The atlas is its own mirror image, so 24 turns stand for all 48 orders of the axes.
            for turn in Rotation.create_group("O").as_matrix():
                yield _start(view, turn, zoom, 0, doubt + _DOUBT * (to_world is not None))


def _start(view: Overview, turn: np.ndarray, zoom: float, lift: float, doubt: float) -> Placing:
    """The brain's centre goes to the highest of the wide places, which is not in the neck."""
    centres = zoom * turn @ view.centres
    centre = centres[:, centres[2] > centres[2].max() - 20].mean(axis=1)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = zoom * turn, maps.CENTRE - centre + (0, 0, lift)
    return Placing(matrix, zoom, doubt)


def _leaders(placings: list[Placing], stage: _Stage) -> list[Placing]:
    kept: list[Placing] = []
    for placing in sorted(placings, key=lambda each: -each.score):
        if kept and (len(kept) == stage.kept or placing.score < kept[0].score - stage.behind):
            break
        if all(_distance(placing, other) > _SAME for other in kept):
            kept.append(placing)
    return kept


def _distance(first: Placing, second: Placing) -> float:
    """About how far apart they put the cortex. Mirror images are one placing."""
    apart = (first.matrix - second.matrix)[:3] * [40, 40, 40, 1]
    mirrored = (first.matrix + second.matrix)[0] * [40, 40, 40, 1]
    return float(np.sqrt(np.sum(apart[1:] ** 2) + min(apart[0] @ apart[0], mirrored @ mirrored)))
