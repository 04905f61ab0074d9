"""Multi-start, coarse-to-fine search for the affine fit. Fewer starts go on at each stage."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from napari_coseg._base.progress import Progress
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.affine import AffineFit, converge, optimise
from napari_coseg.image.atlas.coarse import Channel, CoarseVolume, coarse_volume
from napari_coseg.image.atlas.priors import tissue_priors
from napari_coseg.image.shapes import Spacing

USUAL_ZOOM = 1.09  # the atlas is larger than most brains
_RADII = (52.0, 68.0, 84.0)  # of the largest ball in an adult's brain, skull and fleshy head
_PENALTY = 50.0  # against a size or an orientation that contradicts the header
_SAME = 5.0  # millimetres within which two fits are one


class _Stage(NamedTuple):
    gap: float  # between samples, in millimetres
    blur: float
    regularisation: float
    steps: int
    kept: int
    behind: float  # how far a fit's score may trail the best


_STAGES = (
    _Stage(14.0, 4.0, 100.0, 5, 10, np.inf),
    _Stage(10.0, 2.5, 44.0, 12, 4, 150.0),
    _Stage(8.0, 0.0, 11.0, 14, 1, 0.0),
)
_LAST_GAP, _LAST_ROUNDS = 5.0, 5
_NEAR = -22.0  # the depth beyond which samples say nothing of the brain's place


def place_atlas(
    channel: Channel, spacing: Spacing, unit: str, affine: np.ndarray | None, progress: Progress
) -> tuple[CoarseVolume, AffineFit] | None:
    """The best affine fit of the head in a volume, be that a head or not."""
    to_world, shear = None, np.eye(3)
    if affine is not None:
        left, stretches, right = np.linalg.svd(
            affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        )
        to_world, shear = left @ right, right.T * stretches @ right
    progress.check()
    view = coarse_volume(channel, spacing, unit, shear)
    return None if view is None else (view, _search(view, to_world, progress))


def _search(view: CoarseVolume, to_world: np.ndarray | None, progress: Progress) -> AffineFit:
    """The best fit. `to_world` turns the view's points to RAS, if the header says how."""
    fits = list(_starts(view, to_world))
    for stage in _STAGES:
        samples, priors = view.samples(stage.gap), tissue_priors(stage.blur)
        for index, fit in enumerate(fits):
            progress.check()
            fits[index] = optimise(fit, samples, priors, stage.steps, stage.regularisation)
        fits = _leaders(fits, stage)
    fit, samples = fits[0], view.samples(_LAST_GAP)
    for _ in range(_LAST_ROUNDS):  # samples are chosen anew, or the end would depend on the start
        near = samples.where(maps.look_up("depth", fit.places(samples)) > _NEAR)
        progress.check()
        if near.bins.size:
            fit = converge(fit, near, tissue_priors(0.0))
    return fit


def _starts(view: CoarseVolume, to_world: np.ndarray | None) -> Iterator[AffineFit]:
    in_mm = view.scale == 1
    sizes = [(USUAL_ZOOM, 0.0)] if in_mm else []
    for radius in _RADII:
        if not in_mm or radius > 1.15 * view.radius:  # a child's
            sizes.append((USUAL_ZOOM * radius / view.radius, _PENALTY * in_mm))
    for index, (zoom, penalty) in enumerate(sizes):
        if to_world is not None:
            for pitch, lift in itertools.product((-18, 0, 18), (-20, 0, 20)):
                turn = Rotation.from_euler("x", pitch, degrees=True).as_matrix() @ to_world
                yield _start(view, turn, zoom, lift, penalty)
        if index == 0 or not in_mm or to_world is None:
            # The atlas is its own mirror image, so 24 turns stand for all 48 orders of the axes.
            for turn in Rotation.create_group("O").as_matrix():
                yield _start(view, turn, zoom, 0, penalty + _PENALTY * (to_world is not None))


def _start(
    view: CoarseVolume, turn: np.ndarray, zoom: float, lift: float, penalty: float
) -> AffineFit:
    """The brain's centre goes to the highest of the wide places, which is not in the neck."""
    centres = zoom * turn @ view.centres
    centre = centres[:, centres[2] > centres[2].max() - 20].mean(axis=1)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = zoom * turn, maps.CENTRE - centre + (0, 0, lift)
    return AffineFit(matrix, zoom, penalty)


def _leaders(fits: list[AffineFit], stage: _Stage) -> list[AffineFit]:
    kept: list[AffineFit] = []
    for fit in sorted(fits, key=lambda each: -each.score):
        if kept and (len(kept) == stage.kept or fit.score < kept[0].score - stage.behind):
            break
        if all(_distance(fit, other) > _SAME for other in kept):
            kept.append(fit)
    return kept


def _distance(first: AffineFit, second: AffineFit) -> float:
    """About how far apart they put the cortex. Mirror images are one fit."""
    apart = (first.matrix - second.matrix)[:3] * [40, 40, 40, 1]
    mirrored = (first.matrix + second.matrix)[0] * [40, 40, 40, 1]
    return float(np.sqrt(np.sum(apart[1:] ** 2) + min(apart[0] @ apart[0], mirrored @ mirrored)))
