"""Snapshots of the chosen layers: taken at once on the main thread, loaded in the worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Image, Layer

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.case import Case
from napari_coseg.gui.inputs.crops import Crop, crop_shape, everything
from napari_coseg.gui.inputs.frames import FrameAxis, MoviePlacement, frame_of, layer_origin
from napari_coseg.gui.layers.geometry import grid_shape
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.layers import layer_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import view_scan


@dataclass(frozen=True, eq=False)
class Patch:
    """Values that cover `crop` of an image at a resolution where its shape is `shape`."""

    name: str
    channels: Any
    crop: Crop
    shape: tuple[int, ...]

    def on(self, shape: tuple[int, ...], crop: Crop) -> Scan:
        """The nearest values for a crop at another resolution, with zeros outside the patch."""
        values, margins = self.channels, [(0, 0)]
        for axis, (held, wanted) in enumerate(zip(self.crop, crop)):
            centres = np.arange(wanted.start, wanted.stop) + 0.5
            nearest = (centres * self.shape[axis] / shape[axis]).astype(int)
            first, last = np.searchsorted(nearest, (held.start, held.stop))
            picked: Any = nearest[first:last] - held.start
            if self.shape[axis] == shape[axis] and last > first:  # a slice needs no copy
                picked = slice(picked[0], picked[-1] + 1)
            values = values[(slice(None),) * (axis + 1) + (picked,)]
            margins.append((first, len(nearest) - last))
        values = np.pad(np.asarray(values), margins)
        if len(values) == 1:
            return Scan(values[0], name=self.name)
        return Scan(values, channel_axis=0, name=self.name)


@dataclass(frozen=True, eq=False)
class Source:
    """One scan's inputs. Only `image` is a layer, and the worker leaves it alone.

    `frame` is its time point or, for a stack that is taken as a movie, its slice.
    """

    image: Image
    whole: Scan
    crop: Crop
    frame: int | None = None
    channels: tuple[Scan | Patch, ...] = ()
    mask: Scan | Patch | None = None
    seeds: Scan | Patch | None = None
    features: tuple[Scan | Patch, ...] = ()
    outline: Scan | Patch | None = None

    @cached_property
    def cropped(self) -> Scan:
        """Lazy if the layer is, and without the further channels."""
        return self._cropped(self.whole)

    def _cropped(self, scan: Scan) -> Scan:
        if self.frame is not None and frame_of(self.whole) is None:
            return view_scan(scan, (self.frame, *self.crop[1:]))
        return scan if self.crop == everything(scan) else view_scan(scan, self.crop)

    def _fitted(self, other: Scan | Patch) -> Scan:
        """No more of a lazy or finer layer than the run needs."""
        if isinstance(other, Patch):
            return other.on(self.whole.shape, self.crop)
        is_lazy = not isinstance(other.data, np.ndarray) and other.affine is None
        return self._cropped(other) if is_lazy and other.shape == self.whole.shape else other

    def load(self) -> Scan:
        return as_scan([self.cropped, *map(self._fitted, self.channels)])

    def load_features(self) -> list[Scan]:
        return [self._fitted(each) for each in self.features]

    def load_mask(self, scan: Scan) -> np.ndarray | None:
        return self._labels(self.mask, scan, "The mask")

    def load_seeds(self, scan: Scan) -> np.ndarray | None:
        return self._labels(self.seeds, scan, "The strokes layer")

    def load_outline(self, scan: Scan) -> np.ndarray | None:
        return self._labels(self.outline, scan, "The outline", soft=True)

    def _labels(
        self, given: Scan | Patch | None, scan: Scan, what: str, soft: bool = False
    ) -> np.ndarray | None:
        """A copy, since the user may go on painting."""
        if given is None:
            return None
        labels = self._fitted(given)
        if labels.channel_axis is not None and not labels.rgb:
            # napari gives a new labels layer the image's channel axis, and users paint in any.
            labels = Scan(labels.channels.max(axis=0), name=labels.name)
        return as_labels(labels, scan, f"{what} {labels.name}", soft=soft).copy()

    def placement(self, scan: Scan | None = None) -> Placement:
        return Placement(self.image, self.whole, scan or self.cropped)


def load_case(
    sources: Sequence[Source], references: Sequence[Source | Path] = (), model: Any = None
) -> Case:
    """The case that `cosegment` would build from these layers. Class strokes are the model's."""
    if model is not None and model.names:
        sources = [replace(each, seeds=None) for each in sources]
    scans = [source.load() for source in sources]
    return Case.read(
        scans[0],
        next(iter(scans[1:]), None),
        masks=[source.load_mask(scan) for source, scan in zip(sources, scans)],
        seeds=[source.load_seeds(scan) for source, scan in zip(sources, scans)],
        outlines=[source.load_outline(scan) for source, scan in zip(sources, scans)],
        features=[source.load_features() for source in sources],
        references=[each.load() if isinstance(each, Source) else each for each in references],
        model=model,
    )


def refuse_same_frame(sources: Sequence[Source], case: Case) -> None:
    """A movie that is open twice shows the same frame in both layers."""
    first, *others = (source.frame for source in sources)
    same_number = first is not None and others == [first]
    if same_number and np.array_equal(case.scans[0].data, case.scans[1].data):
        raise InputError(
            f"Frame {first} of {case.scans[0].name} would be compared with itself. "
            "Choose another Frame for one of the two."
        )


def scan_at(
    layer: Layer, dims: Dims, frame: int | None, channel_axis: int | None = None, level: int = 0
) -> Scan:
    """The layer as a lazy scan; a movie at `frame`, or else at the frame on the screen."""
    first = layer_scan(layer, channel_axis, 0, level)
    frames = FrameAxis.of(layer, first)
    if frames is None or not frames.is_time:
        return layer_scan(layer, channel_axis, None, level)
    frame = frames.shown(layer, dims) if frame is None else frame
    return layer_scan(layer, channel_axis, frame, level)


def scan_like(layer: Layer, image: Image, whole: Scan, dims: Dims) -> Scan | Patch:
    """A mask or further channel of `image`, at the frame and level and with the axes of `whole`."""
    choices = layer_origin(whole).choices
    level = min(choices.get("level", 0), len(layer.level_shapes) - 1)
    same_axes = grid_shape(layer) == grid_shape(image)
    channel_axis = choices.get("channel_axis") if same_axes else None
    scan = scan_at(layer, dims, frame_of(whole), channel_axis, level)
    if same_axes and "level" in choices and scan.shape != whole.shape:
        return Patch(scan.name, scan.channels, everything(scan), scan.shape)
    return scan


def patch_of(layer: Layer, placement: Placement, whole: Scan) -> Patch:
    """A layer of ours, which may cover a box or another level of the image behind `whole`."""
    data, frame = np.asarray(layer.data), frame_of(whole)
    if isinstance(placement, MoviePlacement):
        data = placement.frame_in(data, frame or 0)
    elif frame_of(placement.whole) != frame:
        data = np.broadcast_to(data.dtype.type(0), data.shape)
    values = data.reshape(1, *crop_shape(placement.crop))
    return Patch(layer.name, values, placement.crop, placement.whole.shape)
