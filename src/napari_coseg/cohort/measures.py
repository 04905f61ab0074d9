"""A case's figures in the summary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.atlas.location import LOCATIONS
from napari_coseg.image.shapes import bounding_box
from napari_coseg.results.agreement import agreement_on
from napari_coseg.results.location import locations
from napari_coseg.results.regions import Regions
from napari_coseg.results.tables import plain_unit
from napari_coseg.scan.units import size_unit

SIZES = tuple(f"{name}{n}" for n in (1, 2) for name in ("regions", "size", "largest", "unit"))
OF_THE_SOLVER = ("inconsistent_share", "energy", "lower_bound", "gap")
OF_QUALITY = ("quality", "noise", "motion", "clipping", "atlas_fit")
AGAINST_TRUTH = {
    "dice": "dice",
    "hd95": "hd95_",
    "volume_error": "volume_error",
    "lesion_f1": "lesion_f1_",
    "truth_size": "truth_size",
}
"""The start of each one's column, which the image's number ends."""

BY_LOCATION = [f"{at}_{k}{n}" for n in (1, 2) for at in LOCATIONS for k in ("regions", "ml")]

CLASS_AREA = "class_area_"
"""With a class's name, the column of its area or volume in image 1."""

_THICK = 2.5  # times the finest spacing; across such slices nearly every pixel is an outline


def measures(
    result: CosegResult, regions: Regions, truths: Sequence[np.ndarray | None]
) -> dict[str, Any]:
    """Sizes are those of the residual or, for `object`, the object. None stands for undefined."""
    figures: dict[str, Any] = {name: float(getattr(result, name)) for name in OF_THE_SOLVER}
    if result.options.group:
        figures["unusualness"] = result.unusualness
    figures["doubt"] = max(doubt(result.automatic), round(result.doubt[0], 3))
    figures |= {CLASS_AREA + name: size for name, size in result.class_sizes().items()}
    if quality := result.quality[0]:
        figures |= dict(zip(OF_QUALITY, (quality.flag, *astuple(quality))))
    for number, (scan, truth) in enumerate(zip(result.case.scans, truths), 1):
        sizes = [row.size for row in regions if row.image == number]
        figures[f"regions{number}"] = len(sizes)
        figures[f"size{number}"] = float(sum(sizes))
        figures[f"largest{number}"] = float(max(sizes, default=0))
        figures[f"unit{number}"] = plain_unit(size_unit(scan.unit, scan.ndim))
        if result.to_atlas[number - 1] is not None and scan.ndim == 3 and scan.unit == "mm":
            figures |= _by_location(result, regions, number)
        if truth is not None:
            agreed = agreement_on(scan, result.findings[number - 1], truth)
            for name, column in AGAINST_TRUTH.items():
                value = getattr(agreed, name)
                figures[f"{column}{number}"] = None if math.isnan(value) else value
    return figures


def _by_location(result: CosegResult, regions: Regions, image: int) -> dict[str, float]:
    index, automatic = image - 1, result.automatic
    brain = result.to_atlas[index], automatic.masks[index], automatic.findings[index]
    where = locations(regions.labels[index], result.scans[index], *brain)
    rows = [row for row in regions if row.image == image]
    figures: dict[str, float] = {}
    for place in LOCATIONS if where or not rows else ():
        volumes = [row.size / 1000 for row in rows if where.get(row.number) == place]
        figures |= {f"{place}_regions{image}": len(volumes), f"{place}_ml{image}": sum(volumes)}
    return figures


def doubt(result: CosegResult) -> float:
    """From 0 to 1: of the pixels that are or might be findings, the share that is in question.

    Those are the inconsistent ones and those on an outline, where most errors lie. It is 1 if
    nothing was found, since only a look can tell that from a miss.
    """
    unsure = candidates = 0
    for scan, found, inconsistent in zip(result.case.scans, result.findings, result.inconsistent):
        box = bounding_box(found | inconsistent)
        fine = np.less(scan.spacing, _THICK * min(scan.spacing)) & np.greater(scan.shape, 1)
        neighbours = ndimage.generate_binary_structure(scan.ndim, 1)
        neighbours = neighbours[tuple(slice(None) if each else slice(1, 2) for each in fine)]
        sure = ndimage.binary_erosion(found[box], neighbours) & ~inconsistent[box]
        candidates += (count := int(np.count_nonzero(found[box] | inconsistent[box])))
        unsure += count - int(np.count_nonzero(sure))
    return round(unsure / candidates, 3) if candidates else 1.0
