"""What the settings of the multi-label tools have in common."""

from __future__ import annotations

from typing import Any, Literal

from napari_coseg._base.options import Options, option

Distribution = Literal["gaussian", "laplacian"]


def smoothness_option(help: str) -> Any:
    help = f"{help} 1 is the usual amount."
    return option(1.0, "Smoothness", help, basic=True, ge=0.0, le=10.0)


class LabelOptions(Options):
    """What the multi-label tools' settings have in common."""

    @property
    def holds_gil(self) -> bool:
        """Whether the run uses a library that would freeze a window in the same process."""
        return self.engine == "pymaxflow"
