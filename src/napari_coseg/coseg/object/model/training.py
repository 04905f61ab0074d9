"""From strokes to a `PixelClassifier`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.object.model.classifier import (
    Normalisation,
    PixelClassifier,
    TokenClassifier,
    finest_planes,
    split_of,
)
from napari_coseg.coseg.object.model.threshold import LocalThreshold, blob_peaks
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.object.terms import blob_count, thickness
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.features import SHAPE_FEATURES, Norms, Weights, smooth_widely
from napari_coseg.image.shapes import numbered_regions
from napari_coseg.image.tokens import patch_size, token_grid

_recent = Cache(4)


class _Examples(NamedTuple):
    """Labelled pixels of one image. Those of one stroke share a number, and guesses have 0."""

    view: View
    points: np.ndarray
    inside: np.ndarray
    weights: np.ndarray
    strokes: np.ndarray


def learn(
    painted: Sequence[tuple[View, np.ndarray]], options: CosegOptions, progress: Progress
) -> PixelClassifier:
    """From images and their strokes. The first is the example, and has object strokes.

    The last few looks are remembered, so that a batch with one example fits it once.
    """
    key = [(view.values, view.mask, seeds, view.spacing, view.pixel) for view, seeds in painted]
    settings = options.compare_by, options.model_folder
    return _recent.get("look", (key, settings), lambda: _learn(painted, options, progress))


def _learn(
    painted: Sequence[tuple[View, np.ndarray]], options: CosegOptions, progress: Progress
) -> PixelClassifier:
    (view, seeds), *others = painted
    progress.report(0.0, "Learning the object's look")
    example = Normalisation(view.gains, Norms.of(view.samples(view.gains, progress)), alike=True)
    own = _with_assumed_background(_painted(view, seeds), example, options, progress)
    groups, conditions = [own], [example]
    look = _fit(groups, conditions, options, progress)
    for other, strokes in others:
        groups.append(_painted(other.at_scale(view.pixel), strokes))
        conditions.append(look.normalisation_for(groups[-1].view, None, progress))
        look = _fit(groups, conditions, options, progress)

    def painted_part(look: PixelClassifier, learned: np.ndarray | None) -> tuple[float, float]:
        return _painted_part(look.plain_score(view, example, learned, progress), view, seeds)

    learned = None
    thick, blobs = painted_part(look, None)
    if options.compare_by == "learned":
        tokens = _fit_tokens(groups, options.model_folder, progress)
        share = thick**2 / (thick**2 + (P.token_thickness * tokens.patch) ** 2)
        look = replace(look, learned=tokens._replace(share=share))
        learned = look.learned_score(view, progress)
        thick, blobs = painted_part(look, learned)
    look = replace(look, thickness=thick, pixel=view.pixel)
    score = look.plain_score(view, example, learned, progress)
    offset = _offset_to_match(score[*view.points], seeds[*view.points])
    score += offset
    tone = _tone(own, score, thick, progress)
    example = replace(example, shift=offset, tone=tone)
    single = blobs <= P.single_blobs[tone is not None] and _is_large_and_distinct(
        own, seeds, thick, progress
    )
    return replace(look, example=example, split=split_of(score, view), single=single)


def _painted(view: View, seeds: np.ndarray) -> _Examples:
    """A stroke counts for the root of its area, so that a dab is not lost beside a long line."""
    parts = []
    for label in (FOREGROUND_SEED, BACKGROUND_SEED):
        painted = seeds == label
        pixels = np.flatnonzero(painted)
        strokes = numbered_regions(painted)[0].ravel()[pixels]
        order = np.argsort(strokes, kind="stable")
        totals = np.cumsum(np.maximum(np.bincount(strokes)[strokes[order]], P.small_stroke) ** -0.5)
        count = min(P.examples, 4 * pixels.size)
        chosen = order[
            np.searchsorted(totals, (np.arange(count) + 0.5) / max(count, 1) * totals[-1:])
        ]
        parts.append((pixels[chosen], np.full(count, label == FOREGROUND_SEED), strokes[chosen]))
    pixels, inside, strokes = map(np.concatenate, zip(*parts))
    points = np.array(np.unravel_index(pixels, seeds.shape))
    return _Examples(view, points, inside, np.ones(inside.size), strokes)


def _with_assumed_background(
    painted: _Examples, example: Normalisation, options: CosegOptions, progress: Progress
) -> _Examples:
    """Where background strokes are lacking, most of the image and of its rim stand in."""
    view = painted.view
    lacking = 1 - np.count_nonzero(~painted.inside) / (4 * P.full_background)
    if lacking <= 0:
        return painted
    places = (view.points.T + 0.5) / view.mask.shape
    outermost = np.argsort(np.abs(places[:, -2:] - 0.5).max(axis=1))[-len(places) // 10 :]
    step = max(1, 2 * len(places) // P.examples) | 1
    points = np.concatenate([view.points[:, ::step], view.points[:, outermost[::3]]], axis=1)

    def joined(weights: np.ndarray) -> _Examples:
        none = np.zeros(weights.size, int)
        more = points, none > 0, weights * (lacking * 4 * P.full_background / weights.sum()), none
        return _Examples(view, *(np.concatenate(pair, axis=-1) for pair in zip(painted[1:], more)))

    look = _fit([joined(np.ones(points.shape[1]))], [example], options, progress)
    features = example.norms.standardise(view.features(example.gains, progress).at(points))
    return joined(np.where(look.weights.of(features) + look.bias < 0, 1, 1e-3))


def _fit(
    groups: Sequence[_Examples],
    conditions: Sequence[Normalisation],
    options: CosegOptions,
    progress: Progress,
) -> PixelClassifier:
    features = np.concatenate(
        [
            each.norms.standardise(group.view.features(each.gains, progress).at(group.points))
            for group, each in zip(groups, conditions)
        ]
    )
    ridges = np.full(features.shape[1:], P.ridge)
    ridges *= P.ridge_per_scale ** np.arange(len(ridges))[:, np.newaxis]
    ridges[:, 1 : -len(SHAPE_FEATURES)] *= P.ridge_on_tints
    inside = np.concatenate([group.inside for group in groups])
    knots = np.median(features[inside], axis=0)
    design = np.stack([features, np.abs(features - knots)], axis=1)
    ridges = np.stack([ridges, ridges * P.ridge_on_bends])
    used = np.ones(ridges.shape, bool)
    used[1, :, -len(SHAPE_FEATURES) :] = used[1, P.bent_scales :] = False
    if options.compare_by == "intensity":
        used[:, 1:] = used[..., -len(SHAPE_FEATURES) :] = False
    fitted = np.zeros(ridges.shape)
    fitted[used], bias = _logistic(design[:, used], groups, ridges[used])
    look = PixelClassifier(Weights(fitted[0], fitted[1], knots), bias, conditions[0])
    samples = groups[0].view.samples(conditions[0].gains, progress)
    return replace(look, background=look.background_of(samples))


def _fit_tokens(groups: Sequence[_Examples], folder: str, progress: Progress) -> TokenClassifier:
    patch, examples = patch_size(groups[0].view.mask.shape) * groups[0].view.spacing[-1], []
    for view, points, *_ in groups:
        grid = token_grid(view.filled[: view.channels], patch / view.spacing[-1], folder, progress)
        patches = (points.T * np.divide(grid.shape[:-1], view.mask.shape)).astype(int).T
        examples.append(grid[*patches].astype(np.float64))
    tokens = np.concatenate(examples)
    centre, spread = tokens.mean(axis=0), tokens.std(axis=0).mean() or 1.0
    ridges = np.full(centre.size, P.token_ridge)
    weights, bias = _logistic((tokens - centre) / spread, groups, ridges)
    weights /= spread
    return TokenClassifier(
        weights.astype(np.float32), float(bias - centre @ weights), patch, folder
    )


def _logistic(
    features: np.ndarray, groups: Sequence[_Examples], ridges: np.ndarray
) -> tuple[np.ndarray, float]:
    """Ridge logistic regression by Newton's method, with the two labels weighing the same."""
    inside = np.concatenate([group.inside for group in groups])
    weights = np.concatenate([group.weights for group in groups])
    weights = weights / (2 * np.bincount(inside, weights)[inside.astype(int)])
    design, ridges = np.column_stack([features, np.ones(inside.size)]), np.append(ridges, 1e-6)
    fitted = np.zeros(ridges.size)
    for _ in range(7):
        odds = expit(design @ fitted)
        curvature = (design.T * (weights * odds * (1 - odds))) @ design + np.diag(ridges)
        fitted -= np.linalg.solve(
            curvature, design.T @ (weights * (odds - inside)) + ridges * fitted
        )
    return fitted[:-1], float(fitted[-1])


