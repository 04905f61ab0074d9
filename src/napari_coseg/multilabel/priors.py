"""Priors: what two neighbours pay for their pair of labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_coseg._base.errors import InputError, shape_text

ROUNDING = 1e-12  # relative differences this small come from arithmetic, not from the user

# Each is a function of the absolute label difference, the exponent p and the width delta.
_NAMED: dict[str, Callable[[np.ndarray, float, float], np.ndarray]] = {
    "potts": lambda d, p, delta: np.minimum(d, 1),
    "linear": lambda d, p, delta: d,
    "quadratic": lambda d, p, delta: d**2,
    "lp": lambda d, p, delta: np.where(d > 0, d**p, 0),
    "huber": lambda d, p, delta: np.where(d <= delta, d**2 / 2, delta * (d - delta / 2)),
    "truncated_linear": lambda d, p, delta: np.minimum(d, delta),
    "truncated_quadratic": lambda d, p, delta: np.minimum(d, delta) ** 2,
}


@dataclass(frozen=True, eq=False)
class Prior:
    """`table[a, b]` is paid for labels a and b.

    Where that depends on `abs(a - b)` alone, `profile` lists it, and `table` takes no memory.
    """

    table: np.ndarray
    profile: np.ndarray | None = None

    @classmethod
    def from_profile(cls, profile: np.ndarray) -> Prior:
        both_ways = np.concatenate([profile[:0:-1], profile])
        return cls(sliding_window_view(both_ways, profile.size)[::-1], profile)

    @property
    def count(self) -> int:
        return len(self.table)

    @cached_property
    def span(self) -> float:
        """The most that a change of labels can add to one edge of weight 1."""
        return float(np.ptp(self.table if self.profile is None else self.profile))

    @cached_property
    def curvature(self) -> np.ndarray | None:
        """The capacities c_d between layers d apart, or None unless the prior is convex."""
        if self.profile is None:
            return None
        slopes = np.diff(self.profile)
        curvature = np.diff(slopes, prepend=0)
        curvature[np.abs(curvature) <= ROUNDING * np.abs(self.profile[1:])] = 0
        return curvature if curvature.min(initial=0) >= 0 else None

    @property
    def is_linear(self) -> bool:
        return self.curvature is not None and not self.curvature[1:].any()

    @property
    def allows_swaps(self) -> bool:
        """Whether every choice between two labels is a cut problem."""
        if self.profile is not None:
            return bool(self.profile[0] <= self.profile.min())
        same = np.diagonal(self.table)
        saving = self.table + self.table.T - same - same[:, np.newaxis]
        return bool(saving.min() >= -ROUNDING * self.span)

    @cached_property
    def is_metric(self) -> bool:
        """Whether the prior is a metric, but for a constant and for labels at distance 0."""
        slack = ROUNDING * self.span
        if self.profile is not None:
            f = self.profile - self.profile[0]
            detours = ((f[d:], f[: f.size - d], f[d]) for d in range(f.size))
            return all(
                np.all(np.abs(far - near) <= step + slack) and np.all(step <= far + near + slack)
                for far, near, step in detours
            )
        table = self.table - self.table[0, 0]
        if np.diagonal(table).any() or not np.array_equal(table, table.T):
            return False
        return all(np.all(table <= via + via[:, np.newaxis] + slack) for via in table)

    @property
    def expansion_factor(self) -> float | None:
        """2 max V / min V over unequal labels (Boykov, Veksler and Zabih 2001), if finite."""
        if self.profile is None:
            unequal = self.table[~np.eye(self.count, dtype=bool)]
        else:
            unequal = self.profile[1:]
        unequal = unequal - self.table[0, 0]
        bounded = self.table[0, 0] >= 0 and unequal.min() > 0
        return float(2 * unequal.max() / unequal.min()) if bounded else None


def make_prior(prior: Any, count: int, p: float | None = None, delta: float | None = None) -> Prior:
    """The prior on `count` labels that a name, function or table describes."""
    differences = np.arange(count, dtype=float)
    if isinstance(prior, str):
        values = _named(prior, differences, p, delta)
    elif callable(prior):
        values = np.array([prior(d) for d in np.arange(count)], float)
    else:
        values = np.array(prior, float)
    if values.ndim == 1 and values.size == 2 * count - 1 and np.array_equal(values, values[::-1]):
        values = values[count - 1 :]
    if values.shape not in ((count,), (count, count)):
        raise InputError(
            f"The prior is {shape_text(values.shape) or 'one number'}, but there are {count} "
            f"labels. Give a value for each difference from 0 to {count - 1}, "
            f"or a {count}×{count} table."
        )
    if not np.isfinite(values).all():
        raise InputError("The prior holds NaN or infinite values; use large finite ones.")
    if values.ndim == 1:
        return Prior.from_profile(values)
    by_difference = Prior.from_profile(values[0])
    if np.allclose(values, by_difference.table, rtol=ROUNDING, atol=0):
        return by_difference
    values.flags.writeable = False  # as a profile's table is, so that kernels compile once
    return Prior(values)


def _named(name: str, differences: np.ndarray, p: float | None, delta: float | None) -> np.ndarray:
    if name not in _NAMED:
        raise InputError(
            f"There is no prior {name!r}; choose from {', '.join(_NAMED)}, "
            "or give a function or a table."
        )
    if (name == "lp") != (p is not None) or not (p is None or p >= 0):
        raise InputError(f"The prior 'lp', and no other, takes an exponent p >= 0, but p is {p}.")
    if delta is not None and not (name.startswith(("huber", "truncated")) and delta > 0):
        raise InputError(
            f"Only the Huber and truncated priors take a delta, above 0, but {name!r} got {delta}."
        )
    return _NAMED[name](differences, p or 0.0, delta or 2.0)
