"""Files and folders that hold more than one image."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from napari_coseg._base.errors import InputError


@dataclass(frozen=True)
class Series:
    """One image of a file or folder. `number` counts from 1 and is what `read_scan` takes."""

    number: int
    description: str

    def __str__(self) -> str:
        return f"{self.number}: {self.description}"


class SeveralSeriesError(InputError):
    """A choice is needed among `series`."""

    series: tuple[Series, ...] = ()


def choose_series(available: list[Series], wanted: int | None, path: Path) -> int:
    """The position of the wanted series in `available`."""
    if not available:
        raise ValueError("it holds no image")
    if wanted is None and len(available) == 1:
        return 0
    if wanted is not None and wanted in range(1, len(available) + 1):
        return int(wanted) - 1
    problem = f"holds {len(available)} series" if wanted is None else f"has no series {wanted}"
    error = SeveralSeriesError(
        f"{path.name} {problem}. Choose one with --series1 or --series2 (--series where "
        "there is one image), a table column of that name, or read_scan(path, series=N)."
        + "".join(f"\n  {series}" for series in available)
    )
    error.series = tuple(available)
    raise error
