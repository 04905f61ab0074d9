"""From painted images to a `PixelClassifier`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.object.model import samples
from napari_coseg.coseg.object.model.classifier import (
    Normalisation,
    PixelClassifier,
    Reference,
    Scores,
    TokenClassifier,
    X,
    finest_planes,
    match_exposure,
    modes_of,
)
from napari_coseg.coseg.object.model.samples import ROWS, Rows, Samples
from napari_coseg.coseg.object.model.specimen import padding, without_padding
from napari_coseg.coseg.object.model.threshold import LocalThreshold, blob_peaks
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.features import Norms
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.tokens import patch_size, token_grid

Painted = tuple[View, np.ndarray]  # an image and its strokes

_FURTHER_ERROR = 0.05  # the share of the strokes that a threshold may get wrong, and filters not
_SINGLE_BLOBS = 4, 2  # at most; and on a plain background

_recent = Cache(32)


def train(
    painted: Sequence[Painted], classes: int, options: CosegOptions, progress: Progress
) -> PixelClassifier:
    """For so many `classes`, or with 0 for one object, of which the first image has strokes.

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

    def describe(given: View, seeds: np.ndarray) -> tuple[Samples, tuple[np.ndarray, ...]]:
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
    views = [view for view, _ in painted]
    tokens = None
    if options.compare_by == "learned":
        tokens = _Tokens(classifier, views, options.model_folder, progress)
        classifier = classifier._replace(tokens=tokens.fit(images, labels))
    if classes:
        return classifier
    return _calibrated(classifier, first, images, tokens, textured, progress)


