"""What `classify` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_coseg.scan.units import size_unit
from napari_coseg.tools.classify.options import ClassifyOptions
from napari_coseg.tools.common import ToolResult


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassifyResult(ToolResult):
    """The outcome of `classify`.

    Attributes
    ----------
    labels
        0 outside the mask. Classes are 1..K from dark to bright, or have their strokes' numbers.
    classes
        The numbers of the classes, including any that got no pixel.
    """

    labels: np.ndarray = field(repr=False)
    classes: tuple[int, ...]
    options: ClassifyOptions = field(repr=False)

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each class: its pixels, volume (or area), unit, share and channel means."""
        inside = self.labels[self.mask]
        counts = np.bincount(inside, minlength=max(self.classes) + 1)
        volumes = np.bincount(inside, self.scan.pixel_sizes(self.mask), counts.size)
        channels = self.scan.channels
        names = ["mean"] if len(channels) == 1 else [f"mean_{c + 1}" for c in range(len(channels))]
        sums = [np.bincount(inside, channel[self.mask], counts.size) for channel in channels]
        return [
            {
                "class": number,
                "pixels": int(counts[number]),
                "volume": float(volumes[number]),
                "unit": size_unit(self.scan.unit, self.scan.ndim),
                "share": float(counts[number] / max(inside.size, 1)),
                **{
                    name: float(total[number] / counts[number]) if counts[number] else np.nan
                    for name, total in zip(names, sums)
                },
            }
            for number in self.classes
        ]

    @property
    def volumes(self) -> dict[int, float]:
        """Each class's volume (or area) in the scan's units."""
        return {row["class"]: row["volume"] for row in self.table}
