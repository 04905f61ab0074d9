"""The settings of the `object` task."""

from typing import Literal

from napari_coseg._base.options import option
from napari_coseg.coseg.shared_options import FeatureOptions, TaskOptions


class ObjectOptions(FeatureOptions, TaskOptions):
    label = "The object in both"

    threshold: float = option(
        0.5,
        "Threshold",
        "The probability above which a pixel is the object. Higher values mark less.",
        basic=True,
        ge=0.01,
        le=0.99,
    )
    preset: Literal["default", "paper"] = option(
        "default",
        "Preset",
        "paper: the energy, exact roof duality and rounding of Mukherjee, Singh and Dyer (2009).",
    )
    paper_lambda: float = option(
        0.01, "Paper: lambda", "The one histogram weight.", ge=0.0, le=100.0
    )
    paper_bins: int = option(32, "Paper: bins", "Histogram bins for each channel.", ge=2, le=256)
    auto_lambda: bool = option(
        False,
        "Paper: automatic lambda",
        "Try lambda from 0.0001 to 1 and keep the one whose foregrounds share most information.",
    )
