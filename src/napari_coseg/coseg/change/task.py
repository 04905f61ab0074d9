"""The `change` task: what appeared or vanished between two visits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.change.evidence import Changes, compare
from napari_coseg.coseg.change.pairing import AlignedPair, aligned_pair
from napari_coseg.coseg.change.parameters import PARAMETERS as P
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import OPEN, Edges, GridGraph, edge_ends, face_offsets
from napari_coseg.image import shapes
from napari_coseg.image.filters import maximum_filter
from napari_coseg.image.shapes import Spacing
from napari_coseg.pair.energy import NO_BIN, ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair, PairSolution

_BYTES_PER_PIXEL, _BYTES_PER_VALUE = 80, 16
_OPEN = 2  # pixels


_Prepared = tuple[AlignedPair, list[Changes]]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    """The energy of the `OPEN` pixels of `states` alone. `scores` cover the visits' boxes."""

    states: Sequence[np.ndarray]
    scores: Sequence[np.ndarray]


class ChangeTask(Task[_Prepared, _Problem]):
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
        return pair, [compare(pair, channel, progress) for channel in range(len(pair.images))]

    def energy(self, prepared: _Prepared, comparison: Comparison) -> _Problem:
        """Each visit's Markov random field. Subtraction has already compared the two pixel by
        pixel, so there is no histogram term."""
        options, memo, progress = comparison.options, comparison.memo, comparison.progress
        pair, maps = prepared
        claims = memo.get(
            "claims", options.look_for, lambda: _claims(pair, maps, options.look_for, progress)
        )
        sizes = [math.prod(spacing) for spacing in pair.spacings]

        def terms(i: int) -> tuple[ImageTerms, np.ndarray, np.ndarray]:
            progress.check()
            mask, spacing, scale = pair.masks[i], pair.spacings[i], sizes[i] / max(sizes)
            graph = memo.get(
                f"graph {i}",
                options.smoothness,
                lambda: _graph(mask, spacing, P.smoothness * options.smoothness * scale),
            )
            seeds = comparison.seeds[i]
            seeds = None if seeds is None else np.ascontiguousarray(seeds[pair.boxes[i]])
            score = _unary(*claims[i], options.sensitivity, seeds, spacing)
            # Only pixels near some evidence can change, so the graph stays small.
            evident = score > 0 if seeds is None else (score > 0) | (seeds == BACKGROUND_SEED)
            state = np.where(
                maximum_filter(evident, [_OPEN] * mask.ndim), np.int8(OPEN), np.int8(1)
            )
            if seeds is not None:
                state[seeds == FOREGROUND_SEED], state[seeds == BACKGROUND_SEED] = 1, 0
            state *= mask
            sparse, nodes, shift = graph.fold(state.ravel())
            bins = np.full((1, nodes.size), NO_BIN, np.int32)
            return (
                ImageTerms(sparse, scale * score.ravel()[nodes] + shift, bins, scale),
                state,
                score,
            )

        images, states, scores = zip(*map(terms, (0, 1)))
        return _Problem(energy=PairEnergy(images, np.zeros(0)), states=states, scores=scores)

    def refine(
        self, prepared: _Prepared, problem: _Problem, solution: PairSolution, comparison: Comparison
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
        normal = [state == 1 for state in problem.states]
        for i, (whole, state) in enumerate(zip(normal, problem.states)):
            whole[state == OPEN] = solution.labels[i]
            if pair.atlas and not comparison.options.min_size:
                least = P.smallest ** (whole.ndim / 3) / math.prod(pair.spacings[i])
                found = pair.masks[i] & ~whole
                box = shapes.bounding_box(found)
                whole[box] |= small_regions(found[box], least, (found & (state == 0))[box])
        return Outcome(
            masks=pair.masks,
            foreground=normal,
            inconsistent=[np.zeros_like(each) for each in normal],
            score=problem.scores,
            boxes=pair.boxes,
            histograms=display_histograms(
                "Departure from the tissue around (standard deviations)",
                departures,
                pair.masks,
                normal,
                (-8, 8),
            ),
            aligned=pair.aligned,
            motion=pair.motion,
            taken_for=[each.description for each in pair.recognised],
            to_atlas=[each.atlas.to_atlas if each.atlas else None for each in pair.recognised],
            notes=pair.notes,
        )


def _claims(
    pair: AlignedPair, channels: list[Changes], look_for: str, progress: Progress
) -> list[Pair[np.ndarray]]:
    """For each visit, `detected` and `outlined` of the changes that it holds, as images.

    A pixel follows the channel in which its change is likeliest.
    """
    detected, outlined = np.zeros((2, *pair.context.shape), np.float32)
    in_fixed = np.zeros(pair.context.shape, bool)
    for found, *probabilities, _ in channels:
        chosen = np.prod(probabilities, axis=0) > detected[found.points] * outlined[found.points]
        if look_for != "any":
            chosen &= found.bright == (look_for == "brighter")
        points = tuple(indices[chosen] for indices in found.points)
        for image, values in zip((detected, outlined, in_fixed), (*probabilities, found.in_fixed)):
            image[points] = values[chosen]
    owned = (outlined * (in_fixed == (i == pair.fixed)) for i in (0, 1))
    return [
        (pair.on_visit(i, detected, progress), pair.on_visit(i, own, progress))
        for i, own in enumerate(owned)
    ]


def _unary(
    detected: np.ndarray,
    outlined: np.ndarray,
    sensitivity: float,
    seeds: np.ndarray | None,
    spacing: Spacing,
) -> np.ndarray:
    """min(p / threshold) - 1 over both probabilities: positive inside a detected change."""
    detection, outline = P.detection_odds / sensitivity**3.0, P.outline_odds / sensitivity**0.5
    evidence = detected * np.float32(1 + 1 / detection)
    if seeds is not None and seeds.any():  # a stroke also speaks for what is near it
        box = shapes.bounding_box(seeds != 0, margin=math.ceil(P.stroke_reach / min(spacing)))
        for seed, power in ((BACKGROUND_SEED, 1.0), (FOREGROUND_SEED, -1.0)):
            distance = shapes.depth(seeds[box] != seed, spacing, P.stroke_reach)
            nearness = np.maximum(1 - (distance / P.stroke_reach) ** 2, 0)
            evidence[box] *= P.stroke_gain ** (power * nearness)
    return np.minimum(evidence, outlined * np.float32(1 + 1 / outline), out=evidence) - 1


def _graph(mask: np.ndarray, spacing: Spacing, weight: float) -> GridGraph:
    """A Potts prior: a boundary costs `weight` for each unit of its area."""
    edges = [
        Edges(offset, np.full(mask[edge_ends(offset)[0]].shape, weight / step, np.float32))
        for offset, step in zip(face_offsets(mask.ndim), spacing)
    ]
    return GridGraph(mask.shape, edges, mask)
