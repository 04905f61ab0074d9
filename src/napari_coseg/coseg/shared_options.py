"""The settings that several tasks take. Each task's own are in its folder."""

from typing import ClassVar, Literal

from napari_coseg._base.options import Options, Rounding, option


class TaskOptions(Options):
    """What every task takes. `label` is the task's name in the window."""

    label: ClassVar[str]

    smoothness: float = option(
        1.0,
        "Smoothness",
        "Higher values give smoother outlines and fewer specks. 1 is the task's usual amount.",
        basic=True,
        ge=0.0,
        le=10.0,
    )
    min_size: float = option(
        0.0,
        "Smallest region",
        "Smaller regions are dropped. In the image's units: mm³ for a medical volume. "
        "0 stands for 15 mm³ for a brain's lesions, and for no limit elsewhere.",
        ge=0.0,
        le=1e12,
    )
    histogram_weight: float = option(
        1.0,
        "Histogram weight",
        "How strongly the two foregrounds' histograms must agree. 0 switches the term off.",
        solver=True,
        ge=0.0,
        le=100.0,
    )
    method: Literal["roof", "independent", "l1", "tolerance"] = option(
        "roof",
        "Method",
        "roof: squared histogram difference by roof duality. For comparison: independent graph "
        "cuts, the L1 model by trust-region cuts, or the tolerance model (small images only).",
        solver=True,
    )
    tolerance: float = option(
        2.0,
        "Tolerance",
        "For the tolerance method: the pixels by which a bin may differ between foregrounds.",
        solver=True,
        ge=0.0,
        le=1e9,
    )
    rounding: Rounding = option(
        "tight",
        "Rounding",
        "How unsettled pixels get a label. independent is the paper's rule, which ignores "
        "the histograms.",
        solver=True,
    )
    exact_roof: bool = option(
        False,
        "Exact roof dual",
        "Always finish roof duality exactly. Small problems only.",
        solver=True,
    )

    @property
    def holds_gil(self) -> bool:
        return super().holds_gil or self.method == "tolerance"


class LesionOptions(Options):
    """For tasks that look for lesions."""

    look_for: Literal["any", "brighter", "darker"] = option(
        "any",
        "Look for",
        "Whether a lesion is brighter than normal tissue, darker, or either.",
        basic=True,
    )
    sensitivity: float = option(
        1.0,
        "Sensitivity",
        "Higher values mark fainter and smaller differences.",
        basic=True,
        ge=0.25,
        le=4.0,
    )
    anatomy: Literal["auto", "brain", "other"] = option(
        "auto",
        "Anatomy",
        "What the images show, if auto takes them for something else. brain: fit the atlas. "
        "other: use no atlas.",
    )
    contrast: Literal["auto", "t1", "t2", "flair", "dwi", "adc", "ct"] = option(
        "auto",
        "Contrast",
        "The kind of scan (of its first channel), if auto takes it for another.",
    )


class FeatureOptions(Options):
    """For tasks that compare pixels by their features."""

    compare_by: Literal["auto", "intensity", "texture", "learned"] = option(
        "auto",
        "Compare by",
        "What makes two pixels alike. intensity: brightness and colour. texture: also their "
        "pattern at several scales. learned: also DINOv2 features, an 88 MB download on first "
        "use. auto: texture, but the atlas for lesions in heads.",
        basic=True,
    )
    model_folder: str = option(
        "",
        "Model folder",
        "For learned features: a folder that holds facebook/dinov2-small, in place of the "
        "download.",
    )
