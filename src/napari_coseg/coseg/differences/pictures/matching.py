"""Bringing a picture to the control's exposure and magnification.

Neither can be read from histograms or sizes alone, since a crop changes both. So each likely answer
is tried, and the one is kept under which the pictures' places find the closest twins in each other.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Normal, Scale, Sketch, Texture
from napari_coseg.coseg.view import View


class Match(NamedTuple):
    """A picture's values are `gains` times the control's plus `offsets`, for each plane.

    `zoom` of its pixels are as wide as one of the control's.
    """

    gains: np.ndarray
    offsets: np.ndarray
    zoom: float

    @classmethod
    def none(cls, view: View, zoom: float = 1.0) -> Match:
        return cls(np.ones(len(view.values)), np.zeros(len(view.values)), zoom)

    def applied(self, sketch: Sketch) -> Sketch:
        column = (-1, *[1] * sketch.mask.ndim)
        values = (sketch.values - self.offsets.reshape(column)) / self.gains.reshape(column)
        return replace(sketch, values=values.astype(np.float32))


def best_match(
    view: View, control: View, zoom: float | None, same_exposure: bool, progress: Progress
) -> Match:
    """`zoom` is None if the pixel sizes are not known."""
    zooms = [zoom or 1.0]
    ratio = (view.mask.size / control.mask.size) ** (1 / view.mask.ndim)
    if zoom is None and view.mask.ndim == 2 and abs(math.log(ratio)) > math.log(P.other_size):
        zooms.append(ratio)  # the same field, saved at another size
    exposures = [Match.none(view), *([] if same_exposure else _exposures(view, control))]
    trials = []
    for number, each in enumerate(zooms if len(zooms) * len(exposures) > 1 else []):
        smaller = min(control.mask.size, view.mask.size / each**view.mask.ndim)
        larger = max(control.mask.size, view.mask.size / each**view.mask.ndim)
        pixels = max(smaller / P.trial_pixels, larger / (4 * P.trial_pixels))
        pixel = max(1.0, 1 / each, pixels ** (1 / view.mask.ndim))
        theirs = Texture.of(Sketch.of(control, pixel), 3, progress)
        scale, sketch = Scale(theirs), Sketch.of(view, pixel * each)
        for changed, exposure in enumerate(exposures):
            ours = Texture.of(exposure.applied(sketch), 3, progress)
            cells = scale(ours), scale(theirs)
            doubt = P.clearly_better * (bool(changed) + number)
            trials.append((_mismatch(*cells, progress) + doubt, exposure._replace(zoom=each)))
    return min(trials, key=lambda trial: trial[0])[1] if trials else Match.none(view, zooms[0])


def _exposures(view: View, control: View) -> list[Match]:
    """Those that make the bulk of the two histograms agree, and those that make their tails."""
    ours, theirs = (
        np.percentile(each.values[:, *each.points], [2, 15, 50, 85, 98], axis=1).astype(float)
        for each in (view, control)
    )
    matches = []
    for low, high in ((1, 3), (0, 4)):
        spans = ours[high] - ours[low], theirs[high] - theirs[low]
        if (known := (spans[0] > 0) & (spans[1] > 0)).any():
            gains = np.divide(*spans, out=np.ones(known.size), where=known)
            matches.append(Match(gains, ours[2] - gains * theirs[2], 1.0))
    if (ours[2] > 0).all() and (theirs[2] > 0).all():
        matches.append(Match(ours[2] / theirs[2], np.zeros(len(ours[2])), 1.0))
    return matches


def _mismatch(one: np.ndarray, other: np.ndarray, progress: Progress) -> float:
    """The log of the mean distance to the nearest twin, averaged over the two directions."""
    logs = []
    for asking, bank in ((one, other), (other, one)):
        some = asking[:: max(1, len(asking) // P.trial_cells) | 1]
        logs.append(math.log(Normal([bank]).distances(some, progress)[0].mean() + 0.01))
    return sum(logs) / 2
