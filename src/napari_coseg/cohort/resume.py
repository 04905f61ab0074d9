"""What a batch keeps and what it computes, given what its folder already holds."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import replace
from os.path import getmtime
from typing import Any

from napari_coseg._base.atomic import (
    Inputs,
    OutputFolder,
    discard_drafts,
    refuse_inputs,
    write_file,
)
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort import locks
from napari_coseg.cohort.audit import DAMAGED, audited
from napari_coseg.cohort.cases import CASE_FILE, CASE_FILES, CohortCase
from napari_coseg.cohort.job import Computed, PairJob, given_truths
from napari_coseg.results.folder import load_result
from napari_coseg.results.images import PRIVATE_FILE
from napari_coseg.results.privacy import Location
from napari_coseg.results.record import PRIVATE_OPTIONS, RUN_FILE, PrivateRecord, RunRecord
from napari_coseg.results.regions import find_regions


def protect_inputs(jobs: list[PairJob], inputs: Inputs) -> None:
    """Refuse, before anything changes, to replace an input or to take a folder of other things."""
    changing = [job.folder for job in jobs if not _is_current(job) or _needs_measuring(job)]
    refuse_inputs([f for each in changing for f in OutputFolder(each, CASE_FILES).files()], inputs)
    for place in changing:
        ours = (place / CASE_FILE).exists() or (place / RUN_FILE).exists()
        if not ours and (place.is_file() or any(place.glob("[!.]*"))):
            raise InputError(
                f"{place} is not a result, so a case of that name cannot take its place. Choose "
                "another output folder, or another id."
            )


def keep_result(job: PairJob, notes: list[str], progress: Progress) -> bool:
    """Bring the case's folder up to date without computing, if that can be done."""
    progress.check()
    with locks.writing(job.folder.parent):
        discard_drafts(job.folder)
        _bring_back(job)
        for private in job.folder.glob("private_*"):  # versions up to 0.2 left them open to all
            with suppress(OSError):
                private.chmod(0o600)
        case = stored.read_case(job.folder)
        if _is_current(job):
            return _bring_up_to_date(job, case, notes)
        if case.status == "done":
            stored.write_case(job.folder, replace(case, status="pending", message=""), {})
        return case.review == "excluded" and not case.measures and case.inputs in ("", *job.digests)


def _bring_up_to_date(job: PairJob, case: CohortCase, notes: list[str]) -> bool:
    with suppress(InputError):  # the audit tells of damage
        record = RunRecord.load(job.folder / RUN_FILE)
        _point_at_inputs(job, record)
        if case.status != "done" and case.message != DAMAGED:  # its inputs were out of reach
            case = replace(case, status="done", message=" ".join(record.notes))
            stored.write_case(job.folder, case, {})
    case = audited(job.folder, case, thorough=True)
    try:
        if case.status == "done" and _needs_measuring(job):
            _measure_again(job, case)
    except InputError as error:
        notes.append(f"{case.id} could not be measured again. {error}")
    return case.status == "done"


def save_computed(job: PairJob, computed: Computed, overwrite: bool) -> bool:
    """False, with nothing saved, if the case was reviewed while it ran: it must run again.

    An earlier result is kept in a copy, unless nobody has touched it and `overwrite` is set.
    """
    case, files, replaces = computed
    with locks.writing(job.folder.parent):
        before = stored.read_case(job.folder)
        on_disk = stored.as_on_disk(job.folder, before)
        if case.status == "failed":
            review: dict[str, Any] = {"review": before.review, "reason": before.reason}
            kept = before if before.measures else replace(case, **review)
            case = replace(kept, status="failed", message=case.message)
        elif on_disk != replaces:
            return False
        elif before.measures or (job.folder / RUN_FILE).exists():
            touched = (
                before.review != "unreviewed" or before.edited or on_disk.masks != before.masks
            )
            if touched or not overwrite:
                stored.keep_copy(job.folder)
        stored.write_case(job.folder, case, files)
    return True


def _is_current(job: PairJob) -> bool:
    case = stored.read_case(job.folder)
    return case.inputs in job.digests and bool(case.measures)


def _bring_back(job: PairJob) -> None:
    """Versions up to 0.2 moved a result aside before they had one to replace it."""
    if (job.folder / RUN_FILE).exists() or stored.read_case(job.folder).measures:
        return
    if aside := list(job.folder.parent.glob(f"{job.folder.name}.earlier*/{RUN_FILE}")):
        shutil.copytree(max(aside, key=getmtime).parent, job.folder, dirs_exist_ok=True)


def _point_at_inputs(job: PairJob, record: RunRecord) -> None:
    """A kept result's inputs may have moved or been renamed, or its private file deleted."""
    pair, settings = job.pair, job.settings
    given = {"references": settings.references_for(pair)}
    for n in 1, 2:
        given[f"image{n}"] = pair.paths(f"image{n}", f"channels{n}")
        given[f"features{n}"] = pair.paths(f"features{n}")
    if settings.example:
        given["image2"] = settings.example.image_files
    found: dict[int | None, Location] = dict(enumerate(record.private.paths))
    for role, numbers in record.inputs.numbers.items():
        found |= {n: Location.of(path, job.folder) for n, path in zip(numbers, given[role])}
    paths = [found[number] for number in range(len(found)) if number in found]
    if record.format_version > 1 and paths != record.private.paths:
        options = settings.options.model_dump(include=PRIVATE_OPTIONS, exclude_defaults=True)
        private = PrivateRecord(paths=paths, options=options)
        write_file(job.folder / PRIVATE_FILE, private.encode(), overwrite=True)


def _needs_measuring(job: PairJob) -> bool:
    other_truth = stored.read_case(job.folder).truth != job.case.truth
    return other_truth or stored.is_split(job.folder) != job.settings.split


def _measure_again(job: PairJob, case: CohortCase) -> None:
    """Another truth, or parting regions, changes its tables and neither its masks nor review."""
    result = load_result(job.folder)
    case = replace(stored.with_computed(job.folder, case), truth=job.case.truth)
    regions, truths = find_regions(result, job.settings.split), given_truths(job.pair, result.case)
    stored.write_case(job.folder, *stored.encode_case(job.folder, case, result, regions, truths))
