"""Choosing the smallest method that is exact for an energy, or else the best that applies."""

from __future__ import annotations

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cut import OPEN, GridGraph, edge_ends
from napari_coseg.multilabel.bits import solve_bits
from napari_coseg.multilabel.costs import TableCosts, cost_dtype
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.forest import solve_forest
from napari_coseg.multilabel.layers import require_room, solve_layers
from napari_coseg.multilabel.moves import solve_expansion, solve_steps, solve_swap
from napari_coseg.multilabel.priors import Prior
from napari_coseg.multilabel.solution import Labelling


def _solve_pixelwise(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray:
    return energy.cheapest()


def _solve_grid_forest(energy: LabelEnergy, engine: str, progress: Progress) -> np.ndarray | None:
    graph, costs = energy.graph, energy.costs
    if not (isinstance(costs, TableCosts) and _has_few_edges(graph)):
        return None
    listed, nodes, _ = graph.fold(np.full(graph.size, OPEN, np.int8))
    inside = solve_forest(costs.rows[nodes], listed, energy.prior, progress)
    if inside is None:
        return None
    labels = np.zeros(graph.shape, np.int32)
    labels.ravel()[nodes] = inside
    return labels


def _has_few_edges(graph: GridGraph) -> bool:
    """Fewer edges than pixels, as any forest has."""
    inside = np.ones(graph.shape, bool) if graph.mask is None else graph.mask
    edges = 0
    for group in graph.edges:
        here, there = edge_ends(group.offset)
        edges += int(np.count_nonzero(inside[here] & inside[there] & (group.forward > 0)))
    return bool(edges < np.count_nonzero(inside))


# In order of preference: what each method needs, in words and as a test, and its solver.
# Only the forest's solver can still decline, by returning None.
_METHODS = {
    "pixelwise": (
        "no pairwise term",
        lambda e: e.graph.degree_bound * e.prior.span == 0,
        _solve_pixelwise,
    ),
    "forest": ("edges without a cycle", lambda e: True, _solve_grid_forest),
    "bits": (
        "the linear prior and convex costs",
        lambda e: e.prior.is_linear and e.costs.convex,
        solve_bits,
    ),
    "steps": (
        "a convex prior and convex costs",
        lambda e: e.prior.curvature is not None and e.costs.convex,
        solve_steps,
    ),
    "layers": (
        "a convex function of the label difference as its prior",
        lambda e: e.prior.curvature is not None,
        solve_layers,
    ),
    "expansion": (
        "a metric as its prior, such as Potts or truncated linear",
        lambda e: e.prior.is_metric,
        solve_expansion,
    ),
    "swap": (
        "a prior under which equal labels cost least",
        lambda e: e.prior.allows_swaps,
        solve_swap,
    ),
}


def minimize_energy(energy: LabelEnergy, method: str, engine: str, progress: Progress) -> Labelling:
    """Solve by `method`, or for "auto" by the first that applies."""
    if method != "auto" and method not in _METHODS:
        raise InputError(f"There is no method {method!r}; choose from auto, {', '.join(_METHODS)}.")
    for name in _METHODS if method == "auto" else [method]:
        needs, applies, solver = _METHODS[name]
        if not applies(energy):
            continue
        trivial = energy.graph.degree_bound * energy.prior.span == 0
        labels = energy.cheapest() if trivial else solver(energy, engine, progress)
        if labels is not None:
            factor = _factor(name, energy) if not trivial else 1.0
            return Labelling(
                labels=labels,
                energy=energy.value(labels),
                exact=factor == 1,
                method=name,
                factor=factor,
            )
    remedy = "Change the prior." if method == "auto" else "Leave the method at 'auto'."
    raise InputError(f"The method {name!r} needs {needs}. {remedy}")


def refuse_early(
    costs: np.ndarray, graph: GridGraph, prior: Prior, method: str, engine: str
) -> None:
    """If a few pixels' costs show that layers are needed, check for room before any copying."""
    if prior.curvature is None or method not in ("auto", "layers") or not graph.degree_bound:
        return
    picked = np.unravel_index(np.linspace(0, graph.size - 1, 64, dtype=int), graph.shape)
    rows = costs[picked] if graph.mask is None else costs[picked][graph.mask[picked]]
    convex = TableCosts(np.ascontiguousarray(rows, cost_dtype(costs))).convex
    if method == "layers" or not (convex or _has_few_edges(graph)):
        require_room(graph, prior, engine)


def _factor(method: str, energy: LabelEnergy) -> float | None:
    if method == "expansion":
        return energy.prior.expansion_factor
    if method == "swap" and energy.prior.count > 2:  # one swap of two labels tries everything
        return None
    return 1.0
