"""The settings of `cosegment`: all tasks' own. Widgets, commands and saved runs derive from it."""

from typing import Literal

from napari_coseg._base.options import option
from napari_coseg.coseg.change.options import ChangeOptions
from napari_coseg.coseg.differences.options import DifferencesOptions
from napari_coseg.coseg.object.options import ObjectOptions

TaskName = Literal["differences", "change", "object"]


class CosegOptions(ObjectOptions, ChangeOptions, DifferencesOptions):
    """The settings of `cosegment`."""

    by_task = {"differences": DifferencesOptions, "change": ChangeOptions, "object": ObjectOptions}  # noqa: RUF012

    task: TaskName = option(
        "differences",
        "Find",
        "differences: what one scan has and the other lacks. change: what appeared or vanished "
        "between two visits. object: the thing that both images show.",
        basic=True,
    )
