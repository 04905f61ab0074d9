"""One image by itself, as it is learned from or searched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg._base.cache import Cache, content_key
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.features import Features, brightness_and_tints
from napari_coseg.image.intensity import LinearMap
from napari_coseg.image.sampling import Box, sample_points
from napari_coseg.image.shapes import bounding_box
from napari_coseg.scan.units import METRES

SAMPLES = 6_000  # pixels that stand for a whole image
_OTHER_PIXEL = 1.15, 8.0  # ratios of pixel sizes that are allowed for
_KEPT_VALUES = 2**23  # up to which an image's features are kept for the next stroke

_recent = Cache(2)


@dataclass(frozen=True, eq=False)
class View:
    """`(planes, *shape)` values, of which the first `channels` are the image's own.

    `spacing` is relative: the finest axis has 1. `box` is the part of a subject that is shown.
    `pixel` is the unit of `spacing` in metres, if that is known.
    """

    values: np.ndarray
    channels: int
    mask: np.ndarray
    spacing: tuple[float, ...]
    box: Box = ()
    pixel: float | None = None

    @classmethod
    def of(cls, subject: StandardSubject) -> View:
        """The box around the subject's mask."""
        whole = subject.finite if subject.mask is None else subject.mask
        box = (slice(None),) * len(subject.shape) if whole is None else bounding_box(whole)
        values = subject.values[:, *box]
        if subject.features is not None:
            values = np.concatenate([values, subject.features[:, *box]])
        mask = np.ones(values.shape[1:], bool) if whole is None else whole[box].copy()
        spacing = tuple(size / min(subject.spacing) for size in subject.spacing)
        pixel = pixel_in_metres(subject.spacing, subject.unit)
        return cls(values, len(subject.values), mask, spacing, box, pixel)

    def uncropped(self, array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """An array on this view, with zeros around it, on the whole grid of its subject."""
        whole = np.zeros(shape, array.dtype)
        whole[self.box] = array
        return whole

    def at_scale(self, pixel: float | None) -> View:
        """With `spacing` in units of another image's `pixel`, if that is known to differ."""
        if (scale := scale_between(self.pixel, pixel)) == 1:
            return self
        return replace(self, spacing=tuple(size * scale for size in self.spacing), pixel=pixel)

    @cached_property
    def key(self) -> Any:
        """Equal for equal views. Its first two parts stand for the values and the mask."""
        return content_key((self.values, self.mask, self.spacing, self.pixel, self.channels))

    @cached_property
    def partial_mask(self) -> np.ndarray | None:
        """The mask, or None if it leaves nothing out."""
        return None if self.mask.all() else self.mask

    @cached_property
    def points(self) -> np.ndarray:
        """The pixels that stand for the whole mask, `(ndim, n)`."""
        return np.array(sample_points(self.mask, SAMPLES))

    @cached_property
    def gains(self) -> np.ndarray:
        """Factors that give the planes equal spreads, and 0 for a constant one."""
        spreads = self.values[:, *self.points].std(axis=1, dtype=np.float64)
        if not spreads.any():  # a speck on a flat background
            spreads = self.values[:, self.mask].std(axis=1, dtype=np.float64)
        return np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)

    @cached_property
    def filled(self) -> np.ndarray:
        """The values, with the usual ones in place of those outside the mask."""
        if self.partial_mask is None:
            return self.values
        usual = np.median(self.values[:, *self.points], axis=1)
        return np.where(self.mask, self.values, usual.reshape(-1, *[1] * self.mask.ndim))

    @cached_property
    def brightness(self) -> np.ndarray:
        return self.filled[: self.channels].mean(axis=0)

    def features(
        self, gains: np.ndarray, progress: Progress, exposure: LinearMap | None = None
    ) -> Features:
        """Those of the latest few images are remembered."""
        exposure = exposure or LinearMap()

        def describe() -> Features:
            values = self.filled if exposure == LinearMap() else exposure(self.filled)
            return Features(brightness_and_tints(values, gains), self.spacing, progress)

        if self.values.size > _KEPT_VALUES:
            return describe()
        return _recent.get("features", (self.key, gains, exposure), describe)


def scale_between(pixel: float | None, other: float | None) -> float:
    """The ratio of two pixel sizes, or 1 if it is unknown, slight or unbelievable."""
    ratio = pixel / other if pixel and other else 1.0
    return ratio if _OTHER_PIXEL[0] < max(ratio, 1 / ratio) < _OTHER_PIXEL[1] else 1.0


def pixel_in_metres(spacing: Sequence[float], unit: str) -> float | None:
    return min(spacing) * METRES[unit] if unit in METRES else None
