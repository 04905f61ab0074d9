"""From what was detected on the lattice to outlines at full resolution."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.by_evidence import Judged
from napari_coseg.coseg.differences.masses import Masses, grown
from napari_coseg.coseg.differences.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.survey import Survey
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.cut import GridGraph, min_cut
from napari_coseg.image import shapes
from napari_coseg.image.edges import contrast_edges
from napari_coseg.image.filters import greatest_nearby, joined_to
from napari_coseg.image.sampling import Box

_SURE = 30.0  # log odds that no smoothness overcomes


def outlined(
    survey: Survey,
    detected: np.ndarray,
    judged: Judged | None,
    options: CosegOptions,
    progress: Progress,
) -> np.ndarray:
    """The lesions in the survey's box. Without an atlas there is no `judged`, and all are masses."""
    lattice, found = survey.place.lattice, np.zeros_like(survey.mask)
    cores = detected if judged is None else _solid(survey, detected, judged)
    masses = grown(survey, cores, options, progress) if cores.any() else None
    spots = {}
    if judged is not None:
        spots = _spot_edges(survey, detected & ~cores, judged, options)
    suspects = [inside for _, inside in spots.values()] + ([masses.cells] if masses else [])
    if not any(each.any() for each in suspects):
        return found
    box = lattice.pixels_around(shapes.bounding_box(np.any(suspects, axis=0), margin=1))
    levels, mask = survey.fine_levels(box), np.ascontiguousarray(survey.mask[box])
    progress.check()
    odds = _mass_odds(survey, masses, levels, box)
    for (channel, sign), (edge, _) in spots.items():
        np.maximum(
            odds, P.spot_sharpness * (sign * levels[channel] - lattice.expand(edge, box)), out=odds
        )
    own, weight = levels[: survey.intensities], P.fine_smoothness * options.smoothness
    edges = contrast_edges(own, survey.spacing, weight, len(own) ** 0.5, floor=P.edge_floor)
    graph = GridGraph(mask.shape, edges, mask)
    found[box] = min_cut(graph, -np.clip(odds, -_SURE, _SURE), options.engine, progress)
    return found


def _solid(survey: Survey, detected: np.ndarray, judged: Judged) -> np.ndarray:
    """The detected regions that have a thick core, or that were found for being thick."""
    place = survey.place
    cores = detected & (place.lattice.blur(detected, P.context_width) > 0.7)
    least = P.least_mass ** (detected.ndim / 3) / place.cell_size
    return joined_to(detected, cores, least)


def _mass_odds(survey: Survey, masses: Masses | None, levels: np.ndarray, box: Box) -> np.ndarray:
    """Near the lattice's outline the pixels decide; farther from it, the lattice does."""
    if masses is None:
        return np.full(levels.shape[1:], -_SURE, np.float32)
    place = survey.place
    inside = place.mean(masses.cells, 0.6 * P.cell)
    inside = np.where(place.mask, inside, greatest_nearby(inside, [1] * inside.ndim))
    by_place = masses.by_place + P.coarse_trust * (2 * inside - 1)
    by_place[inside < 0.02] = -_SURE
    return place.lattice.expand(by_place, box) + masses.by_look(levels)


def _spot_edges(
    survey: Survey, detected: np.ndarray, judged: Judged, options: CosegOptions
) -> dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]:
    """For each channel and sign, the level at which spots end, and the cells that pass it."""
    place, edges = survey.place, {}
    assert survey.brain is not None
    for number, cue in enumerate(judged.cues):
        if cue.kind != "spot" or not (seeds := detected & (judged.strongest == number)).any():
            continue
        level = cue.sign * survey.levels[cue.channel]
        peak = greatest_nearby(np.minimum(level, P.brightest) * seeds, place.reaches(P.spot_reach))
        edge = P.spot_edge + P.spot_edge_share * peak + P.spot_edge_grey * (1 - survey.brain.white)
        edge /= options.sensitivity**0.25
        inside = joined_to((peak > 0) & (level > edge), seeds)
        near = greatest_nearby(inside, [min(factor - 1, 1) for factor in place.lattice.factors])
        edges[cue.channel, cue.sign] = (
            np.where(near & (peak > 0), edge, np.maximum(edge, level) + 2),
            inside,
        )
        edges[cue.channel, cue.sign][0][~greatest_nearby(near, [1] * near.ndim)] = _SURE
    return edges
