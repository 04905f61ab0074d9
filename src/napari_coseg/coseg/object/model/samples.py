"""What training needs of one painted image: its features under the strokes, and a sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.object.model.classifier import MOST_EVIDENCE, finest_planes
from napari_coseg.coseg.object.model.parting import usual_diameter
from napari_coseg.coseg.object.model.specimen import Contrast, ContrastMap
from napari_coseg.coseg.object.terms import blob_count, thickness
from napari_coseg.coseg.view import SAMPLES, View
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.features import SHAPE_FEATURES, Features, Norms, Weights, smooth_widely
from napari_coseg.image.sampling import sample_points
from napari_coseg.image.shapes import border, numbered_regions

ROWS = 400  # pixels of each label
_SMALL_STROKE = 25  # pixels
_FULL_BACKGROUND = 200  # rows, short of which some background is assumed
_OWN_REACH = 4.0  # thicknesses from a stroke, within which its region is the painted object
RIDGE, _RIDGE_ON_BENDS, _RIDGE_ON_TINTS = 0.06, 3.0, 6.0
_RIDGE_PER_SCALE = 1.5  # strokes show few independent examples of the wider scales
_BENT_SCALES = 3
_SINGLE_SIDES = 20.0, 60.0  # an image's side in thicknesses, at most; and with a long stroke


class Rows(NamedTuple):
    """Pixels `(ndim, n)` and their features. Those of one stroke share a number in `strokes`."""

    points: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    strokes: np.ndarray


class Shape(NamedTuple):
    """Of what an image's own strokes find in it. See `PixelClassifier`."""

    thickness: float
    diameter: float | None
    alone: bool
    large: bool


class Samples(NamedTuple):
    """Of one painted image.

    Attributes
    ----------
    painted, specimen
        Rows under the strokes, and spread over the specimen; there 0 means unpainted.
    assumed, likely
        Rows that stand in for background strokes, and whether each looks like background.
    apart
        Which rows of `specimen` are not part of an object that has a stroke.
    """

    painted: Rows
    specimen: Rows
    norms: Norms
    contrast: Contrast = Contrast(0, 0, 0)
    shape: Shape | None = None
    assumed: Rows | None = None
    likely: np.ndarray | None = None
    apart: np.ndarray | None = None


def class_samples(view: View, seeds: np.ndarray, features: Features) -> Samples:
    specimen = _rows(view.points, seeds, features)
    return Samples(_under_strokes(seeds, features), specimen, Norms.of(specimen.features))


