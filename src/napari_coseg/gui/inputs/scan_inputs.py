"""The controls that choose one scan and what goes with it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Image, Layer, Shapes
from qtpy.QtCore import QObject, Signal

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.gui.controls.forms import Form
from napari_coseg.gui.inputs.crops import Crop, box_crop, crop_shape, current_slice, everything
from napari_coseg.gui.inputs.frames import FrameAxis, FramePicker, MoviePlacement, frame_of
from napari_coseg.gui.inputs.pickers import ImagesPicker, LayerPicker, has_pixels
from napari_coseg.gui.inputs.sources import Patch, Source, patch_of, scan_at, scan_like
from napari_coseg.gui.layers.geometry import grid_shape
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.layers import SCAN_KEY
from napari_coseg.scan.levels import fits, fitting_level
from napari_coseg.scan.scan import Scan

DENOISED = "denoised"
_AUTOMATIC = -1
_LARGEST_MOVIE_CANVAS = 2**30  # pixels; the strokes of a larger movie go on one frame


def _are_channels(layer: Layer, image: Image) -> bool:
    """Whether `display_layers` made the two from different channels of one scan."""
    scans = (each.metadata.get(SCAN_KEY) if each else None for each in (layer, image))
    first, second = (scan.origin if scan else None for scan in scans)
    siblings = first and second and first.parent and first.parent is second.parent
    return bool(siblings and first and second and first.channel != second.channel)


class ScanInputs(QObject):
    """`image` and `frame` go wherever the widget wants them. The optional inputs are in `form`.

    Attributes
    ----------
    role
        What messages call this scan.
    frames, is_medical
        What the chosen layer is.
    """

    changed = Signal()

    def __init__(self, workspace: Workspace, parent: QObject, role: str) -> None:
        super().__init__(parent)
        self._workspace, self.role = workspace, role
        self.frames: FrameAxis | None = None
        self.is_medical = self.is_volume = False
        self.image = LayerPicker(workspace, self._is_scan, "Choose a layer")
        self.frame = FramePicker()
        self.mask = LayerPicker(workspace, has_pixels, "Automatic")
        self.seeds = LayerPicker(workspace, has_pixels, "None")
        self.outline = LayerPicker(workspace, has_pixels, "None")
        self.box = LayerPicker(workspace, lambda layer: isinstance(layer, Shapes), "Whole image")
        self.channels = ImagesPicker(workspace)
        self.features = ImagesPicker(workspace)
        self.level = ComboBox(choices=self._levels)
        self.channel_axis = ComboBox(choices=self._axes)
        self.form = self._lay_out()
        self._siblings: list[Layer] = []
        workspace.layers_changed.connect(self._take_siblings)
        workspace.compare_toggled.connect(self.join_panel)
        workspace.result_shown.connect(self.join_panel)
        self.image.changed.connect(self._on_image)
        self.channel_axis.changed.connect(self._inspect)
        choices = self.image, self.level, self.channel_axis, self.frame, self.mask, self.seeds
        self.controls: list[Any] = [*choices, self.outline, self.box, self.channels, self.features]
        for control in self.controls[1:]:
            control.changed.connect(self._on_change)
        self._on_image()

    def _lay_out(self) -> Form:
        form = Form()
        form.add("Mask", self.mask, "Only the pixels that are not zero here are analysed.")
        form.add("Start from", self.outline, "Another tool's findings, to review in place of ours.")
        form.add("Strokes", self.seeds, "Labels that the result must obey. The brushes set this.")
        form.add(
            "Box",
            self.box,
            "A shapes layer that limits the work. A rectangle goes through every slice; "
            "rectangles on two slices limit the depth as well.",
        )
        form.add("More channels", self.channels, "Other contrasts or stains of the same subject.")
        form.add("Feature images", self.features, "Your own maps on this grid, to be compared too.")
        form.add("Resolution", self.level, "The level of this multiscale image to work on.")
        form.add("Channel axis", self.channel_axis, "The axis that holds channels, not slices.")
        return form

    def _is_scan(self, layer: Layer) -> bool:
        overlay = self._workspace.overlays.of(layer)
        return isinstance(layer, Image) and (not overlay or overlay.kind.startswith(DENOISED))

    def _levels(self, _: object) -> list[tuple[str, int]]:
        shapes = self.image.value.level_shapes if self.image.value else ()
        levels = [(f"{n}: {shape_text(tuple(shape))}", n) for n, shape in enumerate(shapes)]
        return [("The finest that fits", _AUTOMATIC), *levels]

    def _axes(self, _: object) -> list[tuple[str, int]]:
        shape = grid_shape(self.image.value) if self.image.value else ()
        axes = [(f"Axis {axis} ({length} long)", axis) for axis, length in enumerate(shape)]
        return [("Automatic", _AUTOMATIC), *axes]

    def _on_image(self) -> None:
        """What was chosen for another scan must not be applied to this one."""
        image = self.image.value
        self.level.reset_choices()
        self.channel_axis.reset_choices()
        self.level.value = self.channel_axis.value = _AUTOMATIC
        self.channels.value = self.features.value = self._siblings = []
        self.mask.value = self.seeds.value = self.outline.value = self.box.value = None
        self._take_siblings()
        self._inspect()
        has_spare_axis = bool(image and image.ndim > 2 + self.is_medical and not image.rgb)
        self.form.show_row(self.level, bool(image and image.multiscale))
        self.form.show_row(self.channel_axis, has_spare_axis)
        self.changed.emit()

    def _inspect(self) -> None:
        self.frames, self.is_medical, self.is_volume = None, False, False
        with contextlib.suppress(InputError):  # Run will say what is wrong with the layer
            scan = self._at_level(0, 0)
            self.frames = FrameAxis.of(self.image.value, scan)
            self.is_medical, self.is_volume = scan.affine is not None, scan.ndim == 3
        self.frame.offer(self.frames.count if self.frames else 0)

    def _take_siblings(self) -> None:
        """A file's channels open as a layer each, and go together unless the user parts them."""
        image = self.image.value
        new = [
            layer
            for layer in self.image.candidates
            if layer not in (image, *self._siblings) and _are_channels(layer, image)
        ]
        self._siblings = [each for each in self._siblings if each in self._workspace.layers] + new
        self.channels.value += new

    def _on_change(self) -> None:
        self.join_panel()
        self.changed.emit()

    @property
    def layers(self) -> list[Layer]:
        """Every layer chosen besides the image."""
        single = [picker.value for picker in (self.mask, self.seeds, self.outline, self.box)]
        return [each for each in single if each] + self.channels.value + self.features.value

    def join_panel(self) -> None:
        compare = self._workspace.compare
        if self.image.value in compare.images:
            for layer in self.layers:
                compare.adopt(layer, compare.images.index(self.image.value))

    @property
    def current_frame(self) -> int | None:
        """The chosen frame, or else a movie's frame on the screen."""
        if self.frame.value is None and self.frames and self.frames.is_time:
            return self.frames.shown(self.image.value, self._workspace.dims)
        return self.frame.value

    @property
    def has_strokes_on_frames(self) -> bool:
        seeds = self.seeds.value
        is_ours = self._workspace.overlays.of(seeds) is not None
        return bool(is_ours and self.current_frame is not None and seeds.data.any())

    def whole(self, frame: int | None = None) -> Scan:
        """The layer as a lazy scan, at the chosen level and, unless one is given, frame."""
        frame = self.frame.value if frame is None else frame
        if self.level.value != _AUTOMATIC or not getattr(self.image.value, "multiscale", False):
            return self._at_level(max(self.level.value, 0), frame)
        levels = [self._at_level(n, frame) for n in range(len(self.image.value.level_shapes))]
        level = fitting_level([crop_shape(self._box(each)) for each in levels])
        scan = levels[level]
        note = (
            f"Level {level} ({shape_text(scan.shape)}) was used, the finest that fits in memory. "
            "For more detail, choose a smaller Box."
        )
        return replace(scan, notes=(*scan.notes, note)) if level else scan

    def require_image(self) -> None:
        if self.image.value is None:
            raise InputError(f"Choose an image layer as {self.role}, or open a file.")

    def _at_level(self, level: int, frame: int | None) -> Scan:
        self.require_image()
        axis = None if self.channel_axis.value == _AUTOMATIC else self.channel_axis.value
        return scan_at(self.image.value, self._workspace.dims, frame, axis, level)

    def _box(self, whole: Scan) -> Crop:
        if self.box.value is None:
            return everything(whole)
        return box_crop(self.box.value, self.image.value, whole, self._workspace.dims)

    def canvas(self) -> Placement:
        """Where the brushes paint: the level that a run takes or, if that is large, its box."""
        one, frames = self.canvas_source().placement(), self.frames
        frame = frame_of(one.whole)
        if (
            not frames
            or frame is None
            or math.prod(one.shape) * frames.count > _LARGEST_MOVIE_CANVAS
        ):
            return one
        first = Source(one.image, self.whole(0), one.crop).placement()
        return MoviePlacement(first.image, first.whole, first.scan, frames=frames, frame=frame)

    def canvas_source(self) -> Source:
        """The scan under the `canvas`, with its channels."""
        whole = self.whole()
        crop = everything(whole) if fits(whole.shape) else self._box(whole)
        channels = tuple(self.like(layer, whole) for layer in self.channels.value)
        return Source(self.image.value, whole, crop, channels=channels)

    def snapshot(self, one_slice: bool = False, frame: int | None = None) -> Source:
        """What a run takes of the layers; of `frame`, if given, in place of the chosen one."""
        frame = self.current_frame if frame is None else frame
        whole, image = self.whole(frame), self.image.value
        crop = self._box(whole)
        if frame is not None and frame_of(whole) is None:
            crop = (slice(frame, frame + 1), *crop[1:])
        elif one_slice:
            crop = current_slice(image, whole, crop, self._workspace.dims)
        mask, seeds, outline = (
            self.like(picker.value, whole) if picker.value else None
            for picker in (self.mask, self.seeds, self.outline)
        )
        channels, features = (
            tuple(self.like(layer, whole) for layer in picker.value)
            for picker in (self.channels, self.features)
        )
        return Source(image, whole, crop, frame, channels, mask, seeds, features, outline)

    def like(self, layer: Layer, whole: Scan) -> Scan | Patch:
        """Another layer that goes with this scan, at the frame and level of `whole`."""
        return _like(self._workspace, layer, self.image.value, whole)


