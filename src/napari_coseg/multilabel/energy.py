"""The energy that the grid solvers minimise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from napari_coseg._base.jit import hot_kernel
from napari_coseg.cut import GridGraph
from napari_coseg.cut.grid import Bundle, joins, weight_at
from napari_coseg.multilabel.costs import Costs
from napari_coseg.multilabel.priors import Prior


@dataclass(frozen=True, eq=False)
class LabelEnergy:
    """sum_p costs_p(x_p) + sum_(p, q) w_pq prior(x_p, x_q), where `graph` holds the weights w.

    Labels are C-ordered int32. Outside the graph's mask they are valid but mean nothing.
    """

    costs: Costs
    graph: GridGraph
    prior: Prior

    def value(self, labels: np.ndarray) -> float:
        return self.costs.total(labels, self.graph.mask) + self.prior_value(labels)

    def prior_value(self, labels: np.ndarray) -> float:
        mask, flat = self.graph.flat_mask, labels.ravel()
        return sum(_paid(bundle, mask, self.prior.table, flat) for bundle in self.graph.bundles())

    def cheapest(self) -> np.ndarray:
        """Each pixel's best label if it had no neighbours."""
        return self.costs.cheapest().clip(0, self.prior.count - 1)


@hot_kernel
def _paid(bundle: Bundle, mask: np.ndarray, table: np.ndarray, labels: np.ndarray) -> float:
    total = 0.0
    for row in range(bundle.rows.size):
        for index in range(bundle.length):
            p = bundle.rows[row] + index
            q = p + bundle.step
            if joins(mask, p, q):
                total += weight_at(bundle.forward, row, index) * table[labels[p], labels[q]]
    return total
