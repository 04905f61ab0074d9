"""A batch whose images are compared with each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort.job import Settings, read_image
from napari_coseg.cohort.pairs import PairSpec, each_frame
from napari_coseg.coseg.group import choose_peers, frame_count
from napari_coseg.scan.read import list_series, read_scan


def group_cases(rows: list[PairSpec], frames: bool) -> Iterator[PairSpec]:
    """Each row's case. A lone file has one for each of its series, time points or slices."""
    if frames:
        yield from (each for row in rows for each in each_frame(row, True, False))
    elif len(rows) > 1 or not (paths := rows[0].paths("image1")):
        yield from rows
    else:
        column, numbers = "series1", [each.number for each in list_series(paths[0])]
        if len(numbers) < 2 or column in rows[0].cells:
            scan = read_scan(paths[0], rows[0].whole_number(column))
            column, numbers = (
                "time1" if scan.time_points > 1 else "slice1",
                [*range(frame_count(scan))],
            )
        for number in numbers:
            cells = rows[0].cells | {column: str(number)} if len(numbers) > 1 else rows[0].cells
            own = {"frame": str(number), **rows[0].own}
            yield replace(rows[0], id=f"{rows[0].id}_{number:04}", cells=cells, own=own)


def with_peers(
    settings: Settings, rows: list[PairSpec], frames: bool, progress: Progress
) -> Settings:
    """The settings with the cases that stand for the group."""
    if settings.references or any("image2" in row.cells for row in rows):
        raise InputError(
            "In a group the images are each other's references. Leave out image2 and the "
            "references, or else the group."
        )
    cases = [case for case in group_cases(rows, frames) if "image1" in case.cells]
    loaders = [partial(read_image, case, 1, settings.channel_axis) for case in cases]
    peers = tuple(cases[index] for index in choose_peers(loaders, progress, settings.options))
    paths = dict.fromkeys(path for case in peers for path in case.paths("image1", "channels1"))
    return replace(settings, peers=peers, references=tuple(paths))
