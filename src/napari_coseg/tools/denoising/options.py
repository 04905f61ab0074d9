"""The settings of `denoise`."""

from __future__ import annotations

from typing import Literal

from napari_coseg._base.options import Options, option
from napari_coseg.tools.settings import Distribution

MOST_LEVELS = 2**16


class DenoiseOptions(Options):
    """The settings of `denoise`."""

    strength: float = option(
        1.0,
        "Strength",
        "Higher values remove more noise and more detail. 1 suits the noise found in the image.",
        basic=True,
        ge=0.0,
        le=20.0,
    )
    prior: Literal["linear", "huber", "quadratic"] = option(
        "linear",
        "Prior",
        "linear (total variation) keeps edges sharp and is the fastest. huber also keeps gentle "
        "slopes. quadratic blurs edges.",
    )
    distribution: Distribution = option(
        "gaussian",
        "Noise shape",
        "laplacian suits hot pixels and salt-and-pepper noise.",
    )
    noise: float = option(
        0.0,
        "Noise level",
        "The noise's standard deviation, in the image's values. 0 estimates it.",
        ge=0.0,
        le=1e12,
    )
    protect_edges: bool = option(
        True,
        "Protect edges",
        "Smooth less where the image shows an edge. Off gives plain total variation. "
        "It has no effect on laplacian noise.",
    )
    levels: int = option(
        0,
        "Grey levels",
        "How many values the result can take. 0 gives 256, or more where the noise is fine.",
        ge=0,
        le=MOST_LEVELS,
    )
