"""From two images and their strokes to the evidence for the object in each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_coseg._base.cache import Cache
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.comparison import THREADS_FROM
from napari_coseg.coseg.object.colour.model import ColourModel
from napari_coseg.coseg.object.model.classifier import Prediction, split_of
from napari_coseg.coseg.object.model.training import learn
from napari_coseg.coseg.object.parameters import P
from napari_coseg.coseg.object.picture import on_common_scale
from napari_coseg.coseg.object.terms import ObjectTerms, Planes, blob_count
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.features import smooth_widely


class ImagePair:
    """Holds what does not depend on the strokes."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self._memo = Cache()

    @cached_property
    def pictures(self) -> list[View]:
        return on_common_scale(self.views)

    def evidence(
        self, seeds: Planes, options: CosegOptions, progress: Progress
    ) -> list[ObjectTerms]:
        """By the object's look. One large object is also known by its colours and its place."""
        guessed = not any(_count(each, FOREGROUND_SEED) for each in seeds)
        taught = _guessed_strokes(self.views, seeds) if guessed else seeds
        predictions = self._predictions(taught, options, progress.span(0.0, 0.8))

        def by_look(index: int) -> ObjectTerms:
            return ObjectTerms.of(predictions[index], seeds[index], options.smoothness, progress)

        # A guess is too rough to learn more than a tone from.
        if predictions and (_plain(predictions) if guessed else not predictions[0].look.single):
            return [by_look(0), by_look(1)]
        model = self._memo.get("colours", None, lambda: ColourModel(self.pictures, progress))
        scores = [None, None] if guessed else [each.score for each in predictions]
        terms = model.terms(seeds, scores, options, progress)
        for index, score in enumerate(scores):
            if score is None or seeds[index] is not None or predictions[index].conditions.alike:
                continue
            if not np.isfinite(terms[index].thickness):  # the colours gave no outline at all
                terms[index] = replace(by_look(index), other_colours=True)
        return terms

    def _predictions(
        self, seeds: Planes, options: CosegOptions, progress: Progress
    ) -> list[Prediction]:
        """The look in each image, or nothing if there are no object strokes to learn it from."""
        counts = [_count(each, FOREGROUND_SEED) for each in seeds]
        if not any(counts):
            return []
        first = int(counts[1] > counts[0])
        painted = [(self.views[i], s) for i in (first, 1 - first) if (s := seeds[i]) is not None]
        look = learn(painted, options, progress.span(0.0, 0.5))

        def prediction(index: int) -> Prediction:
            enough = counts[index] >= P.fair_share * counts[first]
            taught = enough and _count(seeds[index], BACKGROUND_SEED) > 0
            conditions = look.example if index == first else None
            return look.predict(self.views[index], progress.span(0.5, 1.0), conditions, taught)

        large = min(view.mask.size for view in self.views) >= THREADS_FROM
        return progress.in_threads(prediction, range(2), large and look.learned is None)


def _guessed_strokes(views: Sequence[View], seeds: Planes) -> Planes:
    """Without object strokes, many things of one tone in one image stand in for them."""
    tones = [tone for view in views if (tone := _rarer_tone(view)) is not None]
    if len(tones) < 2:
        return seeds
    rare = [(each > 0) & view.mask for each, view in zip(tones, views)]
    counts = [blob_count(ndimage.label(each)[0]) for each in rare]
    index = int(np.argmax(counts))
    if sum(counts) < P.fewest_blobs:
        return seeds
    tone, view, given = tones[index], views[index], seeds[index]
    # Only the surer part of each tone, since faint objects lie on the wrong side.
    sure = tone >= np.median(tone[rare[index]]), tone < np.quantile(tone[*view.points], 0.25)
    guess = np.select(sure, (FOREGROUND_SEED, BACKGROUND_SEED)) * view.mask
    guess = (guess if given is None else np.where(given, given, guess)).astype(np.uint8)
    return [guess, seeds[1]] if index == 0 else [seeds[0], guess]


def _rarer_tone(view: View) -> np.ndarray | None:
    """Positive in the rarer of an image's two tones; None if its colours vary in more ways."""
    samples = view.values[:, *view.points].astype(np.float64)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(samples, bias=True)))
    if variances[-1] <= P.one_axis * variances.sum():
        return None
    axis = axes[:, -1] / np.sqrt(variances[-1])
    tones = smooth_widely(np.tensordot(axis, view.filled, 1), view.spacing, 1.0)
    tones -= split_of(tones, view)[0]
    return tones if np.mean(tones[*view.points] > 0) < 0.5 else -tones


def _plain(predictions: Sequence[Prediction]) -> bool:
    return all((tone := each.conditions.tone) and tone.weight > 0.5 for each in predictions)


def _count(seeds: np.ndarray | None, label: int) -> int:
    return 0 if seeds is None else int(np.count_nonzero(seeds == label))
