"""The settings of the `change` task."""

from typing import Literal

from napari_coseg._base.options import option
from napari_coseg.coseg.shared_options import LesionOptions, TaskOptions


class ChangeOptions(TaskOptions, LesionOptions):
    label = "Change over time"

    align: Literal["auto", "always", "never"] = option(
        "auto",
        "Align visits",
        "auto aligns the two visits unless they already are.",
    )
