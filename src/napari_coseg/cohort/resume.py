"""What a batch keeps, sets aside and computes, given what its folder already holds."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_coseg._base.atomic import FileInUseError, earlier_name, refuse_inputs, write_files
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort.cases import CASE_FILE, CohortCase
from napari_coseg.cohort.folder import Cohort
from napari_coseg.cohort.job import PairJob, Settings, copy_truth, inputs_digests, truth_digest
from napari_coseg.cohort.pairs import PairSpec
from napari_coseg.results.folder import result_files
from napari_coseg.results.images import PRIVATE_FILE
from napari_coseg.results.privacy import Location
from napari_coseg.results.record import PRIVATE_OPTIONS, RUN_FILE, PrivateRecord, RunRecord
from napari_coseg.results.regions import find_regions

_DRAFT = ".partial-"


def protect_inputs(
    cohort: Cohort, pairs: list[PairSpec], settings: Settings, inputs: Iterable[Path]
) -> None:
    """Refuse, before anything changes, to replace an input or a folder that is not a result."""
    replaced: list[Path] = []
    for pair, case in zip(pairs, cohort.cases):
        if not os.path.lexists(place := cohort.folder / case.name):
            continue
        if not _applies(place, inputs_digests(pair, settings)):
            replaced.append(place)
        elif _needs_measuring(place, case, pair, settings):
            refuse_inputs([*result_files(place), *stored.truth_files(place)], inputs)
    refuse_inputs(replaced, inputs)
    for place in replaced:
        ours = any((place / name).exists() for name in (CASE_FILE, RUN_FILE))
        if not ours and not (place.is_dir() and not any(place.iterdir())):
            raise InputError(
                f"{place} is not a result, so a case of that name cannot take its place. Choose "
                "another output folder, or another id."
            )


def unfinished(
    cohort: Cohort, pairs: list[PairSpec], settings: Settings, overwrite: bool, progress: Progress
) -> Iterator[PairJob]:
    """The jobs still to do. Results that no longer apply make way for them."""
    for pair, case in zip(pairs, cohort.cases):
        progress.report(0.0, "Checking inputs")
        digests, place = inputs_digests(pair, settings), cohort.folder / case.name
        if case.review == "excluded" and case.status != "done" and case.inputs in ("", *digests):
            continue
        aside = _set_aside_before(place) if case.status != "done" else []
        if not _applies(place, digests):
            if os.path.lexists(place):
                aside = [*make_way(cohort, case, overwrite), *aside]
            # One that was set aside only because its inputs were out of reach comes back.
            if not (back := next((each for each in aside if _applies(each, digests)), None)):
                waiting = CohortCase(
                    case.id, case.name, inputs=digests[0], truth=truth_digest(pair)
                )
                edited = next((each for each in aside if (each / RUN_FILE).exists()), None)
                yield PairJob(pair, settings, waiting, _draft(cohort.folder), edited)
                continue
            back.rename(place)
        with suppress(InputError):  # if its records are damaged, opening the case says so
            _point_at_inputs(place, pair, settings)
        _measure_again(cohort, stored.read_case(cohort.folder, case.id), pair, settings)


def _applies(place: Path, digests: list[str]) -> bool:
    case = stored.recorded_case(place)
    return case is not None and case.inputs in digests and stored.is_whole(place, case)


def _set_aside_before(place: Path) -> list[Path]:
    """The latest first."""
    aside = place.parent.glob(f"{place.name}.earlier*")
    return sorted(aside, key=lambda path: (len(path.name), path.name), reverse=True)


def _point_at_inputs(place: Path, pair: PairSpec, settings: Settings) -> None:
    """A kept result's inputs may have moved or been renamed, or its private file deleted."""
    given = {"references": settings.references_for(pair)}
    for n in 1, 2:
        given[f"image{n}"] = pair.paths(f"image{n}", f"channels{n}")
        given[f"features{n}"] = pair.paths(f"features{n}")
    if settings.example:
        given["image2"] = settings.example.image_files
    record = RunRecord.load(place / RUN_FILE)
    found: dict[int | None, Location] = dict(enumerate(record.private.paths))
    for role, numbers in record.inputs.numbers.items():
        found |= {number: Location.of(path, place) for number, path in zip(numbers, given[role])}
    paths = [found[number] for number in range(len(found)) if number in found]
    if record.format_version > 1 and paths != record.private.paths:
        options = settings.options.model_dump(include=PRIVATE_OPTIONS, exclude_defaults=True)
        private = PrivateRecord(paths=paths, options=options)
        write_files({place / PRIVATE_FILE: private.encode()}, overwrite=True)


def _needs_measuring(place: Path, case: CohortCase, pair: PairSpec, settings: Settings) -> bool:
    return stored.is_split(place) != settings.split or case.truth != truth_digest(pair)


def _measure_again(cohort: Cohort, case: CohortCase, pair: PairSpec, settings: Settings) -> None:
    """Another truth, or parting regions, changes its tables and neither its masks nor review."""
    place = cohort.folder / case.name
    if not _needs_measuring(place, case, pair, settings):
        return
    try:
        result = cohort.load(case)
        if case.truth != truth_digest(pair):
            copy_truth(pair, result.case, place)
        case = cohort.saved(case, result, find_regions(result, settings.split))
        stored.write_case(place, replace(case, truth=truth_digest(pair)))
    except InputError as error:
        cohort.run_notes.append(f"{case.id} could not be measured again. {error}")


def make_way(cohort: Cohort, case: CohortCase, overwrite: bool) -> list[Path]:
    """Delete only what we can compute again and were asked to replace.

    Anything else is set aside, and its new place returned.
    """
    place = cohort.folder / case.name
    files = {path for path in place.rglob("*") if not path.is_dir()}
    reviewed = case.review != "unreviewed" or cohort.is_edited(case)
    computed = (*result_files(place), *stored.truth_files(place))
    ours = {place / CASE_FILE, *(computed if overwrite and case.inputs else ())}
    disposable = place.is_dir() and not place.is_symlink() and files <= ours and not reviewed
    target = _draft(cohort.folder) if disposable else earlier_name(place)
    try:
        place.rename(target)  # all of it or, if a file is open, none
    except PermissionError as error:
        raise FileInUseError(
            f"{place} cannot be replaced. Close its files in other programs, and run again."
        ) from error
    if disposable:
        shutil.rmtree(target, ignore_errors=True)
    return [] if disposable else [target]


def land(cohort: Cohort, job: PairJob, case: CohortCase) -> None:
    """One rename turns a draft into the case, so a kill leaves all of it or none."""
    if case.status == "done" and not job.draft.is_dir():
        case = job.failed(
            "Its worker does not share the output folder. Use one that every worker mounts."
        )
    if case.status != "done":
        shutil.rmtree(job.draft, ignore_errors=True)
    place = cohort.folder / case.name
    if meanwhile := stored.recorded_case(place):  # excluded while it ran
        case = replace(case, review=meanwhile.review, reason=meanwhile.reason)
    stored.write_case(job.draft, case)
    if os.path.lexists(place):
        make_way(cohort, job.case, overwrite=False)
    job.draft.rename(place)


def _draft(folder: Path) -> Path:
    return folder / f"{_DRAFT}{uuid.uuid4().hex}"


def remove_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)
