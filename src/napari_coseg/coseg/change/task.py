"""The `change` task: what appeared or vanished between two visits."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.change.bins import tile_bins
from napari_coseg.coseg.change.evidence import Evidence, compare
from napari_coseg.coseg.change.visits import Visit, paired_visits
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.coseg.subject import BACKGROUND_SEED, FOREGROUND_SEED, THREADS_FROM, Job, Outcome
from napari_coseg.cut import GridGraph
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.resampling import box_matrix, grid_matrix
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair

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


def run(job: Job) -> Outcome:
    """Vanished tissue is the residual of visit 1, and new tissue that of visit 2."""
    options, memo, progress = job.options, job.memo, job.progress
    visits, notes = memo.get(
        "visits",
        options.align,
        lambda: paired_visits(job.subjects, options.align, progress.span(0.0, 0.4)),
    )
    in_mm = any(subject.unit == "mm" for subject in job.subjects)
    crops = memo.get("crops", options.align, lambda: _crops(visits, in_mm, progress.span(0.4, 0.8)))
    sizes = [math.prod(crop.spacing) for crop in crops]
    scales = [size / max(sizes) for size in sizes]
    bins, bin_weights = memo.get("bins", options.align, lambda: _bins(crops, scales))
    stage = options.align, options.look_for
    progress.check()
    claims = memo.get("claims", stage, lambda: [_claim(crop, options.look_for) for crop in crops])
    progress.check()
    graphs = memo.get(
        "graphs",
        (stage, options.smoothness),
        lambda: [
            _graph(crop, score, options.smoothness * scale)
            for crop, (score, _), scale in zip(crops, claims, scales)
        ],
    )

    def terms(i: int) -> ImageTerms:
        progress.check()
        seeds = job.seeds[i]
        seeds = None if seeds is None else np.ascontiguousarray(seeds[crops[i].box])
        unary = _unary(*claims[i], options.sensitivity, seeds, crops[i].spacing)
        return ImageTerms(graphs[i], unary * np.float32(scales[i]), bins[i], scales[i], seeds)

    energy = PairEnergy((terms(0), terms(1)), bin_weights * options.histogram_weight)
    solution = solve_with_options(energy, options, progress.span(0.8, 1.0))
    histograms = display_histograms(
        "Departure from the tissue around (standard deviations)",
        [crop.channels[0].own for crop in crops],
        [crop.mask for crop in crops],
        solution.labels,
        (-8.0, 8.0),
    )

    def uncropped(parts: Pair[np.ndarray]) -> Pair[np.ndarray]:
        whole = np.zeros_like(visits[0].mask), np.zeros_like(visits[1].mask)
        for target, crop, part in zip(whole, crops, parts):
            target[crop.box] = part
        return whole

    count = len(job.subjects[0].values)  # the planes after these are features
    shown = slice(count) if count > 1 else 0
    return Outcome(
        replace(
            solution,
            labels=uncropped(solution.labels),
            inconsistent=uncropped(solution.inconsistent),
        ),
        masks=(visits[0].mask, visits[1].mask),
        histograms=histograms,
        aligned=(visits[0].other[shown], visits[1].other[shown]),
        notes=notes,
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