def _painted_part(score: np.ndarray, view: View, seeds: np.ndarray) -> tuple[float, float]:
    """The thickness of what is found under the strokes, and how many things are found in all."""
    painted, thick = seeds == FOREGROUND_SEED, 0.0
    for _ in range(2):  # the first measure says how much to smooth away for the second
        found = smooth_widely(score, view.spacing, thick / 4) > 0
        found = painted | (found & view.mask & (seeds == 0))
        regions, count = ndimage.label(found)
        touched = np.zeros(count + 1, bool)
        touched[regions[painted]] = True
        part = touched[regions]
        thick = float(np.clip(thickness(part, view.spacing), 1, max(part.shape)))
    return thick, blob_count(regions)


def _is_large_and_distinct(
    painted: _Examples, seeds: np.ndarray, thick: float, progress: Progress
) -> bool:
    """Whether the object has colours of its own, and is thick or has a long stroke on it."""
    view = painted.view
    side = math.sqrt(math.prod(sorted(np.multiply(seeds.shape, view.spacing))[-2:]))
    places = painted.points.T * view.spacing
    longest = max(
        np.linalg.norm(np.ptp(places[painted.inside & (painted.strokes == stroke)], axis=0))
        for stroke in np.unique(painted.strokes[painted.inside])
    )
    if side > thick * P.single_sides[bool(longest > P.long_stroke * side)]:
        return False
    palette = Codebook.fit(finest_planes(view.samples(view.gains, progress)).T, P.single_colours)
    colours = finest_planes(view.features(view.gains, progress).at(painted.points)).T
    entries = palette.entries(colours, progress)
    inside, outside = (
        np.bincount(entries, weights / weights.sum(), len(palette))
        for weights in (painted.weights * painted.inside, painted.weights * ~painted.inside)
    )
    return bool(np.minimum(inside, outside).sum() <= P.single_overlap)


