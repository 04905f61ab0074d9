"""Which level of a pyramid to work on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import available_memory
from napari_coseg.scan.scan import Scan

_BYTES_PER_PIXEL = 600  # of the hungriest task, on two such images
_MOST_PIXELS = 2**27


def fits(shape: tuple[int, ...]) -> bool:
    """Whether two images of this spatial shape can be compared in the free memory."""
    return math.prod(shape) <= min(available_memory() // _BYTES_PER_PIXEL, _MOST_PIXELS)


def fitting_level(shapes: Sequence[tuple[int, ...]]) -> int:
    """The finest level that `fits`, or else the coarsest."""
    return next((n for n, shape in enumerate(shapes[:-1]) if fits(shape)), len(shapes) - 1)


def choose_level(levels: Sequence[Scan], level: int | None) -> tuple[int, Scan]:
    """The wanted level's number and scan; by default the finest that fits, with a note."""
    full = levels[0]
    number = fitting_level([each.shape for each in levels]) if level is None else level
    if not 0 <= number < len(levels):
        raise InputError(f"{full.name} has no level {level}; choose from 0 to {len(levels) - 1}.")
    if number == 0:
        return 0, full
    scan = levels[number]
    note = (
        f"Level {number} ({shape_text(scan.shape)}) is used, since finer ones, up to "
        f"{shape_text(full.shape)}, do not fit in memory. For more, choose a level and a box."
    )
    grid = replace(scan.grid, header=replace(scan.grid.header, full_shape=full.shape))
    return number, replace(scan, grid=grid, notes=(*scan.notes, *[note] * (level is None)))
