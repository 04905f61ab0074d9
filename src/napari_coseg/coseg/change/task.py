"""The `change` task: what appeared or vanished between two visits."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.change.bins import tile_bins
from napari_coseg.coseg.change.evidence import Evidence, compare
from napari_coseg.coseg.change.visits import Visit, paired_visits
from napari_coseg.coseg.comparison import THREADS_FROM, Comparison
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import GridGraph
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.resampling import as_4x4, box_matrix, grid_matrix
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

# Lengths are in units of the finest detail that counts, and scores in standard deviations.
_THRESHOLD = 2.1
_OUTLINE = 0.31  # a change ends where it has fallen to this share of its height
_MOST_EVIDENCE = 2.0  # so that a few extreme pixels cannot outweigh the smoothness
_SMOOTHNESS, _EDGE_CONTRAST, _EDGE_FLOOR = 0.5, 2.0, 0.3
_HISTOGRAM_WEIGHT = 0.25
_STROKE_REACH = 6.0
_BYTES_PER_PIXEL = 80


@dataclass(frozen=True, eq=False)
class _Crop:
    """The box around one visit's mask, and all about it that no slider changes."""

    box: tuple[slice, ...]
    mask: np.ndarray
    spacing: tuple[float, ...]
    matrix: np.ndarray
    channels: list[Evidence]


@dataclass(frozen=True, eq=False)
class _Prepared:
    visits: Pair[Visit]
    crops: list[_Crop]
    scales: list[float]
    bins: list[np.ndarray]
    bin_weights: np.ndarray
    notes: tuple[str, ...]


