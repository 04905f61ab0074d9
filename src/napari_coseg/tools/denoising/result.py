"""What `denoise` returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from napari_coseg.tools.denoising.options import DenoiseOptions
from napari_coseg.tools.result import ToolResult


@dataclass(frozen=True, eq=False, kw_only=True)
class DenoiseResult(ToolResult):
    """The outcome of `denoise`.

    Attributes
    ----------
    image
        With the shape, axes and dtype of `scan.data`. Pixels outside the mask are unchanged.
        Counts of very few photons become float32.
    noise
        Each channel's noise, as a standard deviation in the image's values. Where it grows with
        brightness, its root mean square.
    """

    image: np.ndarray = field(repr=False)
    noise: tuple[float, ...]
    options: DenoiseOptions = field(repr=False)
