"""The settings of `classify`."""

from __future__ import annotations

from typing import Literal

from napari_coseg._base.options import Options, option
from napari_coseg.tools.settings import Distribution, smoothness_option


class ClassifyOptions(Options):
    """The settings of `classify`."""

    classes: int = option(
        3,
        "Classes",
        "How many classes to find. With strokes, there is one class for each stroke colour.",
        basic=True,
        ge=2,
        le=64,
    )
    smoothness: float = smoothness_option("Higher values give smoother outlines and fewer specks.")
    order: Literal["auto", "ordered", "unordered"] = option(
        "auto",
        "Class order",
        "ordered: classes lie in layers from dark to bright, as CSF, grey and white matter do, "
        "and the optimum is exact. unordered: any two may touch. auto: ordered for one channel.",
    )
    distribution: Distribution = option(
        "gaussian",
        "Class shape",
        "The spread of values within a class. laplacian is less swayed by outliers.",
    )
    correct_bias: bool = option(
        True,
        "Correct shading",
        "Allow for smooth changes of brightness across the image, such as an MR bias field.",
    )
    match_intensities: bool = option(
        True,
        "Match intensities",
        "When two scans share classes, bring them to one intensity scale if theirs differ.",
    )
