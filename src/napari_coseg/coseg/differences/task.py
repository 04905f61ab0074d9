"""The `differences` task: what one scan has and the other lacks, with no alignment.

The histogram term finds the lesions' cores on a sample of the pixels. The data term is refitted to
them, and the last energy is solved at full resolution in a box around them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.comparison import Comparison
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
from napari_coseg.coseg.task import Outcome, Problem, Task, Words
from napari_coseg.cut import Cutter, GridGraph, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.pair.energy import ImageTerms, PairEnergy
from napari_coseg.pair.solution import PairSolution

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


@dataclass(frozen=True, eq=False)
class _Prepared:
    """In an order of their own, so that the result does not depend on which image came first."""

    step: int
    masks: list[np.ndarray]
    scans: list[Appearance]
    fitters: list[LesionFitter]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Problem(Problem):
    lesions: list[_Lesions]


class DifferencesTask(Task[_Prepared, _Problem]):
    """What only one scan has is its residual."""

    name = "differences"
    words = Words(("Patient", "Reference"), ("lesion", "lesion"), "Lesion", "Normal")
    words_for_pictures = Words(
        ("Sample", "Control"), ("unusual region", "unusual region"), "Unusual", "Normal"
    )
    takes_references = True
    prepared_by = ("gradient", "texture")

    def memory(self, comparison: Comparison) -> float:
        return sum(8 * subject.values.size for subject in comparison.subjects)

    def prepare(self, comparison: Comparison) -> _Prepared:
        comparison.progress.report(0.0, "Finding the tissue")
        masks = compared_pixels(comparison)
        step = -1 if not comparison.references and _should_swap(comparison, masks) else 1
        comparison.progress.report(0.3, "Normalising")
        ordered = replace(comparison, subjects=comparison.subjects[::step])
        scans = comparable_scans(ordered, masks[::step])
        fitters = comparison.on_each(lambda index: LesionFitter(scans[index]))
        return _Prepared(step, masks[::step], scans, fitters)

    def energy(self, prepared: _Prepared, comparison: Comparison) -> _Problem:
        scans, fitters = prepared.scans, prepared.fitters
        seeds = [
            None if strokes is None else strokes[scan.box] * scan.mask
            for strokes, scan in zip(comparison.seeds[:: prepared.step], scans)
        ]
        comparison.progress.report(0.0, "Comparing the histograms")
        lesions = _fit_lesions(comparison, scans, fitters, seeds)
        comparison.progress.report(0.8, "Tracing the outlines")
        energy = _final_energy(comparison, scans, fitters, lesions, seeds)
        return _Problem(energy=energy, lesions=lesions)

    def refine(
        self, prepared: _Prepared, problem: _Problem, solution: PairSolution, comparison: Comparison
    ) -> Outcome:
        step, masks, scans = prepared.step, prepared.masks[:2], prepared.scans[:2]

        def pasted(parts: Sequence[np.ndarray], outside: list[np.ndarray]) -> list[np.ndarray]:
            for whole, scan, found, part in zip(outside, scans, problem.lesions, parts):
                whole[scan.box][found.box] = part
            return outside[::step]

        labels = pasted(solution.labels, [mask.copy() for mask in masks])
        far = [np.full(mask.shape, -4, np.float32) for mask in masks]
        histograms = display_histograms(
            "Intensity, in peak widths from the main peak",
            [scan.values[0] for scan in scans[::step]],
            [scan.mask for scan in scans[::step]],
            [whole[scan.box] for whole, scan in zip(labels, scans[::step])],
            (-10, 14),
        )
        outcome = Outcome(
            masks=masks[::step],
            foreground=labels,
            inconsistent=pasted(solution.inconsistent, [np.zeros_like(mask) for mask in masks]),
            score=pasted([image.unary for image in problem.energy.images], far),
            histograms=histograms,
            notes=tuple(
                f"{1 - shared:.0%} of {subject.name} is residual. The scans may not be comparable: "
                "check that they show the same anatomy with the same contrast, and look at the "
                "masks."
                for subject, shared in zip(comparison.subjects, histograms.after.sum(axis=1))
                if 1 - shared > _IMPLAUSIBLE_RESIDUAL
            ),
        )
        return within_users_masks(comparison, outcome)


def _should_swap(comparison: Comparison, masks: list[np.ndarray]) -> bool:
    def rank(index: int) -> tuple[int, bytes]:
        """Unlike for any two scans, and the same after a change of intensity scale."""
        values = shapes.sample(comparison.subjects[index].values[0]).ravel()
        return int(np.count_nonzero(masks[index])), (values[1:] > values[:-1]).tobytes()

    return rank(0) > rank(1)


def _graph(
    comparison: Comparison,
    scan: Appearance,
    values: np.ndarray,
    spacing: Sequence[float],
    mask: np.ndarray,
) -> GridGraph:
    """Smoothness that gives way at steps of about the scan's own peak width."""
    contrast = math.hypot(*scan.peak_widths[: scan.intensities])
    contrast *= _FIELD_CONTRAST if scan.is_field else 1
    weight = _SMOOTHNESS * comparison.options.smoothness
    edges = contrast_edges(values[: scan.intensities], spacing, weight, contrast, floor=_EDGE_FLOOR)
    return GridGraph(mask.shape, edges, mask)


def _find_cores(
    comparison: Comparison, scans: list[Appearance]
) -> list[tuple[GridGraph, np.ndarray]]:
    """Each lattice's graph, and the pixels that the histogram term pushes out of the foreground."""
    options = comparison.options
    # More or less of the fluid that both scans have is anatomy, unless the user asks for it.
    without_fluid = options.look_for != "darker" and all(
        scan.fluid[scan.coarse_mask].mean() > _COMMON_FLUID for scan in scans[:2]
    )
    terms = excess_terms([joint_bins(s, options.look_for, without_fluid) for s in scans], options)

    def cores(index: int) -> tuple[GridGraph, np.ndarray]:
        scan = scans[index]
        graph = _graph(comparison, scan, scan.coarse_values, scan.lattice.spacing, scan.coarse_mask)
        shared = min_cut(graph, terms[index], options.engine, comparison.progress, largest=True)
        return graph, scan.coarse_mask & ~shared

    return comparison.on_each(cores)


def _fit_lesions(
    comparison: Comparison,
    scans: list[Appearance],
    fitters: list[LesionFitter],
    seeds: list[np.ndarray | None],
) -> list[_Lesions]:
    options = comparison.options
    graphs, cores = zip(
        *comparison.memo.get("cores", options, lambda: _find_cores(comparison, scans))
    )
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
        cutter = Cutter(graphs[index], options.engine, comparison.progress)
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

    return comparison.on_each(refit)


def _final_energy(
    comparison: Comparison,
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
            _graph(comparison, scan, values, scan.spacing, scan.mask[box]),
            data_term(model.by_bin, bins, scan.lattice.spread(model.by_place, box)),
            bins,
            pixels / sizes[index],
            None if strokes is None else strokes[box],
        )

    one, other = comparison.on_each(terms)
    first, second = (pixels * fitter.shares.ravel() for fitter in fitters)
    weight = _FINAL_HISTOGRAM_WEIGHT * comparison.options.histogram_weight / len(one.bins)
    energy = PairEnergy((one, other), weight / (first + second + 1e-4 * pixels + 5))
    # All that lies outside the boxes is foreground, and adds a constant to each bin's difference.
    inside = energy.counts([scan.mask[found.box] for scan, found in zip(scans, lesions)])
    return replace(energy, bin_offsets=first - second - energy.difference(inside))
