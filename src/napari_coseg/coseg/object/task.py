"""The `object` task: where is the thing that both images show?"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.object import paper
from napari_coseg.coseg.object.blob_model import BlobModel, stroked_channel
from napari_coseg.coseg.object.colour_model import ColourModel
from napari_coseg.coseg.object.colours import common_scale, sample
from napari_coseg.coseg.object.picture import Picture
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.coseg.subject import Job, Outcome, Subject
from napari_coseg.cut import cut_memory
from napari_coseg.image.shapes import bounding_box
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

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
    shapes: list[tuple[int, ...]]
    pictures: list[Picture]

    def seeds(self, given: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        return [
            None if (seeds := given[index]) is None else seeds[box] * picture.mask
            for index, box, picture in zip(self.order, self.boxes, self.pictures)
        ]

    def back(self, cropped: Sequence[np.ndarray]) -> Pair[np.ndarray]:
        wholes = [np.zeros(shape, bool) for shape in self.shapes]
        for whole, box, part in zip(wholes, self.boxes, cropped):
            whole[box] = part
        return wholes[self.order[0]], wholes[self.order[1]]


def run(job: Job) -> Outcome:
    options, progress = job.options, job.progress
    progress.report(0.0, "Comparing colours")
    space = job.memo.get("workspace", None, lambda: _workspace(job))
    seeds = space.seeds(job.seeds)
    if options.auto_lambda:
        options = options.updated(paper_lambda=paper.USUAL_LAMBDA)
    if options.preset == "paper":
        options = options.updated(rounding="independent", exact_roof=True)
        energy = paper.paper_energy(space.pictures, seeds, options, progress)
    else:
        energy = _energy(job, space.pictures, seeds)
    curve: tuple[tuple[float, float], ...] = ()
    notes = []
    if options.auto_lambda:
        best, curve = paper.choose_lambda(energy, space.pictures, options, progress.span(0.4, 0.9))
        energy = paper.with_lambda(energy, best)
        notes.append(f"Lambda {best:g} gave the foregrounds most mutual information.")
    solution = solve_with_options(energy, options, progress.span(0.9 if curve else 0.4, 1.0))
    if options.exact_roof and options.method == "roof" and not solution.roof_exact:
        notes.append(
            "Too many pixels stayed open for the exact roof dual, so more of them are marked "
            "inconsistent than it would leave. Smaller images or more bins allow it."
        )
    return _outcome(job, space, solution, curve, tuple(notes))


def _workspace(job: Job) -> _Workspace:
    pixels = sum(math.prod(subject.shape) for subject in job.subjects)
    planes = sum(
        len(p) for p in (job.subjects[0].values, job.subjects[0].features) if p is not None
    )
    needed = pixels * (64 + 8 * planes) + cut_memory(pixels, 4 * pixels, job.options.engine)
    require_memory(needed, f"Finding an object in {pixels:,} pixels")
    order = (0, 1) if _rank(job.subjects[0]) <= _rank(job.subjects[1]) else (1, 0)
    subjects = [job.subjects[index] for index in order]
    wholes = [subject.finite if subject.mask is None else subject.mask for subject in subjects]
    boxes = [
        (slice(None),) * len(s.shape) if m is None else bounding_box(m)
        for m, s in zip(wholes, subjects)
    ]
    masks = [None if mask is None else mask[box].copy() for mask, box in zip(wholes, boxes)]
    colours = common_scale([s.values[:, *box] for s, box in zip(subjects, boxes)], masks)
    features = [s.features[:, *b] for s, b in zip(subjects, boxes) if s.features is not None]
    for pair in zip(*features):
        job.progress.check()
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
    return _Workspace(order, boxes, [subject.shape for subject in subjects], pictures)


def _rank(subject: Subject) -> tuple[int, ...]:
    """Arbitrary, but the same in any units of intensity unless the images are nearly one."""
    rises = np.diff(sample(subject.values)) > 0
    return *subject.shape, zlib.crc32(rises.data), zlib.crc32(subject.values.data)


def _model(
    job: Job, pictures: list[Picture], seeds: list[np.ndarray | None]
) -> BlobModel | ColourModel:
    """The blob model where the pictures and the strokes bear it out, else the colour model."""
    memo, progress = job.memo, job.progress
    blobs = memo.get("blobs", None, lambda: BlobModel.fit(pictures, None, progress))
    if blobs is None and (channel := stroked_channel(pictures, seeds)) is not None:
        blobs = memo.get("one stain", channel, lambda: BlobModel.fit(pictures, channel, progress))
    if blobs is not None and blobs.agrees_with(seeds):
        return blobs
    return memo.get("colours", None, lambda: ColourModel(pictures, progress))


def _energy(job: Job, pictures: list[Picture], seeds: list[np.ndarray | None]) -> PairEnergy:
    options, memo, progress = job.options, job.memo, job.progress
    model = _model(job, pictures, seeds)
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


def _outcome(
    job: Job,
    space: _Workspace,
    solution: PairSolution,
    curve: tuple[tuple[float, float], ...],
    notes: tuple[str, ...],
) -> Outcome:
    pictures, labels = space.pictures, solution.labels
    histograms = display_histograms(
        "brightness, on a scale that the images share",
        [pictures[index].brightness for index in space.order],
        [pictures[index].mask for index in space.order],
        [labels[index] for index in space.order],
        (0.0, 1.0),
    )
    found = space.back(labels)
    notes += tuple(
        f"No object was found in {subject.name}. Paint a stroke on it with the Object brush."
        for subject, foreground in zip(job.subjects, found)
        if not foreground.any()
    )
    solution = replace(solution, labels=found, inconsistent=space.back(solution.inconsistent))
    masks = space.back([picture.mask for picture in pictures])
    return Outcome(solution, masks, histograms, lambda_curve=curve, notes=notes)
