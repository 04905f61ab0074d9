"""The painted images that a model holds, and how their strokes are read."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.view import View
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan

_MOST_STROKED = 0.1  # of an image
_WIDEST_BRUSH = 20  # pixels


@dataclass(frozen=True, eq=False)
class Example:
    """One painted image. `strokes`, and the `mask` of what to analyse, are on its grid."""

    image: Scan
    strokes: np.ndarray = field(repr=False)
    mask: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(cls, scan: Scan, strokes: np.ndarray, mask: Any, grey: bool) -> Example:
        """A copy without the path and the origin, which may name a patient or hold a slide."""
        data, axis = (scan.channels[0], None) if grey else (scan.data, scan.channel_axis)
        rgb = scan.rgb and not grey
        image = Scan(np.array(data), scan.spacing, axis, scan.affine, scan.unit, scan.name, rgb=rgb)
        mask = None if mask is None else as_labels(mask, scan, f"The mask of {scan.name}") != 0
        return cls(image, strokes.astype(np.uint8), mask)

    @property
    def name(self) -> str:
        return self.image.name

    @cached_property
    def painted(self) -> tuple[View, np.ndarray]:
        """The image and its strokes in the standard orientation."""
        subject = StandardSubject.of(self.image, self.mask)
        view = View.of(subject)
        return view, subject.take(self.strokes)[view.box] * view.mask

    def __reduce__(self) -> tuple[Any, ...]:
        return Example, (self.image, self.strokes, self.mask)


def read_strokes(labels: Any, scan: Scan, full_mask: bool | None = None) -> np.ndarray:
    """Strokes as 1 and 2, from strokes or a mask in any of the ways that people save them.

    Two grey levels that are not 1 and 2, such as 255 and 128, are the object and the background,
    the brighter being the object. One level is strokes if it is sparse and drawn in lines.
    """
    painted = as_labels(labels, scan, f"The labels of {scan.name}")
    levels = np.unique(painted[painted != 0])
    if full_mask is None and levels.size == 1 and levels[0] != BACKGROUND_SEED:
        full_mask = _is_mask(painted != 0, scan, getattr(labels, "dtype", None) == np.bool_)
    if full_mask or (full_mask is None and levels.size > 2):
        return strokes_from_mask(painted)
    if set(levels.tolist()) <= {FOREGROUND_SEED, BACKGROUND_SEED}:
        return painted
    if levels.size > 2:
        raise InputError(
            f"The strokes on {scan.name} have {levels.size} values. Use 1 for the object and 2 for "
            "the background, or `fit_classes` for more classes."
        )
    return strokes_from_mask(painted == levels[-1]) * (painted != 0)


def strokes_from_mask(mask: np.ndarray) -> np.ndarray:
    """Strokes that cover the whole image: the object where `mask` is not 0."""
    return np.where(mask != 0, np.uint8(FOREGROUND_SEED), np.uint8(BACKGROUND_SEED))


def _is_mask(marked: np.ndarray, scan: Scan, boolean: bool) -> bool:
    return boolean or bool(marked.mean() > _MOST_STROKED)
