"""The `change` task: what appeared or vanished between two visits."""

from __future__ import annotations

import math

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.change.evidence import ChangeMap, compare
from napari_coseg.coseg.change.pairing import AlignedPair, aligned_pair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import GridGraph
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import NO_BIN, ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 80, 16


_Prepared = tuple[AlignedPair, list[ChangeMap]]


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
        pair = aligned_pair(comparison, progress.span(0.0, 0.6))
        progress.report(0.6, "Comparing the visits")
        needed = pair.context.size * (_BYTES_PER_PIXEL + _BYTES_PER_VALUE * len(pair.images))
        require_memory(needed, "Comparing the visits")
        return pair, compare(pair, progress)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> Problem:
        """Each visit's Markov random field. Subtraction has already compared the two pixel by
        pixel, so there is no histogram term."""
        options, memo, progress = comparison.options, comparison.memo, comparison.progress
        pair, maps = prepared
        claims = memo.get(
            "claims", options.look_for, lambda: _claims(pair, maps, options.look_for, progress)
        )
        sizes = [math.prod(spacing) for spacing in pair.spacings]

        def terms(i: int) -> ImageTerms:
            progress.check()
            mask, spacing, scale = pair.masks[i], pair.spacings[i], sizes[i] / max(sizes)
            graph = memo.get(
                f"graph {i}",
                (options.look_for, options.smoothness),
                lambda: _graph(mask, spacing, claims[i][0], options.smoothness * scale),
            )
            seeds = comparison.seeds[i]
            seeds = None if seeds is None else np.ascontiguousarray(seeds[pair.boxes[i]])
            unary = _unary(*claims[i], options.sensitivity, seeds, spacing) * np.float32(scale)
            bins = np.full((1, *mask.shape), NO_BIN, np.int32)
            return ImageTerms(graph, unary, bins, scale, seeds)

        return Problem(energy=PairEnergy((terms(0), terms(1)), np.zeros(0)))

    def refine(
        self, prepared: _Prepared, problem: Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        pair, maps = prepared
        departures = comparison.memo.get(
            "departures",
            None,
            lambda: [
                pair.on_visit(i, maps[0].departures[i != pair.fixed], comparison.progress)
                for i in (0, 1)
            ],
        )
        return Outcome(
            masks=pair.masks,
            foreground=solution.labels,
            inconsistent=solution.inconsistent,
            score=[image.unary for image in problem.energy.images],
            boxes=pair.boxes,
            histograms=display_histograms(
                "Departure from the tissue around (standard deviations)",
                departures,
                pair.masks,
                solution.labels,
                (-8, 8),
            ),
            aligned=pair.aligned,
            motion=pair.motion,
            taken_for=[each.description for each in pair.recognised],
            to_atlas=[each.atlas.to_atlas if each.atlas else None for each in pair.recognised],
            notes=pair.notes,
        )


def _claims(
    pair: AlignedPair, channels: list[ChangeMap], look_for: str, progress: Progress
) -> list[Pair[np.ndarray]]:
    """For each visit, the score and share of the changes that it holds, in the clearest channel."""
    score, share = np.zeros((2, *pair.context.shape), np.float32)
    for channel in channels:
        clearest = np.abs(channel.score) > np.abs(score)
        if look_for != "any":
            clearest &= channel.bright == (look_for == "brighter")
        np.copyto(score, channel.score, where=clearest)
        np.copyto(share, channel.share, where=clearest)
    own = (np.maximum(score if i == pair.fixed else -score, 0) for i in (0, 1))
    return [
        (pair.on_visit(i, each, progress), pair.on_visit(i, share, progress))
        for i, each in enumerate(own)
    ]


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


def _graph(
    mask: np.ndarray, spacing: tuple[float, ...], score: np.ndarray, smoothness: float
) -> GridGraph:
    edges = contrast_edges(
        score[np.newaxis],
        spacing,
        P.smoothness * smoothness,
        P.edge_contrast,
        floor=P.edge_floor,
    )
    return GridGraph(mask.shape, edges, mask)
