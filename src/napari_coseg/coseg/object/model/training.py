"""From painted images to a `PixelClassifier`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import ndimage

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.object import terms
from napari_coseg.coseg.object.model import samples
from napari_coseg.coseg.object.model.classifier import (
    BEST_MATCHES,
    Normalisation,
    PixelClassifier,
    Reference,
    TokenClassifier,
    finest_planes,
    match_exposure,
    modes_of,
)
from napari_coseg.coseg.object.model.parting import usual_diameter
from napari_coseg.coseg.object.model.samples import ROWS, Rows, Samples
from napari_coseg.coseg.object.model.specimen import padding, without_padding
from napari_coseg.coseg.object.model.threshold import LocalThreshold, blob_peaks
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.features import Norms
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.shapes import filled
from napari_coseg.image.tokens import patch_size, token_grid

Painted = tuple[View, np.ndarray]  # an image and its strokes

_OFFSET = 0.15  # log odds: strokes lie in the middle of objects, whose rims score less
_MARGIN = 1.8  # log odds, by which a look-alike falls short of the object's strokes
_TOKEN_THICKNESS = 0.5  # in patches: tokens get half their say in an object this thick
_FURTHER_ERROR = 0.05  # the share of the strokes that a threshold may get wrong, and filters not

_recent = Cache(32)


def train(
    painted: Sequence[Painted], classes: int, options: CosegOptions, progress: Progress
) -> PixelClassifier:
    """For so many `classes`, or with 0 for one object; images with strokes on it come first.

    Each image's samples are remembered, so another stroke costs only the image that it is on.
    """
    keys = [(view.key, seeds) for view, seeds in painted]
    settings = classes, options.compare_by, options.model_folder
    return _recent.get("fit", (keys, settings), lambda: _train(painted, classes, options, progress))


def _train(
    painted: Sequence[Painted], classes: int, options: CosegOptions, progress: Progress
) -> PixelClassifier:
    progress.report(0.0, "Learning from the strokes")
    first, textured = painted[0][0], options.compare_by != "intensity"
    padded = not classes and all(
        _recent.get("padded", (view.key, seeds), lambda: _zeros_are_padding(view, seeds))  # noqa: B023
        for view, seeds in painted
    )
    values = first.values[:, *first.points] if classes else None

    def describe(given: View, seeds: np.ndarray) -> Samples:
        view = (without_padding(given) if padded else given).at_scale(first.pixel)
        exposure = LinearMap() if values is None else match_exposure(view, values)
        features = view.features(first.gains, progress, exposure)
        if classes or FOREGROUND_SEED not in seeds:
            return samples.class_samples(view, seeds, features)
        return samples.object_samples(view, seeds, features, textured, progress)

    settings = first.key, padded, bool(classes), textured
    images = [
        _recent.get("samples", (each[0].key, each[1], settings), lambda: describe(*each))  # noqa: B023
        for each in painted
    ]
    references = [each for each in images if classes or each.shape]
    pooled = Norms.of(np.concatenate([each.specimen.features[::4] for each in references]))
    if classes:
        images = [each._replace(norms=pooled) for each in images]
    else:  # the spreads of an image without the object say nothing of its exposure
        images = [each if each.shape else _exposed_like(each, images[0]) for each in images]
    labels = range(1, max(classes, 1) + 1)
    if classes and options.compare_by == "auto":  # wide filters blur edges that colour alone gives
        textured = not samples.colours_suffice(images, labels)
    shapes = [each.shape for each in images if each.shape]
    diameters = [shape.diameter for shape in shapes if shape.diameter]
    classifier = PixelClassifier(
        gains=first.gains,
        weights=tuple(samples.fit_filters(images, label, textured) for label in labels),
        references=tuple(
            Reference(Normalisation(norms), each.contrast, None)
            for each in references
            for norms in ([pooled, each.norms] if classes else [each.norms])
        ),
        thickness=float(np.median([shape.thickness for shape in shapes] or [8])),
        diameter=float(np.median(diameters)) if 2 * len(diameters) > len(shapes) else None,
        pixel=first.pixel,
        padded=padded,
        values=values,
    )
    learned: list[np.ndarray | None] = [None] * len(images)
    if options.compare_by == "learned":
        views = [classifier.prepared(view) for view, _ in painted]
        tokens, learned = _fit_tokens(classifier, views, images, options.model_folder, progress)
        classifier = classifier._replace(tokens=tokens)
    if classes:
        return classifier
    sampled = [
        classifier.score_of(each.norms.standardise(each.specimen.features), extra)
        for each, extra in zip(images, learned)
    ]
    return _calibrated(classifier, [view for view, _ in painted], images, sampled, progress)


def _calibrated(
    classifier: PixelClassifier,
    views: Sequence[View],
    images: Sequence[Samples],
    sampled: Sequence[np.ndarray],
    progress: Progress,
) -> PixelClassifier:
    """With the threshold and all else that an object needs. `sampled` are the images' scores."""
    shown = [each for each in images if each.shape]  # these come first
    line = LinearMap(1.0, float(np.mean(list(map(_offset, sampled, shown)))))
    sampled, shape = [line(each) for each in sampled[: len(shown)]], shown[0].shape
    thresholds = _thresholds(shown, sampled, classifier.thickness)
    weight = min((each.weight for each in thresholds), default=0)
    large, diameter = bool(shape and shape.large) and len(shown) <= 2, classifier.diameter
    alone = large and bool(shape and shape.alone)

    def carried(image: Samples) -> LocalThreshold:
        """The first image's threshold, in one without object strokes."""
        planes = finest_planes(image.specimen.features)
        return thresholds[0] if image.norms is shown[0].norms else thresholds[0].measured(planes)

    if weight == 1 or (weight and not alone):
        normalisations = [
            Normalisation(each.norms, line, threshold=threshold or carried(each))
            for each, threshold in zip_longest(images, thresholds)
        ]
        least, own, few = _tried(classifier, views, images, normalisations, progress)
        thresholds = [each._replace(least_score=least) for each in thresholds if least != np.inf]
        diameter = diameter and (own or diameter)
        alone &= few or classifier.channels == 3  # a threshold breaks up an object of many colours
    else:
        thresholds = []
    references = tuple(
        Reference(
            Normalisation(each.norms, line, threshold=threshold),
            each.contrast,
            classifier.background_of(each.specimen.features[::3], each.norms),
        )
        for each, threshold in zip_longest(shown, thresholds)
    )
    modes = tuple(np.mean(list(map(modes_of, sampled)), axis=0).tolist())
    single = alone or (large and not thresholds)
    classifier = classifier._replace(
        references=references, modes=modes, single=single, diameter=None if single else diameter
    )
    if thresholds or not classifier.weights[0].slopes[1:].any():
        return classifier
    return _with_look_alikes(classifier, shown, sampled)


