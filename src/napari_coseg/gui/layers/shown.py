"""A result in the viewer, and its layers as a result again once the user has edited them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.edits import with_edits
from napari_coseg.coseg.result import CosegResult
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Runner
from napari_coseg.results.regions import Regions, find_regions

ALIGNED, ANALYSED = "other visit", "analysed"


@dataclass(eq=False)
class Shown:
    """A result in the viewer. The layers hold the user's edits and rejections."""

    result: CosegResult
    placements: Sequence[Placement]
    regions: Regions
    layers: dict[str, list[Any]] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)  # the mask and strokes layers of the run

    @property
    def images(self) -> list[Any]:
        return [placement.image for placement in self.placements]

    @property
    def findings_layers(self) -> list[Any]:
        return self.layers["foreground" if self.result.options.task == "object" else "residual"]

    def reviewed(
        self, runner: Runner, then: Callable[[CosegResult], Any], split: bool | None = None
    ) -> None:
        """Give `then` the result as the layers now have it. Brings `regions` up to date too."""
        edits: dict[str, Any] = {
            kind: tuple(map(_layer_mask, self.layers[kind], self.placements))
            for kind in ("foreground", "residual")
        }
        regions = self.regions
        wanted = regions.split if split is None else split

        def work(_: Any) -> tuple[CosegResult, Regions]:
            result = with_edits(self.result, **edits)
            same = all(map(np.array_equal, result.findings, regions.findings))
            current = same and wanted == regions.split
            return result, regions if current else find_regions(result, wanted)

        def pass_on(answer: tuple[CosegResult, Regions]) -> Any:
            result, self.regions = answer
            return then(result)

        runner.start(work, pass_on)


def _layer_mask(layer: Any, placement: Placement) -> np.ndarray:
    if layer.data.shape != placement.shape:
        raise InputError(f"{layer.name} no longer has the shape of its scan. Press Run again.")
    return placement.from_layer(np.asarray(layer.data))
