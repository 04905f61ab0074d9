"""The `change` task: what appeared or vanished between two visits."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.change.bins import tile_bins
from napari_coseg.coseg.change.evidence import Evidence, compare
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.change.visits import Visit, Visits, paired_visits
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import GridGraph
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 80, 16


@dataclass(frozen=True, eq=False)
class _Prepared:
    visits: Visits
    evidence: list[list[Evidence]]  # of each visit and channel
    scales: list[float]
    bins: list[np.ndarray]
    bin_weights: np.ndarray


class ChangeTask(Task[_Prepared, Problem]):
    """Vanished tissue is the residual of visit 1, and new tissue that of visit 2."""

    name = "change"
    words = Words(("Baseline", "Follow-up"), ("vanished lesion", "new lesion"), "Lesion", "Normal")
    words_for_pictures = Words(
        ("Before", "After"), ("vanished region", "new region"), "Changed", "Unchanged"
    )
    compares_times = True
    peak_bytes_per_value = 120
    prepared_by = ("align", "anatomy", "contrast")

    def memory(self, comparison: Comparison) -> float:
        return sum(
            _BYTES_PER_VALUE * (each.values.size + each.values[0].size)
            for each in comparison.subjects
        )

    def prepare(self, comparison: Comparison) -> _Prepared:
        progress = comparison.progress
        visits = paired_visits(comparison, progress.span(0.0, 0.6))
        progress.report(0.6, "Comparing the visits")
        needed = (
            _BYTES_PER_PIXEL * v.mask.size + _BYTES_PER_VALUE * v.own.size for v in visits.each
        )
        require_memory(sum(needed), "Comparing the visits")
        evidence = comparison.on_each(lambda i: compare(visits.each[i], progress))
        sizes = [math.prod(visit.spacing) for visit in visits.each]
        scales = [size / max(sizes) for size in sizes]
        bins, weights = tile_bins(
            [[channel.own for channel in channels] for channels in evidence],
            [visit.mask for visit in visits.each],
            [visit.matrix for visit in visits.each],
            scales,
        )
        return _Prepared(visits, evidence, scales, bins, P.histogram_weight * weights)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> Problem:
        options, memo, progress = comparison.options, comparison.memo, comparison.progress
        visits, scales = prepared.visits.each, prepared.scales
        progress.check()
        claims = memo.get(
            "claims",
            options.look_for,
            lambda: [_claim(each, options.look_for) for each in prepared.evidence],
        )
        progress.check()
        graphs = memo.get(
            "graphs",
            (options.look_for, options.smoothness),
            lambda: [
                _graph(visit, score, options.smoothness * scale)
                for visit, (score, _), scale in zip(visits, claims, scales)
            ],
        )

        def terms(i: int) -> ImageTerms:
            progress.check()
            seeds = comparison.seeds[i]
            seeds = None if seeds is None else np.ascontiguousarray(seeds[visits[i].box])
            unary = _unary(*claims[i], options.sensitivity, seeds, visits[i].spacing)
            unary *= np.float32(scales[i])
            return ImageTerms(graphs[i], unary, prepared.bins[i], scales[i], seeds)

        weights = prepared.bin_weights * options.histogram_weight
        return Problem(energy=PairEnergy((terms(0), terms(1)), weights))

    def refine(
        self, prepared: _Prepared, problem: Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        visits = prepared.visits
        masks = [visit.mask for visit in visits.each]
        return Outcome(
            masks=masks,
            foreground=solution.labels,
            inconsistent=solution.inconsistent,
            score=[image.unary for image in problem.energy.images],
            boxes=[visit.box for visit in visits.each],
            histograms=display_histograms(
                "Departure from the tissue around (standard deviations)",
                [channels[0].own for channels in prepared.evidence],
                masks,
                solution.labels,
                (-8.0, 8.0),
            ),
            aligned=[visit.aligned for visit in visits.each],
            motion=visits.motion,
            taken_for=[each.description for each in visits.recognised],
            to_atlas=[each.atlas.to_atlas if each.atlas else None for each in visits.recognised],
            notes=visits.notes,
        )


def _claim(channels: list[Evidence], look_for: str) -> Pair[np.ndarray]:
    """The score and share of the changes that belong to this visit, in their clearest channel."""
    strongest, claimed, share = (np.zeros_like(channels[0].score) for _ in range(3))
    for channel in channels:
        size = np.abs(channel.score)
        if look_for != "any":
            size *= channel.bright == (look_for == "brighter")
        clearest = size > strongest
        np.copyto(strongest, size, where=clearest)
        np.copyto(claimed, size * (channel.score > 0), where=clearest)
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
    evidence = score * np.float32(sensitivity**0.7 / P.threshold)
    if seeds is not None and seeds.any():  # a stroke also speaks for what is near it
        box = shapes.bounding_box(seeds != 0, margin=math.ceil(P.stroke_reach / min(spacing)))
        for seed, power in ((BACKGROUND_SEED, 1.0), (FOREGROUND_SEED, -2.0)):
            distance = shapes.depth(seeds[box] != seed, spacing, P.stroke_reach)
            evidence[box] *= 2 ** (power * np.maximum(1 - (distance / P.stroke_reach) ** 2, 0))
    outline = share * np.float32(sensitivity**0.3 / P.outline)
    return np.minimum(np.minimum(evidence, outline) - 1, P.most_evidence)


def _graph(visit: Visit, score: np.ndarray, smoothness: float) -> GridGraph:
    edges = contrast_edges(
        score[np.newaxis],
        visit.spacing,
        P.smoothness * smoothness,
        P.edge_contrast,
        floor=P.edge_floor,
    )
    return GridGraph(visit.mask.shape, edges, visit.mask)
