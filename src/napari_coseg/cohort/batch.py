"""Running a cohort, and resuming it."""

from __future__ import annotations

import os
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_coseg._base.atomic import (
    OutputExistsError,
    OutputFolder,
    refuse_existing,
    refuse_inputs,
    require_writable,
    write_file,
)
from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort import locks
from napari_coseg.cohort.bids import is_dataset, left_out
from napari_coseg.cohort.carrying import LAPSED
from napari_coseg.cohort.cases import write_case
from napari_coseg.cohort.derivatives import check_derivatives
from napari_coseg.cohort.example import Example, read_example
from napari_coseg.cohort.folder import Cohort
from napari_coseg.cohort.frequency import FREQUENCY_FILE
from napari_coseg.cohort.group import group_cases, with_peers
from napari_coseg.cohort.ids import KEY_TABLE, key_table, with_ids, write_key
from napari_coseg.cohort.job import PairJob, Settings, inputs_digests, run_job
from napari_coseg.cohort.outputs import CohortRecord, version_notes
from napari_coseg.cohort.pairs import PairSpec, each_frame, read_pairs
from napari_coseg.cohort.report import SHEET_FILE
from napari_coseg.cohort.resume import keep_result, protect_inputs, save_computed
from napari_coseg.cohort.runners import Finished, run_locally, run_on_dask
from napari_coseg.cohort.subjects import CHANGE_FILE, follow_up_jobs
from napari_coseg.cohort.summary import SUMMARY_FILE, own_cells, summary_files
from napari_coseg.cohort.table import PATH_COLUMNS, SESSION
from napari_coseg.coseg.object.model.model import load_model
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.image.tokens_encoder import load_encoder
from napari_coseg.results.folder import COHORT_FILE, REGIONS_FILE
from napari_coseg.results.images import PRIVATE_FILE
from napari_coseg.results.models import model_name
from napari_coseg.results.record import PRIVATE_OPTIONS, RUN_FILE
from napari_coseg.results.stored import OtherVersionWarning
from napari_coseg.scan.read import scans_in

PathLike = str | os.PathLike[str]

_OWN_FILES = (COHORT_FILE, SUMMARY_FILE, SHEET_FILE, REGIONS_FILE, PRIVATE_FILE, KEY_TABLE)
_REPORT_SECONDS = 5.0