def _calibrated(
    classifier: PixelClassifier,
    first: View,
    images: Sequence[Samples],
    tokens: _Tokens | None,
    textured: bool,
    progress: Progress,
) -> PixelClassifier:
    """With what an object needs besides its score, all from the images that show it."""

    def scores(index: int, rows: Rows) -> np.ndarray:
        sums = classifier.weights[0].of(images[index].norms.standardise(rows.features))
        learned = (
            tokens and classifier.tokens and classifier.tokens.of(tokens.at(index, rows)[None])
        )
        return classifier.blend(sums[np.newaxis], None if tokens is None else learned[:, 0])[0]

    indices = [index for index, each in enumerate(images) if each.shape]
    shown = [images[index] for index in indices]
    sampled = [scores(index, images[index].specimen) for index in indices]
    offset = (
        float(np.mean([_offset(x, each.specimen.labels) for x, each in zip(sampled, shown)]))
        + X["off"]
    )
    modes = tuple(np.mean([modes_of(each + offset) for each in sampled], axis=0).tolist())
    sampled = [each + offset for each in sampled]
    own = Normalisation(images[0].norms, line := LinearMap(1.0, offset))
    thresholds = _thresholds(
        shown,
        sampled,
        classifier.thickness,
        lambda: classifier.predict(first, progress, own),
        progress,
    )
    plain = thresholds[0] is not None
    references = tuple(
        Reference(
            Normalisation(each.norms, line, threshold=threshold),
            each.contrast,
            classifier.background_of(each.specimen.features[::3], each.norms),
        )
        for each, threshold in zip(shown, thresholds)
    )
    single = len(shown) <= X["single"] and all(
        s.large and s.blobs <= _SINGLE_BLOBS[plain] for x in shown[:1] if (s := x.shape)
    )
    single = single and (X["sp"] or not plain)
    diameter = None if single else classifier.diameter
    classifier = classifier._replace(
        references=references, modes=modes, single=single, diameter=diameter
    )
    return (
        classifier
        if plain or not textured or not X["veto"]
        else _with_look_alikes(classifier, shown, sampled)
    )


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
        apart = rows[image.apart[score > 0]]
        wanted.append(image.norms.standardise(image.painted.features[image.painted.labels == 1]))
        others.append(apart[:: len(apart) // ROWS + 1])
        found.append(rows)
    if sum(map(len, others)) < ROWS / 20:
        return classifier
    features = np.concatenate(wanted + others)
    inside = np.arange(len(features)) < sum(map(len, wanted))
    ridges = np.full((2, *features.shape[1:]), X["r2"])
    weights = samples.fit_weights(features, inside, np.ones(inside.size), ridges)
    level = np.quantile(weights.of(features[inside]), X["q"]) - X["margin"]
    weights = weights._replace(bias=weights.bias - float(level))
    best = np.mean([np.quantile(weights.of(each), X["top"]) for each in found if len(each)])
    return classifier._replace(look_alikes=weights, modes=(*classifier.modes, float(best)))


def _zeros_are_padding(view: View, seeds: np.ndarray) -> bool:
    """Not if they may be the background: they are painted, or no other background is."""
    zeros = padding(view)
    return not zeros.any() or bool(seeds.max() > FOREGROUND_SEED and not seeds[zeros].any())


def _exposed_like(image: Samples, other: Samples) -> Samples:
    """With the other image's norms, unless its brightness is far outside that one's range."""
    away = np.abs(image.norms.centres - other.norms.centres) / other.norms.spreads
    return image._replace(norms=other.norms) if away[0, 0] < 2 else image


def _offset(scores: np.ndarray, labels: np.ndarray) -> float:
    """Strokes say nothing of how much object there is, but a whole mask does."""
    share = np.mean(labels[labels > 0] == FOREGROUND_SEED) if np.mean(labels > 0) > 0.95 else 0
    return -float(np.quantile(scores[labels > 0], 1 - share)) if 0 < share < 1 else 0.0


def _thresholds(
    images: Sequence[Samples],
    sampled: Sequence[np.ndarray],
    thickness: float,
    predicted: Callable[[], Scores],
    progress: Progress,
) -> Sequence[LocalThreshold | None]:
    """One for each image, if all have plain backgrounds and the strokes bear that out."""
    planes, none = [finest_planes(each.specimen.features) for each in images], [None] * len(images)
    if (found := sampled[0] > 0).all() or not found.any():
        return none
    shared = LocalThreshold.fit(planes[0], found, thickness / 2)
    thresholds = [shared.measured(each) for each in planes]
    if not all(each.weight for each in thresholds):
        return none
    faintest = 1.0
    for threshold, (_, features, labels, strokes) in zip(thresholds, (x.painted for x in images)):
        own = threshold.levels(finest_planes(features).T)
        numbers = strokes[labels == FOREGROUND_SEED]
        medians = np.array(
            ndimage.median(own[labels == FOREGROUND_SEED], numbers, np.unique(numbers))
        )
        faintest = float(medians.min(initial=faintest, where=medians > threshold.unevenness))
    thresholds = [each._replace(faintest=faintest) for each in thresholds]
    # The first image decides, on its pixels.
    view, features, _, (score,), *_ = predicted()
    points, _, labels, _ = images[0].painted
    blobs, inside = thresholds[0].score(features.planes(0), view, progress), labels == 1
    allowed = np.mean((score[*points] > 0) != inside) + _FURTHER_ERROR
    if np.mean((blobs[*points] > 0) != inside) <= allowed:
        return thresholds
    # Strokes on two kinds of blob: the threshold still gives the outlines, and the score chooses.
    peaks = blob_peaks(blobs, score)[*points]
    wanted, unwanted = (peaks[np.isfinite(peaks) & each] for each in (inside, ~inside))
    least = float(np.median(wanted) + np.median(unwanted)) / 2 if wanted.size * unwanted.size else 0
    if np.mean((peaks > least) != inside) > allowed:
        return none
    return [each._replace(least_score=least) for each in thresholds]


class _Tokens:
    """The painted images' DINOv2 tokens."""

    def __init__(
        self, classifier: PixelClassifier, views: Sequence[View], folder: str, progress: Progress
    ) -> None:
        self._views = views = [classifier.prepared(view) for view in views]
        self._patch = patch_size(views[0].mask.shape) * views[0].spacing[-1]
        self._folder, self._thickness = folder, classifier.thickness
        self._grids = [
            token_grid(x.filled[: x.channels], self._patch / x.spacing[-1], folder, progress)
            for x in views
        ]

    def at(self, index: int, rows: Rows) -> np.ndarray:
        grid, shape = self._grids[index], self._views[index].mask.shape
        return grid[*(rows.points.T * np.divide(grid.shape[:-1], shape)).astype(int).T]

    def fit(self, images: Sequence[Samples], labels: range) -> TokenClassifier:
        groups = samples.training_rows(images)
        tokens = np.concatenate([self.at(i, rows) for i, rows, _ in groups]).astype(np.float32)
        painted = np.concatenate([rows.labels for _, rows, _ in groups])
        weights = np.concatenate([each for *_, each in groups])
        centre, spread = tokens.mean(axis=0), tokens.std(axis=0).mean() or 1.0
        tokens, ridges = (tokens - centre) / spread, np.full(centre.size, X["tr"])
        slopes, biases = zip(
            *(samples.logistic(tokens, painted == n, weights, ridges) for n in labels)
        )
        matrix = np.transpose(slopes) / spread
        # Tokens have half their say in an object that is so many patches thick.
        share = 1 / (1 + (X["tt"] * self._patch / self._thickness) ** 2) if len(labels) == 1 else 1
        return TokenClassifier(matrix, biases - centre @ matrix, self._patch, self._folder, share)
