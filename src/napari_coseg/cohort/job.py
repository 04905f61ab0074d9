"""One pair's work, as it runs in a worker."""

from __future__ import annotations

import glob
import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from napari_coseg._base.errors import InputError
from napari_coseg.cohort.folder import Case, masks_digest, measures, notes
from napari_coseg.cohort.pairs import PATH_COLUMNS, PairSpec
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import save_result
from napari_coseg.results.regions import find_regions
from napari_coseg.scan.formats import DICOM_SUFFIXES, SUFFIXES, has_suffix
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan


@dataclass(frozen=True)
class Settings:
    """What every pair of a cohort shares."""

    options: CosegOptions
    split: bool = False
    channel_axis: int | None = None
    references: tuple[str, ...] = ()


@dataclass(frozen=True)
class PairJob:
    """`draft` is the folder to write to; the batch gives it the case's name once it is whole."""

    pair: PairSpec
    settings: Settings
    case: Case
    draft: Path


def inputs_digest(pair: PairSpec, settings: Settings) -> str:
    """Changes with the options and with the bytes of any input, but not when files only move."""
    contents = {name: [_digest(Path(path)) for path in pair.paths(name)] for name in PATH_COLUMNS}
    references = [_digest(Path(path)) for path in settings.references]
    shared = [settings.options.model_dump(), settings.split, settings.channel_axis, references]
    return hashlib.sha256(
        json.dumps([pair.cells | contents, shared], sort_keys=True).encode()
    ).hexdigest()


def _digest(path: Path) -> list[str]:
    try:
        if path.is_dir():
            files = [file for file in sorted(path.rglob("[!.]*")) if file.is_file()]
        elif path.suffix.lower() in (".hdr", ".img", ".mhd", ".nhdr"):  # the values lie beside it
            files = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
        else:
            files = [path]
        return [_file_digest(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    except (OSError, ValueError):  # reading the pair will say what is wrong
        return []


@lru_cache(maxsize=4096)
def _file_digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_job(job: PairJob) -> Case:
    """Compute and save one pair. Any failure comes back as the case's message."""
    from napari_coseg.coseg.session import cosegment

    cells, settings = job.pair.cells, job.settings
    try:
        result = cosegment(
            _image(job.pair, 1, settings.channel_axis),
            _image(job.pair, 2, settings.channel_axis),
            masks=(cells.get("mask1"), cells.get("mask2")),
            seeds=(cells.get("seeds1"), cells.get("seeds2")),
            references=[
                as_scan(p, channel_axis=settings.channel_axis) for p in settings.references
            ],
            options=settings.options,
        )
        regions = find_regions(result, settings.split)
        save_result(result, job.draft, overwrite=True, regions=regions)
    except Exception as error:
        known = isinstance(error, InputError)
        # Later lines list series by descriptions from the header.
        message = str(error).partition("\n")[0] if known else f"{type(error).__name__}: {error}"
        return replace(job.case, status="failed", message=_without_paths(message, job.pair))
    figures, masks = measures(result, regions), masks_digest(job.draft)
    return replace(job.case, status="done", message=notes(result), measures=figures, masks=masks)


def _image(pair: PairSpec, number: int, channel_axis: int | None) -> Scan:
    if not (paths := pair.paths(f"image{number}")):
        raise InputError(f"The row names no image{number}.")
    series, time = (_whole(pair.cells, f"{name}{number}") for name in ("series", "time"))
    scan = replace(read_scan(paths[0], series), name=f"image{number}")
    return as_scan([scan, *paths[1:]], channel_axis=channel_axis, time=time)


def _whole(cells: dict[str, str], column: str) -> int | None:
    if column not in cells:
        return None
    if not (digits := re.fullmatch(r"(\d+)([.,]0*)?", cells[column])):
        raise InputError(f"{column} is {cells[column]!r}, but a whole number is needed.")
    return int(digits[1])


def _without_paths(message: str, pair: PairSpec) -> str:
    """Reports get passed on, and the names of folders and DICOM files are often the patient's."""
    for column in PATH_COLUMNS:
        for path in pair.paths(column):
            name = Path(path).name
            plain = has_suffix(name, SUFFIXES) and not has_suffix(name, DICOM_SUFFIXES)
            label = f"{column} ({name})" if plain else column
            message = label.join(re.split(rf"^{re.escape(name)}(?= )", message))
            message = message.replace(repr(path), f"for {label}").replace(path, label)
    return message
