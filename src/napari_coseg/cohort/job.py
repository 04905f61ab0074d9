"""One case's work, as it runs in a worker."""

from __future__ import annotations

import hashlib
import json
import re
import traceback
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import Cancelled, InputError
from napari_coseg._base.progress import Progress
from napari_coseg.cohort.carrying import EarlierReview
from napari_coseg.cohort.cases import (
    ERROR_FILE,
    CohortCase,
    Truths,
    encode_case,
    findings_digest,
    folder_name,
)
from napari_coseg.cohort.example import Example
from napari_coseg.cohort.frequency import mni_files
from napari_coseg.cohort.pairs import PairSpec
from napari_coseg.cohort.table import MAIN_COLUMNS, PATH_COLUMNS, TRUTH_COLUMNS
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.group import MOST_PEERS
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.session import Session
from napari_coseg.results.images import file_digests
from napari_coseg.results.models import read_model
from napari_coseg.results.privacy import without_names
from napari_coseg.results.record import PRIVATE_OPTIONS
from napari_coseg.results.regions import find_regions
from napari_coseg.results.runfile import shared_notes
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan

# These are in every digest. Others join only when set, so that a new option outdates no case.
_VERSION_1_OPTIONS = {
    *("engine", "task", "look_for", "sensitivity", "smoothness", "min_size", "histogram_weight"),
    *("gradient", "texture", "align", "preset", "paper_lambda", "paper_bins", "auto_lambda"),
    *("method", "tolerance", "rounding", "exact_roof"),
}
# A library's own words, which end a sentence in brackets; a quotation; a file that a header names.
_FROM_A_FILE = re.compile(
    r"""(?<=[a-z] )\((?![-+\d.,× ]+\)|--|a path\)).*\)(?=\. )|(?<!\w)'(?![\d,.]+').+?'(?!\w)"""
    r"|(?<=needs ).+(?= beside it)"
)
_ROOTED_PATH = re.compile(r"""(?<![\w.)])(?:[A-Za-z]:\\|\\\\|/(?=[^\s/]+/))[^'"\n]*""")
_PARTS = "series1", "time1", "slice1", "spacing1"
_read_peers = Cache(MOST_PEERS)


@dataclass(frozen=True)
class Settings:
    """What every case of a cohort shares."""

    options: CosegOptions
    split: bool = False
    channel_axis: int | None = None
    references: tuple[Path, ...] = ()
    example: Example | None = None
    standard_space: bool = False
    model: str = ""  # the name of its file in the batch's folder
    peers: tuple[PairSpec, ...] = ()  # those that stand for a group, with files in `references`

    def references_for(self, pair: PairSpec) -> list[Path]:
        own = {path.resolve() for path in pair.paths("image1", "image2")}
        return [path for path in self.references if path.resolve() not in own]


class Computed(NamedTuple):
    """A case, its files, and the record in its folder when the work began."""

    case: CohortCase
    files: dict[str, bytes]
    replaces: CohortCase | None = None


@dataclass(frozen=True)
class PairJob:
    """One case to compute, for `folder`. The corrections of a result in there are kept."""

    pair: PairSpec
    settings: Settings
    case: CohortCase
    folder: Path
    digests: list[str]

    @classmethod
    def of(cls, pair: PairSpec, settings: Settings, batch: Path) -> PairJob:
        digests, name = inputs_digests(pair, settings), folder_name(pair.id)
        truths = {column: [*map(file_digests, pair.paths(column))] for column in TRUTH_COLUMNS}
        truth = _digest(truths) if any(truths.values()) else ""
        case = CohortCase(pair.id, name, inputs=digests[0], truth=truth)
        return cls(pair, settings, case, batch / name, digests)

    def failed(self, message: str, private: str = "") -> Computed:
        files = {ERROR_FILE: private.encode(errors="replace")} if private else {}
        return Computed(replace(self.case, status="failed", message=message), files)

    def compute(self, progress: Progress | None) -> Computed:
        settings, case = self.settings, _read_case(self.pair, self.settings)
        if settings.model:
            model = read_model(settings.model, self.folder.parent, settings.options.model_folder)
            case = replace(case, model=model)
        truths = given_truths(self.pair, case)
        earlier = EarlierReview.read(self.folder, case, settings.options.task)
        painted = earlier.with_strokes(case)
        result = Session(painted).run(settings.options, progress=progress)
        computed = findings_digest(result) if painted is case else 0  # strokes are edits too
        result = earlier.corrected(result)
        notes = " ".join(shared_notes(result))
        done = replace(self.case, status="done", computed=computed, message=notes)
        regions = find_regions(result, settings.split)
        done, files = encode_case(self.folder, done, result, regions, truths)
        files = (mni_files(done, result) if settings.standard_space else {}) | files
        return Computed(earlier.judged(done, result), files, earlier.record)


