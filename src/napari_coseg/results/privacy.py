"""What identifies a patient: paths, the scans' names and faces. Only private files hold them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from napari_coseg.coseg.case import Case
from napari_coseg.image.shapes import grown
from napari_coseg.scan import formats
from napari_coseg.scan.scan import Scan

# As a scan's name these identify nobody, and replacing them would garble our own sentences.
_PLAIN_WORDS = re.compile(
    r"[a-z]|\d{1,2}|(image|scan|mask|reference|visit)( \d+)?|brain|head|patient|normal|picture"
    r"|baseline|follow-up|t1|t2|flair|dwi|adc|ct|mri|dicom|series|tissue|slice|volume",
    re.IGNORECASE,
)


_NEAR_MM = 4.0  # the rim of a finding and the skull's inner table, but not the eyes or the skin


def without_face(values: np.ndarray | np.generic, analysed: np.ndarray, scan: Scan) -> np.ndarray:
    """`values`, with zeros wherever they are not near the analysed pixels."""
    reach = _NEAR_MM if scan.unit == "mm" else 0.02 * max(np.multiply(scan.shape, scan.spacing))
    return np.where(grown(analysed, scan.spacing, reach), values, 0)


class Location(BaseModel):
    """A path that is found again after a folder has moved, with or without the input."""

    path: str
    relative_path: str | None = None

    @classmethod
    def of(cls, path: str | Path, folder: Path) -> Self:
        path = Path(path)
        try:
            relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        except ValueError:  # on another drive
            return cls(path=str(path))
        return cls(path=str(path), relative_path=Path(relative).as_posix())

    def places(self, folder: Path) -> list[Path]:
        """Where it may be, seen from `folder`."""
        beside = os.path.normpath(folder.resolve() / (self.relative_path or self.path))
        return [Path(beside), Path(self.path)]


def inputs_by_role(case: Case) -> dict[str, Scan | Path]:
    """Every image of a case, under the name that shared files give it."""
    roles: dict[str, Scan | Path] = {f"image {n}": scan for n, scan in enumerate(case.scans, 1)}
    for number, subject in enumerate(case.subjects, 1):
        for n, scan in enumerate(subject.features, 1):
            roles[f"feature {n} of image {number}"] = scan
    return roles | {f"reference {n}": each for n, each in enumerate(case.references, 1)}


def input_paths(images: Iterable[Scan | Path]) -> list[Path]:
    """The files and folders that these images were read from."""
    found = (each if isinstance(each, Path) else each.path for each in _sources(images))
    return list(dict.fromkeys(filter(None, found)))


def case_paths(case: Case) -> list[Path]:
    return input_paths(inputs_by_role(case).values())


def without_names(text: str, images: Mapping[str, Scan | Path], most: int = 1) -> str:
    """`text` with each image's key in place of its names and paths, and of its folder's files.

    A name that several images share becomes the first `most` of their keys, joined by "or".
    """
    roles: dict[str, list[str]] = {}
    for role, image in images.items() if text else ():
        for name in {name for source in _sources([image]) for name in _names(source)}:
            if name and name in text and not _PLAIN_WORDS.fullmatch(name):
                roles.setdefault(name, []).append(role)
    if not roles:
        return text
    names = "|".join(map(re.escape, sorted(roles, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda at: " or ".join(roles[at[0]][:most]), text)


def _sources(images: Iterable[Scan | Path]) -> Iterator[Scan | Path]:
    for image in images:
        yield image
        if isinstance(image, Scan):
            yield from _sources(filter(None, (image.origin.parent, *image.origin.parts)))


def _names(source: Scan | Path) -> Iterator[str]:
    if isinstance(source, Scan):
        yield source.name
    if (path := source if isinstance(source, Path) else source.path) is None:
        return
    inside = path.rglob("*") if os.path.isdir(path) else ()  # noqa: PTH112 - never raises
    for each in (path, *inside):
        yield from (str(each), repr(str(each))[1:-1], each.name, formats.stem(each))
