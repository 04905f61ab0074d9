"""The object model for fields of many bright or dark objects, such as nuclei.

Their brightness changes from field to field and from one object to the next, so no model of colours
carries over. What does is that an outline lies about halfway between an object's own level and
that of the background around it. Both levels are means under an RBF kernel in space.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.colours import sample
from napari_coseg.coseg.object.picture import ObjectTerms, Picture, object_graph, thickness
from napari_coseg.cut import GridGraph
from napari_coseg.image.fields import CORE, FEWEST_BLOBS, blob_count, two_tones
from napari_coseg.image.noise import local_mean

_ALONG_AXIS = 0.9  # of the colours' variance, for a picture to be two-toned
_SAME_AXIS = 0.9  # cosine
_LEAST_CONTRAST = 1.5  # between the two tones, in typical steps between neighbours
_DEEPEST = -0.4  # a level far beyond the background's is a third tone
_BUSIEST = 0.36  # the background's interquartile range
_FAINTEST = 0.2  # the level of an object that strokes may mark
_BLUR = 1.0  # pixels
_HALFWAY = 0.45
_REACH = 0.75  # of the kernel in space, in thicknesses of the objects
_FIELD_WIDE = 0.02  # the weight of the whole field's levels in the local ones
_ROUNDS = 3
_STEEPNESS = 10.0
_EDGE_WEIGHT = 0.6
_BINS = 12


@dataclass(frozen=True, eq=False)
class _Field:
    """A two-toned picture. `level` is 0 for its usual background and 1 for its usual object."""

    picture: Picture
    axis: np.ndarray
    level: np.ndarray


class BlobModel:
    """Holds the terms, none of which depend on the strokes."""

    def __init__(self, fields: Sequence[_Field], progress: Progress) -> None:
        self._fields = fields
        self._terms = [_local_terms(field, progress) for field in fields]

    @classmethod
    def fit(
        cls, pictures: Sequence[Picture], channel: int | None, progress: Progress
    ) -> BlobModel | None:
        """None unless both pictures show the same two tones, and the rarer forms many blobs.

        The tones are those of one `channel`, or else of the pictures as a whole.
        """
        axes = [
            _main_axis(picture) if channel is None else np.eye(len(picture.colours))[channel]
            for picture in pictures
        ]
        if axes[0] is None or axes[1] is None or abs(axes[0] @ axes[1]) < _SAME_AXIS:
            return None
        fields = []
        for picture, axis in zip(pictures, (axes[0], axes[1])):
            progress.check()
            if (field := _two_tones(picture, axis, progress)) is None:
                return None
            fields.append(field)
        if fields[0].axis @ fields[1].axis < 0:
            return None
        count = sum(blob_count((field.level > CORE) & field.picture.mask) for field in fields)
        return cls(fields, progress) if count >= FEWEST_BLOBS else None

    def agrees_with(self, seeds: Sequence[np.ndarray | None]) -> bool:
        """False if the strokes pick something else, or only one kind of blob."""
        inside, outside = (
            np.concatenate(
                [[], *(f.level[s == label] for f, s in zip(self._fields, seeds) if s is not None)]
            )
            for label in (1, 2)
        )
        if not inside.size:
            return True
        rejected = np.count_nonzero(outside > _HALFWAY)
        return bool(
            np.percentile(inside, 25) > _FAINTEST
            and rejected <= max(inside.size / 4, outside.size / 10)
        )

    def graphs(self, smoothness: float, progress: Progress) -> list[GridGraph]:
        graphs = []
        for field in self._fields:
            progress.check()
            picture, weight = field.picture, _EDGE_WEIGHT * smoothness
            graphs.append(
                object_graph(field.level[np.newaxis], picture.spacing, picture.partial_mask, weight)
            )
        return graphs

    def terms(
        self, seeds: Sequence[np.ndarray | None], smoothness: float, engine: str, progress: Progress
    ) -> list[ObjectTerms]:
        return self._terms


def stroked_channel(pictures: Sequence[Picture], seeds: Sequence[np.ndarray | None]) -> int | None:
    """Of several channels, that in which the object strokes stand out most from the rest."""
    departures = [
        picture.colours.reshape(len(picture.colours), -1)[:, np.flatnonzero(painted == 1)].T
        - picture.usual_colour
        for picture, painted in zip(pictures, seeds)
        if painted is not None
    ]
    if len(pictures[0].colours) == 1 or not sum(map(len, departures)):
        return None
    return int(np.argmax(np.abs(np.concatenate(departures).mean(axis=0))))


def _main_axis(picture: Picture) -> np.ndarray | None:
    """The direction in which the colours vary, if there is just one."""
    pixels = sample(picture.colours, picture.partial_mask).astype(np.float64)
    pixels -= pixels.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(pixels @ pixels.T)
    return axes[:, -1] if variances[-1] > _ALONG_AXIS * variances.sum() else None


def _two_tones(picture: Picture, axis: np.ndarray, progress: Progress) -> _Field | None:
    raw = np.einsum("c,c...->...", axis.astype(np.float32), picture.colours)
    level = local_mean(raw, _BLUR, picture.spacing, picture.partial_mask, progress)
    values = np.sort(sample(level[np.newaxis], picture.partial_mask)[0])
    low, high = two_tones(values)
    if high - low <= _LEAST_CONTRAST * np.median(picture.steps(raw[np.newaxis])):
        return None
    if np.mean(values > (low + high) / 2) > 0.5:
        low, high, axis = high, low, -axis
    levels = (values - low) / (high - low)
    lower, upper = np.percentile(levels[levels < _HALFWAY], [25, 75])
    if np.percentile(levels, 2) < _DEEPEST or upper - lower > _BUSIEST:
        return None
    level -= low
    level /= high - low
    return _Field(picture, axis, level)


def _local_terms(field: _Field, progress: Progress) -> ObjectTerms:
    level, cells = field.level, field.picture.cells
    inside = (level > _HALFWAY) & field.picture.mask
    reach = _REACH * thickness(inside, field.picture.spacing)
    widths = [min(reach / size, n) for size, n in zip(cells.spacing, cells.shape)]
    totals = cells.sums(level)

    def local_mean(sums: np.ndarray, counts: np.ndarray, usual: float) -> np.ndarray:
        extra = _FIELD_WIDE * cells.counts.max()
        sums, counts = (ndimage.gaussian_filter(x, widths, truncate=3) for x in (sums, counts))
        return (sums + extra * usual) / (counts + extra)

    for _ in range(_ROUNDS):
        progress.check()
        sums, counts = cells.sums(level * inside), cells.sums(inside)
        high, low = local_mean(sums, counts, 1), local_mean(totals - sums, cells.counts - counts, 0)
        unary = cells.expand(low + _HALFWAY * (high - low))
        unary -= level
        inside = (unary < 0) & field.picture.mask
    bins = (unary * (-_BINS / 3) + _BINS / 3).clip(0, _BINS - 1).astype(np.int32)
    unary *= _STEEPNESS
    return ObjectTerms(unary.clip(-5, 5), bins, _BINS, int(np.count_nonzero(inside)))
