"""The `object` task: where is the thing that both images show?"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import FOREGROUND_SEED
from napari_coseg.coseg.comparison import THREADS_FROM, Comparison
from napari_coseg.coseg.histograms import Histograms, display_histograms
from napari_coseg.coseg.object.image_pair import ImagePair, rank
from napari_coseg.coseg.object.paper import energy as paper
from napari_coseg.coseg.object.terms import ObjectTerms, memory_for
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.coseg.view import View
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.sampling import sample, thumbnail
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

T = TypeVar("T")

_CODES = 64, 512  # of score and brightness; of colours
# lambda_b = this / (the bin's pixels + a few), which bounds any pixel's price at any size.
_LAMBDA, _FEW_PIXELS = 0.25, 5
_CODED, _PLOTTED = 8_000, 100_000  # cells and pixels that stand for an image


@dataclass(frozen=True, eq=False)
class _Workspace:
    """The images in an order of their own, so that swapping the inputs cannot change the result."""

    order: Pair[int]
    pair: ImagePair

    def seeds(self, given: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        return [
            None if (seeds := (*given, None)[index]) is None else seeds[view.box] * view.mask
            for index, view in zip(self.order, self.pair.views)
        ]

    def as_given(self, values: Sequence[T]) -> list[T]:
        return [values[index] for index in self.order]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    evidence: Sequence[ObjectTerms] | None
    lambda_curve: tuple[tuple[float, float], ...]
    notes: tuple[str, ...]


class ObjectTask(Task[_Workspace, _Problem]):
    """The object is the foreground of both images."""

    name = "object"
    words = words_for_pictures = Words(
        ("Image 1", "Image 2"), ("object", "object"), "Object", "Background"
    )
    finds_foreground = True
    takes_one_scan = True
    prepared_by = ("compare_by", "model_folder")

    def memory(self, comparison: Comparison) -> float:
        return sum(memory_for(subject, comparison.options) for subject in comparison.subjects)

    def prepare(self, comparison: Comparison) -> _Workspace:
        subjects = comparison.subjects
        if len(subjects) == 1:  # it is paired with itself
            return _Workspace((0, 1), ImagePair([View.of(subjects[0])] * 2))
        order = (0, 1) if rank(subjects[0].values) <= rank(subjects[1].values) else (1, 0)
        return _Workspace(order, ImagePair([View.of(subjects[index]) for index in order]))

    def energy(self, prepared: _Workspace, comparison: Comparison) -> _Problem:
        options, progress, pair = comparison.options, comparison.progress, prepared.pair
        seeds, evidence = prepared.seeds(comparison.seeds), None
        painted = any(each is not None and FOREGROUND_SEED in each for each in seeds)
        if comparison.model is not None and options.preset == "paper":
            raise InputError("The paper preset takes no model. Choose the default preset.")
        if len(comparison.subjects) == 1 and not (painted or comparison.model):
            raise InputError(
                f"Nothing says what to find in {comparison.subjects[0].name}. Paint on the object "
                "with the Object brush, or give a second image that shows it too."
            )
        if options.auto_lambda:
            options = options.updated(paper_lambda=paper.USUAL_LAMBDA)
        if options.preset == "paper":
            options = options.updated(rounding="independent", exact_roof=True)
            energy = paper.paper_energy(pair.pictures, seeds, options, progress)
        else:
            evidence = [x.at_threshold(options.threshold) for x in _terms(prepared, comparison)]
            weight = options.histogram_weight
            if (
                (painted or comparison.model)
                and weight <= 1
                and options.method == "roof"
                and not options.auto_lambda
            ):
                # So that by default an image's mask is the model's, whatever it is paired with.
                weight = 0
            energy = _energy(evidence, weight, progress)
        if not options.auto_lambda:
            return _Problem(
                energy=energy, options=options, evidence=evidence, lambda_curve=(), notes=()
            )
        best, curve = paper.choose_lambda(
            energy,
            pair.pictures,
            lambda labels: _pixels(evidence, labels, comparison),
            options,
            progress.span(0.4, 1.0),
        )
        note = f"Lambda {best:g} gave the foregrounds most mutual information."
        energy = paper.with_lambda(energy, best)
        return _Problem(
            energy=energy, options=options, evidence=evidence, lambda_curve=curve, notes=(note,)
        )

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
        found = _pixels(problem.evidence, solution.labels, comparison)
        unsure = list(solution.inconsistent)
        costs = [image.unary for image in problem.energy.images]
        if evidence := problem.evidence:
            unsure = [(e.expand(x) > 0.499) & e.view.mask for e, x in zip(evidence, unsure)]
            costs = [each.costs for each in evidence]
            notes += [
                f"{subject.name} has none of the painted object's colours, so what looks most "
                "like it was marked. Check that, and paint on this image too if it is wrong."
                for subject, each in zip(comparison.subjects, prepared.as_given(evidence))
                if each.other_colours and (each.costs < 0).any()
            ]
        views, found = prepared.as_given(prepared.pair.views), prepared.as_given(found)
        notes += [
            f"No object was found in {subject.name}. Paint a stroke on it with the Object brush."
            for subject, foreground in zip(comparison.subjects, found)
            if not foreground.any()
        ]
        masks = [view.mask for view in views]
        terms = list(zip(prepared.as_given(evidence) if evidence else (), comparison.subjects))
        classes = [x.view.uncropped(x.classes, s.shape) for x, s in terms if x.classes is not None]
        return Outcome(
            classes=classes or None,
            doubt=[each.doubt for each, _ in terms] or (0.0, 0.0),
            object_size=[x.diameter and x.diameter * min(s.spacing) for x, s in terms]
            or (None, None),
            masks=masks,
            foreground=found,
            inconsistent=prepared.as_given(unsure),
            score=[-each for each in prepared.as_given(costs)],
            boxes=[view.box for view in views],
            histograms=_histograms(prepared.as_given(prepared.pair.pictures), found),
            lambda_curve=problem.lambda_curve,
            notes=tuple(notes),
        )


def _terms(prepared: _Workspace, comparison: Comparison) -> Sequence[ObjectTerms]:
    """They are kept, so that moving the threshold costs only the cut."""
    options, progress, model = comparison.options, comparison.progress, comparison.model
    seeds, subjects = prepared.seeds(comparison.seeds), comparison.subjects

    def find() -> Sequence[ObjectTerms]:
        if model is None:
            return prepared.pair.terms(seeds, options, progress)
        images = zip(prepared.pair.views, seeds, prepared.order[: len(subjects)])
        terms = [model.terms(x, s, subjects[i].name, options, progress) for x, s, i in images]
        return [terms[0], terms[-1]]

    return comparison.memo.get("terms", (seeds, model, options.smoothness, options.engine), find)


def _histograms(views: Sequence[View], found: Sequence[np.ndarray]) -> Histograms:
    """Of a sample of the pixels, which is plenty for a plot."""
    images = [view.brightness for view in views], [view.mask for view in views], found
    brightness, masks, found = ([thumbnail(x, _PLOTTED) for x in each] for each in images)
    quantity = "brightness, on a scale that the images share"
    return display_histograms(quantity, brightness, masks, found, (0.0, 1.0))


def _pixels(
    evidence: Sequence[ObjectTerms] | None, labels: Sequence[np.ndarray], comparison: Comparison
) -> Sequence[np.ndarray]:
    """The solver's labels at full resolution. The paper's energy has no cells."""
    if evidence is None:
        return labels
    engine, progress = comparison.options.engine, comparison.progress
    large = min(each.costs.size for each in evidence) >= THREADS_FROM
    return progress.in_threads(
        lambda index: evidence[index].outline(labels[index], engine, progress), range(2), large
    )


def _energy(evidence: Sequence[ObjectTerms], weight: float, progress: Progress) -> PairEnergy:
    """On each image's cells, with bins from a codebook that the images share."""
    graphs, costs, seeds = zip(*(each.on_cells() for each in evidence))
    if not weight:
        one_bin = [np.zeros((1, *graph.shape), np.int32) for graph in graphs]
        first, second = map(ImageTerms, graphs, costs, one_bin, (1.0, 1.0), seeds)
        return PairEnergy((first, second), np.zeros(1))
    described = [np.array([each.shrink(p) for p in each.described]) for each in evidence]
    if any(each.other_colours for each in evidence):  # the images then share only their scores
        described = [each.shrink(each.costs)[np.newaxis] for each in evidence]
    samples = [sample(each, graph.mask, _CODED) for each, graph in zip(described, graphs)]
    codebook = Codebook.fit(
        np.concatenate(samples, axis=1), _CODES[all(each.sharp for each in evidence)]
    )
    # The squared term would trim the larger object, were its pixels not to count for less.
    areas = [np.count_nonzero((each.costs < 0) & each.view.mask) for each in evidence]
    ratio = math.sqrt(areas[1] / areas[0]) if all(areas) else 1.0
    images, sizes = [], np.zeros(len(codebook))
    for index, (each, graph, scale) in enumerate(zip(evidence, graphs, (ratio, 1 / ratio))):
        bins = codebook.entries(described[index], progress)[np.newaxis]
        images.append(ImageTerms(graph, costs[index], bins, scale * each.cell_pixels, seeds[index]))
        inside = np.ones(graph.shape, bool) if graph.mask is None else graph.mask
        sizes += scale**2 * each.cell_pixels * images[-1].count(inside, len(codebook))
    return PairEnergy((images[0], images[1]), _LAMBDA * weight / (sizes + _FEW_PIXELS))
