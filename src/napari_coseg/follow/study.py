"""`follow_up`: compare each visit with the next, and keep count of every lesion."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import Case, Subject
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import Session
from napari_coseg.follow.presence import Observation, lesion_masks
from napari_coseg.follow.result import FollowUp
from napari_coseg.follow.status import lesion_rows
from napari_coseg.follow.tracking import numbered
from napari_coseg.follow.visit import Visit, points_of
from napari_coseg.results.privacy import input_paths, without_names
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.scan import Scan

GROWTH = 0.2
_NEARLY = -2.0  # log odds


def follow_up(
    visits: Sequence[Any],
    *,
    outlines: Sequence[Any] | None = None,
    lesions: Sequence[Any] | None = None,
    masks: Sequence[Any] | None = None,
    names: Sequence[Any] | None = None,
    subject: str = "",
    growth: float = GROWTH,
    spacing: Sequence[Any] | None = None,
    channel_axis: int | None = None,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> FollowUp:
    """Follow each lesion of one subject over two or more visits.

    Parameters
    ----------
    visits
        The scans, oldest first, each as `cosegment` takes it. They need not be aligned.
    outlines, lesions
        Two names for one argument: for each visit, your own or another tool's lesion mask, or
        None to have its lesions found.
    masks
        For each visit, the pixels to analyse, or None for an automatic mask.
    names
        What the tables and the report call the visits, such as their dates.
    subject
        The id that heads the report. It is never taken from a file's name or header.
    growth
        The share by which a lesion's size must change, beyond its measurement error, for it to be
        enlarging or shrinking.
    spacing
        For each visit, the pixel size along each axis, if the image does not carry its own.
    channel_axis, options, progress, **option_changes
        As for `cosegment`.

    Returns
    -------
    FollowUp
        `lesions` and `visits` (tables), `labels` (numbered lesions) and `save`.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair
    >>> before = brain_phantom_pair((160, 192)).healthy.data.squeeze()
    >>> after = before.astype(float)
    >>> after[50:60, 110:120] *= 1.6
    >>> [(row.lesion, row.visit, row.status) for row in follow_up([before, after]).lesions]
    [(1, 1, 'absent'), (1, 2, 'new')]
    """
    options = (options or CosegOptions()).updated(**option_changes).updated(task="change")
    progress = progress or Progress()
    if not isinstance(visits, list | tuple) or len(visits) < 2:
        raise InputError("A follow-up needs a list of two or more visits, oldest first.")
    if not 0 <= growth < 1:
        raise InputError(f"`growth` is a share from 0 to under 1, such as 0.2, but is {growth}.")
    if lesions is not None and outlines is not None:
        raise InputError("`outlines` and `lesions` are two names for one argument. Give only one.")
    what, given = ("outlines", outlines) if lesions is None else ("lesions", lesions)
    given = _for_each_visit(given, what, len(visits))
    masks = _for_each_visit(masks, "masks", len(visits))
    names = _for_each_visit(names, "names", len(visits))
    spacing = _for_each_visit(spacing, "spacing", len(visits))
    subjects, drawn = [], []
    for index, image in enumerate(visits):
        progress.report(0.05 * index / len(visits), "Reading the visits")
        name = f"Visit {index + 1}" if names[index] is None else str(names[index])
        scan = as_scan(image, spacing=spacing[index], channel_axis=channel_axis, name=name)
        told = tuple(without_names(note, {name: scan}) for note in scan.notes)
        scan = replace(scan, name=name, notes=told)  # so that nothing saved names a file
        subjects.append(Subject(scan, _mask(masks[index], scan, "mask")))
        drawn.append(_mask(given[index], scan, "lesion mask"))
    _check_one_unit([each.scan for each in subjects])

    observations, notes = _compare(subjects, options, progress.span(0.05, 0.6))
    notes += _outline(observations, subjects, drawn, options, progress.span(0.6, 0.9))
    progress.report(0.9, "Following the lesions")
    placed = [each.visit for each in observations]
    labels = numbered(observations, lesion_masks(observations, progress), progress)
    for observation, each in zip(observations, labels):
        observation.numbered = points_of(each)
    result = FollowUp(
        lesions=lesion_rows(observations, labels, growth, progress),
        labels=tuple(visit.grid.put_back(each) for visit, each in zip(placed, labels)),
        scans=tuple(visit.scan for visit in placed),
        to_first=tuple(visit.to_first for visit in placed),
        outlined=tuple(outline is not None for outline in drawn),
        options=options,
        growth=growth,
        subject=str(subject),
        notes=tuple(dict.fromkeys(notes)),
        _observations=observations,
        _inputs=tuple(_paths([visits, given, masks])),
    )
    progress.report(1.0, "Done")
    return result


def _compare(
    subjects: Sequence[Subject], options: CosegOptions, progress: Progress
) -> tuple[list[Observation], list[str]]:
    """What changed from each visit to the next, and the notes."""
    observations, notes = [], []
    for step, pair in enumerate(itertools.pairwise(subjects)):
        stage = progress.span(step / (len(subjects) - 1), (step + 1) / (len(subjects) - 1))
        result = Session(Case(pair)).run(options, progress=stage)
        assert result.motion is not None
        if not step:
            first = Visit(pair[0].scan, np.eye(4), result.to_atlas[0])
            observations.append(Observation(first, *np.zeros((3, *first.grid.shape), bool)))
        earlier = observations[-1]
        to_first = earlier.visit.to_first @ np.linalg.inv(result.motion)
        visit = Visit(pair[1].scan, to_first, result.to_atlas[1])
        seen, gained = (np.array(visit.grid.take(x[1])) for x in (result.masks, result.residual))
        observations.append(Observation(visit, seen, gained, np.zeros_like(seen)))
        earlier.seen |= earlier.visit.grid.take(result.masks[0])
        earlier.lost |= earlier.visit.grid.take(result.residual[0])
        names = tuple(each.scan.name for each in pair)
        notes += [n if n.startswith(names) else f"{' to '.join(names)}: {n}" for n in result.notes]
    return observations, notes


def _outline(
    observations: Sequence[Observation],
    subjects: Sequence[Subject],
    outlines: Sequence[np.ndarray | None],
    options: CosegOptions,
    progress: Progress,
) -> list[str]:
    """Add the lesions that each visit shows by itself, which are needed to count stable ones."""
    notes: list[str] = []
    for index, (observation, found) in enumerate(zip(observations, outlines)):
        grid = observation.visit.grid
        if found is not None:
            observation.outline, observation.is_given = np.array(grid.take(found)), True
            observation.seen |= observation.outline
        elif observation.visit.to_atlas is not None:
            stage = progress.span(index / len(subjects), (index + 1) / len(subjects))
            session = Session(Case((subjects[index],)))
            try:
                alone = session.run(options.updated(task="differences"), progress=stage)
            except InputError:  # such as a contrast that one scan is not enough for
                continue
            notes += alone.notes
            observation.seen |= grid.take(alone.masks[0])
            observation.outline = np.array(grid.take(alone.residual[0]))
            observation.nearly = alone.score and np.array(grid.take(alone.score[0] > _NEARLY))
    if any(each.outline is not None for each in observations):
        return notes
    return [
        "Only what changed is listed, because lesions cannot be told from one such image alone. "
        "Give lesion masks to count stable lesions and measure whole ones."
    ]


def _for_each_visit(values: Sequence[Any] | None, what: str, count: int) -> Sequence[Any]:
    if values is None:
        return [None] * count
    if not isinstance(values, list | tuple) or len(values) != count:
        raise InputError(f"`{what}` must be a list with an entry for each of the {count} visits.")
    return values


def _mask(given: Any, scan: Scan, what: str) -> np.ndarray | None:
    return None if given is None else as_labels(given, scan, f"The {what} of {scan.name}") != 0


def _check_one_unit(scans: Sequence[Scan]) -> None:
    for scan in scans:
        if scan.unit != scans[0].unit:
            raise InputError(
                f"{scans[0].name} is measured in {scans[0].unit} but {scan.name} in {scan.unit}, "
                "so their sizes cannot be compared. Give every visit's pixel size in one unit."
            )


def _paths(given: Any) -> Iterator[Path]:
    """The files behind any inputs, which saving must not replace."""
    if isinstance(given, list | tuple):
        for each in given:
            yield from _paths(each)
    elif isinstance(given, str | os.PathLike):
        yield Path(given).expanduser().absolute()
    elif isinstance(given, Scan):
        yield from input_paths([given])
    elif (source := getattr(given, "source", None)) is not None:  # a napari layer
        yield from _paths(source.path)
