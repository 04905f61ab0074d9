"""The `object` task: where is the thing that both images show?"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.object import paper
from napari_coseg.coseg.object.blob_model import BlobModel, stroked_channel
from napari_coseg.coseg.object.colour_model import ColourModel
from napari_coseg.coseg.object.colours import common_scale, sample
from napari_coseg.coseg.object.picture import Picture
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import cut_memory
from napari_coseg.image.shapes import bounding_box
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

T = TypeVar("T")

# lambda_b = this / (the bin's pixels + a few), which bounds any pixel's price whatever the size.
_HISTOGRAM_WEIGHT = 0.25
_FEW_PIXELS = 5


@dataclass(frozen=True, eq=False)
class _Workspace:
    """The pictures, cropped to `boxes` around their masks, and in an order of their own.

    That order depends on their content, so swapping the inputs cannot change the result.
    """

    order: Pair[int]
    boxes: list[tuple[slice, ...]]
    pictures: list[Picture]

    def seeds(self, given: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        return [
            None if (seeds := given[index]) is None else seeds[box] * picture.mask
            for index, box, picture in zip(self.order, self.boxes, self.pictures)
        ]

    def as_given(self, values: Sequence[T]) -> list[T]:
        return [values[index] for index in self.order]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    lambda_curve: tuple[tuple[float, float], ...]
    notes: tuple[str, ...]


class ObjectTask(Task[_Workspace, _Problem]):
    """The object is the foreground of both images."""

    name = "object"
    words = words_for_pictures = Words(
        ("Image 1", "Image 2"), ("object", "object"), "Object", "Background"
    )
    finds_foreground = True
    prepared_by = ("compare_by", "model_folder")

    def memory(self, comparison: Comparison) -> float:
        first = comparison.subjects[0]
        pixels = sum(math.prod(subject.shape) for subject in comparison.subjects)
        planes = sum(len(each) for each in (first.values, first.features) if each is not None)
        return pixels * (64 + 8 * planes) + cut_memory(
            pixels, 4 * pixels, comparison.options.engine
        )

    def prepare(self, comparison: Comparison) -> _Workspace:
        comparison.progress.report(0.0, "Comparing colours")
        return _workspace(comparison)

    def energy(self, prepared: _Workspace, comparison: Comparison) -> _Problem:
        options, progress, pictures = comparison.options, comparison.progress, prepared.pictures
        seeds = prepared.seeds(comparison.seeds)
        if options.auto_lambda:
            options = options.updated(paper_lambda=paper.USUAL_LAMBDA)
        if options.preset == "paper":
            options = options.updated(rounding="independent", exact_roof=True)
            energy = paper.paper_energy(pictures, seeds, options, progress)
        else:
            energy = _energy(comparison, pictures, seeds)
        if not options.auto_lambda:
            return _Problem(energy=energy, options=options, lambda_curve=(), notes=())
        best, curve = paper.choose_lambda(energy, pictures, options, progress.span(0.4, 1.0))
        note = f"Lambda {best:g} gave the foregrounds most mutual information."
        energy = paper.with_lambda(energy, best)
        return _Problem(energy=energy, options=options, lambda_curve=curve, notes=(note,))

    def refine(
        self,
        prepared: _Workspace,
        problem: _Problem,
        solution: PairSolution,
        comparison: Comparison,
    ) -> Outcome:
        options, notes = problem.options or comparison.options, list(problem.notes)
        if options.exact_roof and options.method == "roof" and not solution.roof_exact:
            notes.append(
                "Too many pixels stayed open for the exact roof dual, so more of them are marked "
                "inconsistent than it would leave. Smaller images or more bins allow it."
            )
        pictures, found = prepared.as_given(prepared.pictures), prepared.as_given(solution.labels)
        notes += [
            f"No object was found in {subject.name}. Paint a stroke on it with the Object brush."
            for subject, foreground in zip(comparison.subjects, found)
            if not foreground.any()
        ]
        masks = [picture.mask for picture in pictures]
        return Outcome(
            masks=masks,
            foreground=found,
            inconsistent=prepared.as_given(solution.inconsistent),
            score=[-image.unary for image in prepared.as_given(problem.energy.images)],
            boxes=prepared.as_given(prepared.boxes),
            histograms=display_histograms(
                "brightness, on a scale that the images share",
                [picture.brightness for picture in pictures],
                masks,
                found,
                (0.0, 1.0),
            ),
            lambda_curve=problem.lambda_curve,
            notes=tuple(notes),
        )


def _workspace(comparison: Comparison) -> _Workspace:
    order = (0, 1) if _rank(comparison.subjects[0]) <= _rank(comparison.subjects[1]) else (1, 0)
    subjects = [comparison.subjects[index] for index in order]
    wholes = [subject.finite if subject.mask is None else subject.mask for subject in subjects]
    boxes = [
        (slice(None),) * len(s.shape) if m is None else bounding_box(m)
        for m, s in zip(wholes, subjects)
    ]
    masks = [None if mask is None else mask[box].copy() for mask, box in zip(wholes, boxes)]
    colours = common_scale([s.values[:, *box] for s, box in zip(subjects, boxes)], masks)
    features = [s.features[:, *b] for s, b in zip(subjects, boxes) if s.features is not None]
    for pair in zip(*features):
        comparison.progress.check()
        scaled = common_scale([plane[np.newaxis] for plane in pair], masks)
        colours = [np.concatenate(planes) for planes in zip(colours, scaled)]
    pictures = [
        Picture(
            np.ascontiguousarray(planes),
            len(subject.values),
            np.ones(planes.shape[1:], bool) if mask is None else mask,
            tuple(size / min(subject.spacing) for size in subject.spacing),
        )
        for planes, subject, mask in zip(colours, subjects, masks)
    ]
    return _Workspace(order, boxes, pictures)


def _rank(subject: StandardSubject) -> tuple[int, ...]:
    """Arbitrary, but the same in any units of intensity unless the images are nearly one."""
    rises = np.diff(sample(subject.values)) > 0
    return *subject.shape, zlib.crc32(rises.data), zlib.crc32(subject.values.data)


def _model(
    comparison: Comparison, pictures: list[Picture], seeds: list[np.ndarray | None]
) -> BlobModel | ColourModel:
    """The blob model where the pictures and the strokes bear it out, else the colour model."""
    memo, progress = comparison.memo, comparison.progress
    blobs = memo.get("blobs", None, lambda: BlobModel.fit(pictures, None, progress))
    if blobs is None and (channel := stroked_channel(pictures, seeds)) is not None:
        blobs = memo.get("one stain", channel, lambda: BlobModel.fit(pictures, channel, progress))
    if blobs is not None and blobs.agrees_with(seeds):
        return blobs
    return memo.get("colours", None, lambda: ColourModel(pictures, progress))


def _energy(
    comparison: Comparison, pictures: list[Picture], seeds: list[np.ndarray | None]
) -> PairEnergy:
    options, memo, progress = comparison.options, comparison.memo, comparison.progress
    model = _model(comparison, pictures, seeds)
    progress.report(0.2, "Fitting the object")
    terms = model.terms(seeds, options.smoothness, options.engine, progress)
    graphs = memo.get(
        "graphs",
        (model, options.smoothness),
        lambda: model.graphs(options.smoothness, progress),
    )
    # The squared term would trim the larger object, were its pixels not to count for less.
    ratio = math.sqrt(terms[1].area / terms[0].area) if terms[0].area and terms[1].area else 1.0
    scales = ratio, 1 / ratio
    first, second = (
        ImageTerms(graph, own.unary, own.bins[np.newaxis], scale, painted)
        for graph, own, scale, painted in zip(graphs, terms, scales, seeds)
    )
    first_sizes, second_sizes = (
        image.scale**2 * image.count(picture.mask, terms[0].bin_count)
        for image, picture in zip((first, second), pictures)
    )
    weights = (
        _HISTOGRAM_WEIGHT * options.histogram_weight / (first_sizes + second_sizes + _FEW_PIXELS)
    )
    return PairEnergy((first, second), weights)
