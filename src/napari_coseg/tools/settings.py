"""What the tools' settings have in common. It loads no numpy, so that `--help` stays quick."""

from typing import Any, Literal

from napari_coseg._base.options import option

Distribution = Literal["gaussian", "laplacian"]


def smoothness_option(help: str) -> Any:
    help = f"{help} 1 is the usual amount."
    return option(1.0, "Smoothness", help, basic=True, ge=0, le=10)
