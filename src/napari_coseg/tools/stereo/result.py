"""What `disparity` returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from napari_coseg.scan.scan import Scan
from napari_coseg.tools.result import ToolResult
from napari_coseg.tools.stereo.options import DisparityOptions


@dataclass(frozen=True, eq=False, kw_only=True)
class DisparityResult(ToolResult):
    """The outcome of `disparity`. `scan` is the left image.

    `labels` holds the shifts d, with left[y, x] ~ right[y, x - d], and 0 outside the mask.
    """

    labels: np.ndarray = field(repr=False)
    right: Scan = field(repr=False)
    options: DisparityOptions = field(repr=False)
