"""From two images and their strokes to the evidence for the object in each."""

from __future__ import annotations

import zlib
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
from napari_coseg.coseg.object.model.classifier import PixelClassifier, Scores, modes_of
from napari_coseg.coseg.object.model.training import train
from napari_coseg.coseg.object.picture import on_common_scale
from napari_coseg.coseg.object.terms import ObjectTerms, Planes, blob_count
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.view import View
from napari_coseg.image.features import smooth_widely
from napari_coseg.image.sampling import sample

MOST_GROWTH = 6  # an image's area over the example's, beyond which it shows more than one object
_ONE_AXIS = 0.9  # of the colours' variance, for an image to have two tones
_FEWEST_BLOBS = 6  # in the two images together, for a guess at many objects


class ImagePair:
    """Holds what does not depend on the strokes."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self._memo = Cache()

    @cached_property
    def pictures(self) -> list[View]:
        return on_common_scale(self.views)

    def terms(self, seeds: Planes, options: CosegOptions, progress: Progress) -> list[ObjectTerms]:
        """By a classifier of the strokes, as a model of them would; without any, by a guess."""
        guessed = not any(map(_has_object, seeds))
        taught = _guessed_strokes(self.views, seeds) if guessed else seeds
        painted = {
            view.key: (view, s) for view, s in zip(self.views, taught) if s is not None and s.any()
        }
        order = sorted(painted.values(), key=lambda each: -np.count_nonzero(each[1] == 1))
        if not any(map(_has_object, taught)):
            return self._colour_model(progress).terms(seeds, [None, None], options, progress)
        classifier = train(order, 0, options, progress.span(0.0, 0.4))
        # A guess is too rough to learn more than a threshold from.
        if guessed and not classifier.references[0].normalisation.threshold:
            return self._colour_model(progress).terms(seeds, [None, None], options, progress)
        sizes = [view.mask.size for view in self.views]
        if classifier.single and not guessed and max(sizes) <= MOST_GROWTH * order[0][0].mask.size:
            return self.by_colours(classifier, seeds, options, progress)
        return [
            ObjectTerms.of(scores, strokes, options, progress)
            for scores, strokes in zip(self._scores(classifier, progress), seeds)
        ]

    def by_colours(
        self, classifier: PixelClassifier, seeds: Planes, options: CosegOptions, progress: Progress
    ) -> list[ObjectTerms]:
        """One large object is known by its colours and its place, and the classifier guides."""
        scores = self._scores(classifier, progress)
        guides = [each.log_odds[0] for each in scores]
        terms = self._colour_model(progress).terms(seeds, guides, options, progress)
        for index, each in enumerate(scores):
            outlined = np.isfinite(terms[index].thickness) and (guides[index] > 0).any()
            if not (outlined or _has_object(seeds[index])):
                alone = ObjectTerms.of(each, seeds[index], options, progress)
                terms[index] = replace(alone, other_colours=True)
            terms[index] = replace(terms[index], doubt=each.normalisation.doubt)
        return terms

    def _scores(self, classifier: PixelClassifier, progress: Progress) -> list[Scores]:
        views, progress = list({x.key: x for x in self.views}.values()), progress.span(0.4, 0.8)
        large = min(view.mask.size for view in views) >= THREADS_FROM and not classifier.tokens
        scores = progress.in_threads(lambda view: classifier.predict(view, progress), views, large)
        return [scores[0], scores[-1]]

    def _colour_model(self, progress: Progress) -> ColourModel:
        return self._memo.get("colours", None, lambda: ColourModel(self.pictures, progress))


def rank(values: np.ndarray) -> tuple[int, ...]:
    """Arbitrary, but the same in any units of intensity unless two images are nearly one."""
    rises = np.diff(sample(values)) > 0
    return *values.shape[1:], zlib.crc32(rises.tobytes()), zlib.crc32(values.tobytes())


def _guessed_strokes(views: Sequence[View], seeds: Planes) -> Planes:
    """Without object strokes, many things of one tone in one image stand in for them."""
    tones = [tone for view in views if (tone := _rarer_tone(view)) is not None]
    if len(tones) < 2:
        return seeds
    rare = [(each > 0) & view.mask for each, view in zip(tones, views)]
    counts = [blob_count(ndimage.label(each)[0]) for each in rare]
    index = int(np.argmax(counts))
    if sum(counts) < _FEWEST_BLOBS:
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
    if variances[-1] <= _ONE_AXIS * variances.sum():
        return None
    axis = axes[:, -1] / np.sqrt(variances[-1])
    tones = smooth_widely(np.tensordot(axis, view.filled, 1), view.spacing, 1.0)
    tones -= modes_of(sample(tones, view.mask))[0]
    return tones if np.mean(tones[*view.points] > 0) < 0.5 else -tones


def _has_object(seeds: np.ndarray | None) -> bool:
    return seeds is not None and FOREGROUND_SEED in seeds
