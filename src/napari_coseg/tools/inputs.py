"""What the multi-label tools do alike with their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg.multilabel.solution import Guarantee
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan
from napari_coseg.tools.settings import LabelOptions

ToolOptions = TypeVar("ToolOptions", bound=LabelOptions)


def settled_options(options: ToolOptions, changes: dict[str, Any], **named: Any) -> ToolOptions:
    """`options` with `changes`, and with those of the `named` arguments that were given."""
    return options.updated(**changes, **{k: v for k, v in named.items() if v is not None})


def require_room(scan: Scan, work: str) -> None:
    require_memory(
        24 * scan.data.size,
        f"{work} {scan.name} ({shape_text(scan.shape)})",
        "Crop the image, pick a coarser level or work on the current slice.",
    )


def usable_pixels(scan: Scan, mask: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The finite pixels of `mask`, or of the whole scan, and a note on any others."""
    if mask is None:
        inside = np.ones(scan.shape, bool)
    else:
        inside = as_labels(mask, scan, f"The mask of {scan.name}") != 0
    if scan.data.dtype.kind != "f":
        return inside, ()
    usable = inside & np.isfinite(scan.channels).all(axis=0)
    lost = np.count_nonzero(inside) - np.count_nonzero(usable)
    note = f"{lost:,} NaN or infinite pixels of {scan.name} were left out."
    return usable, (note,) if lost else ()


def require_pixels(usable: np.ndarray, scan: Scan) -> None:
    if not usable.any():
        raise InputError(
            f"The mask of {scan.name} is empty, or all its pixels are NaN. "
            "Paint the region to work on, or leave the mask out."
        )


def joint_guarantee(parts: Sequence[Guarantee]) -> dict[str, Any]:
    """The fields of a `Guarantee` for the sum of independent energies."""
    if not parts:
        return {"energy": 0.0, "exact": True, "method": "pixelwise", "factor": 1.0}
    weakest = max(parts, key=lambda part: part.factor or np.inf)
    return {
        "energy": sum(part.energy for part in parts),
        "exact": weakest.exact,
        "method": weakest.method,
        "factor": weakest.factor,
    }
