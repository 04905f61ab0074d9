"""The Batch tab: the Find tab's settings, on a folder or table of scans."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QCheckBox, QLineEdit

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort import Cohort, run_cohort
from napari_coseg.coseg.case import Subject
from napari_coseg.gui.controls.forms import Form, page, paragraph
from napari_coseg.gui.controls.paths import PathPicker, replacing
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.tabs.example import ModelPanel


class BatchTab(QObject):
    """Runs the batch, and gives its folder to `review`."""

    def __init__(self, setup: Setup, review: Callable[[Path], Job], panel: ModelPanel) -> None:
        super().__init__(setup)
        self._setup, self._review, self._panel = setup, review, panel
        self.scans = PathPicker("A folder, BIDS dataset or table", "Table")
        self.pattern = QLineEdit()
        self.pattern.setPlaceholderText("All, or such as */flair.nii.gz")
        self.reference = PathPicker("None", "File", "DICOM folder")
        self.controls = PathPicker("None")
        self.group = QCheckBox("Compare with each other")
        self.group.toggled.connect(partial(setattr, setup.options.controls["group"], "value"))
        self.frames = QCheckBox("Each frame is a case")
        self.standard_space, self.by = QCheckBox("Map lesion frequency"), QLineEdit()
        self.by.setPlaceholderText("A column, such as group")
        self.derivatives = PathPicker("None")
        self.output = PathPicker("A folder")
        self._suggested = ""
        self._about, self._form = paragraph(), Form()
        form = self._form
        form.add("Images", self.scans, "A table has the columns image1 and, optionally, image2.")
        form.add("Only", self.pattern, "Picks files by name, also in subfolders.")
        form.add("Group", self.group, "No image is known to be normal. Ranks them as unusual.")
        form.add("Reference", self.reference, "The second image, wherever the table names none.")
        form.add("Controls", self.controls, "A folder of normal images.")
        form.add("Movies", self.frames, "Run every frame of each movie.")
        form.add("MNI space", self.standard_space, "Also write each brain's findings there.")
        form.add("Plot by", self.by, "The page plots the volumes by this column of yours.")
        form.add("BIDS export", self.derivatives, "Start again after the review, to update it.")
        form.add("Results in", self.output, "Starting again with this folder resumes the batch.")
        self.native = page(self._about, form)
        setup.changed.connect(self._show_relevant)
        self.scans.changed.connect(self._on_scans)
        self._show_relevant()

    @property
    def _applies_example(self) -> bool:
        chosen = self._setup.inputs[0].image.value is not None
        return self._setup.task.finds_foreground and (chosen or self._panel.has_model)

    def _show_relevant(self) -> None:
        setup, form = self._setup, self._form
        task = setup.options.controls["task"].current_choice
        about = f"Finds “{task}” in each image, with the Find tab's settings."
        if self._applies_example:
            about = "Finds in each image what you have painted on the Find tab's pictures."
        self._about.setText(f"{about} Cancel keeps what is finished.")
        form.rename(self.reference, setup.words.scans[1])
        form.show_row(self.reference, not (self._applies_example or setup.is_group))
        form.show_row(self.group, setup.task.takes_references)
        self.group.setChecked(setup.options.controls["group"].value)
        for control in self.standard_space, self.derivatives:
            form.show_row(control, not setup.task.finds_foreground)
        form.show_row(self.controls, setup.task.takes_references and not setup.is_group)

    def _on_scans(self) -> None:
        scans = Path(self.scans.value)
        self._form.show_row(self.pattern, not scans.is_file())
        if self.output.value == self._suggested:
            name = scans.stem if scans.is_file() else scans.name
            self._suggested = str(scans.parent / f"{name}_results") if name else ""
            self.output.value = self._suggested

    def begin(self) -> Job:
        setup, scans, output = self._setup, self.scans.value, self.output.value
        if not scans or not output:
            raise InputError("Choose the images, and a folder for the results.")
        model = yield from self._panel.fit_to_keep()
        example = setup.inputs[0].snapshot() if self._applies_example and not model else None
        controls = self.controls.value if setup.task.takes_references and not setup.is_group else ""
        settings: dict[str, Any] = {
            "pattern": None if Path(scans).is_file() else self.pattern.text().strip() or None,
            "reference": None
            if example or model or setup.is_group
            else self.reference.value or None,
            "references": [controls] if controls else [],
            "frames": self.frames.isChecked(),
            "by": self.by.text().strip(),
            "model": model,
            "options": setup.options.value,
        }
        if not setup.task.finds_foreground:
            settings["standard_space"] = self.standard_space.isChecked()
            settings["derivatives"] = self.derivatives.value or None

        def work(overwrite: bool, progress: Progress) -> Cohort:
            progress.report(0.0, "Listing the images")
            painted = _painted(example) if example else None
            return run_cohort(
                scans, output, overwrite=overwrite, progress=progress, example=painted, **settings
            )

        question = "That folder holds other results. Compute them again? Reviewed ones are kept."
        cohort = yield from replacing(self.native, work, question)
        failed = cohort.failed
        first = f" The first, {failed[0].id}: {cohort.error(failed[0])}" if failed else ""
        if len(failed) == len(cohort):
            raise InputError(f"Every case failed.{first}")
        yield from self._review(cohort.folder)
        done = f"{len(cohort) - len(failed)} of {len(cohort)} cases are done."
        done += f" {len(failed)} failed.{first}" if failed else ""
        return " ".join([done, *cohort.notes[:3]])


def _painted(source: Source) -> Subject:
    subject = load_case([source]).subjects[0]
    if subject.seeds is None:
        raise InputError(f"{subject.scan.name} has no strokes. Paint the object on it first.")
    return subject
