"""The settings of the multi-label tools: `classify`, `denoise` and `disparity`."""

from __future__ import annotations

from typing import Any, Literal

from napari_coseg._base.options import Options, option

Distribution = Literal["gaussian", "laplacian"]
MOST_CLASSES = 64
MOST_LEVELS = 2**16


def _smoothness(help: str) -> Any:
    help = f"{help} 1 is the usual amount."
    return option(1.0, "Smoothness", help, basic=True, ge=0.0, le=10.0)


class LabelOptions(Options):
    """What the multi-label tools' settings have in common."""

    @property
    def holds_gil(self) -> bool:
        """Whether the run uses a library that would freeze a window in the same process."""
        return self.engine == "pymaxflow"


class ClassifyOptions(LabelOptions):
    """The settings of `classify`."""

    classes: int = option(
        3,
        "Classes",
        "How many classes to find. With strokes, there is one class for each stroke colour.",
        basic=True,
        ge=2,
        le=MOST_CLASSES,
    )
    smoothness: float = _smoothness("Higher values give smoother outlines and fewer specks.")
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


class DenoiseOptions(LabelOptions):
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


class DisparityOptions(LabelOptions):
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
    smoothness: float = _smoothness("Higher values give flatter surfaces and fewer specks.")
    prior: Literal["truncated_linear", "linear", "quadratic", "potts"] = option(
        "truncated_linear",
        "Prior",
        "truncated_linear and potts allow jumps in depth. linear and quadratic suit one smooth "
        "surface, and their optimum is exact.",
    )
