"""The settings of the `differences` task."""

from napari_coseg._base.options import option
from napari_coseg.coseg.shared_options import FeatureOptions, LesionOptions, TaskOptions


class DifferencesOptions(FeatureOptions, TaskOptions, LesionOptions):
    label = "Lesions or anomalies"

    same_exposure: bool = option(
        False,
        "Same exposure",
        "The pictures were taken with the same settings, so a difference in brightness is real "
        "and is not evened out.",
    )
    group: bool = option(
        False,
        "Compare with each other",
        "No image is known to be normal: what most of them share is. For a stack, the open "
        "images, or a batch.",
        basic=True,
    )
    refine: bool = option(
        True,
        "Trace outlines",
        "Outline what was detected at full resolution. Off shows the detection itself.",
    )
    gradient: bool = option(False, "Compare gradients", "Add edge strength to the histogram.")
    texture: bool = option(False, "Compare texture", "Add local variation to the histogram.")
