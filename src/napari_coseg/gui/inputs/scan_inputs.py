"""The controls that choose one scan and what goes with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QObject, Signal

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.gui.controls.forms import Form
from napari_coseg.gui.inputs.pickers import LayerListPicker, LayerPicker, LayerWatch
from napari_coseg.gui.inputs.sources import (
    Source,
    box_crop,
    current_slice,
    everything,
    merged_channels,
    scan_like,
    scan_now,
)
from napari_coseg.gui.layers.geometry import grid_shape
from napari_coseg.gui.layers.shown import ALIGNED
from napari_coseg.gui.workspace import Workspace
from napari_coseg.scan.layers import SCAN_KEY
from napari_coseg.scan.scan import Scan

_AUTOMATIC = -1


def is_image(layer: Any) -> bool:
    return isinstance(layer, Image)


def _has_pixels(layer: Any) -> bool:
    return isinstance(layer, Image | Labels)


def _are_channels(layer: Any, image: Any) -> bool:
    """Whether `display_layers` made the two from different channels of one scan."""
    scans = (each.metadata.get(SCAN_KEY) if each else None for each in (layer, image))
    first, second = (scan.metadata.get("view") if scan else None for scan in scans)
    return bool(
        first and second and first.parent is second.parent and first.channel != second.channel
    )


class ScanInputs(QObject):
    """`image` goes wherever the widget wants it. The optional inputs are in `form`."""

    changed = Signal()

    def __init__(
        self, workspace: Workspace, watch: LayerWatch, panel: int, nothing: str = "Choose a layer"
    ) -> None:
        super().__init__(watch)
        self._workspace, self._panel = workspace, panel
        self.image = LayerPicker(watch, self._is_scan, nothing)
        self.mask = LayerPicker(watch, _has_pixels, "Automatic")
        self.seeds = LayerPicker(watch, _has_pixels, "None")
        self.box = LayerPicker(watch, lambda layer: isinstance(layer, Shapes), "Whole image")
        self.channels = LayerListPicker(watch, is_image)
        self.features = LayerListPicker(watch, is_image)
        self.level = ComboBox(choices=self._levels)
        self.channel_axis = ComboBox(choices=self._axes)
        self.form = self._lay_out()
        self._siblings: list[Any] = []
        watch.changed.connect(self._take_siblings)
        self.image.changed.connect(self._on_image)
        for control in (self.mask, self.seeds, self.box, self.channels, self.features):
            control.changed.connect(self._on_change)
        for choice in (self.level, self.channel_axis):
            choice.changed.connect(self._on_change)
        self._on_image()

    def _lay_out(self) -> Form:
        form = Form()
        form.add("Mask", self.mask, "Only the pixels that are not zero here are analysed.")
        form.add("Strokes", self.seeds, "Labels that the result must obey. The brushes set this.")
        form.add(
            "Box",
            self.box,
            "A shapes layer that limits the work. A rectangle goes through every slice; "
            "rectangles on two slices limit the depth as well.",
        )
        form.add("More channels", self.channels, "Other layers of this subject, such as T1 and T2.")
        form.add("Feature images", self.features, "Your own maps on this grid, to be compared too.")
        form.add("Resolution", self.level, "The level of this multiscale image to work on.")
        form.add("Channel axis", self.channel_axis, "The axis that holds channels, not slices.")
        return form

    def _is_scan(self, layer: Any) -> bool:
        companion = self._workspace.companions.of(layer)
        return is_image(layer) and not (companion and companion.kind == ALIGNED)

    def _levels(self, _: Any) -> list[tuple[str, int]]:
        shapes = self.image.value.level_shapes if self.image.value else [()]
        return [(f"{n}: {shape_text(tuple(shape))}", n) for n, shape in enumerate(shapes)]

    def _axes(self, _: Any) -> list[tuple[str, int]]:
        shape = grid_shape(self.image.value) if self.image.value else ()
        axes = [(f"Axis {axis} ({length} long)", axis) for axis, length in enumerate(shape)]
        return [("Automatic", _AUTOMATIC), *axes]

    def _on_image(self) -> None:
        """What was chosen for another scan must not be applied to this one."""
        image = self.image.value
        self.level.reset_choices()
        self.channel_axis.reset_choices()
        self.level.value, self.channel_axis.value = 0, _AUTOMATIC
        self.channels.value = self.features.value = self._siblings = []
        self.mask.value = self.seeds.value = self.box.value = None
        self._take_siblings()
        self.form.show_row(self.level, bool(image and image.multiscale))
        self.form.show_row(self.channel_axis, bool(image and image.ndim > 2 and not image.rgb))
        self.changed.emit()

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
    def layers(self) -> list[Any]:
        """Every layer chosen besides the image."""
        single = [picker.value for picker in (self.mask, self.seeds, self.box)]
        return [each for each in single if each] + self.channels.value + self.features.value

    def join_panel(self) -> None:
        compare = self._workspace.compare
        if compare.on and compare.images[self._panel] is self.image.value:
            for layer in self.layers:
                compare.adopt(layer, self._panel)

    def whole(self) -> Scan:
        if self.image.value is None:
            raise InputError(f"Choose an image layer as scan {self._panel + 1}, or open a file.")
        axis = None if self.channel_axis.value == _AUTOMATIC else self.channel_axis.value
        return scan_now(self.image.value, self._workspace.dims, axis, self.level.value)

    def snapshot(self, one_slice: bool, features: bool = False) -> Source:
        whole, image, dims = self.whole(), self.image.value, self._workspace.dims
        crop = box_crop(self.box.value, image, whole, dims) if self.box.value else everything(whole)
        if one_slice:
            crop = current_slice(image, whole, crop, dims)

        def scans(layers: Sequence[Any]) -> tuple[Scan, ...]:
            return tuple(scan_like(layer, image, whole, dims) for layer in layers)

        mask, seeds = (
            merged_channels(*scans([picker.value])) if picker.value else None
            for picker in (self.mask, self.seeds)
        )
        chosen_features = scans(self.features.value) if features else ()
        return Source(image, whole, crop, scans(self.channels.value), mask, seeds, chosen_features)


def preselect(inputs: Sequence[ScanInputs]) -> None:
    """Give each empty picker a layer that no other has."""
    for each in inputs:
        if each.image.value is None:
            taken = [layer for other in inputs for layer in (other.image.value, *other.layers)]
            free = (layer for layer in each.image.candidates if layer not in taken)
            each.image.value = next(free, None)


def check_different(inputs: Sequence[ScanInputs]) -> None:
    first, second = (each.image.value for each in inputs)
    if first is not None and first is second:
        raise InputError(f"The layer {first.name} is picked twice. Pick two different images.")