def run_cohort(
    pairs: Any,
    output: PathLike,
    *,
    reference: PathLike | None = None,
    pattern: str | None = None,
    references: PathLike | Sequence[PathLike] = (),
    example: Any = None,
    example_seeds: Any = None,
    example_mask: Any = None,
    model: Any = None,
    frames: bool = False,
    channel_axis: int | None = None,
    split: bool = False,
    standard_space: bool = False,
    by: str = "",
    derivatives: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Cohort:
    """Cosegment many cases into `output`: a folder for each, two tables and index.html.

    Calling it again resumes. A case that fails is recorded, and does not stop the rest.

    Parameters
    ----------
    pairs
        A CSV or TSV file, mappings or a DataFrame with the column `image1` and optionally `id`,
        `image2`, `outline1`, `truth1` and others; a folder of scans; the root of a BIDS dataset;
        an OME-Zarr plate; or one movie.
    output
        The batch's folder.
    reference, pattern
        Image 2 wherever none is named, and a glob that picks a folder's scans.
    references
        Further normal scans, or a folder of them, pooled with every image 2.
    example, example_seeds, example_mask
        An image with its strokes or its whole object mask. That object is found in every `image1`.
    model
        An `ObjectModel` or its file, in place of an example. Its options are then the defaults.
    frames
        Make a case of each frame of each movie.
    channel_axis, split, options, progress, **option_changes
        As for `cosegment` and `save_result`. `group=True` compares the images with each other.
    standard_space
        Also write each case's findings in MNI space, and their map, frequency.nii.gz.
    by
        The column of yours by which the page plots the volumes.
    derivatives
        A folder for the masks as a BIDS derivatives dataset.
    workers
        At most this many processes, and no more than memory holds. By default one for two cores.
    scheduler
        The address of a Dask scheduler, or a client, to use instead.
    overwrite
        Replace results made with other options. Reviews carry over, and are kept in a copy too.

    Returns
    -------
    Cohort
        As from `open_cohort`. Its `failed` lists the cases without a result.

    Examples
    --------
    >>> run_cohort("scans", "study", references="controls").failed  # doctest: +SKIP
    []
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}, but at least 1 is needed.")
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    options = (options or (model.options if model else CosegOptions())).updated(**option_changes)
    painted = read_example(example, example_seeds, example_mask, channel_axis)
    if model and (painted or options.task != "object"):
        raise InputError("A model finds its own object. Leave out the example and the task.")
    if painted and "task" not in options.model_dump(exclude_defaults=True):
        options = options.updated(task="object")
    given = [references] if isinstance(references, str | os.PathLike) else references
    pooled = tuple(scan for each in given for scan in scans_in(each))
    settings = Settings(options, split, channel_axis, pooled, painted, standard_space)
    settings = replace(settings, model=model_name(model)) if model else settings
    folder, progress = Path(output).expanduser().absolute(), progress or Progress()
    rows = read_pairs(pairs, reference, pattern, folder)
    if painted:
        rows = _beside_example(rows, painted, options)
    elif not frames:
        _check_second_images(rows, options)
    inputs = [*dict.fromkeys(path for row in rows for path in row.paths(*PATH_COLUMNS)), *pooled]
    inputs += [*painted.image_files, *painted.label_files] if painted else []
    follows, table = any(SESSION in row.own for row in rows), isinstance(pairs, str | os.PathLike)
    names = [*_OWN_FILES, *[CHANGE_FILE] * follows, *[FREQUENCY_FILE] * standard_space]
    refuse_inputs([folder / name for name in names], [*inputs, *[pairs] * table])
    _check_output(folder, inputs)
    if derivatives is not None:
        check_derivatives(target := Path(derivatives).expanduser(), options)
        if folder.resolve().is_relative_to(target.resolve()):
            raise InputError("The derivatives need a folder of their own, apart from the output.")
    if by and by not in (titles := {*own_cells(folder), *(k for row in rows for k in row.own)}):
        raise InputError(f"There is no column {by!r} to plot by. Yours are: {sorted(titles)}.")
    if options.compare_by == "learned":
        load_encoder(options.model_folder, progress.span(0.0, 0.0))  # one download for all workers

    if options.group:
        settings = with_peers(settings, rows, frames, progress.span(0.0, 0.0))

    def run(jobs: list[PairJob]) -> Finished:
        if jobs and scheduler is not None:
            return run_on_dask(jobs, scheduler, progress)
        return run_locally(jobs, workers, progress)

    folder.mkdir(parents=True, exist_ok=True)
    with locks.running(folder):
        progress.report(0.0, "Checking inputs")
        specs = rows = with_ids(rows, folder, partial(inputs_digests, settings=settings))
        if options.group:
            specs = list(group_cases(rows, frames))
        elif frames:
            consecutive = TASKS[options.task].compares_times
            specs = [
                each
                for row in rows
                for each in each_frame(row, bool(painted or model), consecutive)
            ]
        jobs = []
        for spec in specs:
            progress.check()
            jobs.append(PairJob.of(spec, settings, folder))
        protect_inputs(jobs, inputs)
        with locks.writing(folder):
            cohort = _open_output(folder, specs, settings, by, overwrite)
        write_key(rows, folder)
        if model and not (folder / settings.model).exists():
            write_file(folder / settings.model, model.to_bytes())
        cohort.outputs.write(KEY_TABLE, lambda: {KEY_TABLE: key_table(specs)})
        cohort.run_notes += cohort.outputs.notes
        if table and not pattern and is_dataset(root := Path(pairs).expanduser()):
            cohort.run_notes += left_out(root, {row.id for row in rows})
        try:
            due = [job for job in jobs if not keep_result(job, cohort.run_notes, progress)]
            first, last = progress.span(0.0, 0.6 if follows else 1.0), progress.span(0.6, 1.0)
            _save_each(cohort, run(due), len(cohort) - len(due), overwrite, first)
            if follows:
                cohort.refresh()
                due = follow_up_jobs(cohort.outputs.courses, jobs)
                with closing(run(due)) as finished:
                    for count, (job, computed) in enumerate(finished, 1):
                        write_case(job.folder, computed.case, computed.files)
                        last.report(count / len(due), f"{count} of {len(due)} subjects followed")
        finally:
            cohort.refresh()
    if derivatives is not None:
        cohort.export_derivatives(derivatives)
    progress.report(1.0, f"{len(cohort)} of {len(cohort)} cases")
    for note in version_notes(cohort.cases):
        warnings.warn(note, OtherVersionWarning, stacklevel=2)
    return cohort


def _beside_example(
    rows: list[PairSpec], example: Example, options: CosegOptions
) -> list[PairSpec]:
    if not TASKS[options.task].finds_foreground or any("image2" in row.cells for row in rows):
        raise InputError(
            "An example shows the object to find in each image1. Leave out image2, --reference "
            "and --task, or else the example."
        )
    if not (kept := [row for row in rows if not {*row.paths("image1")} & {*example.label_files}]):
        raise InputError("There are no images besides the example's mask or strokes.")
    return kept


def _check_second_images(rows: list[PairSpec], options: CosegOptions) -> None:
    if not TASKS[options.task].takes_one_scan and not any("image2" in row.cells for row in rows):
        raise InputError(
            f"The {options.task} task compares two images. Add an image2 column, or name the "
            "scan to compare with (--reference)."
        )


def _check_output(folder: Path, inputs: list[Path]) -> None:
    require_writable(folder)
    if is_dataset(folder):
        raise InputError(f"{folder} is a BIDS dataset. Choose a folder outside, or in derivatives.")
    around = {folder.resolve(), *folder.resolve().parents}
    if scan := next((path for path in inputs if Path(os.path.realpath(path)) in around), None):
        raise InputError(f"The output lies in the scan {scan}. Choose a place outside it.")
    if (folder / RUN_FILE).exists() and not (folder / COHORT_FILE).exists():
        raise InputError(f"{folder} holds the result of a single run. Choose another folder.")


def _open_output(
    folder: Path, specs: list[PairSpec], settings: Settings, by: str, overwrite: bool
) -> Cohort:
    record = CohortRecord(
        options=settings.options.model_dump(exclude=PRIVATE_OPTIONS),
        cases=[spec.id for spec in specs],
        own_columns={spec.id: spec.own for spec in specs if spec.own},
        has_example=settings.example is not None,
        standard_space=settings.standard_space,
        by=by,
    )
    cohort = Cohort(folder, record)
    names = Counter(case.name.casefold() for case in cohort.cases)
    if alike := [case.id for case in cohort.cases if names[case.name.casefold()] > 1]:
        raise InputError(f"The ids {alike[0]!r} and {alike[1]!r} differ only in case. Rename one.")
    path, files = folder / COHORT_FILE, {}
    if path.exists():
        former = CohortRecord.read(path)
        earlier = Cohort(folder, former)
        record.standard_space |= former.standard_space  # or the map would go out of date
        record.by = by or former.by
        before = earlier.options.model_dump()
        changed = [f"{k} was {before[k]}" for k, v in record.options.items() if before[k] != v]
        if changed and not overwrite and any(c.measures for c in (*earlier.cases, *cohort.cases)):
            raise OutputExistsError(
                f"{folder} holds results made with other options ({', '.join(changed)}). Choose "
                "another folder, or compute them again with --overwrite, which keeps edits."
            )
        # Later, cells that have left the table could not be told from those typed in the summary.
        if any(former.own_columns.get(spec.id, spec.own) != spec.own for spec in specs):
            files = summary_files(folder, cohort.cases, record.own_columns, former.own_columns)
    elif not overwrite:
        refuse_existing(folder / name for name in (*_OWN_FILES, *(c.name for c in cohort.cases)))
    OutputFolder(folder).write(files | {COHORT_FILE: record.encode()}, overwrite=True)
    return cohort


def _save_each(
    cohort: Cohort, finished: Finished, done: int, overwrite: bool, progress: Progress
) -> None:
    cohort.refresh()
    progress.report(done / len(cohort), f"{done} of {len(cohort)} cases")
    reported = time.monotonic()
    with closing(finished):
        for count, (job, computed) in enumerate(finished, done + 1):
            while not save_computed(job, computed, overwrite):
                computed = run_job(job, progress.span(*[(count - 1) / len(cohort)] * 2))
            if computed.case.message.startswith(LAPSED):
                cohort.run_notes.append(f"{job.case.id}: {computed.case.message}")
            if time.monotonic() - reported > _REPORT_SECONDS:
                began = time.monotonic()
                cohort.refresh()
                reported = began + 10 * (time.monotonic() - began)  # a tenth of the time at most
            progress.report(count / len(cohort), f"{count} of {len(cohort)} cases")
