"""Findings in the words that the widget, the command and `repr` share."""

from __future__ import annotations

import numpy as np

from napari_coseg.coseg.object.model.parting import part
from napari_coseg.image.shapes import bounding_box
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import size_unit

INCONSISTENT_MEANS = (
    "Inconsistent pixels are those that the optimisation could not settle either way, so check "
    "the outline there; having none does not make a result right."
)
GAP_MEANS = (
    "The gap is how far the energy can be above the lowest possible one: it measures the solver, "
    "not whether the findings are real."
)


def findings_text(found: np.ndarray, scan: Scan, noun: str, diameter: float | None = None) -> str:
    """Such as "3 new lesions, 1.2 ml" or "no lesions"."""
    count = found.any() and part(found[bounding_box(found)], scan.spacing, diameter).max()
    return counted_text(int(count), noun, float(scan.pixel_sizes(found).sum()), scan)


def counted_text(count: int, noun: str, size: float, scan: Scan) -> str:
    """The same for regions that are already counted and measured."""
    if not count:
        return f"no {noun}s"
    return f"{count:,} {noun}{'s' * (count != 1)}, {size_text(size, scan)}"


def size_text(size: float, scan: Scan) -> str:
    """An area or volume for people to read: "23.5 ml", "8 mm³", "1,204 µm²"."""
    unit = size_unit(scan.unit, scan.ndim)
    if unit == "mm³" and size >= 100:
        size, unit = size / 1000, "ml"
    return f"{size:,.0f} {unit}" if size >= 100 else f"{size:.3g} {unit}"
