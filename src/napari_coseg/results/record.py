"""The model of run.json and of its private companion, and the way there from version 1."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from napari_coseg.coseg.options import CosegOptions
from napari_coseg.image.quality import Quality
from napari_coseg.results.images import PRIVATE_FILE, ImageRecord, UnreadRecord
from napari_coseg.results.privacy import Location
from napari_coseg.results.stored import Numbers, Stored
from napari_coseg.scan.records import GridRecord

RUN_FILE = "run.json"
PRIVATE_OPTIONS = {"model_folder"}


class SubjectRecord(BaseModel):
    """`mask`, `seeds`, `corrections` and `outline` name files of the result's folder."""

    image: ImageRecord
    grid: GridRecord | None = None
    mask: str | None = None
    seeds: str | None = None
    corrections: str | None = None
    outline: str | None = None
    features: list[ImageRecord] = []


class InputsRecord(BaseModel):
    subjects: list[SubjectRecord] = Field(min_length=1, max_length=2)
    references: list[ImageRecord | UnreadRecord] = []
    model: str | None = None

    @property
    def numbers(self) -> dict[str, list[int | None]]:
        """Which private paths are the files of "image1", "features1", "references" and so on."""
        numbers = {"references": [each.numbers[0] for each in self.references]}
        for n, subject in enumerate(self.subjects, 1):
            numbers[f"image{n}"] = subject.image.numbers
            numbers[f"features{n}"] = [each.numbers[0] for each in subject.features]
        return numbers


class HistogramsRecord(BaseModel):
    quantity: str
    centres: Numbers
    before: Numbers
    after: Numbers


class Outcome(BaseModel):
    """The fields that a `CosegResult` has under the same names."""

    energy: float
    lower_bound: float
    roof_bound: float | None = None
    roof_exact: bool = False
    non_finite: tuple[int, int] = (0, 0)
    quality: tuple[Quality | None, Quality | None] = (None, None)
    taken_for: tuple[str, str] = ("", "")
    to_atlas: tuple[Numbers | None, Numbers | None] = (None, None)
    motion: Numbers | None = None
    class_names: tuple[str, ...] = ()
    object_size: tuple[float | None, float | None] = (None, None)
    doubt: tuple[float, float] = (0.0, 0.0)
    lambda_curve: tuple[tuple[float, float], ...] = ()


class PrivateRecord(Stored):
    """All that a run knows of paths."""

    paths: list[Location] = Field(default_factory=list)
    options: dict[str, Any] = Field(default_factory=dict)


class RunRecord(Outcome, Stored):
    """`software_version` is the one that computed the result, whichever saved it last."""

    options: dict[str, Any]
    split: bool = False
    edited: bool = False
    gap: float
    inconsistent_share: float
    residual_volume: tuple[float, ...]
    units: tuple[str, ...]
    notes: tuple[str, ...] = ()
    inputs: InputsRecord
    histograms: HistogramsRecord
    private: PrivateRecord = Field(PrivateRecord(), exclude=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        """With its private companion, if that is there and ours to read."""
        record = cls.read(path, _from_version_1)
        if record.format_version > 1 and os.access(path.with_name(PRIVATE_FILE), os.R_OK):
            record.private = PrivateRecord.read(path.with_name(PRIVATE_FILE))
        return record

    @property
    def chosen_options(self) -> CosegOptions:
        return CosegOptions(**self.options | self.private.options)


def _from_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the paths among the images, and each image's inputs under numbered keys."""
    paths: list[dict[str, Any]] = []

    def image(old: dict[str, Any]) -> dict[str, Any]:
        new = {key: old[key] for key in ("spacing", "unit", "rgb", "time_points")}
        if "copy" in old:
            return new | {"copied": old["copy"], "channel_axis": old["channel_axis"], "grid": old}
        if "channels" in old:
            return new | {"parts": [*map(image, old["channels"])]}
        if "view" in old:
            return new | {"view": old["view"], "of": image(old["of"])}
        paths.append(old)
        file = {"series": old["series"], "checksum": old["checksum"], "literal": True}
        return new | {"number": len(paths) - 1, "file": file}

    given = run["inputs"]
    subjects = [
        {
            "image": image(given[f"image{n}"]),
            "mask": given.get(f"mask{n}"),
            "seeds": given.get(f"seeds{n}"),
            "features": [*map(image, given[f"features{n}"])],
        }
        for n in (1, 2)
    ]
    inputs = {"subjects": subjects, "references": [*map(image, given["references"])]}
    return run | {"inputs": inputs, "private": {"paths": paths}}
