"""The painted images that a model holds, and how their strokes are read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg.coseg.case import BACKGROUND_SEED, FOREGROUND_SEED
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.standardise import is_grey
from napari_coseg.coseg.view import View
from napari_coseg.image.sampling import sample
from napari_coseg.scan.inputs import as_labels
from napari_coseg.scan.scan import Scan

_MOST_STROKED = 0.1  # of an image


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


def read_example(
    scan: Scan, labels: Any, mask: Any, full_mask: bool | None, names: Sequence[str], grey: bool
) -> Example:
    """Of the classes with these `names`, or without any, of an object."""
    if names:
        strokes = as_labels(labels, scan, f"The strokes on {scan.name}")
        if strokes.min() < 0 or strokes.max() > len(names):
            raise InputError(
                f"The strokes on {scan.name} run from {strokes.min()} to {strokes.max()}, but "
                f"there are {len(names)} classes. Number them from 1, in the order of the names."
            )
    else:
        strokes = read_strokes(labels, scan, full_mask)
    require_memory(
        scan.data.size * 40 + strokes.size * 60, f"Learning from {scan.name}", "Crop it."
    )
    example = Example.of(scan, strokes, mask, grey and is_grey(scan))
    if not example.painted[1].any():
        raise InputError(f"The labels of {scan.name} mark no object. Paint on it with the value 1.")
    return example


def read_strokes(labels: Any, scan: Scan, full_mask: bool | None = None) -> np.ndarray:
    """Strokes as 1 and 2, from strokes or a mask. One value means the same whatever it is."""
    painted = as_labels(labels, scan, f"The labels of {scan.name}")
    if full_mask or (full_mask is None and getattr(labels, "dtype", None) == np.bool_):
        return strokes_from_mask(painted)
    levels, counts = np.unique(painted[painted != 0], return_counts=True)
    if levels.size > 2 and levels[-1] == 255 and 2 * counts[-1] > counts.sum():
        painted, levels = painted > 127, levels[-1:]  # drawn with soft edges
    if levels.size == 1 and levels[0] != BACKGROUND_SEED:
        marked = painted != 0
        return strokes_from_mask(marked) if full_mask is None and _is_mask(marked, scan) else marked
    if set(levels.tolist()) <= {FOREGROUND_SEED, BACKGROUND_SEED}:
        return painted
    if levels.size > 2 and full_mask is None:
        return strokes_from_mask(painted)
    raise InputError(
        f"The labels of {scan.name} hold the values {', '.join(map(str, levels[:4]))}, which do "
        "not say what is the object. Save strokes with 1 for the object and 2 for the background, "
        "or say that this is a mask of all objects (full_mask=True)."
    )


def strokes_from_mask(mask: np.ndarray) -> np.ndarray:
    """Strokes that cover the whole image: the object where `mask` is not 0."""
    return np.where(mask != 0, np.uint8(FOREGROUND_SEED), np.uint8(BACKGROUND_SEED))


def _is_mask(marked: np.ndarray, scan: Scan) -> bool:
    """Whether much is marked, or most of what is nearer to its mean colour than the rest's."""
    if marked.mean() > _MOST_STROKED:
        return True
    inside, rest = (np.nan_to_num(sample(scan.channels, x)) * 1.0 for x in (marked, ~marked))
    near, far = (np.linalg.norm(rest.T - each.mean(axis=1), axis=1) for each in (inside, rest))
    return bool(np.mean(near < far) < marked.mean() / 2)
