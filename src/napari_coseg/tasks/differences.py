"""The `differences` task: what one scan has and the other lacks, with no alignment.

The histogram term finds the lesions' cores on a sample of the pixels. The data term is refitted to
them, and the last energy is solved at full resolution.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.cut import Cutter, GridGraph, min_cut
from napari_coseg.model.results import Pair, PairSolution
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.tasks.comparable import comparable_scans
from napari_coseg.tasks.solver import solve_with_options
from napari_coseg.tasks.subject import BACKGROUND_SEED, FOREGROUND_SEED, Job, Outcome, Subject
from napari_coseg.terms import shapes
from napari_coseg.terms.appearance import Appearance
from napari_coseg.terms.edges import contrast_edges
from napari_coseg.terms.excess import excess_terms, joint_bins
from napari_coseg.terms.histograms import display_histograms
from napari_coseg.terms.lesion_model import LesionFitter, LesionModel, data_term, levels
from napari_coseg.terms.tissue import tissue_mask

_CORE_SMOOTHNESS, _SMOOTHNESS = 6.0, 6.0
_CONTRAST, _EDGE_FLOOR = 1.0, 0.15
_REFITS = 3
_FINAL_HISTOGRAM_WEIGHT = 0.25  # the most that it adds to a pixel's log odds is twice this
_COMMON_FLUID = 0.005  # of each mask


@dataclass(frozen=True, eq=False)
class _Side:
    """What is kept of one scan between runs."""

    scan: Appearance
    bins: np.ndarray
    fitter: LesionFitter
    shares: np.ndarray


def run(job: Job) -> Outcome:
    job.progress.report(0.0, "Finding the tissue")
    masks = job.memo.get("masks", None, lambda: _masks(job))
    # A fixed order makes the result independent of which image came first.
    swap = not job.references and job.memo.get("swap", None, lambda: _should_swap(job, masks))
    if not swap:
        return _compare(job, masks)
    swapped = replace(job, subjects=job.subjects[::-1], seeds=job.seeds[::-1])
    outcome = _compare(swapped, masks[::-1])
    solution, histograms = outcome.solution, outcome.histograms
    return Outcome(
        replace(solution, labels=solution.labels[::-1], inconsistent=solution.inconsistent[::-1]),
        outcome.masks[::-1],
        replace(histograms, before=histograms.before[::-1], after=histograms.after[::-1]),
    )


def _masks(job: Job) -> list[np.ndarray]:
    def mask(subject: Subject) -> np.ndarray:
        if subject.mask is not None:
            return subject.mask
        return tissue_mask(
            subject.values, subject.spacing, subject.unit, subject.finite, job.progress
        )

    masks = job.on_both(lambda index: mask(job.subjects[index]))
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
    scans = memo.get("scans", features, lambda: comparable_scans(job, masks))
    sides = memo.get("sides", features, lambda: job.on_both(lambda index: _side(scans[index])))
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


def _side(scan: Appearance) -> _Side:
    bins = levels(scan)
    fitter = LesionFitter(scan, bins)
    return _Side(scan, bins, fitter, fitter.normal_shares(np.zeros_like(scan.coarse_mask)).ravel())


def _graph(scan: Appearance, weight: float, coarse: bool) -> GridGraph:
    values, spacing, mask = scan.values, scan.spacing, scan.mask
    if coarse:
        values, spacing, mask = scan.coarse_values, scan.lattice.spacing, scan.coarse_mask
    contrast = _CONTRAST * math.hypot(*scan.peak_widths[: scan.intensities])
    edges = contrast_edges(values[: scan.intensities], spacing, weight, contrast, floor=_EDGE_FLOOR)
    return GridGraph(mask.shape, edges, mask)


def _graphs(job: Job, sides: list[_Side], weight: float, coarse: bool) -> list[GridGraph]:
    options = job.options

    def build(index: int) -> GridGraph:
        return _graph(sides[index].scan, weight * options.smoothness, coarse)

    return job.memo.get(
        f"graphs {weight} {coarse}",
        (options.gradient, options.texture, options.smoothness),
        lambda: job.on_both(build),
    )


def _find_cores(job: Job, scans: list[Appearance], sides: list[_Side]) -> list[np.ndarray]:
    options = job.options
    # More or less of the fluid that both scans have is anatomy, unless the user asks for it.
    without_fluid = options.look_for != "darker" and all(
        scan.fluid[scan.coarse_mask].mean() > _COMMON_FLUID for scan in scans[:2]
    )
    binned = [joint_bins(scan, options.look_for, without_fluid) for scan in scans]
    graphs = _graphs(job, sides, _CORE_SMOOTHNESS, coarse=True)
    terms = excess_terms(binned, options)

    def cores(index: int) -> np.ndarray:
        shared = min_cut(graphs[index], terms[index], options.engine, job.progress, largest=True)
        return scans[index].coarse_mask & ~shared

    return job.on_both(cores)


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

    return job.on_both(refit)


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

    first, second = job.on_both(terms)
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
