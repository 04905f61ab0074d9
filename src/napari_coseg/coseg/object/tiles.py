"""A model applied to an image larger than memory, in overlapping tiles.

All that depends on the whole image is measured first, on a sample of it. Tiles are then placed so
that their coarse grids coincide, and so they agree where they meet.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.object.label_store import label_store
from napari_coseg.coseg.object.model.classifier import PixelClassifier, TokenClassifier
from napari_coseg.coseg.object.model.parting import part
from napari_coseg.coseg.object.terms import ObjectTerms
from napari_coseg.coseg.object.tile_objects import (
    TileObjects,
    join_tiles,
    measure_tile,
    objects_csv,
)
from napari_coseg.coseg.view import View, pixel_in_metres
from napari_coseg.image import tokens
from napari_coseg.image.sampling import Box
from napari_coseg.image.tokens_encoder import load_encoder
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import with_spacing

Labeller = Callable[[Box, np.ndarray], np.ndarray]

# In 2D and 3D:
_SIDES = 1024, 128
_MARGINS = 128, 32  # about the reach of the widest feature
_STEPS = 32, 8  # the cell of the coarsest grid
_SAMPLE_SIDES, _SAMPLE_COUNTS = (384, 64), (10, 5)  # the latter along each axis
_WHOLE_SAMPLE = 3_000_000  # pixels, up to which an image is its own sample
_MOST_SAMPLES, _AT_ONCE = 16, 2


def lazy_scan(image: Any, spacing: Any, channel_axis: int | None) -> Scan:
    """At full resolution, and unread as far as its format allows."""
    if isinstance(image, str | os.PathLike):
        image = read_scan(image, level=0)
    if not isinstance(image, Scan):
        if not hasattr(image, "shape"):
            raise InputError("Give the image as a path, a Scan, or a Dask, Zarr or numpy array.")
        image = Scan(image, channel_axis=channel_axis)
    elif channel_axis is not None and image.channel_axis is None:
        image = Scan(image.data, channel_axis=channel_axis, name=image.name, path=image.path)
    if image.time_points > 1:
        raise InputError(f"{image.name} has {image.time_points} time points. Give one of them.")
    data = image.data if isinstance(image.data, da.Array) else da.from_array(image.data, name=False)
    return with_spacing(replace(image, data=data), image.spacing if spacing is None else spacing)


def write_labels(
    model: Any,
    scan: Scan,
    path: Path,
    tile: int | None,
    overwrite: bool,
    progress: Progress,
) -> None:
    """Label each tile with a margin; then renumber them all, so that an object has one number."""
    image = _Image(scan, model.classifier)
    step = _STEPS[len(image.shape) - 2]
    side = step * max(1, round((tile or _SIDES[len(image.shape) - 2]) / step))
    margins = [step * math.ceil(_MARGINS[len(image.shape) - 2] / x / step) for x in image.spacing]
    owns = [
        tuple(slice(start, min(start + side, n)) for start, n in zip(corner, image.shape))
        for corner in itertools.product(*(range(0, n, side) for n in image.shape))
    ]
    with label_store(path, scan, side, overwrite, model.names) as store:
        begun, done = 0.05 if model.classifier.tokens is None else 0.75, itertools.count(1)
        if tile is None and math.prod(image.shape) <= _WHOLE_SAMPLE:
            whole = model.predict(scan, progress=progress.span(0.0, begun))
            numbers = (whole.classes() if model.names else whole.objects()).reshape(image.shape)
            labels_in: Labeller = lambda box, _: numbers[box]  # noqa: E731
        else:
            labels_in = _labeller(model, image, step, side, progress.span(0.0, begun))

        def label(own: Box) -> TileObjects:
            around = tuple(
                slice(max(span.start - margin, 0), min(span.stop + margin + 1, n))
                for span, margin, n in zip(own, margins, image.shape)
            )
            labels = labels_in(around, values := image.read(around))
            labels, found = measure_tile(labels, values, around, own, image.shape)
            store.write(own, labels)
            progress.report(begun + (0.9 - begun) * next(done) / len(owns), "Labelling the tiles")
            return found

        with ThreadPoolExecutor(_AT_ONCE) as pool:  # it waits, so none writes after a failure
            tiles = list(pool.map(label, owns))
        tables = [each.numbers for each in tiles] if model.names else join_tiles(tiles)
        for count, (own, table) in enumerate(zip(owns, tables)):
            progress.report(0.9 + 0.1 * count / len(owns), "Numbering across the tiles")
            if table.size:
                store.write(own, labels := np.r_[0, table].astype(np.uint32)[store.read(own)])
                store.write_coarser(own, labels)
        name = "classes.csv" if model.names else "regions.csv"
        (store.path / name).write_bytes(objects_csv(tiles, tables, scan, model.names))


def _labeller(model: Any, image: _Image, step: int, side: int, progress: Progress) -> Labeller:
    """Fit what depends on the whole image. The answer numbers a box's objects or classes."""
    classifier, options, quiet = model.classifier, model.options, Progress()
    progress.report(0.0, "Sampling the image")
    boxes = image.sample_boxes(progress)
    sample = image.view(_joined([image.read(box) for box in boxes]))
    patches = classifier.tokens and image.patch_scores(classifier.tokens, sample, progress)

    def learned(box: Box) -> np.ndarray | None:
        if patches is None:
            return None
        return np.array([tokens.at_pixels(each, image.shape, box) for each in patches])

    parts = [each for box in boxes if (each := learned(box)) is not None]
    fitted = classifier.predict(sample, progress, None, _joined(parts) if parts else None)[2]

    def labels_in(around: Box, values: np.ndarray) -> np.ndarray:
        padding = [
            (0, (1 - span.stop) % step if n > side else 0) for span, n in zip(around, image.shape)
        ]
        view = image.view(np.pad(values, [(0, 0), *padding], "symmetric"))
        if (extra := learned(around)) is not None:
            extra = np.pad(extra, [(0, 0), *padding], "symmetric")
        terms = ObjectTerms.of(classifier.predict(view, quiet, fitted, extra), None, options, quiet)
        unpadded = tuple(map(slice, values.shape[1:]))
        if terms.classes is not None:
            return terms.classes[unpadded]
        found = terms.at_threshold(options.threshold).alone(options.engine, quiet)[unpadded]
        if (pixels := options.min_size / image.scan.voxel_size) > 1:
            found ^= small_regions(found, pixels, _cut_sides(around, image.shape, found.shape))
        return part(found, image.steps, model.size_in(image.scan))

    return labels_in


