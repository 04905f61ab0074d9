"""Data costs: what each pixel pays for its label."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.jit import hot_kernel
from napari_coseg.multilabel.priors import ROUNDING


@dataclass(frozen=True, eq=False)
class TableCosts:
    """A finite cost for every pixel and label: C-ordered `values`, shaped `(*shape, labels)`."""

    values: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[-1])

    @cached_property
    def convex(self) -> bool:
        """Whether every pixel's costs are convex in the label, but for their own rounding."""
        return _all_convex(self.rows, max(ROUNDING, 4 * float(np.finfo(self.values.dtype).eps)))

    def cheapest(self) -> np.ndarray:
        return self.values.argmin(axis=-1).astype(np.int32)

    def change(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """What each pixel adds by going from label `old` to `new`."""
        change = np.empty(old.shape)
        _table_change(self.rows, old.ravel(), new.ravel(), change.ravel())
        return change

    def total(self, labels: np.ndarray, mask: np.ndarray | None = None) -> float:
        paid = np.take_along_axis(self.values, labels[..., np.newaxis], axis=-1)[..., 0]
        return float(paid.sum(dtype=float, where=True if mask is None else mask))


@dataclass(frozen=True, eq=False)
class DistanceCosts:
    """Half the squared distance from the label to `target`, or else the distance. No table."""

    target: np.ndarray
    squared: bool

    convex = True

    def cheapest(self) -> np.ndarray:
        return np.rint(self.target).astype(np.int32)

    def change(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        change = np.empty(old.shape)
        _distance_change(
            self.target.ravel(), self.squared, old.ravel(), new.ravel(), change.ravel()
        )
        return change

    def total(self, labels: np.ndarray, mask: np.ndarray | None = None) -> float:
        distance = np.abs(labels - self.target)
        paid = distance**2 / 2 if self.squared else distance
        return float(paid.sum(where=True if mask is None else mask))


Costs = TableCosts | DistanceCosts


def as_cost_array(costs: Any) -> np.ndarray:
    """`costs` as a real array with at least one pixel axis and one label."""
    costs = np.asarray(costs)
    if costs.dtype.kind not in "biuf" or costs.ndim < 2 or not costs.size:
        raise InputError(
            "The costs must be real numbers, with one axis for labels after the pixels' axes, "
            f"but they are {costs.dtype} and {shape_text(costs.shape) or 'one number'}."
        )
    return costs


def cost_dtype(costs: np.ndarray) -> np.dtype:
    """The smallest floating type that loses none of `costs`."""
    return np.dtype(np.float32 if np.can_cast(costs.dtype, np.float32) else np.float64)


def check_costs(costs: np.ndarray, mask: np.ndarray | None = None) -> None:
    """A cost of +inf forbids a label, but each pixel needs one that is allowed."""
    if costs.dtype.kind == "f" and not (np.isfinite(costs.min()) and np.isfinite(costs.max())):
        unusable = ~np.isfinite(costs.min(axis=-1))
        if count := np.count_nonzero(unusable if mask is None else unusable & mask):
            raise InputError(
                f"The costs of {count:,} pixels hold NaN or -inf, or forbid every label. "
                "Replace those values, or leave the pixels out with a mask."
            )


@hot_kernel
def _all_convex(rows: np.ndarray, rounding: float) -> bool:
    for pixel in range(rows.shape[0]):
        for label in range(1, rows.shape[1] - 1):
            middle = np.float64(rows[pixel, label])
            bend = (rows[pixel, label - 1] - middle) + (rows[pixel, label + 1] - middle)
            if bend < -rounding * abs(middle):
                return False
    return True


@hot_kernel
def _table_change(rows: np.ndarray, old: np.ndarray, new: np.ndarray, change: np.ndarray) -> None:
    for pixel in range(old.size):
        after = np.float64(rows[pixel, np.uint64(new[pixel])])
        change[pixel] = after - rows[pixel, np.uint64(old[pixel])]


@hot_kernel
def _distance_change(
    target: np.ndarray, squared: bool, old: np.ndarray, new: np.ndarray, change: np.ndarray
) -> None:
    for pixel in range(old.size):
        before, after = old[pixel] - target[pixel], new[pixel] - target[pixel]
        change[pixel] = (after**2 - before**2) / 2 if squared else abs(after) - abs(before)
