"""The rows that say what to compare, under the task's own words."""

from __future__ import annotations

from magicgui.widgets import ComboBox
from qtpy.QtCore import QObject

from napari_coseg.gui.controls.forms import Control, button, row
from napari_coseg.gui.inputs.frames import FRAME_HELP
from napari_coseg.gui.inputs.more_inputs import MoreInputs
from napari_coseg.gui.inputs.setup import Setup

WHOLE, ONE_SLICE, ALL_FRAMES = False, True, "frames"


class FindForm(QObject):
    """`native` holds the main rows, and `more` the optional inputs. Only what applies shows."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._setup = setup
        self._offered = self._extents()
        self.extent = ComboBox(choices=lambda _: self._offered)
        self.more = MoreInputs(self)
        self.more.add(*setup.inputs)
        form = self.native = setup.options.basic
        first, second = setup.inputs
        self.swap = button("⇅", "Swap the two images.", setup.swap)
        self.swap.setFixedWidth(28)
        self._image_rows = first.image, row(second.image, self.swap, grow=second.image)
        rows: tuple[tuple[str, Control, str], ...] = (
            ("", first.image, "The image to examine, the earlier one, or the one that you paint."),
            ("   Frame", first.frame, FRAME_HELP),
            ("", self._image_rows[1], "A normal image, the later one, or one with the object."),
            ("   Frame", second.frame, FRAME_HELP),
            ("More normals", setup.references, "More normal images: layers, or a whole folder."),
        )
        for place, (label, control, help_text) in enumerate(rows, 1):  # after the task
            form.add(label or " ", control, help_text, at=place)
        form.add("Work on", self.extent, "The whole image, the slice on the screen, or each frame.")
        form.add(
            "Brushes",
            setup.dock.brushes,
            "Show what to look for, or what is normal. Then press Run.",
        )
        setup.changed.connect(self._show_relevant)
        self.extent.changed.connect(self._on_extent)
        self._show_relevant()

    def _extents(self) -> list[tuple[str, bool | str]]:
        setup = self._setup
        is_volume = any(each.is_volume for each in setup.dock.chosen) and not (
            setup.one_movie and not any(each.frames.is_time for each in setup.inputs if each.frames)
        )
        return [
            ("Whole volume" if is_volume else "One frame", WHOLE),
            *[("Current slice", ONE_SLICE)] * is_volume,
            *[("All frames", ALL_FRAMES)] * any(each.frames for each in setup.dock.chosen),
        ]

    def _show_relevant(self) -> None:
        setup, form = self._setup, self.native
        if (extents := self._extents()) != self._offered:
            self._offered = extents
            self.extent.reset_choices()
        form.show_row(self.extent, len(extents) > 1 and not setup.is_group)
        form.show_row(setup.references, setup.task.takes_references and not setup.is_group)
        form.show_row(self._image_rows[1], not setup.is_group)
        stepping = self.extent.value == ALL_FRAMES
        self.swap.setEnabled(all(each.image.value is not None for each in setup.inputs))
        for each, image_row in zip(setup.inputs, self._image_rows):
            form.rename(image_row, each.role)
            is_movie = bool(each.frames and each.frames.is_time)
            unset = "Every frame" if stepping else "On the slider" if is_movie else "Whole stack"
            each.frame.native.setSpecialValueText(unset)
            wanted = is_movie or stepping or setup.one_movie or each.frame.value is not None
            form.show_row(each.frame, each.frames is not None and wanted)
        self.more.show_for(setup.dock.chosen)

    def _on_extent(self) -> None:
        if self.extent.value == ALL_FRAMES:
            self._choose_stepping()
        else:
            self._setup.part_frames()
        self._show_relevant()

    def _choose_stepping(self) -> None:
        """A painted example and a control keep their frame. The others step through theirs."""
        setup, (first, second) = self._setup, self._setup.inputs
        held: object = first if setup.task.finds_foreground else second
        if not (setup.task.finds_foreground or setup.task.takes_references):
            held = None
        for each in setup.dock.chosen:
            if each is not held or not (first.frames and second.frames):
                each.frame.value = None
            elif each.frames and each.frame.value is None:
                each.frame.value = each.frames.shown(each.image.value, setup.workspace.dims)
