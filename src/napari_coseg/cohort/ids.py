"""Cases' ids, which last as a batch grows, and the private key from them to their inputs."""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from napari_coseg._base.atomic import write_file
from napari_coseg._base.errors import InputError
from napari_coseg.cohort.cases import CASE_FILE, folder_name, read_case
from napari_coseg.cohort.pairs import PairSpec
from napari_coseg.results.images import PRIVATE_FILE, file_digests
from napari_coseg.results.privacy import Location
from napari_coseg.results.stored import Stored
from napari_coseg.results.tables import rows_csv
from napari_coseg.scan import formats

KEY_TABLE = "private_key.csv"

_PICKS = ("series1", "time1")
_IDENTITY = ("image1", *_PICKS, "image2", "series2", "time2")


class _Entry(BaseModel):
    cells: dict[str, str]
    image1: Location


class _Key(Stored):
    """Every id that was ever given in this folder, so that a row can leave and come back."""

    entries: dict[str, _Entry] = Field(default_factory=dict)


def with_ids(
    pairs: list[PairSpec], folder: Path, digests: Callable[[PairSpec], Iterable[str]]
) -> list[PairSpec]:
    """Each row with the id that it gives, or else had in `folder`, or else a new one."""
    ids = [pair.id for pair in pairs]
    if repeated := [name for name, count in Counter(ids).items() if name and count > 1]:
        raise InputError(f"The id {repeated[0]!r} is on several rows. Give each pair its own.")
    key, done, taken = _read_key(folder).entries, _finished(folder), set(ids)
    holders: dict[Hashable, list[str]] = defaultdict(list)
    for name, digest in done.items():
        holders[digest].append(name)
    for name, entry in key.items():
        holders[name in done, _cells(entry.cells, _IDENTITY)].append(name)
        for place in entry.image1.places(folder):
            holders[place, _cells(entry.cells, _PICKS)].append(name)
    # The surest signs first. A batch of version 1, or one that has moved, has only the digests.
    signs: tuple[Callable[[PairSpec], Iterable[Hashable]], ...] = (
        lambda pair: [(True, _cells(pair.cells, _IDENTITY))],
        digests,
        lambda pair: [(False, _cells(pair.cells, _IDENTITY))],
        lambda pair: [(_first(pair, "image1"), _cells(pair.cells, _PICKS))],
    )
    for sign, (row, pair) in itertools.product(signs if holders else (), enumerate(pairs)):
        if not ids[row]:
            known = (name for mark in sign(pair) for name in holders[mark])
            ids[row] = next((name for name in known if name not in taken), "")
            taken.add(ids[row])
    used = {name.casefold() for name in (*ids, *key)}
    for row, choices in enumerate(_new_ids(pairs)):
        ids[row] = ids[row] or next(name for name in choices if name.casefold() not in used)
        used.add(ids[row].casefold())
    return [replace(pair, id=name) for pair, name in zip(pairs, ids)]


def write_key(pairs: list[PairSpec], folder: Path) -> None:
    key = _read_key(folder)
    for pair in pairs:
        image1 = Location.of(_first(pair, "image1"), folder)
        key.entries[pair.id] = _Entry(cells=pair.cells, image1=image1)
    write_file(folder / PRIVATE_FILE, key.encode(), overwrite=True)


def key_table(pairs: list[PairSpec]) -> bytes:
    """The key for people to read."""
    rows = [
        {"id": pair.id, **{k: v.replace("\n", "|") for k, v in pair.cells.items()}, **pair.private}
        for pair in pairs
    ]
    return rows_csv(["id", "image1"], rows)


def _read_key(folder: Path) -> _Key:
    return _Key.read(folder / PRIVATE_FILE) if (folder / PRIVATE_FILE).exists() else _Key()


def _finished(folder: Path) -> dict[str, str]:
    cases = {path.parent.name: read_case(path.parent) for path in folder.glob(f"*/{CASE_FILE}")}
    ours = (case for name, case in sorted(cases.items()) if folder_name(case.id) == name)
    return {case.id: case.inputs for case in ours if case.measures}


def _cells(cells: dict[str, str], columns: tuple[str, ...]) -> Hashable:
    return tuple(map(cells.get, columns))


def _first(pair: PairSpec, column: str) -> Path:
    return next(iter(pair.paths(column)), Path("none"))


def _new_ids(pairs: list[PairSpec]) -> Iterator[Iterator[str]]:
    """For each row, ids in order of preference: as much of its paths as tells the rows apart."""
    first, second = (_names(pairs, column) for column in ("image1", "image2"))
    images = {_first(pair, "image1") for pair in pairs}
    versus = len(images) < len(pairs) and all("image2" in pair.cells for pair in pairs)

    def choices(row: int) -> Iterator[str]:
        names = first[row] or [_neutral(pairs[row], "1")]
        if versus and first[row]:
            other = second[row] or [_neutral(pairs[row], "2")]
            names = [f"{name}_vs_{other[0]}" for name in names]
        yield from names
        yield from (f"{names[0]}_{number}" for number in itertools.count(2))

    return map(choices, range(len(pairs)))


def _names(pairs: list[PairSpec], column: str) -> list[list[str]]:
    """Each row's short name and then one with a folder more, or none if it may name a patient."""
    paths = [_first(pair, column) for pair in pairs]
    parts = {p: (*p.parent.parts[1:], formats.stem(p)) for p in {*paths} if not _may_be_dicom(p)}
    distinct = set(parts.values())
    depths = range(1, max(map(len, distinct), default=0) + 1)
    telling = (n for n in depths if len({each[-n:] for each in distinct}) == len(distinct))
    depth = next(telling, 1)
    return [
        ["_".join(parts[path][-n:]) for n in (depth, depth + 1)] if path in parts else []
        for path in paths
    ]


def _may_be_dicom(path: Path) -> bool:
    """A path that is missing or mistyped names the patient no less."""
    try:
        return not formats.has_suffix(path, formats.SUFFIXES) or formats.is_dicom(path)
    except (OSError, ValueError):
        return False


def _neutral(pair: PairSpec, number: str) -> str:
    """From the image's bytes, so it is the same in every batch and tells nothing of the path."""
    content = sorted(file_digests(_first(pair, f"image{number}")))
    picks = [pair.cells.get(f"{name}{number}", "") for name in ("series", "time")]
    return f"case-{hashlib.sha256(' '.join([*content, *picks]).encode()).hexdigest()[:8]}"