class _Image:
    """A lazy scan without its axes of length one, read a box at a time."""

    def __init__(self, scan: Scan, classifier: PixelClassifier) -> None:
        kept = [axis for axis, n in enumerate(scan.shape) if n > 1]
        self._planes: Any = scan.channels[:, *(slice(None) if n > 1 else 0 for n in scan.shape)]
        self.shape = self._planes.shape[1:]
        if len(self.shape) not in (2, 3):
            raise InputError(f"{scan.name} is {shape_text(scan.shape)}, but 2D or 3D is needed.")
        if classifier.channels == 1:
            middle = self.read(tuple(slice(n // 2, n // 2 + 64) for n in self.shape))
            self._planes = self._planes[:1] if (middle == middle[:1]).all() else self._planes
        classifier.require_like_examples(scan.name, self._planes.shape)
        self.scan, self.steps = scan, tuple(scan.spacing[axis] for axis in kept)
        self._classifier = classifier
        self.spacing = self.view(np.zeros((1,) * self._planes.ndim, np.float32)).spacing

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self._planes[:, *box].compute(scheduler="synchronous"), np.float32)

    def view(self, values: np.ndarray) -> View:
        mask, spacing, unit = np.isfinite(values).all(axis=0), self.steps, self.scan.unit
        if not mask.any():
            values, mask = np.zeros_like(values), ~mask
        relative = tuple(size / min(spacing) for size in spacing)
        view = View(values, len(values), mask, relative, pixel=pixel_in_metres(spacing, unit))
        return view.at_scale(self._classifier.pixel)

    def sample_boxes(self, progress: Progress) -> list[Box]:
        """All of a small image. Of a large one, even samples, less those of empty glass."""
        if math.prod(self.shape) <= _WHOLE_SAMPLE:
            return [tuple(slice(0, n) for n in self.shape)]
        side, count = _SAMPLE_SIDES[len(self.shape) - 2], _SAMPLE_COUNTS[len(self.shape) - 2]
        starts = (
            np.linspace(0, max(n - side, 0), min(count, math.ceil(n / side))).astype(int)
            for n in self.shape
        )
        boxes, spreads = [], []
        for corner in itertools.product(*starts):
            progress.check()
            boxes.append(tuple(slice(start, start + side) for start in corner))
            spreads.append(
                np.nan_to_num(self.read(boxes[-1]), posinf=0, neginf=0).std(axis=(-2, -1)).mean()
            )
        shown = [
            box for box, spread in zip(boxes, spreads) if spread >= np.quantile(spreads, 0.95) / 4
        ]
        return shown[:: math.ceil(len(shown) / _MOST_SAMPLES)]

    def patch_scores(
        self, learned: TokenClassifier, sample: View, progress: Progress
    ) -> np.ndarray:
        """The tokens' score of every patch of the image, which is one number for many pixels."""
        size, limits = learned.patch_in(sample), tokens.display_limits(sample.filled)
        scores = np.empty((len(learned.bias), *tokens.grid_shape(self.shape, size)), np.float32)
        encoder = load_encoder(learned.folder, progress)
        for box, window in tokens.token_windows(self._planes, size, limits, encoder, progress):
            scores[:, *box] = learned.of(window)
        return scores


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, axis=-1)


def _cut_sides(box: Box, whole: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The faces of a tile beyond which the image goes on, so that a region may be larger."""
    sides = np.zeros(shape, bool)
    for axis, (span, n) in enumerate(zip(box, whole)):
        faces = np.moveaxis(sides, axis, 0)
        faces[0] |= span.start > 0
        faces[-1] |= span.stop < n
    return sides
