"""The settings of `disparity`."""

from __future__ import annotations

from typing import Literal

from napari_coseg._base.options import Options, option
from napari_coseg.tools.settings import smoothness_option


class DisparityOptions(Options):
    """The settings of `disparity`."""

    max_disparity: int = option(
        15,
        "Largest shift",
        "How far to the left, in pixels, the nearest point moves in the right image.",
        basic=True,
        ge=-4096,
        le=4096,
    )
    min_disparity: int = option(
        0,
        "Smallest shift",
        "The same for the farthest point. Negative where the two views converge.",
        ge=-4096,
        le=4096,
    )
    smoothness: float = smoothness_option("Higher values give flatter surfaces and fewer specks.")
    prior: Literal["truncated_linear", "linear", "quadratic", "potts"] = option(
        "truncated_linear",
        "Prior",
        "truncated_linear and potts allow jumps in depth. linear and quadratic suit one smooth "
        "surface, and their optimum is exact.",
    )