def inputs_digests(pair: PairSpec, settings: Settings) -> list[str]:
    """They change with the options and the bytes of any input, but not when files only move.

    The first is the one to record. The others are those that version 1 may have recorded.
    """
    cells: dict[str, Any] = {k: v for k, v in pair.cells.items() if k not in TRUTH_COLUMNS}
    if settings.example:
        cells["example"] = settings.example.digest
    if settings.peers:
        cells["peers"] = [[x.cells.get(name) for name in _PARTS] for x in settings.peers]
    if settings.model:
        cells["model"] = settings.model
    options = settings.options.model_dump(include=_VERSION_1_OPTIONS)
    options |= settings.options.model_dump(exclude_defaults=True, exclude=PRIVATE_OPTIONS)
    digests = []
    for strays in False, True:
        for name in PATH_COLUMNS:
            if name in cells or name in MAIN_COLUMNS:
                cells[name] = [file_digests(path, strays) for path in pair.paths(name)]
        references = [file_digests(path, strays) for path in settings.references]
        for split in False, True:
            digests.append(_digest([cells, [options, split, settings.channel_axis, references]]))
    return digests


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def run_job(job: PairJob, progress: Progress | None = None) -> Computed:
    """Compute one case, for the batch to save. Any failure comes back as its message."""
    try:
        return job.compute(progress)
    except Cancelled:
        raise
    except Exception as error:
        known = isinstance(error, InputError)
        message = str(error) if known else f"{type(error).__name__}: see {ERROR_FILE}."
        details = message if known else traceback.format_exc()
        return job.failed(shared_message(message, job.pair, job.settings), details)


def _read_case(pair: PairSpec, settings: Settings) -> Case:
    if "image1" not in pair.cells:
        raise InputError("The row names no image1.")
    case = Case.read(
        read_image(pair, 1, settings.channel_axis),
        read_image(pair, 2, settings.channel_axis) if "image2" in pair.cells else None,
        masks=[pair.cells.get(f"mask{n}") for n in (1, 2)],
        seeds=[pair.cells.get(f"seeds{n}") for n in (1, 2)],
        channel_axis=settings.channel_axis,
        features=[pair.paths(f"features{n}") for n in (1, 2)],
        outlines=[pair.cells.get(f"outline{n}") for n in (1, 2)],
        references=_peers(settings) or settings.references_for(pair),
    )
    if settings.example is None:
        return case
    return replace(case, subjects=(case.subjects[0], settings.example.subject))


def read_image(pair: PairSpec, number: int, channel_axis: int | None) -> Scan:
    first, *channels = pair.paths(f"image{number}", f"channels{number}")
    series, time = (pair.whole_number(f"{name}{number}") for name in ("series", "time"))
    plane = pair.whole_number(f"slice{number}")
    whole = time is None and plane is None
    scan = read_scan(first, series) if whole else _movie(first, series, *file_digests(first))
    scan = scan if plane is None else as_scan(scan, index=(plane,))
    spacing = pair.spacing(f"spacing{number}")
    return as_scan([scan, *channels], spacing=spacing, channel_axis=channel_axis, time=time)


def _peers(settings: Settings) -> list[Scan | Path]:
    """A whole file goes by its path. Any other peer is read once for all of a worker's cases."""

    def peer(pair: PairSpec) -> Scan | Path:
        if settings.channel_axis is None and not {*pair.cells} & {"channels1", *_PARTS}:
            return pair.paths("image1")[0]
        digests = [*map(file_digests, pair.paths("image1", "channels1"))]
        read = partial(read_image, pair, 1, settings.channel_axis)
        return _read_peers.get("", (*pair.cells.items(), digests, settings.channel_axis), read)

    return [*map(peer, settings.peers)]


@lru_cache(maxsize=2)
def _movie(path: Path, series: int | None, *digests: str) -> Scan:
    """Read once for all its frames."""
    return read_scan(path, series)


def given_truths(pair: PairSpec, case: Case) -> Truths:
    if "truth2" in pair.cells and len(case.subjects) == 1:
        raise InputError("The row has a truth2, but no image2.")
    return tuple(
        as_labels(pair.cells[name], scan, name) != 0 if name in pair.cells else None
        for name, scan in zip(TRUTH_COLUMNS, case.scans)
    )


def shared_message(message: str, pair: PairSpec, settings: Settings) -> str:
    """An error for the summary: columns in place of paths, and nothing that came from a file."""
    message = message.partition("\n")[0]  # later lines list series by their headers' descriptions
    paths: dict[str, Scan | Path] = {}
    for column in PATH_COLUMNS:
        for n, path in enumerate(pair.paths(column), 1):
            is_index = path.name.upper() in ("DICOMDIR", "DIRFILE")
            paths[column if n == 1 else f"file {n} of {column}"] = path.parent if is_index else path
    paths |= {f"reference {n}": path for n, path in enumerate(settings.references_for(pair), 1)}
    if settings.example:
        paths["the example"] = settings.example.subject.scan
    message = _ROOTED_PATH.sub("(a path)", without_names(message, paths, most=2))
    message = re.sub(r"(?<=no file or folder )['\"]([\w ]+)['\"]", r"for \1", message)
    return _FROM_A_FILE.sub(f"(see {ERROR_FILE})", message)
