"""The `differences` task: what one scan has and the other lacks, with no alignment.

The histogram term finds the lesions' cores on a sample of the pixels. The data term is refitted to
them, and the last energy is solved at full resolution in a box around them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.coseg.differences.appearance import Appearance
from napari_coseg.coseg.differences.comparable import comparable_scans
from napari_coseg.coseg.differences.compared_pixels import compared_pixels, within_users_masks
from napari_coseg.coseg.differences.excess import excess_terms, joint_bins
from napari_coseg.coseg.differences.lesion_model import (
    LesionFitter,
    LesionModel,
    data_term,
    level_shares,
    levels,
)
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.coseg.subject import BACKGROUND_SEED, FOREGROUND_SEED, Job, Outcome
from napari_coseg.cut import Cutter, GridGraph, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import Pair

_SMOOTHNESS = 6.0
_EDGE_FLOOR = 0.15
_FIELD_CONTRAST = 0.3  # a field's unit is half its objects' contrast, far more than its noise
_REFITS = 3
_MARGIN = 12.0  # millimetres between the lesions and the sides of their box
_FINAL_HISTOGRAM_WEIGHT = 0.25  # the most that it adds to a pixel's log odds is twice this
_COMMON_FLUID = 0.005  # of each mask
_IMPLAUSIBLE_RESIDUAL = 0.35  # of a mask


@dataclass(frozen=True, eq=False)
class _Lesions:
    """What is known of one scan's lesions before the last solve. `box` is within the scan's."""

    model: LesionModel
    box: tuple[slice, ...]


def run(job: Job) -> Outcome:
    job.progress.report(0.0, "Finding the tissue")
    masks = job.memo.get("masks", None, lambda: compared_pixels(job))
    return within_users_masks(job, _compare_in_fixed_order(job, masks))


def _compare_in_fixed_order(job: Job, masks: list[np.ndarray]) -> Outcome:
    """So that the result does not depend on which image came first."""
    if job.references or not job.memo.get("swap", None, lambda: _should_swap(job, masks)):
        return _compare(job, masks)
    outcome = _compare(
        replace(job, subjects=job.subjects[::-1], seeds=job.seeds[::-1]), masks[::-1]
    )
    solution, histograms = outcome.solution, outcome.histograms
    return Outcome(
        replace(solution, labels=solution.labels[::-1], inconsistent=solution.inconsistent[::-1]),
        outcome.masks[::-1],
        replace(histograms, before=histograms.before[::-1], after=histograms.after[::-1]),
        notes=outcome.notes,
    )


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
    fitters = memo.get("fitters", features, lambda: job.on_both(lambda i: LesionFitter(scans[i])))
    seeds = [
        None if strokes is None else strokes[scan.box] * scan.mask
        for strokes, scan in zip(job.seeds, scans)
    ]
    progress.report(0.4, "Comparing the histograms")
    lesions = _fit_lesions(job, scans, fitters, seeds)
    progress.report(0.65, "Tracing the outlines")
    energy = _final_energy(job, scans, fitters, lesions, seeds)
    solution = solve_with_options(energy, options, progress.span(0.7, 0.95))

    def pasted(parts: Pair[np.ndarray], outside: Sequence[np.ndarray]) -> Pair[np.ndarray]:
        for whole, scan, found, part in zip(outside, scans, lesions, parts):
            whole[scan.box][found.box] = part
        return outside[0], outside[1]

    labels = pasted(solution.labels, [mask.copy() for mask in masks[:2]])
    inconsistent = pasted(solution.inconsistent, [np.zeros(x.shape, bool) for x in labels])
    histograms = display_histograms(
        "Intensity, in peak widths from the main peak",
        [scan.values[0] for scan in scans[:2]],
        [scan.mask for scan in scans[:2]],
        [whole[scan.box] for whole, scan in zip(labels, scans)],
        (-10, 14),
    )
    notes = tuple(
        f"{1 - shared:.0%} of {subject.name} is residual. The scans may not be comparable: check "
        "that they show the same anatomy with the same contrast, and look at the masks."
        for subject, shared in zip(job.subjects, histograms.after.sum(axis=1))
        if 1 - shared > _IMPLAUSIBLE_RESIDUAL
    )
    solution = replace(solution, labels=labels, inconsistent=inconsistent)
    return Outcome(solution, (masks[0], masks[1]), histograms, notes=notes)


def _graph(
    job: Job, scan: Appearance, values: np.ndarray, spacing: Sequence[float], mask: np.ndarray
) -> GridGraph:
    """Smoothness that gives way at steps of about the scan's own peak width."""
    contrast = math.hypot(*scan.peak_widths[: scan.intensities])
    contrast *= _FIELD_CONTRAST if scan.is_field else 1
    weight = _SMOOTHNESS * job.options.smoothness
    edges = contrast_edges(values[: scan.intensities], spacing, weight, contrast, floor=_EDGE_FLOOR)
    return GridGraph(mask.shape, edges, mask)