class ChangeTask(Task[_Prepared, Problem]):
    """Vanished tissue is the residual of visit 1, and new tissue that of visit 2."""

    name = "change"
    words = Words(("Baseline", "Follow-up"), ("vanished lesion", "new lesion"), "Lesion", "Normal")
    words_for_pictures = Words(
        ("Before", "After"), ("vanished region", "new region"), "Changed", "Unchanged"
    )
    prepared_by = ("align",)

    def memory(self, comparison: Comparison) -> float:
        return sum(16 * subject.values.size for subject in comparison.subjects)

    def prepare(self, comparison: Comparison) -> _Prepared:
        subjects, progress = comparison.subjects, comparison.progress
        visits, notes = paired_visits(subjects, comparison.options.align, progress.span(0.0, 0.5))
        in_mm = any(subject.unit == "mm" for subject in subjects)
        crops = _crops(visits, in_mm, progress.span(0.5, 1.0))
        sizes = [math.prod(crop.spacing) for crop in crops]
        scales = [size / max(sizes) for size in sizes]
        return _Prepared(visits, crops, scales, *_bins(crops, scales), notes)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> Problem:
        options, memo, progress = comparison.options, comparison.memo, comparison.progress
        crops, scales = prepared.crops, prepared.scales
        progress.check()
        claims = memo.get(
            "claims", options.look_for, lambda: [_claim(crop, options.look_for) for crop in crops]
        )
        progress.check()
        graphs = memo.get(
            "graphs",
            (options.look_for, options.smoothness),
            lambda: [
                _graph(crop, score, options.smoothness * scale)
                for crop, (score, _), scale in zip(crops, claims, scales)
            ],
        )

        def terms(i: int) -> ImageTerms:
            progress.check()
            seeds = comparison.seeds[i]
            seeds = None if seeds is None else np.ascontiguousarray(seeds[crops[i].box])
            unary = _unary(*claims[i], options.sensitivity, seeds, crops[i].spacing)
            unary *= np.float32(scales[i])
            return ImageTerms(graphs[i], unary, prepared.bins[i], scales[i], seeds)

        weights = prepared.bin_weights * options.histogram_weight
        return Problem(energy=PairEnergy((terms(0), terms(1)), weights))

    def refine(
        self, prepared: _Prepared, problem: Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        crops = prepared.crops
        masks = [crop.mask for crop in crops]
        count = len(comparison.subjects[0].values)  # the planes after these are features
        shown = slice(count) if count > 1 else 0
        return Outcome(
            masks=masks,
            foreground=solution.labels,
            inconsistent=solution.inconsistent,
            score=[image.unary for image in problem.energy.images],
            boxes=[crop.box for crop in crops],
            histograms=display_histograms(
                "Departure from the tissue around (standard deviations)",
                [crop.channels[0].own for crop in crops],
                masks,
                solution.labels,
                (-8.0, 8.0),
            ),
            aligned=[visit.other[shown] for visit in prepared.visits],
            motion=as_4x4(np.linalg.solve(*(visit.matrix for visit in prepared.visits[::-1]))),
            notes=prepared.notes,
        )


def _crops(visits: Pair[Visit], in_mm: bool, progress: Progress) -> list[_Crop]:
    progress.report(0.0, "Comparing the visits")
    # The finest detail that counts: a millimetre in a clinical scan, otherwise a pixel.
    pixel = max(min(visit.spacing) for visit in visits)
    detail = float(np.clip(1.0, 0.8 * pixel, 3 * pixel)) if in_mm else pixel
    boxes = [shapes.bounding_box(visit.context, margin=3) for visit in visits]
    pixels = sum(visit.mask[box].size for visit, box in zip(visits, boxes))
    require_memory(pixels * (_BYTES_PER_PIXEL + 16 * len(visits[0].own)), "Comparing the visits")

    def crop(i: int) -> _Crop:
        visit, box = visits[i], boxes[i]
        mask, context = (np.ascontiguousarray(each[box]) for each in (visit.mask, visit.context))
        spacing = tuple(step / detail for step in visit.spacing)
        channels = [
            compare(own[box], other[box], context, spacing, progress)
            for own, other in zip(visit.own, visit.other)
        ]
        to_details = grid_matrix([1 / detail] * mask.ndim, [0.0] * mask.ndim)
        return _Crop(box, mask, spacing, to_details @ visit.matrix @ box_matrix(box), channels)

    first, second = visits
    if np.allclose(first.matrix, second.matrix, atol=1e-4) and np.array_equal(
        first.mask, second.mask
    ):
        shared = crop(0)
        return [shared, replace(shared, channels=[each.swapped() for each in shared.channels])]
    return progress.in_threads(crop, range(2), pixels >= 2 * THREADS_FROM)


def _claim(crop: _Crop, look_for: str) -> Pair[np.ndarray]:
    """The score and share of the changes that belong to this visit, in their clearest channel.

    A bright change belongs to the brighter visit and a dark one to the darker, so a new bright
    lesion is not also a vanished dark one.
    """
    strongest, claimed, share = (np.zeros(crop.mask.shape, np.float32) for _ in range(3))
    for channel in crop.channels:
        size = np.abs(channel.score)
        if look_for != "any":
            size *= channel.bright == (look_for == "brighter")
        clearest = size > strongest
        np.copyto(strongest, size, where=clearest)
        np.copyto(claimed, size * ((channel.score > 0) == channel.bright), where=clearest)
        np.copyto(share, channel.share, where=clearest)
    return claimed, share


def _unary(
    score: np.ndarray,
    share: np.ndarray,
    sensitivity: float,
    seeds: np.ndarray | None,
    spacing: tuple[float, ...],
) -> np.ndarray:
    """Positive where a change is clear of the noise, and inside its own outline."""
    evidence = score * np.float32(sensitivity**0.7 / _THRESHOLD)
    if seeds is not None and seeds.any():  # a stroke also speaks for what is near it
        box = shapes.bounding_box(seeds != 0, margin=math.ceil(_STROKE_REACH / min(spacing)))
        for seed, power in ((BACKGROUND_SEED, 1.0), (FOREGROUND_SEED, -2.0)):
            distance = shapes.depth(seeds[box] != seed, spacing, _STROKE_REACH)
            evidence[box] *= 2 ** (power * np.maximum(1 - (distance / _STROKE_REACH) ** 2, 0))
    outline = share * np.float32(sensitivity**0.3 / _OUTLINE)
    return np.minimum(np.minimum(evidence, outline) - 1, _MOST_EVIDENCE)


def _graph(crop: _Crop, score: np.ndarray, smoothness: float) -> GridGraph:
    edges = contrast_edges(
        score[np.newaxis], crop.spacing, _SMOOTHNESS * smoothness, _EDGE_CONTRAST, floor=_EDGE_FLOOR
    )
    return GridGraph(crop.mask.shape, edges, crop.mask)


def _bins(crops: list[_Crop], scales: list[float]) -> tuple[list[np.ndarray], np.ndarray]:
    departures = [[channel.own for channel in crop.channels] for crop in crops]
    masks, matrices = [crop.mask for crop in crops], [crop.matrix for crop in crops]
    bins, weights = tile_bins(departures, masks, matrices, scales)
    return bins, _HISTOGRAM_WEIGHT * weights
