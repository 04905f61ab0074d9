"""Comparing a stack's frames, or the open images, with each other, and ranking them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from qtpy.QtCore import QModelIndex, QObject

from napari_coseg._base.csv_text import encode_csv
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.preparation import OTHER_KIND
from napari_coseg.coseg.group import choose_peers
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import cosegment
from napari_coseg.gui.controls.forms import button, column, paragraph, row
from napari_coseg.gui.controls.paths import saving_file
from napari_coseg.gui.controls.table import Column, Table, save_button
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.running.solving import compute

_HEADER = "image", "unusualness", "message"


class GroupRanking(QObject):
    """Keeps no results: a click picks that image, and `run` shows it as any other."""

    def __init__(self, setup: Setup, run: Callable[[], Job], to_batch: Callable[[], None]) -> None:
        super().__init__(setup)
        self._setup, self._run = setup, run
        self._ranked: object = None
        self.peers: list[Source] = []
        self.table, self.notes = Table(), paragraph()
        self.table.setMaximumHeight(180)
        self.table.clicked.connect(self._show)
        folder = button("Folder or plate…", "Compare files with each other, as a batch.", to_batch)
        save = save_button("ranking.csv", "Write how unusual each image is.", self.save_table)
        self.native = column(self.table, self.notes, row(folder, save))
        setup.changed.connect(self._on_setup)
        self._on_setup()

    def _on_setup(self) -> None:
        self.native.setVisible(self._setup.is_group)
        self.table.setVisible(bool(self.table.rows))
        if self._setup.is_group and self._setup.inputs[1].image.value is not None:
            self._setup.inputs[1].image.value = None

    def begin(self) -> Job:
        """Rank the images and pick the most unusual, unless that is done for these settings."""
        setup, first = self._setup, self._setup.inputs[0]
        first.require_image()
        layers = [first.image.value] if first.frames else list(first.image.candidates)
        if (asked := (setup.options.value, *((id(x), id(x.data)) for x in layers))) == self._ranked:
            return
        if first.frames:
            sources = [first.snapshot(frame=frame) for frame in range(first.frames.count)]
        else:
            sources = [setup.source_of(layer, False) for layer in layers]
        setup.dock.in_use = layers
        self.peers, rows = yield partial(_ranking, sources, setup.options.value)
        self._ranked = asked
        share = Column(
            "Unusual", itemgetter("unusualness"), "{:.1%}".format, "Its residual's share."
        )
        self.table.fill([Column("Image", itemgetter("image")), share], rows)
        self.notes.setText("\n".join([each["message"] for each in rows if each["message"]][:3]))
        self._pick(rows[0]["source"])
        self._on_setup()

    def _pick(self, source: Source) -> None:
        first = self._setup.inputs[0]
        first.image.value = source.image
        first.frame.value = source.frame

    def _show(self, cell: QModelIndex) -> None:
        source = self.table.rows[cell.row()]["source"]
        if source.image in self._setup.inputs[0].image.candidates:
            self._pick(source)
            self._setup.dock.runner.do(self._run)

    def save_table(self, path: str) -> None:
        table = encode_csv(_HEADER, map(itemgetter(*_HEADER), self.table.rows))
        self._setup.dock.runner.do(saving_file, path, table)


def _ranking(
    sources: Sequence[Source], options: CosegOptions, progress: Progress
) -> tuple[list[Source], list[dict[str, Any]]]:
    """The peers, and a row for each image, the most unusual first."""
    chosen = choose_peers([each.load for each in sources], progress.span(0.0, 0.1), options)
    peers = [sources[index] for index in chosen]
    scans, rows = [each.load() for each in peers], []
    for done, source in enumerate(sources):
        stage = progress.span(*np.interp([done, done + 1], [0, len(sources)], [0.1, 1]))
        name = source.image.name if source.frame is None else f"Frame {source.frame}"
        rows.append({"source": source, "image": name, "unusualness": None, "message": ""})
        try:
            arguments = {**load_case([source]).arguments, "references": scans}
            result = compute(partial(cosegment, **arguments), options, stage)
        except InputError as error:
            rows[-1]["message"] = f"{name} was left out. {error}"
            continue
        odd = any(OTHER_KIND in note for note in result.notes)
        rows[-1] |= {"unusualness": result.unusualness, "message": f"{name} {OTHER_KIND}" * odd}
    return peers, sorted(
        rows, key=lambda each: (each["unusualness"] is None, -(each["unusualness"] or 0))
    )