def _with_look_alikes(
    classifier: PixelClassifier, images: Sequence[Samples], scores: Sequence[np.ndarray]
) -> PixelClassifier:
    """Strokes miss some kinds of background, and a linear score takes in those beyond the object.

    So a second one, with a bend in every feature, tells the object's strokes from whatever else is
    found. If that is all more of the same, it cannot, and stays within its margin.
    """
    wanted, others, found = [], [], []
    for image, score in zip(images, scores):
        rows = image.norms.standardise(image.specimen.features[score > 0])
        apart = rows[np.asarray(image.apart)[score > 0]]
        wanted.append(image.norms.standardise(image.painted.features[image.painted.labels == 1]))
        others.append(apart[:: len(apart) // ROWS + 1])
        found.append(rows)
    if sum(map(len, others)) < ROWS / 20:
        return classifier
    features = np.concatenate(wanted + others)
    inside = np.arange(len(features)) < sum(map(len, wanted))
    ridges = np.full((2, *features.shape[1:]), samples.RIDGE)
    weights = samples.fit_weights(features, inside, np.ones(inside.size), ridges)
    level = np.median(weights.of(features[inside])) - _MARGIN
    weights = weights._replace(bias=weights.bias - float(level))
    best = np.mean([np.quantile(weights.of(each), BEST_MATCHES) for each in found if len(each)])
    return classifier._replace(look_alikes=weights, usual_match=float(best))


def _zeros_are_padding(view: View, seeds: np.ndarray) -> bool:
    """Not if they may be the background: they are painted, or no other background is."""
    zeros = padding(view)
    return not zeros.any() or bool(seeds.max() > FOREGROUND_SEED and not seeds[zeros].any())


def _exposed_like(image: Samples, other: Samples) -> Samples:
    """With the other image's norms, unless its brightness is far outside that one's range."""
    away = np.abs(image.norms.centres - other.norms.centres) / other.norms.spreads
    return image._replace(norms=other.norms) if away[0, 0] < 2 else image


def _offset(scores: np.ndarray, image: Samples) -> float:
    """Strokes say nothing of how much object there is, but a whole mask does."""
    labels = image.specimen.labels
    share = np.mean(labels == FOREGROUND_SEED) if labels.all() else 0
    return -float(np.quantile(scores, 1 - share)) if 0 < share < 1 else _OFFSET


def _thresholds(
    images: Sequence[Samples], sampled: Sequence[np.ndarray], thickness: float
) -> list[LocalThreshold]:
    """One for each image, all of one mixture of the planes."""
    planes = [finest_planes(each.specimen.features) for each in images]
    if not 0 < np.mean(found := sampled[0] > 0) < 0.8:  # too little background to call it plain
        return []
    shared = LocalThreshold.fit(planes[0], found, thickness / 2)
    thresholds, faintest = [shared.measured(each) for each in planes], 1.0
    for threshold, (_, features, labels, strokes) in zip(thresholds, (x.painted for x in images)):
        levels, strokes = (
            threshold.levels(finest_planes(features[labels == 1]).T),
            strokes[labels == 1],
        )
        medians = np.array(ndimage.median(levels, strokes, np.unique(strokes)))
        faintest = float(medians.min(initial=faintest, where=medians > threshold.unevenness))
    return [each._replace(faintest=faintest) for each in thresholds]


def _tried(
    classifier: PixelClassifier,
    views: Sequence[View],
    images: Sequence[Samples],
    normalisations: Sequence[Any],
    progress: Progress,
) -> tuple[float | None, float | None, bool]:
    """The threshold's `least_score`, infinite if the strokes refute it; the diameter that it finds;
    and whether it finds the object alone.

    It is run on the first image, and on any whose background strokes lie above it.
    """
    peaks: list[np.ndarray] = []
    classified, inside, diameter, alone = [], [], None, False
    for view, (painted, *_), fitted in zip(views, images, normalisations):
        points, wanted, threshold = painted.points, painted.labels == 1, fitted.threshold
        above = threshold.levels(finest_planes(painted.features).T) > threshold.start
        if peaks and np.mean(above & ~wanted) < _FURTHER_ERROR:
            continue
        view, features, _, (score,), thick, _ = classifier.predict(
            view, progress, fitted._replace(threshold=None)
        )
        blobs = threshold.score(features.planes(0), view, progress)
        if not peaks:
            found = filled(blobs + threshold.valleys(features.planes(0), view) > 0)
            thick = min(thick, terms.thickness(found, view.spacing))
            diameter = usual_diameter(found, view.spacing, thick, points[:, wanted])
            alone = samples.is_alone(ndimage.label(found)[0], points[:, wanted])
        peaks.append(blob_peaks(blobs, score)[*points])
        classified.append(score[*points] > 0)
        inside.append(wanted)
    peak, found, wanted = map(np.concatenate, (peaks, classified, inside))
    allowed = np.mean(found != wanted) + _FURTHER_ERROR
    if np.mean(np.isfinite(peak) != wanted) <= allowed:
        return None, diameter, alone
    # Strokes on two kinds of blob: the threshold gives the outlines, and the score chooses.
    kinds = [peak[np.isfinite(peak) & each] for each in (wanted, ~wanted)]
    least = float(np.mean([np.median(each) if each.size else -np.inf for each in kinds]))
    refuted = np.mean((peak > least) != wanted) > allowed
    return (np.inf, None, alone) if refuted else (least, diameter, alone)


def _fit_tokens(
    classifier: PixelClassifier,
    views: Sequence[View],
    images: Sequence[Samples],
    folder: str,
    progress: Progress,
) -> tuple[TokenClassifier, list[np.ndarray | None]]:
    """And its scores of each image's sample."""
    patch = patch_size(views[0].mask.shape) * views[0].spacing[-1]
    grids = [
        token_grid(x.filled[: x.channels], patch / x.spacing[-1], folder, progress) for x in views
    ]

    def patches(index: int, rows: Rows) -> np.ndarray:
        return (
            (rows.points.T * np.divide(grids[index].shape[:-1], views[index].mask.shape))
            .astype(int)
            .T
        )

    groups, count = samples.training_rows(images), len(classifier.weights)
    tokens = np.concatenate([grids[i][*patches(i, rows)] for i, rows, _ in groups], dtype="f4")
    labels = np.concatenate([rows.labels for _, rows, _ in groups])
    weights = np.concatenate([each for *_, each in groups])
    centre, spread = tokens.mean(axis=0), tokens.std(axis=0).mean() or 1.0
    tokens, ridges = (tokens - centre) / spread, np.ones(centre.size)
    slopes, biases = zip(
        *(samples.logistic(tokens, labels == n + 1, weights, ridges) for n in range(count))
    )
    matrix = np.transpose(slopes) / spread
    share = 1 / (1 + (_TOKEN_THICKNESS * patch / classifier.thickness) ** 2) if count == 1 else 1
    fitted = TokenClassifier(matrix, biases - centre @ matrix, patch, folder, share)
    return fitted, [fitted.of(grids[i])[:, *patches(i, x.specimen)] for i, x in enumerate(images)]
