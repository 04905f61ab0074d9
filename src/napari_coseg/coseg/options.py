"""The settings of `cosegment`. Widgets, commands and saved runs derive from these."""

from __future__ import annotations

from typing import Literal

from napari_coseg._base.options import Options, Rounding, option

TaskName = Literal["differences", "change", "object"]


class CosegOptions(Options):
    """The settings of `cosegment`."""

    task: TaskName = option(
        "differences",
        "Find",
        "differences: what one scan has and the other lacks. change: what appeared or vanished "
        "between two visits. object: the thing that both images show.",
        basic=True,
    )
    look_for: Literal["any", "brighter", "darker"] = option(
        "any",
        "Look for",
        "Whether a lesion is brighter than normal tissue, darker, or either.",
        basic=True,
        tasks=("differences", "change"),
    )
    sensitivity: float = option(
        1.0,
        "Sensitivity",
        "Higher values mark fainter and smaller differences.",
        basic=True,
        tasks=("differences", "change"),
        ge=0.25,
        le=4.0,
    )
    smoothness: float = option(
        1.0,
        "Smoothness",
        "Higher values give smoother outlines and fewer specks. 1 is the task's usual amount.",
        basic=True,
        ge=0.0,
        le=10.0,
    )
    compare_by: Literal["auto", "intensity", "texture", "learned"] = option(
        "auto",
        "Compare by",
        "What makes two pixels alike. intensity: brightness and colour. texture: also their "
        "pattern at several scales. learned: also DINOv2 features, an 88 MB download on first "
        "use. auto: texture, but intensity for lesions in medical scans.",
        basic=True,
        tasks=("differences", "object"),
    )
    anatomy: Literal["auto", "brain", "other"] = option(
        "auto",
        "Anatomy",
        "What the images show, if auto takes them for something else. brain: fit the atlas. "
        "other: use no atlas.",
        tasks=("differences", "change"),
    )
    contrast: Literal["auto", "t1", "t2", "flair", "dwi", "adc", "ct"] = option(
        "auto",
        "Contrast",
        "The kind of scan (of its first channel), if auto takes it for another.",
        tasks=("differences", "change"),
    )
    same_exposure: bool = option(
        False,
        "Same exposure",
        "The pictures were taken with the same settings, so a difference in brightness is real "
        "and is not evened out.",
        tasks=("differences",),
    )
    model_folder: str = option(
        "",
        "Model folder",
        "For learned features: a folder that holds facebook/dinov2-small, in place of the "
        "download.",
        tasks=("differences", "object"),
    )
    refine: bool = option(
        True,
        "Trace outlines",
        "Outline what was detected at full resolution. Off shows the detection itself.",
        tasks=("differences",),
    )
    min_size: float = option(
        0.0,
        "Smallest region",
        "Smaller regions are dropped. In the image's units: mm³ for a medical volume.",
        ge=0.0,
        le=1e12,
    )
    histogram_weight: float = option(
        1.0,
        "Histogram weight",
        "How strongly the two foregrounds' histograms must agree. 0 switches the term off.",
        ge=0.0,
        le=100.0,
    )
    gradient: bool = option(
        False, "Compare gradients", "Add edge strength to the histogram.", tasks=("differences",)
    )
    texture: bool = option(
        False, "Compare texture", "Add local variation to the histogram.", tasks=("differences",)
    )
    align: Literal["auto", "always", "never"] = option(
        "auto",
        "Align visits",
        "auto aligns the two visits unless they already are.",
        tasks=("change",),
    )
    preset: Literal["default", "paper"] = option(
        "default",
        "Preset",
        "paper: the energy, exact roof duality and rounding of Mukherjee, Singh and Dyer (2009).",
        tasks=("object",),
    )
    paper_lambda: float = option(
        0.01, "Paper: lambda", "The one histogram weight.", tasks=("object",), ge=0.0, le=100.0
    )
    paper_bins: int = option(
        32, "Paper: bins", "Histogram bins for each channel.", tasks=("object",), ge=2, le=256
    )
    auto_lambda: bool = option(
        False,
        "Paper: automatic lambda",
        "Try lambda from 0.0001 to 1 and keep the one whose foregrounds share most information.",
        tasks=("object",),
    )
    method: Literal["roof", "independent", "l1", "tolerance"] = option(
        "roof",
        "Method",
        "roof: squared histogram difference by roof duality. For comparison: independent graph "
        "cuts, the L1 model by trust-region cuts, or the tolerance model (small images only).",
    )
    tolerance: float = option(
        2.0,
        "Tolerance",
        "For the tolerance method: the pixels by which a bin may differ between foregrounds.",
        ge=0.0,
        le=1e9,
    )
    rounding: Rounding = option(
        "tight",
        "Rounding",
        "How unsettled pixels get a label. independent is the paper's rule, which ignores "
        "the histograms.",
    )
    exact_roof: bool = option(
        False, "Exact roof dual", "Always finish roof duality exactly. Small problems only."
    )

    @property
    def holds_gil(self) -> bool:
        """Whether the run uses a library that would freeze a window in the same process."""
        return self.engine == "pymaxflow" or self.method == "tolerance"