def _offset_to_match(scores: np.ndarray, seeds: np.ndarray) -> float:
    """Strokes say nothing of how much object there is, but a whole mask does."""
    share = np.mean(seeds[seeds > 0] == FOREGROUND_SEED) if np.mean(seeds > 0) > P.full_cover else 0
    return -float(np.quantile(scores[seeds > 0], 1 - share)) if 0 < share < 1 else 0.0


def _tone(
    painted: _Examples, score: np.ndarray, thick: float, progress: Progress
) -> LocalThreshold | None:
    """The tone that marks the object, if the background is plain and the strokes bear it out."""
    view, found = painted.view, score[*painted.view.points] > 0
    if found.all() or not found.any():
        return None
    planes = finest_planes(view.samples(view.gains, progress))
    tone = LocalThreshold.fit(planes, found, P.tone_reach * thick)
    if not tone.weight:
        return None
    finest = view.features(view.gains, progress).levels[0][: planes.shape[1]]
    strokes = painted.strokes[painted.inside]
    levels = tone.levels(finest[:, *painted.points[:, painted.inside]])
    medians = np.array(ndimage.median(levels, strokes, np.unique(strokes)))
    tone = replace(tone, faintest=float(medians.min(initial=1, where=medians > tone.unevenness)))
    by_tone, sure = tone.score(finest, view, progress), painted.strokes > 0

    def wrong(scores: np.ndarray) -> float:
        return float(np.mean(((scores[*painted.points] > 0) != painted.inside)[sure]))

    if wrong(by_tone) <= wrong(score) + P.tone_error:
        return tone
    # Strokes on two kinds of blob: the tone still gives the outlines, and the look chooses.
    peaks = blob_peaks(by_tone, score)[*painted.points]
    wanted, unwanted = (
        peaks[np.isfinite(peaks) & sure & x] for x in (painted.inside, ~painted.inside)
    )
    if not (wanted.size and unwanted.size):
        return None
    tone = replace(tone, least_peak=float(np.median(wanted) + np.median(unwanted)) / 2)
    return tone if wrong(tone.chosen(by_tone, score)) <= wrong(score) + P.tone_error else None
