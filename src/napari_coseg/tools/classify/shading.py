"""Differences of brightness that are not differences of class: within a scan, and between two."""

from __future__ import annotations

import itertools

import numpy as np

_RIDGE = 1e-3
_CURVATURE_FROM = 0.05
_NEAR_GAIN = 0.25  # as a logarithm
_SAME_SHAPE = 0.95  # as a Bhattacharyya coefficient, like the next two
_SLIGHT = 0.003
_CLEAR = 0.15
_BINS = 64


def field_terms(positions: np.ndarray) -> np.ndarray:
    """The linear, then the quadratic terms of a polynomial in `(axes, pixels)` positions."""
    pairs = itertools.combinations_with_replacement(positions, 2)
    return np.array([*positions, *(first * second for first, second in pairs)])


def fit_field(
    values: np.ndarray, corrected: np.ndarray, members: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """The coefficients of the log field that best explains how one channel varies within classes.

    Tight, bright classes count most, and pixels count less the farther `corrected` puts them from
    their class.
    """
    terms = field_terms(positions)
    rows, targets = [np.zeros((0, len(terms)))], [np.zeros(0)]
    for number in np.unique(members):
        own = (members == number) & (values > 0)
        if np.count_nonzero(own) < 10 * len(terms):
            continue
        centre = np.median(corrected[own])
        variance = corrected[own].var() + (0.01 * centre) ** 2
        weights = centre**2 / (variance + (corrected[own] - centre) ** 2)
        both = np.vstack([terms[:, own], np.log(values[own])])
        both = (both - np.average(both, 1, weights, keepdims=True)) * np.sqrt(weights)
        rows.append(both[:-1].T)
        targets.append(both[-1])
    design, target = np.concatenate(rows), np.concatenate(targets)
    axes = len(positions)
    full = np.linalg.lstsq(design, target, _RIDGE)[0]
    # Organs are brighter or darker at their centre by nature, so slight curvature is left in.
    curvature = np.std(full[axes:] @ terms[axes:])
    full[axes:] *= np.clip(curvature / _CURVATURE_FROM - 1, 0, 1)
    rest = target - design[:, axes:] @ full[axes:]
    full[:axes] = np.linalg.lstsq(design[:, :axes], rest, _RIDGE)[0]
    return full


def match_scale(values: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """The gain and offset that give `values` the histogram most like that of `reference`.

    Scans may hold their classes in other proportions, so a smaller change is preferred.
    """
    (low, high), (wanted_low, wanted_high) = (
        np.quantile(v, [0.1, 0.9]) for v in (values, reference)
    )
    if not (high > low and wanted_high > wanted_low):
        return 1.0, 0.0
    limits = np.quantile(reference, [0.002, 0.998]) + np.array([-1, 1]) * (wanted_high - wanted_low)
    wanted = _histogram(reference, limits)

    def overlap(gain: float, offset: float = 0.0) -> float:
        return float(np.sqrt(wanted * _histogram(values * gain + offset, limits)).sum())

    stretch = (wanted_high - wanted_low) / (high - low)
    shift = wanted_low - stretch * low
    # With an offset nearly anything can be made to overlap, so only the same shape is convincing.
    same_shape = overlap(stretch, shift) > _SAME_SHAPE
    choices = [
        (overlap(1.0) + _SLIGHT, 1.0, 0.0),
        (overlap(stretch, shift) - (_SLIGHT if same_shape else 2 * _CLEAR), stretch, shift),
    ]
    if min(high, wanted_high) > 0:
        for gain in wanted_high / high * np.exp(np.linspace(-0.6, 0.6, 121)):
            far = abs(np.log(gain)) > _NEAR_GAIN and not same_shape
            choices.append((overlap(gain) - _CLEAR * far, gain, 0.0))
    _, gain, offset = max(choices)
    return float(gain), float(offset)


def _histogram(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    counts = np.histogram(values, 4 * _BINS, (limits[0], limits[1]))[0]
    return np.convolve(counts, np.hanning(11) / 5) / values.size