def _find_cores(job: Job, scans: list[Appearance]) -> list[tuple[GridGraph, np.ndarray]]:
    """Each lattice's graph, and the pixels that the histogram term pushes out of the foreground."""
    options = job.options
    # More or less of the fluid that both scans have is anatomy, unless the user asks for it.
    without_fluid = options.look_for != "darker" and all(
        scan.fluid[scan.coarse_mask].mean() > _COMMON_FLUID for scan in scans[:2]
    )
    terms = excess_terms([joint_bins(s, options.look_for, without_fluid) for s in scans], options)

    def cores(index: int) -> tuple[GridGraph, np.ndarray]:
        scan = scans[index]
        graph = _graph(job, scan, scan.coarse_values, scan.lattice.spacing, scan.coarse_mask)
        shared = min_cut(graph, terms[index], options.engine, job.progress, largest=True)
        return graph, scan.coarse_mask & ~shared

    return job.on_both(cores)


def _fit_lesions(
    job: Job, scans: list[Appearance], fitters: list[LesionFitter], seeds: list[np.ndarray | None]
) -> list[_Lesions]:
    options = job.options
    graphs, cores = zip(*job.memo.get("cores", options, lambda: _find_cores(job, scans)))
    normal = [fitter.normal_shares(core) for fitter, core in zip(fitters, cores)]
    normal += [level_shares(levels(scan.coarse_values), scan.coarse_mask) for scan in scans[2:]]
    first, *others = (shares / scan.occupancy for shares, scan in zip(normal, scans))
    elsewhere = np.max(others, axis=0) * scans[0].occupancy, first * scans[1].occupancy

    def refit(index: int) -> _Lesions:
        scan, fitter, lesion = scans[index], fitters[index], cores[index]
        strokes, pinned = None, np.zeros(1, np.float32)
        if (painted := seeds[index]) is not None:
            coarse = scan.lattice.sample_strokes(painted) * scan.coarse_mask
            strokes = coarse == FOREGROUND_SEED, coarse == BACKGROUND_SEED
            lesion = lesion & ~strokes[0] | strokes[1]
            pinned = np.select(strokes, [-np.inf, np.inf]).astype(np.float32)
        cutter = Cutter(graphs[index], options.engine, job.progress)
        model = fitter.fit(lesion, elsewhere[index], strokes, options)
        for _ in range(_REFITS if lesion.any() else 0):
            unary = data_term(model.by_bin, fitter.bins, model.by_place) + pinned
            lesion = scan.coarse_mask & ~cutter.solve(unary, largest=True)
            model = fitter.fit(lesion, elsewhere[index], strokes, options)
        suspect = scan.lattice.spread(lesion)
        if painted is not None:
            suspect |= painted == BACKGROUND_SEED
        if not suspect.any():
            return _Lesions(model, (slice(0, 1),) * suspect.ndim)
        margin = math.ceil(_MARGIN / min(scan.spacing))
        return _Lesions(model, shapes.bounding_box(suspect, margin))

    return job.on_both(refit)


def _final_energy(
    job: Job,
    scans: list[Appearance],
    fitters: list[LesionFitter],
    lesions: list[_Lesions],
    seeds: list[np.ndarray | None],
) -> PairEnergy:
    sizes = [int(np.count_nonzero(scan.mask)) for scan in scans[:2]]
    pixels = math.sqrt(sizes[0] * sizes[1])

    def terms(index: int) -> ImageTerms:
        scan, model, box = scans[index], lesions[index].model, lesions[index].box
        values, strokes = scan.values[:, *box], seeds[index]
        bins = levels(values)
        return ImageTerms(
            _graph(job, scan, values, scan.spacing, scan.mask[box]),
            data_term(model.by_bin, bins, scan.lattice.spread(model.by_place, box)),
            bins,
            pixels / sizes[index],
            None if strokes is None else strokes[box],
        )

    one, other = job.on_both(terms)
    first, second = (pixels * fitter.shares.ravel() for fitter in fitters)
    weight = _FINAL_HISTOGRAM_WEIGHT * job.options.histogram_weight / len(one.bins)
    energy = PairEnergy((one, other), weight / (first + second + 1e-4 * pixels + 5))
    # All that lies outside the boxes is foreground, and adds a constant to each bin's difference.
    inside = energy.counts([scan.mask[found.box] for scan, found in zip(scans, lesions)])
    return replace(energy, bin_offsets=first - second - energy.difference(inside))
