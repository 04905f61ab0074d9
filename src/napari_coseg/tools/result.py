"""What every multi-label tool returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from napari_coseg.multilabel.solution import Guarantee
from napari_coseg.scan.scan import Scan


@dataclass(frozen=True, eq=False, kw_only=True)
class ToolResult(Guarantee):
    """What every tool returns. Arrays lie on the grid of `scan`.

    `mask` holds the pixels that were analysed, and `notes` what the user should be told.
    """

    scan: Scan = field(repr=False)
    mask: np.ndarray = field(repr=False)
    notes: tuple[str, ...] = ()
