"""Following each subject of a batch over its sessions, and the cohort's one table of change."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any

from napari_coseg._base.progress import Progress
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.job import Computed, PairJob
from napari_coseg.cohort.pairs import PairSpec
from napari_coseg.cohort.summary import OwnColumns, read_rows
from napari_coseg.cohort.table import CONTRASTS, SESSION, SUBJECT, free_title
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.tasks import TASKS
from napari_coseg.follow.result import VISITS_FILE
from napari_coseg.follow.study import follow_up
from napari_coseg.results.folder import load_result
from napari_coseg.results.tables import rows_csv
from napari_coseg.scan.views import view_scan

CHANGE_FILE, FOLLOW_UPS = "change.csv", "follow-ups"


@dataclass(frozen=True)
class Course:
    """A subject's `sessions` that count, by label and oldest first, and its follow-up's `record`.

    That is pending, unless it was made from these very sessions and their corrections.
    """

    sessions: dict[str, CohortCase]
    record: CohortCase
    folder: Path


@dataclass(frozen=True)
class FollowUpJob(PairJob):
    course: Course

    def compute(self, progress: Progress | None) -> Computed:
        """Outlines that someone gave or corrected are taken as they are; the rest are found."""
        scans, masks, lesions = [], [], []
        for case in self.course.sessions.values():
            result = load_result(self.folder.parents[1] / case.name)
            scan = result.scans[0]
            scans.append(scan if scan.channel_axis is None else view_scan(scan, channel=0))
            masks.append(result.case.subjects[0].mask)
            is_given = case.edited or result.case.subjects[0].outline is not None
            lesions.append(result.findings[0] if is_given else None)
        given: dict[str, Any] = {"outlines": lesions, "masks": masks, "subject": self.case.id}
        names, options = [*self.course.sessions], self.settings.options
        followed = follow_up(scans, names=names, options=options, progress=progress, **given)
        followed.save(self.folder, overwrite=True, progress=progress)
        return Computed(replace(self.case, status="done", message=" ".join(followed.notes)), {})


def finds_lesions(options: CosegOptions) -> bool:
    """Whether each case's findings are the lesions of its own scan."""
    task = TASKS[options.task]
    return task.takes_one_scan and not task.finds_foreground


def courses(batch: Path, cases: list[CohortCase], own: OwnColumns) -> list[Course]:
    """Of every subject with several sessions among `cases`, of one contrast."""
    subjects: dict[str, dict[str, CohortCase]] = {}
    for case in cases:
        subject, session = map(own.get(case.id, {}).get, (SUBJECT, SESSION))
        if subject and session:
            subjects.setdefault(subject, {})[session] = case
    found = []
    for subject, done in subjects.items():
        first = {s: own[case.id].get(CONTRASTS, "").partition(" ")[0] for s, case in done.items()}
        sessions = {s: case for s, case in done.items() if first[s] == mode(first.values())}
        made_of = [(label, c.inputs, c.edited and c.masks) for label, c in sessions.items()]
        digest = hashlib.sha256(repr(made_of).encode()).hexdigest()
        due = CohortCase(subject, stored.folder_name(subject), inputs=digest)
        saved = stored.read_case(folder := batch / FOLLOW_UPS / due.name)
        visits = read_rows(folder / VISITS_FILE, "visit")
        whole = saved.status != "done" or len(visits) == len(sessions)
        found.append(Course(sessions, saved if saved.inputs == digest and whole else due, folder))
    return [course for course in found if len(course.sessions) > 1]


def follow_up_jobs(followed: list[Course], jobs: list[PairJob]) -> list[PairJob]:
    by_id = {job.case.id: job for job in jobs}
    made: list[PairJob] = []
    for course in (each for each in followed if each.record.status != "done"):
        own = [by_id[case.id] for case in course.sessions.values()]
        # As a row, so that memory is planned for all its scans, and no message names one.
        pair = PairSpec("", {"image1": "\n".join(job.pair.cells["image1"] for job in own)})
        made.append(FollowUpJob(pair, own[0].settings, course.record, course.folder, [], course))
    return made


def shortfalls(followed: list[Course]) -> list[str]:
    records = [course.record for course in followed]
    notes = [f"{r.id} was not followed. {r.message}" for r in records if r.status == "failed"]
    if waiting := sum(record.status == "pending" for record in records):
        notes.append(f"{CHANGE_FILE} awaits {waiting} of the subjects. Resume the batch.")
    return notes


def change_files(followed: list[Course], own: OwnColumns) -> dict[str, bytes]:
    """A row for each session: its lesions, and how many are new and so on since the one before."""
    rows = []
    for course in followed:
        record = course.record
        done = record.status == "done"
        visits = read_rows(course.folder / VISITS_FILE, "visit") if done else []
        for number, (session, case) in enumerate(course.sessions.items()):
            visit = {k: v for k, v in visits[number].items() if k != "name"} if done else {}
            ours = {SUBJECT: record.id, SESSION: session, "id": case.id, "status": record.status}
            ours |= visit | {"message": record.message}
            theirs = (each for each in own[case.id].items() if each[0] not in (SUBJECT, SESSION))
            rows.append(ours | {free_title(title, ours): cell for title, cell in theirs})
    return {CHANGE_FILE: rows_csv([SUBJECT, SESSION, "id", "status"], rows)}
