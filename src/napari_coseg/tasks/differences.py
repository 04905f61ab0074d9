"""The `differences` task: what one scan has and the other lacks, with no alignment.

The histogram term finds the lesions' cores on a sample of the pixels. The data term is refitted to
them, and the last energy is solved at full resolution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.cut import Cutter, GridGraph
from napari_coseg.model.memory import require_memory
from napari_coseg.model.results import Pair, PairSolution
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solve import solve
from napari_coseg.tasks.solver import solve_with_options
from napari_coseg.tasks.subject import BACKGROUND_SEED, FOREGROUND_SEED, Job, Outcome, Subject
from napari_coseg.terms import shapes
from napari_coseg.terms.appearance import Appearance, appearance
from napari_coseg.terms.edges import contrast_edges
from napari_coseg.terms.excess import excess_energy, joint_bins
from napari_coseg.terms.histograms import display_histograms
from napari_coseg.terms.lesion_model import LesionFitter, LesionModel, data_term, levels
from napari_coseg.terms.normalise import Peak, rematch
from napari_coseg.terms.tissue import tissue_mask

_CORE_SMOOTHNESS, _SMOOTHNESS = 6.0, 5.0
_CONTRAST, _EDGE_FLOOR = 1.0, 0.2
_REFITS = 2
_FINAL_HISTOGRAM_WEIGHT = 0.25  # the most that it adds to a pixel's log odds is twice this
_COMMON_FLUID = 0.005  # of each mask
_THREADS_FROM = 200_000  # pixels
_BYTES_PER_PIXEL = 110


@dataclass(frozen=True, eq=False)
class _Side:
    """What is kept of one scan between runs."""

    scan: Appearance
    bins: np.ndarray
    fitter: LesionFitter
    shares: np.ndarray


def run(job: Job) -> Outcome:
    options, progress = job.options, job.progress
    progress.report(0.0, "Finding the tissue")
    masks = job.memo.get("masks", None, lambda: _masks(job))
    # A fixed order makes the result independent of which image came first.
    swap = not job.references and job.memo.get("swap", None, lambda: _should_swap(job, masks))
    if not swap:
        return _compare(job, masks)
    swapped = replace(job, subjects=job.subjects[::-1], seeds=job.seeds[::-1], options=options)
    outcome = _compare(swapped, masks[::-1])
    solution, histograms = outcome.solution, outcome.histograms
    return Outcome(
        replace(solution, labels=solution.labels[::-1], inconsistent=solution.inconsistent[::-1]),
        outcome.masks[::-1],
        replace(histograms, before=histograms.before[::-1], after=histograms.after[::-1]),
    )


def _large(job: Job) -> bool:
    return min(math.prod(subject.shape) for subject in job.subjects) >= _THREADS_FROM


def _masks(job: Job) -> list[np.ndarray]:
    def mask(subject: Subject) -> np.ndarray:
        if subject.mask is not None:
            return subject.mask
        return tissue_mask(
            subject.values, subject.spacing, subject.unit, subject.finite, job.progress
        )

    masks = job.progress.in_threads(mask, job.subjects, _large(job))
    return masks + [mask(reference) for reference in job.references]


def _should_swap(job: Job, masks: list[np.ndarray]) -> bool:
    def rank(index: int) -> tuple[int, bytes]:
        """Unlike for any two scans, and the same after a change of intensity scale."""
        values = shapes.sample(job.subjects[index].values[0]).ravel()
        return int(np.count_nonzero(masks[index])), (values[1:] > values[:-1]).tobytes()

    return rank(0) > rank(1)


def _compare(job: Job, masks: list[np.ndarray]) -> Outcome:
    options, progress, memo = job.options, job.progress, job.memo
    features = options.gradient, options.texture
    progress.report(0.1, "Normalising")
    scans = memo.get("scans", features, lambda: _normalised(job, masks))
    sides = memo.get("sides", features, lambda: progress.in_threads(_side, scans[:2], _large(job)))
    seeds = [
        None if strokes is None else strokes[side.scan.box] * side.scan.mask
        for strokes, side in zip(job.seeds, sides)
    ]
    models = _fit_lesions(job, scans, sides, seeds)
    progress.report(0.55, "Tracing the outlines")
    solution = solve_with_options(
        _final_energy(job, sides, models, seeds), options, progress.span(0.6, 0.97)
    )
    histograms = display_histograms(
        "Intensity, in peak widths from the main peak",
        [side.scan.values[0] for side in sides],
        [side.scan.mask for side in sides],
        solution.labels,
        (-8, 12),
    )
    return Outcome(_uncropped(solution, sides, masks), (masks[0], masks[1]), histograms)


def _normalised(job: Job, masks: list[np.ndarray]) -> list[Appearance]:
    subjects = [*job.subjects, *job.references]
    boxed = sum(mask[shapes.bounding_box(mask)].size for mask in masks[:2])
    channels = len(subjects[0].values)
    require_memory(boxed * (_BYTES_PER_PIXEL + 12 * channels), f"Comparing {boxed:,} pixels")

    def prepare(index: int) -> Appearance:
        subject = subjects[index]
        unit = _unit_length(subject, job.subjects)
        return appearance(
            subject.values,
            subject.features,
            masks[index],
            tuple(step / unit for step in subject.spacing),
            gradient=job.options.gradient,
            texture=job.options.texture,
            progress=job.progress,
        )

    first, second = job.progress.in_threads(prepare, range(2), _large(job))
    peaks = _rematched(first, second)
    # Of two scales the coarser is kept, so that the noisier scan's noise is not magnified.
    first = first.renormalised([Peak(-c / w, 1 / w) if w < 1 else Peak(0, 1) for c, w in peaks])
    second = second.renormalised([Peak(c, w) if w >= 1 else Peak(0, 1) for c, w in peaks])
    references = map(prepare, range(2, len(subjects)))
    return [first, second, *(scan.renormalised(_rematched(second, scan)) for scan in references)]


def _rematched(fixed: Appearance, moving: Appearance) -> list[Peak]:
    return [rematch(fixed.samples(c), moving.samples(c)) for c in range(len(fixed.values))]


def _unit_length(subject: Subject, pair: Sequence[Subject]) -> float:
    """What the terms take for one millimetre: just that in a human scan, else about a pixel."""
    alike = [each for each in pair if each.unit == subject.unit] or [subject]
    pixel = float(np.exp(np.mean(np.log([each.spacing for each in alike]))))
    return float(np.clip(1.0, pixel / 3, 2.5 * pixel)) if subject.unit in ("mm", "px") else pixel


def _side(scan: Appearance) -> _Side:
    bins = levels(scan)
    fitter = LesionFitter(scan, bins)
    return _Side(scan, bins, fitter, fitter.normal_shares(np.zeros_like(scan.coarse_mask)).ravel())


def _graph(scan: Appearance, weight: float, coarse: bool) -> GridGraph:
    values, spacing, mask = scan.values, scan.spacing, scan.mask
    if coarse:
        values, spacing, mask = scan.coarse_values, scan.lattice.spacing, scan.coarse_mask
    contrast = _CONTRAST * math.sqrt(len(values))
    edges = contrast_edges(values, spacing, weight, contrast, floor=_EDGE_FLOOR)
    return GridGraph(mask.shape, edges, mask)


def _graphs(job: Job, sides: list[_Side], weight: float, coarse: bool) -> list[GridGraph]:
    options = job.options

    def build(side: _Side) -> GridGraph:
        return _graph(side.scan, weight * options.smoothness, coarse)

    return job.memo.get(
        f"graphs {weight} {coarse}",
        (options.gradient, options.texture, options.smoothness),
        lambda: job.progress.in_threads(build, sides, _large(job)),
    )


def _find_cores(job: Job, scans: list[Appearance], sides: list[_Side]) -> list[np.ndarray]:
    options = job.options
    # More or less of the fluid that both scans have is anatomy, unless the user asks for it.
    without_fluid = options.look_for == "any" and all(
        scan.fluid[scan.coarse_mask].mean() > _COMMON_FLUID for scan in scans[:2]
    )
    binned = [joint_bins(scan, options.look_for, without_fluid) for scan in scans]
    graphs = _graphs(job, sides, _CORE_SMOOTHNESS, coarse=True)
    solution = solve(
        excess_energy(binned, graphs, (None, None), options),
        engine=options.engine,
        target_gap=0.01,
        progress=job.progress.span(0.3, 0.45),
    )
    return [scan.coarse_mask & ~labels for scan, labels in zip(scans, solution.labels)]


def _fit_lesions(
    job: Job, scans: list[Appearance], sides: list[_Side], seeds: list[np.ndarray | None]
) -> list[LesionModel]:
    options = job.options
    cores = job.memo.get("cores", options, lambda: _find_cores(job, scans, sides))
    graphs = _graphs(job, sides, _SMOOTHNESS, coarse=True)
    normal = [side.fitter.normal_shares(core) for side, core in zip(sides, cores)]
    job.progress.report(0.45, "Learning what the lesions look like")

    def refit(index: int) -> LesionModel:
        scan, fitter, lesion = sides[index].scan, sides[index].fitter, cores[index]
        strokes, pinned = None, np.float32(0)
        if (painted := seeds[index]) is not None:
            coarse = scan.lattice.sample_strokes(painted) * scan.coarse_mask
            strokes = coarse == FOREGROUND_SEED, coarse == BACKGROUND_SEED
            lesion = lesion & ~strokes[0] | strokes[1]
            pinned = np.select(strokes, [-np.inf, np.inf]).astype(np.float32)
        cutter = Cutter(graphs[index], options.engine, job.progress)

        def fit() -> LesionModel:
            shared = np.maximum(fitter.normal_shares(lesion), 0.5 * normal[1 - index])
            return fitter.fit(lesion, shared, strokes, options)

        for _ in range(_REFITS if lesion.any() else 0):
            model = fit()
            unary = data_term(model.by_bin, fitter.bins, model.by_place) + pinned
            lesion = scan.coarse_mask & ~cutter.solve(unary, largest=True)
        return fit()

    return job.progress.in_threads(refit, range(2), _large(job))


def _final_energy(
    job: Job, sides: list[_Side], models: list[LesionModel], seeds: list[np.ndarray | None]
) -> PairEnergy:
    graphs = _graphs(job, sides, _SMOOTHNESS, coarse=False)
    counts = [np.count_nonzero(side.scan.mask) for side in sides]
    pixels = math.sqrt(int(counts[0]) * int(counts[1]))

    def terms(index: int) -> ImageTerms:
        side, model = sides[index], models[index]
        unary = data_term(model.by_bin, side.bins, side.scan.lattice.spread(model.by_place))
        return ImageTerms(graphs[index], unary, side.bins, pixels / counts[index], seeds[index])

    first, second = job.progress.in_threads(terms, range(2), _large(job))
    weight = _FINAL_HISTOGRAM_WEIGHT * job.options.histogram_weight / len(sides[0].bins)
    both = pixels * (sides[0].shares + sides[1].shares + 1e-4)
    return PairEnergy((first, second), weight / (both + 5))


def _uncropped(solution: PairSolution, sides: list[_Side], masks: list[np.ndarray]) -> PairSolution:
    def paste(parts: Pair[np.ndarray]) -> Pair[np.ndarray]:
        first, second = (np.zeros(mask.shape, bool) for mask in masks[:2])
        first[sides[0].scan.box], second[sides[1].scan.box] = parts
        return first, second

    return replace(
        solution, labels=paste(solution.labels), inconsistent=paste(solution.inconsistent)
    )
