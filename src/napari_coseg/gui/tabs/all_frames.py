"""One run for each frame of a movie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QModelIndex, QObject, Signal

from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import require_memory
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import cosegment
from napari_coseg.coseg.task import Words
from napari_coseg.gui.controls.forms import column, paragraph
from napari_coseg.gui.controls.paths import saving_file
from napari_coseg.gui.controls.table import Column, Table, save_button
from napari_coseg.gui.document import Document
from napari_coseg.gui.inputs.frames import MoviePlacement
from napari_coseg.gui.inputs.setup import Setup
from napari_coseg.gui.inputs.sources import Source, load_case, refuse_same_frame
from napari_coseg.gui.layers.geometry import shown_index, shown_position
from napari_coseg.gui.layers.overlays import CLASS_COLOURS, OBJECT_COLOURS, ORANGE, SKY, colours
from napari_coseg.gui.running.runner import Job
from napari_coseg.gui.running.solving import compute
from napari_coseg.image.shapes import numbered_regions
from napari_coseg.results.regions import find_regions
from napari_coseg.results.tables import amount_text, encode_csv, plain_unit
from napari_coseg.scan.units import size_unit

EVERY_FRAME = "all frames"
_HEADER = "frame", "finding", "regions", "size", "unit"
_MOST_NOTES = 3


@dataclass
class _Found:
    """`labels` is the layer data of each input that steps."""

    labels: dict[int, np.ndarray]
    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: dict[str, list[int]] = field(default_factory=dict)  # with the frames that each is about


class AllFrames(QObject):
    """Inputs with no frame of their own step through the movie together.

    If both are the same movie, each frame is compared with the one before it.
    """

    changed = Signal()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._setup, self._workspace = setup, setup.workspace
        self._placements: dict[int, MoviePlacement] = {}
        self.table, self.notes = Table(), paragraph()
        self.table.setMaximumHeight(130)
        self.table.clicked.connect(self._go_to)
        save = save_button("frames.csv", "Write each frame's count and size.", self.save_table)
        self.native = column(self.table, save, self.notes)
        for each in setup.inputs:
            each.image.changed.connect(self._forget)

    def _forget(self) -> None:
        self.table.fill((), ())
        self.changed.emit()

    def begin(self, model: Any) -> Job:
        setup = self._setup
        placements = self._stepping()
        count = min(each.frames.count for each in placements.values())
        lag = int(setup.one_movie and len(placements) == 2)
        steps = {
            frame: [
                each.snapshot(frame=frame - lag * (side == 0) if side in placements else None)
                for side, each in enumerate(setup.dock.chosen)
            ]
            for frame in range(lag, count)
        }
        setup.dock.in_use = [each.image.value for each in setup.dock.chosen]
        names = [_name(setup.words, side, bool(lag)) for side in range(2)]
        references, options = setup.reference_sources(), setup.options.value
        found = yield partial(_run, steps, references, placements, names, options, model)
        document = Document.on(steps[lag], EVERY_FRAME, options.model_dump())
        return self._show(document, placements, names, found)

    def _stepping(self) -> dict[int, MoviePlacement]:
        placements = {}
        for side, each in enumerate(self._setup.dock.chosen):
            if each.frames and each.frame.value is None:
                first = each.snapshot(frame=0)
                placements[side] = MoviePlacement(
                    first.image, first.whole, first.cropped, frames=each.frames
                )
        counts = sorted({each.frames.count for each in placements.values()})
        if not counts:
            raise InputError("No input steps through a movie. Lower a Frame to “Every frame”.")
        if len(counts) > 1:
            raise InputError(
                f"The movies have {counts[0]} and {counts[1]} frames, so they cannot be compared "
                "frame by frame. Choose one Frame for one of them."
            )
        return placements

    def _show(
        self,
        document: Document,
        placements: dict[int, MoviePlacement],
        names: list[str],
        found: _Found,
    ) -> str:
        overlays, layers = self._workspace.overlays, []
        for (side, placement), colour in zip(reversed(placements.items()), (ORANGE, SKY)):
            kind, data = f"all {names[side]}", found.labels[side]
            palette = OBJECT_COLOURS if self._setup.task.finds_foreground else (colour,)
            palette = CLASS_COLOURS if self._setup.class_names else palette
            layers.append(overlays.put_outlines(placement, kind, data, colours(*palette)))
        overlays.show_only(layers)
        self._workspace.keep(document, layers)
        self._placements = placements
        self.table.fill(_columns(found.rows), found.rows)
        self.notes.setText(_notes_text(found.notes))
        self.changed.emit()
        done = len({row["frame"] for row in found.rows})
        return f"Ran {done} frames. {overlays.take_notices()}".strip()

    def _go_to(self, cell: QModelIndex) -> None:
        row = self.table.rows[cell.row()]
        placement = self._placements[row["side"]]
        image, dims = placement.image, self._workspace.dims
        index = shown_index(image, dims.point, dims)
        index[placement.frames.axis] = row["frame"]
        dims.point = tuple(shown_position(image, index, dims))

    def save_table(self, path: str | Path) -> None:
        rows = ({**row, "unit": plain_unit(row["unit"])} for row in self.table.rows)
        table = encode_csv(_HEADER, map(itemgetter(*_HEADER), rows))
        self._setup.dock.runner.do(saving_file, path, table)


def _name(words: Words, side: int, share_a_layer: bool) -> str:
    findings, scans = words.findings, words.scans
    is_ambiguous = share_a_layer and findings[0] == findings[1]
    return f"{findings[side]}s" + f" ({scans[side]})" * is_ambiguous


def _run(
    steps: dict[int, list[Source]],
    references: Sequence[Source | Path],
    placements: dict[int, MoviePlacement],
    names: list[str],
    options: CosegOptions,
    model: Any,
    progress: Progress,
) -> _Found:
    """A frame that cannot be run, such as a blank one, is left out with a note."""
    pixels = sum(math.prod(each.shape) for each in placements.values())
    require_memory(4 * pixels, "Showing the findings of all frames")
    found = _Found({side: np.zeros(each.shape, np.uint16) for side, each in placements.items()})
    first_error = None
    for done, (frame, sources) in enumerate(steps.items()):
        stage = progress.span(done / len(steps), (done + 1) / len(steps))
        stage.report(0.0, f"Reading frame {frame}")
        try:
            case = load_case(sources, references, model)
            if len(placements) == 2:
                refuse_same_frame(sources, case)
            result = compute(partial(cosegment, **case.arguments), options, stage)
        except InputError as error:
            first_error = first_error or error
            found.notes.setdefault(f"Left out. {error}", []).append(frame)
            continue
        regions = find_regions(result)
        for side, placement in placements.items():
            labels = regions.labels if result.task.finds_foreground else result.findings
            placement.write(found.labels[side], frame, (result.classes or labels)[side])
            sizes = [region.size for region in regions if region.image == side + 1]
            unit = size_unit(result.scans[side].unit, result.scans[side].ndim)
            totals = result.class_sizes(side + 1) or {names[side]: float(sum(sizes))}
            for number, (name, total) in enumerate(totals.items(), 1):
                count = (
                    numbered_regions(result.classes[side] == number)[1]
                    if result.classes
                    else len(sizes)
                )
                values = frame, name, count, total, unit
                found.rows.append({"side": side, **dict(zip(_HEADER, values))})
        for note in result.notes:
            found.notes.setdefault(note, []).append(frame)
    if first_error and not found.rows:
        raise first_error
    return found


def _notes_text(notes: dict[str, list[int]]) -> str:
    """Frames that were left out come first, and then the commonest notes."""
    order = sorted(notes, key=lambda note: (not note.startswith("Left out"), -len(notes[note])))
    lines = [f"{_frames_text(notes[note])}: {note}" for note in order[:_MOST_NOTES]]
    more = len(order) - _MOST_NOTES
    return "\n".join(lines + [f"Run single frames to see {more} more notes."] * (more > 0))


def _frames_text(frames: list[int]) -> str:
    if len(frames) > 4:
        return f"{len(frames)} frames"
    return f"Frame{'s' * (len(frames) > 1)} {', '.join(map(str, frames))}"


def _columns(rows: Sequence[dict[str, Any]]) -> list[Column]:
    units = " or ".join(sorted({row["unit"] for row in rows}))
    return [
        Column("Frame", itemgetter("frame")),
        Column("Finding", itemgetter("finding")),
        Column("Count", itemgetter("regions")),
        Column(units, itemgetter("size"), amount_text, "Their total area or volume."),
    ]
