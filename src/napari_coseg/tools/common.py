"""What the multi-label tools have in common: input checks, and the base of their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.memory import require_memory
from napari_coseg._base.options import Options
from napari_coseg.multilabel.solution import Guarantee
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan

ToolOptions = TypeVar("ToolOptions", bound=Options)


@dataclass(frozen=True, eq=False, kw_only=True)
class ToolResult(Guarantee):
    """What every tool returns. Arrays lie on the grid of `scan`.

    `mask` holds the pixels that were analysed, and `notes` what the user should be told.
    """

    scan: Scan = field(repr=False)
    mask: np.ndarray = field(repr=False)
    notes: tuple[str, ...] = ()


def merged_options(options: ToolOptions, changes: dict[str, Any], **named: Any) -> ToolOptions:
    """`options` with `changes`, and with those of the `named` arguments that were given."""
    return options.updated(**changes, **{k: v for k, v in named.items() if v is not None})


def usable_pixels(scan: Scan, mask: Any, required: bool = True) -> tuple[np.ndarray, list[str]]:
    """The finite pixels of `mask`, or of the whole scan, and a note on any others."""
    require_memory(
        24 * scan.data.size,
        f"Working on {scan.name} ({shape_text(scan.shape)})",
        "Crop the image, pick a coarser level or work on the current slice.",
    )
    inside = np.ones(scan.shape, bool)
    if mask is not None:
        inside = as_labels(mask, scan, f"The mask of {scan.name}") != 0
    is_float = scan.data.dtype.kind == "f"
    usable = inside & np.isfinite(scan.channels).all(axis=0) if is_float else inside
    if required and not usable.any():
        raise InputError(
            f"The mask of {scan.name} is empty, or all its pixels are NaN. "
            "Paint the region to work on, or leave the mask out."
        )
    lost = np.count_nonzero(inside) - np.count_nonzero(usable)
    note = f"{lost:,} NaN or infinite pixels of {scan.name} were left out."
    return usable, [note] if lost else []


def joint_guarantee(parts: Sequence[Guarantee]) -> dict[str, Any]:
    """The fields of a `Guarantee` for the sum of independent energies."""
    trivial = Guarantee(energy=0.0, exact=True, method="pixelwise", factor=1.0)
    weakest = max(parts, key=lambda part: part.factor or np.inf, default=trivial)
    kept = {name: getattr(weakest, name) for name in ("exact", "method", "factor")}
    return {"energy": sum((part.energy for part in parts), 0.0), **kept}
