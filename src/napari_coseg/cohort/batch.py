"""Running a cohort, and resuming it."""

from __future__ import annotations

import itertools
import os
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from napari_coseg._base.atomic import (
    OutputExistsError,
    refuse_existing,
    require_writable,
    write_files,
)
from napari_coseg._base.errors import InputError
from napari_coseg._base.memory import available_memory
from napari_coseg._base.progress import Progress
from napari_coseg.cohort.folder import (
    CASE_FILE,
    COHORT_FILE,
    Case,
    Cohort,
    folder_name,
    read_case,
    write_case,
)
from napari_coseg.cohort.job import PairJob, Settings, inputs_digest
from napari_coseg.cohort.pairs import PairSpec, read_pairs
from napari_coseg.cohort.report import SHEET_FILE, SUMMARY_FILE
from napari_coseg.cohort.workers import Submit, dask_workers, local_workers
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import result_files
from napari_coseg.results.runfile import encode_json, read_json
from napari_coseg.scan.read import count_values

_DRAFT = ".partial-"
_WORKER_BYTES, _BYTES_PER_VALUE = 350e6, {"differences": 50, "change": 120, "object": 300}
_REPORT_SECONDS = 5.0


def run_cohort(
    pairs: Any,
    output: str | os.PathLike[str],
    *,
    reference: str | os.PathLike[str] | None = None,
    pattern: str | None = None,
    references: Sequence[str | os.PathLike[str]] = (),
    channel_axis: int | None = None,
    split: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Cohort:
    """Cosegment many pairs into `output`: a folder for each, summary.csv and index.html.

    Calling it again resumes. A pair that fails is recorded, and does not stop the rest.

    Parameters
    ----------
    pairs
        A CSV file, mappings or a DataFrame, with `image1`, `image2` and optionally `id`, `mask1`,
        `mask2`, `seeds1`, `seeds2`, `series1`, `series2`, `time1`, `time2`; or a folder of scans.
    reference, pattern
        Image 2 wherever none is named, and a glob that picks a folder's scans.
    references
        Further normal scans, pooled with every image 2.
    workers
        At most this many processes, and no more than memory holds. By default one for two cores.
    scheduler
        The address of a Dask scheduler, or a client, to use instead.
    overwrite
        Replace results made with other options. Reviewed ones are set aside, never deleted.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}, but at least 1 is needed.")
    pooled = tuple(str(Path(path).expanduser().absolute()) for path in references)
    options = (options or CosegOptions()).updated(**option_changes)
    settings = Settings(options, split, channel_axis, pooled)
    folder, progress = Path(output).expanduser().absolute(), progress or Progress()
    specs = read_pairs(pairs, reference, pattern, folder)
    cohort = _open_output(folder, specs, settings, overwrite)
    try:
        jobs = list(_unfinished(cohort, specs, settings, overwrite, progress))
        cohort.refresh()
        if jobs and scheduler is not None:
            _run(cohort, jobs, dask_workers(scheduler), progress, retry=False)
        elif jobs:
            count = _worker_count(jobs, workers)
            died = _run(cohort, jobs, local_workers(count), progress, retry=True)
            _run(
                cohort, died, local_workers(1), progress, retry=False
            )  # alone, with all the memory
    finally:
        _remove_drafts(folder)
        cohort.refresh()
    progress.report(1.0, f"{len(cohort)} of {len(cohort)} pairs")
    return cohort


def _open_output(
    folder: Path, specs: list[PairSpec], settings: Settings, overwrite: bool
) -> Cohort:
    require_writable(folder)
    cases = [read_case(folder, spec.id, folder_name(spec.id)) for spec in specs]
    names = Counter(case.name.casefold() for case in cases)
    if alike := [case.id for case in cases if names[case.name.casefold()] > 1]:
        raise InputError(f"The ids {alike[0]!r} and {alike[1]!r} differ only in case. Rename one.")
    options = settings.options.model_dump()
    if not overwrite and not (folder / COHORT_FILE).exists():
        names_taken = (SUMMARY_FILE, SHEET_FILE, *(case.name for case in cases))
        refuse_existing(folder / name for name in names_taken)
    elif not overwrite and any(case.status == "done" for case in cases):
        before = read_json(folder / COHORT_FILE).get("options", {})
        changed = [
            f"{k} was {before[k]}" for k in options if before.get(k, options[k]) != options[k]
        ]
        if changed:
            raise OutputExistsError(
                f"{folder} holds results made with other options ({', '.join(changed)}). Choose "
                "another folder, or compute them again with --overwrite, which keeps edits aside."
            )
    record = encode_json({"options": options, "cases": [case.id for case in cases]})
    write_files({folder / COHORT_FILE: record}, overwrite=True)
    _remove_drafts(folder)
    return Cohort(folder, settings.options, cases)


def _unfinished(
    cohort: Cohort, specs: list[PairSpec], settings: Settings, overwrite: bool, progress: Progress
) -> Iterator[PairJob]:
    """The jobs still to do. Results that no longer apply make way for them."""
    for spec, case in zip(specs, cohort.cases):
        progress.report(0.0, "Checking inputs")
        digest, place = inputs_digest(spec, settings), cohort.folder / case.name
        unwanted = case.review == "excluded" and case.status != "done"
        if _still_applies(cohort, case.name, digest) or (unwanted and case.inputs in ("", digest)):
            continue
        if os.path.lexists(place):
            _make_way(cohort, case, overwrite)
        if case.status == "failed" and _bring_back(cohort, case.name, digest):
            continue
        draft = cohort.folder / f"{_DRAFT}{uuid.uuid4().hex}"
        yield PairJob(spec, settings, Case(case.id, case.name, inputs=digest), draft)


def _still_applies(cohort: Cohort, name: str, digest: str) -> bool:
    case = read_case(cohort.folder, "", name)
    whole = case.status == "done" and len(result_files(cohort.folder / name)) >= 9
    return whole and case.inputs == digest


def _bring_back(cohort: Cohort, name: str, digest: str) -> bool:
    """A result, with its review, that was set aside only because its inputs were out of reach."""
    aside = cohort.folder.glob(f"{name}.earlier*")
    for place in sorted(aside, key=lambda path: (len(path.name), path.name), reverse=True):
        if _still_applies(cohort, place.name, digest):
            place.rename(cohort.folder / name)
            return True
    return False


def _make_way(cohort: Cohort, case: Case, overwrite: bool) -> None:
    """Delete only what we can compute again and were asked to replace; set anything else aside."""
    place = cohort.folder / case.name
    files = {path for path in place.rglob("*") if not path.is_dir()}
    reviewed = case.review != "unreviewed" or cohort.is_edited(case)
    ours = {place / CASE_FILE, *(result_files(place) if overwrite and case.inputs else ())}
    if place.is_dir() and not place.is_symlink() and files <= ours and not reviewed:
        shutil.rmtree(place)
    else:
        aside = (place.with_name(f"{case.name}.earlier{n}") for n in itertools.count(1))
        place.rename(next(path for path in aside if not os.path.lexists(path)))


def _remove_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)


def _worker_count(jobs: list[PairJob], wanted: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    count = min(wanted or (cores or 1) // 2, len(jobs))  # each run has two threads
    if count <= 1:
        return 1
    settings = jobs[0].settings
    images = [job.pair.paths("image1") + job.pair.paths("image2") for job in jobs]
    sizes = {path: count_values(path) for path in {*itertools.chain(*images), *settings.references}}
    largest = max(sum(map(sizes.__getitem__, [*pair, *settings.references])) for pair in images)
    needed = _WORKER_BYTES + _BYTES_PER_VALUE[settings.options.task] * largest
    return max(1, min(count, int(available_memory() // needed)))


def _run(
    cohort: Cohort,
    jobs: list[PairJob],
    workers: AbstractContextManager[Submit],
    progress: Progress,
    retry: bool,
) -> list[PairJob]:
    """Run and record the jobs. With `retry`, those whose worker died are returned instead."""
    died: list[PairJob] = []
    reported = time.monotonic()
    with workers as submit:
        running = {submit(job): job for job in jobs}
        while running:
            done = len(cohort) - len(running) - len(died)
            progress.report(done / len(cohort), f"{done} of {len(cohort)} pairs")
            for future in wait(running, 0.1, FIRST_COMPLETED).done:
                job = running.pop(future)
                try:
                    _land(cohort, job, future.result())
                except OSError:
                    raise
                except Exception as error:
                    if retry:
                        died.append(job)
                        continue
                    message = f"Its worker stopped ({error}), perhaps for lack of memory."
                    _land(cohort, job, replace(job.case, status="failed", message=message))
                if time.monotonic() - reported > _REPORT_SECONDS:
                    with suppress(PermissionError):  # Excel locks an open summary; the end retries
                        cohort.refresh()
                    reported = time.monotonic()
    return died


def _land(cohort: Cohort, job: PairJob, case: Case) -> None:
    """One rename turns a draft into the case, so a kill leaves all of it or none."""
    if case.status == "done" and not job.draft.is_dir():
        message = "Its worker does not share the output folder. Use one that every worker mounts."
        case = replace(job.case, status="failed", message=message)
    if case.status != "done":
        shutil.rmtree(job.draft, ignore_errors=True)
    write_case(job.draft, case)
    if os.path.lexists(cohort.folder / case.name):  # excluded while it ran
        case = replace(case, review=read_case(cohort.folder, case.id, case.name).review)
        write_case(job.draft, case)
        _make_way(cohort, job.case, overwrite=False)
    job.draft.rename(cohort.folder / case.name)