def preselect(inputs: Sequence[ScanInputs], taken: Sequence[Layer] = ()) -> None:
    """Give each empty picker a layer that no other has."""
    for each in inputs:
        if each.image.value is None:
            used = [layer for other in inputs for layer in (other.image.value, *other.layers)]
            free = (layer for layer in each.image.candidates if layer not in (*used, *taken))
            if layer := next(free, None):
                each.image.value = layer


def check_different(inputs: Sequence[ScanInputs]) -> None:
    """One layer may be picked more than once only for different frames."""
    seen = []
    for each in inputs:
        image, frame = each.image.value, each.current_frame
        if image is not None and (image, frame) in seen:
            if frame is not None:
                raise InputError(f"Frame {frame} of {image.name} is picked twice. Choose another.")
            raise InputError(
                f"The layer {image.name} is picked twice. Pick two different images"
                + " or, if it is a movie, a Frame for each" * bool(each.frames)
                + "."
            )
        seen.append((image, frame))


def labels_on(workspace: Workspace, layer: Layer, placement: Placement) -> np.ndarray:
    """A copy of a labels layer's values, on the grid of the placed scan."""
    image, whole = placement.image, placement.whole
    source = Source(image, whole, placement.crop, mask=_like(workspace, layer, image, whole))
    values = source.load_mask(placement.grid)
    assert values is not None
    return placement.from_layer(values)


def _like(workspace: Workspace, layer: Layer, image: Image, whole: Scan) -> Scan | Patch:
    ours = workspace.overlays.of(layer)
    placed = ours and ours.image is image and layer.data.shape == ours.placement.shape
    if ours and placed and ours.placement.whole.ndim == whole.ndim:
        return patch_of(layer, ours.placement, whole)
    return scan_like(layer, image, whole, workspace.dims)
