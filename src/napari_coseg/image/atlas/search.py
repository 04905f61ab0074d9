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
from napari_coseg.image.atlas.overview import Overview

USUAL_ZOOM = 1.09  # the atlas is larger than most brains
_RADII = (52.0, 68.0, 84.0)  # of the largest ball in an adult's brain, skull and fleshy head
_DOUBT = 25.0  # against a size or an orientation that contradicts the header
_SAME = 3.0  # millimetres within which two placings are one


class _Stage(NamedTuple):
    gap: float  # between samples, in millimetres
    blur: float
    give: float
    steps: int
    kept: int


_STAGES = (
    _Stage(14.0, 4.0, 0.1, 5, 10),
    _Stage(10.0, 2.5, 0.15, 12, 4),
    _Stage(8.0, 0.0, 0.3, 14, 1),
)
_LAST = _Stage(5.0, 0.0, 1.0, 20, 1)
_NEAR = -22.0  # the depth beyond which samples say nothing of the brain's place


def search(view: Overview, to_world: np.ndarray | None, in_mm: bool, progress: Progress) -> Placing:
    """The best placing. `to_world` turns the view's points to RAS, if the header says how."""
    placings = list(_starts(view, to_world, in_mm))
    for stage in _STAGES:
        samples, odds = view.samples(stage.gap), head_odds(stage.blur)
        for index, placing in enumerate(placings):
            progress.check()
            placings[index] = climb(placing, samples, odds, stage.steps, stage.give)
        placings = _distinct(sorted(placings, key=lambda each: -each.score))[: stage.kept]
    samples = view.samples(_LAST.gap)
    samples = samples.where(maps.look_up("depth", placings[0].places(samples)) > _NEAR)
    progress.check()
    return climb(placings[0], samples, head_odds(_LAST.blur), _LAST.steps)


def _starts(view: Overview, to_world: np.ndarray | None, in_mm: bool) -> Iterator[Placing]:
    sizes = [(USUAL_ZOOM, 0.0)] if in_mm else []
    for radius in _RADII:
        if not in_mm or radius > 1.15 * view.radius:  # a child's
            sizes.append((USUAL_ZOOM * radius / view.radius, _DOUBT * in_mm))
    for index, (zoom, doubt) in enumerate(sizes):
        if to_world is not None:
            for pitch, lift in itertools.product((-18, 0, 18), (-20, 0, 20)):
                turn = Rotation.from_euler("x", pitch, degrees=True).as_matrix() @ to_world
                yield _start(view, turn, zoom, lift, doubt)
        if index == 0 or not in_mm:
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


def _distinct(placings: list[Placing]) -> list[Placing]:
    kept: list[Placing] = []
    for placing in placings:
        if all(_distance(placing, other) > _SAME for other in kept):
            kept.append(placing)
    return kept


def _distance(first: Placing, second: Placing) -> float:
    """About how far apart they put the cortex. Mirror images are one placing."""
    apart = (first.matrix - second.matrix)[:3] * [40, 40, 40, 1]
    mirrored = (first.matrix + second.matrix)[0] * [40, 40, 40, 1]
    return float(np.sqrt(np.sum(apart[1:] ** 2) + min(apart[0] @ apart[0], mirrored @ mirrored)))