def object_samples(
    view: View, seeds: np.ndarray, features: Features, textured: bool, progress: Progress
) -> Samples:
    """The image is segmented by its own strokes, to see how thick the object is and where."""
    painted, whole, norms, *_ = class_samples(view, seeds, features)
    places = (view.points.T + 0.5) / seeds.shape
    outermost = np.argsort(np.abs(places[:, -2:] - 0.5).max(axis=1))[-len(places) // 10 :]
    chosen = np.concatenate(
        [np.arange(0, len(places), 2 * len(places) // ROWS | 1), outermost[::3]]
    )
    assumed = _rows(view.points[:, chosen], np.zeros_like(seeds), features)
    own = Samples(painted, whole, norms, assumed=assumed, likely=np.ones(chosen.size, bool))
    first = fit_filters([own], FOREGROUND_SEED, textured)
    own = own._replace(likely=first.of(norms.standardise(assumed.features)) < 0)
    if lacking_background([own]):
        first = fit_filters([own], FOREGROUND_SEED, textured)
    score, marked, thick = features.weighted_sum(first, norms, progress), seeds == 1, 0.0
    for _ in range(2):  # the first measure says how much to smooth away for the second
        found = marked | (smooth_widely(score, view.spacing, thick / 4) > 0) & view.mask & (
            seeds == 0
        )
        regions, count = ndimage.label(found)
        touched = np.bincount(regions[marked], minlength=count + 1).astype(bool)[regions]
        thick = float(np.clip(thickness(touched, view.spacing), 1, max(seeds.shape)))
    blobs, under = blob_count(regions), painted.points[:, painted.labels == FOREGROUND_SEED]
    large = blobs <= 4 and _is_large_and_distinct(own, view, thick, progress)
    shape = Shape(
        thick, usual_diameter(touched, view.spacing, thick, under), is_alone(regions, under), large
    )
    contrasts = ContrastMap(view, features, thick)
    contrast = contrasts.summary()._replace(painted=float(np.quantile(contrasts.at(under), 0.1)))
    specimen = contrasts.typical(*contrast.expected_in(contrast)) | marked
    rows = _rows(np.array(sample_points(specimen, SAMPLES)), seeds, features)
    away = KDTree(under.T * view.spacing).query(rows.points.T * view.spacing)[0]
    apart = (~touched[*rows.points] | (away > _OWN_REACH * thick)) & (
        rows.labels != FOREGROUND_SEED
    )
    norms = Norms.of(rows.features)
    return own._replace(specimen=rows, norms=norms, contrast=contrast, shape=shape, apart=apart)


def is_alone(regions: np.ndarray, under: np.ndarray) -> bool:
    """Whether at most two regions count: those at the points, and any inner ones but specks."""
    sizes = np.bincount(regions[regions > 0], minlength=1)
    inner = np.setdiff1d(np.flatnonzero(sizes > sizes.max() / 100), border(regions))
    return bool(np.count_nonzero(np.union1d(inner, regions[*under])) <= 2)


def lacking_background(images: Sequence[Samples]) -> float:
    """How many rows of background have to be assumed."""
    painted = sum(np.count_nonzero(each.painted.labels != FOREGROUND_SEED) for each in images)
    return max(_FULL_BACKGROUND - int(painted), 0) if images[0].assumed is not None else 0


def training_rows(images: Sequence[Samples]) -> list[tuple[int, Rows, np.ndarray]]:
    """Each group's image, rows and weights. Most of an image and its rim can be background."""
    groups = [(i, each.painted, np.ones(each.painted.labels.size)) for i, each in enumerate(images)]
    assumed, likely = images[0].assumed, images[0].likely
    if (lacking := lacking_background(images)) and assumed is not None and likely is not None:
        weights = np.where(likely, 1, 1e-3)
        groups.append((0, assumed, weights * (lacking / weights.sum())))
    return groups


def fit_filters(images: Sequence[Samples], label: int, textured: bool) -> Weights:
    """One label against the others."""
    groups = training_rows(images)
    features = np.concatenate([images[i].norms.standardise(r.features) for i, r, _ in groups])
    inside = np.concatenate([rows.labels == label for _, rows, _ in groups])
    ridges = np.full((2, *features.shape[1:]), RIDGE)
    ridges *= _RIDGE_PER_SCALE ** np.arange(features.shape[1])[:, np.newaxis]
    ridges[1] *= _RIDGE_ON_BENDS
    ridges[1, :, -len(SHAPE_FEATURES) :] = ridges[1, _BENT_SCALES:] = np.inf
    if not textured:
        ridges[:, 1:] = ridges[..., -len(SHAPE_FEATURES) :] = np.inf
    return fit_weights(features, inside, np.concatenate([w for *_, w in groups]), ridges)


def colours_suffice(images: Sequence[Samples], labels: range) -> bool:
    """Whether classes fitted without texture get nearly all of the painted pixels right."""
    fitted = [fit_filters(images, label, textured=False) for label in labels]
    features = np.concatenate([each.norms.standardise(each.painted.features) for each in images])
    found = np.argmax([each.of(features) for each in fitted], axis=0) + 1
    return bool(np.mean(found == np.concatenate([x.painted.labels for x in images])) > 0.98)


def fit_weights(
    features: np.ndarray, inside: np.ndarray, weights: np.ndarray, ridges: np.ndarray
) -> Weights:
    """`ridges` are those of the slopes and the bends. An infinite one leaves its term out."""
    ridges[..., 1 : -len(SHAPE_FEATURES)] *= (
        _RIDGE_ON_TINTS  # stains vary more than brightness does
    )
    knots = np.median(features[inside] if inside.any() else features, axis=0)
    used, fitted = ridges < np.inf, np.zeros_like(ridges)
    design = np.stack([features, np.abs(features - knots)], axis=1)[:, used]
    fitted[used], bias = logistic(design, inside, weights, ridges[used])
    return Weights(fitted[0], fitted[1], knots, bias)


def logistic(
    features: np.ndarray, inside: np.ndarray, weights: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, float]:
    """Ridge logistic regression by Newton's method, with the two labels weighing the same."""
    if inside.all() or not inside.any():  # a class that is not painted yet
        return np.zeros(ridges.size), MOST_EVIDENCE * (1 if inside.any() else -10)
    weights = weights / (2 * np.bincount(inside, weights)[inside.astype(int)])
    design = np.column_stack([features, np.ones(inside.size)]).astype(np.float32)
    ridges = np.append(ridges, 1e-6)
    fitted = np.zeros(ridges.size, np.float32)
    for _ in range(6):
        odds = expit(design @ fitted)
        scaled = design * np.sqrt(weights * odds * (1 - odds), dtype=np.float32)[:, np.newaxis]
        slope = (weights * (odds - inside)).astype(np.float32) @ design + ridges * fitted
        fitted -= np.linalg.solve(scaled.T @ scaled + np.diag(ridges), slope)
    return fitted[:-1], float(fitted[-1])


def _rows(points: np.ndarray, seeds: np.ndarray, features: Features) -> Rows:
    return Rows(points, features.at(points), seeds[*points], np.zeros(points.shape[1], int))


def _under_strokes(seeds: np.ndarray, features: Features) -> Rows:
    """A stroke counts for the root of its area, so that a dab is not lost beside a long line."""
    parts, pixels = [], np.flatnonzero(seeds)
    labels, strokes = seeds.flat[pixels], numbered_regions(seeds)[0].flat[pixels]
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        own = own[np.argsort(strokes[own], kind="stable")]
        totals = np.cumsum(
            np.maximum(np.bincount(strokes[own])[strokes[own]], _SMALL_STROKE) ** -0.5
        )
        count = min(ROWS, 4 * own.size)
        parts.append(own[np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])])
    chosen = np.concatenate(parts)
    points = np.array(np.unravel_index(pixels[chosen], seeds.shape))
    return _rows(points, seeds, features)._replace(strokes=strokes[chosen])


def _is_large_and_distinct(own: Samples, view: View, thick: float, progress: Progress) -> bool:
    """Whether the object has colours of its own, and is thick or has a long stroke on it."""
    side = math.sqrt(math.prod(sorted(np.multiply(view.mask.shape, view.spacing))[-2:]))
    points, _, labels, strokes = own.painted
    places, strokes = (points.T * view.spacing)[labels == 1], strokes[labels == 1]
    longest = max(np.linalg.norm(np.ptp(places[strokes == n], axis=0)) for n in np.unique(strokes))
    if side > thick * _SINGLE_SIDES[bool(4 * longest > side)]:
        return False
    palette = Codebook.fit(finest_planes(own.specimen.features).T, 64)
    counts = np.zeros((2, len(palette)))
    for _, rows, weights in training_rows([own]):
        entries = palette.entries(finest_planes(rows.features).T, progress)
        np.add.at(counts, ((rows.labels == FOREGROUND_SEED).astype(int), entries), weights)
    return bool((counts / counts.sum(axis=1, keepdims=True)).min(axis=0).sum() <= 0.25)
