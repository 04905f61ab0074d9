"""`minimize_labels`: multi-label energies on grids."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import Options
from napari_coseg._base.progress import Progress
from napari_coseg.cut import Edges, GridGraph, face_offsets
from napari_coseg.multilabel.costs import TableCosts, as_cost_array, check_costs, cost_dtype
from napari_coseg.multilabel.energy import LabelEnergy
from napari_coseg.multilabel.layers import FEWER_LABELS
from napari_coseg.multilabel.methods import minimize_energy, refuse_early
from napari_coseg.multilabel.priors import make_prior
from napari_coseg.multilabel.solution import Labelling


def minimize_labels(
    costs: Any,
    prior: Any = "linear",
    weight: float = 1.0,
    *,
    mask: Any = None,
    spacing: Sequence[float] | None = None,
    edge_weights: Sequence[Any] | None = None,
    fixed: Any = None,
    p: float | None = None,
    delta: float | None = None,
    method: str = "auto",
    engine: str = "numba",
    progress: Progress | None = None,
) -> Labelling:
    """Minimise sum_p costs[p, x_p] + weight * sum_(p, q) w_pq prior(x_p, x_q) on a grid.

    Each pair of face neighbours counts once. The optimum is exact for convex priors, for two
    labels and for grids without cycles; otherwise the result says what is guaranteed. "Exact"
    holds up to the rounding of weights to integers.

    Parameters
    ----------
    costs
        Shaped `(*shape, labels)`, in any dimension. They may be negative; +inf forbids a label.
    prior
        With d the absolute label difference: "linear", "quadratic", "lp" (d to the power `p`),
        "huber", "potts", "truncated_linear" or "truncated_quadratic"; a function of d; its
        values for d = 0, 1, ...; or a square table of both labels.
    weight
        Scales the prior.
    mask
        Pixels outside it cost nothing, have no edges and get the label -1.
    spacing
        The pixel size along each axis. It divides w, so that boundaries cost by their area.
    edge_weights
        For each axis, factors of w that broadcast to `shape` less one along that axis.
    fixed
        Each pixel's label if it is given, and -1 elsewhere.
    p
        The power of the "lp" prior.
    delta
        The d at which the Huber prior turns linear, and truncated ones constant. 2 if not given.
    method
        "auto" takes the first that applies. Exact: "pixelwise" (no pairwise term), "forest" (no
        cycles), "bits" (linear prior and convex costs, or two labels), "steps" (convex prior and
        costs) and "layers" (convex prior; in 2D about 55 bytes for each pixel and label, and 32
        more for each further bend of the prior). "expansion" takes metric priors and is within
        `factor`, 2 for Potts. "swap" needs equal labels to cost least, and promises nothing.
    engine
        "numba", or "pymaxflow", the slower reference.
    progress
        Receives reports, and can cancel the run.

    Returns
    -------
    Labelling
        Its `labels`, `energy`, `method`, and whether it is `exact` or else within a `factor`.

    Examples
    --------
    >>> costs = [[0, 4], [1, 0], [0, 4]]  # three pixels in a row, two labels
    >>> minimize_labels(costs, "potts", weight=1).labels.tolist()
    [0, 0, 0]
    """
    engine = Options(engine=engine).engine
    costs = as_cost_array(costs)
    shape, count = costs.shape[:-1], costs.shape[-1]
    work = f"Labelling {shape_text(shape)} pixels with {count} labels"
    require_memory(costs.size * cost_dtype(costs).itemsize, work, FEWER_LABELS)
    graph = _weighted_grid(shape, weight, spacing, edge_weights, mask)
    pairs = make_prior(prior, count, p, delta)
    refuse_early(costs, graph, pairs, method, engine)
    check_costs(costs, graph.mask)
    # No pixel's edges can save this much, so it stands in for infinity.
    prohibitive = 2 * graph.degree_bound * pairs.span or 1.0
    table = _finite_table(costs, graph.mask, fixed, prohibitive)
    energy = LabelEnergy(TableCosts(table), graph, pairs)
    result = minimize_energy(energy, method, engine, progress or Progress())
    labels = result.labels
    value = TableCosts(costs).total(labels, graph.mask) + energy.prior_value(labels)
    if graph.mask is not None:
        labels[~graph.mask] = -1
    return dataclasses.replace(result, energy=value)


def _weighted_grid(
    shape: tuple[int, ...],
    weight: float,
    spacing: Sequence[float] | None,
    edge_weights: Sequence[Any] | None,
    mask: Any,
) -> GridGraph:
    ndim = len(shape)
    spacing = (1.0,) * ndim if spacing is None else spacing
    edge_weights = (1.0,) * ndim if edge_weights is None else edge_weights
    if not (np.ndim(weight) == 0 and 0 <= weight < math.inf):
        raise InputError(f"The weight must be one finite number, 0 or more, but it is {weight}.")
    if np.shape(spacing) != (ndim,) or not all(0 < step < math.inf for step in spacing):
        raise InputError(f"The spacing is {spacing}; give a positive size for each of {ndim} axes.")
    if not np.iterable(edge_weights) or len(edge_weights) != ndim:
        raise InputError(f"The edge weights need one entry for each of the {ndim} axes.")
    if mask is not None and not (mask := np.asarray(mask) != 0).any():
        raise InputError("The mask is empty; mark the pixels to label, or give none.")
    edges = [
        Edges(offset, np.asarray(factors) * (float(weight) / float(step)))
        for offset, factors, step in zip(face_offsets(ndim), edge_weights, spacing)
    ]
    return GridGraph(shape, edges, mask)


def _finite_table(
    costs: np.ndarray, mask: np.ndarray | None, fixed: Any, prohibitive: float
) -> np.ndarray:
    """Finite costs with the same best labellings. `costs` itself, if it will do."""
    dtype = cost_dtype(costs)
    finite = np.isfinite(costs.max()) and np.isfinite(costs.min())
    if mask is None and fixed is None and finite:
        return np.require(costs, dtype, ["C", "W"])
    table = np.array(costs, dtype, order="C")
    if mask is not None:
        table[~mask] = 0
    if fixed is not None:
        pinned, labels = _pinned(fixed, table)
        distances = np.abs(np.arange(table.shape[-1]) - labels[:, np.newaxis])
        table[pinned] = prohibitive * distances  # convex, so that convex costs stay so
    if not finite:
        table -= table.min(axis=-1, keepdims=True)
        table[np.isinf(table)] = prohibitive
    return table


def _pinned(fixed: Any, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where labels are fixed, and those labels."""
    fixed = np.asarray(fixed)
    shape, count = table.shape[:-1], table.shape[-1]
    if fixed.shape != shape:
        raise InputError(
            f"The fixed labels are {shape_text(fixed.shape)} but the grid is {shape_text(shape)}."
        )
    if not np.isin(fixed, np.arange(-1, count)).all():
        raise InputError(f"Fixed labels run from 0 to {count - 1}, with -1 for a free pixel.")
    pinned = fixed >= 0
    labels = fixed[pinned].astype(np.intp)
    if np.isinf(table[pinned][np.arange(labels.size), labels]).any():
        raise InputError("A pixel is fixed to a label whose cost is infinite; drop one of the two.")
    return pinned, labels
