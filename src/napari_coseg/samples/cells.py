"""A drawn pair of fluorescence images, for the samples, the docs and the tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.scan.scan import Scan

_PITCH, _RADIUS = 40, 11.0  # pixels: between nuclei, and of one
_PIXEL = 0.65  # µm
_ARRESTED_EVERY = 9


class CellPair(NamedTuple):
    """Two fields of nuclei, and the truth about them.

    Attributes
    ----------
    control, treated
        In the second, a few nuclei have condensed into bright specks.
    strokes
        On `control`: one on a nucleus (1) and one on the background (2).
    nuclei
        A mask for `control`, and one for `treated`.
    arrested
        The condensed nuclei of `treated`.
    """

    control: Scan
    treated: Scan
    strokes: np.ndarray
    nuclei: tuple[np.ndarray, np.ndarray]
    arrested: np.ndarray


def cell_pair(shape: Sequence[int] = (320, 320), seed: int = 0) -> CellPair:
    """Draw stained nuclei in a control field, and in a treated one where some cells are arrested.

    Parameters
    ----------
    shape
        Of each image, in 2D or 3D. Nuclei are about 22 pixels wide.
    seed
        Of the random layout and noise.

    Returns
    -------
    CellPair
        `control`, `treated`, `strokes`, `nuclei` and `arrested`.

    Examples
    --------
    >>> cell_pair((96, 96)).treated.shape
    (96, 96)
    """
    rng = np.random.default_rng(seed)
    control, first, _ = _field(tuple(shape), rng, "control", arrests=False)
    treated, second, arrested = _field(tuple(shape), rng, "treated", arrests=True)
    strokes = np.zeros(shape, np.uint8)
    for label, region in ((1, first), (2, ~first)):
        depth = ndimage.distance_transform_edt(np.pad(region, 1))[(slice(1, -1),) * len(shape)]
        *plane, row, column = np.unravel_index(depth.argmax(), depth.shape)
        stroke = *plane, slice(max(row - 1, 0), row + 2), slice(max(column - 9, 0), column + 10)
        strokes[stroke] = label * (depth[stroke] > 2)
    return CellPair(control, treated, strokes, (first, second), arrested)


def _field(
    shape: tuple[int, ...], rng: np.random.Generator, name: str, arrests: bool
) -> tuple[Scan, np.ndarray, np.ndarray]:
    """The image, its nuclei, and the arrested ones among them."""
    grain = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 1.3)
    grain /= grain.std()
    light = np.zeros(shape, np.float32)
    nuclei, arrested = np.zeros(shape, bool), np.zeros(shape, bool)
    counts = [max(1, n // _PITCH) for n in shape]
    total = int(np.prod(counts))
    chosen = rng.permutation(total)[: max(1, total // _ARRESTED_EVERY // 2) * arrests]
    for number, cell in enumerate(np.ndindex(*counts)):
        box = tuple(slice(i * n // m, (i + 1) * n // m) for i, n, m in zip(cell, shape, counts))
        inside = _ellipse(light[box].shape, rng)
        if number in chosen:
            light[box] += inside * (0.5 + 1.9 * (grain[box] > 0.3))
            arrested[box] = inside
        else:
            light[box] += inside * rng.uniform(0.8, 1.2) * (1 + 0.07 * grain[box])
        nuclei[box] = inside
    photons = rng.poisson(30 + 250 * ndimage.gaussian_filter(light, 0.8)).astype(np.uint16)
    return Scan(photons, (_PIXEL,) * len(shape), unit="µm", name=name), nuclei, arrested


def _ellipse(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Near the middle of `shape`, turned at random in the plane."""
    *depths, y, x = (
        axis - n * rng.uniform(0.38, 0.62) for axis, n in zip(np.indices(shape, sparse=True), shape)
    )
    angle, radius = rng.uniform(0, np.pi), _RADIUS * rng.uniform(0.85, 1.1)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return (along / 1.15) ** 2 + (across / 0.85) ** 2 + sum(z**2 for z in depths) < radius**2
