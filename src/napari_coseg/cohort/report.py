"""A cohort's page: the overlays, which cases to check first, and agreement with the truth."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import numpy as np

from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.summary import SUMMARY_FILE
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import OVERLAY_FILE, REGIONS_FILE
from napari_coseg.results.pages import render
from napari_coseg.results.plots import inline_svg, new_axes
from napari_coseg.results.record import PRIVATE_OPTIONS

SHEET_FILE = "index.html"

_LIMITS_FROM = 3  # cases
_MOST_GROUPS = 12


@dataclass(frozen=True)
class VolumeAgreement:
    """Found against true sizes, and their Bland-Altman plot. `limits` hold 95% of differences."""

    image: int
    unit: str
    count: int
    dice: float
    bias: float
    limits: tuple[float, ...]
    plots: tuple[str, str]


def by_doubt(cases: list[CohortCase]) -> list[CohortCase]:
    """The most doubtful first, or in a group the most unusual, and those without a result last."""

    def urgency(case: CohortCase) -> tuple[bool, float]:
        return case.status == "done", case.measures.get(
            "unusualness", case.measures.get("doubt", 0)
        )

    return sorted(cases, key=urgency, reverse=True)


def contact_sheet(
    cases: list[CohortCase], options: CosegOptions, notes: Iterable[str], **sections: Any
) -> bytes:
    counts: Counter[str] = Counter(case.status for case in cases)
    counts.update(case.review for case in cases if case.review != "unreviewed")
    chosen = options.model_dump(exclude_defaults=True, exclude=PRIVATE_OPTIONS)
    waiting = [case for case in cases if case.review == "unreviewed" and case.measures.get("doubt")]
    return render(
        __package__,
        "sheet.html",
        cases=by_doubt(cases) if options.group else cases,
        counts=counts,
        notes=notes,
        doubtful=by_doubt(waiting)[:5],
        agreements=volume_agreements(cases),
        options={"task": options.task, **chosen},
        files={"summary": SUMMARY_FILE, "overlay": OVERLAY_FILE, "regions": REGIONS_FILE},
        **sections,
    )


def volume_agreements(cases: list[CohortCase]) -> list[VolumeAgreement]:
    """One for each image and unit that has a truth. Excluded cases do not count."""
    groups: dict[tuple[int, str], list[tuple[Any, ...]]] = {}
    for case, n in itertools.product(cases, (1, 2)):
        if f"dice{n}" in case.measures and case.review != "excluded":
            unit, *figures = (
                case.measures[f"{k}{n}"] for k in ("unit", "dice", "size", "truth_size")
            )
            groups.setdefault((n, unit), []).append((case.name, *figures))
    return [_volume_agreement(*key, *members) for key, members in sorted(groups.items())]


@lru_cache(maxsize=4)  # most reviews change no size, and need not wait for the plots
def _volume_agreement(
    image: int, unit: str, *cases: tuple[str, float, float, float]
) -> VolumeAgreement:
    unit, per_unit = ("ml", 1000) if unit == "mm3" else (unit, 1)
    names, dice, *sizes = zip(*cases)
    found, true = np.divide(sizes, per_unit)
    differences = found - true
    bias, signs = differences.mean(), (-1, 1) if len(cases) >= _LIMITS_FROM else ()
    limits = tuple(bias + sign * 1.96 * differences.std(ddof=1) for sign in signs)
    scatter = scatter_cases(names, true, found, f"Truth ({unit})", f"Found ({unit})")
    scatter.axline((0, 0), slope=1, color="C1")
    labels = f"Mean of the two ({unit})", f"Found less truth ({unit})"
    bland_altman = scatter_cases(names, (found + true) / 2, differences, *labels)
    for level, style in zip((bias, *limits), "-::"):
        bland_altman.axhline(level, color="C1", linestyle=style)
    plots = inline_svg(scatter), inline_svg(bland_altman)
    return VolumeAgreement(image, unit, len(cases), np.mean(dice), bias, limits, plots)


def volumes_by(title: str, cells: Mapping[str, str], cases: list[CohortCase]) -> str:
    """Image 1's findings against a column, whose `cells` go by folder; "" if it has no use."""
    units = Counter(case.measures["unit1"] for case in cases if case.name in cells)
    unit = max(units, key=units.__getitem__, default="")
    shown = (c for c in cases if c.name in cells and c.measures["unit1"] == unit)
    return unit and _volumes_by(
        title, unit, *((c.name, cells[c.name], c.measures["size1"]) for c in shown)
    )


@lru_cache(maxsize=8)
def _volumes_by(title: str, unit: str, *cases: tuple[str, str, float]) -> str:
    """A scatter plot for a column of numbers, and a strip with its median for each group."""
    names, cells, given = zip(*cases)
    unit, sizes = ("ml", np.divide(given, 1000)) if unit == "mm3" else (unit, np.array(given))
    groups, title = sorted(set(cells)), title.replace("$", r"\$")  # or it would be set as maths
    if len(groups) > 2 and all(
        re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", cell) for cell in groups
    ):
        numbers = [float(cell.replace(",", ".")) for cell in cells]
        return inline_svg(scatter_cases(names, numbers, sizes, title, f"Found ({unit})"))
    if len(groups) > _MOST_GROUPS:
        return ""
    places = np.array([*map(groups.index, cells)])
    apart = np.random.default_rng(0).uniform(-0.15, 0.15, len(places))
    axes = scatter_cases(names, places + apart, sizes, title, f"Found ({unit}), with medians")
    medians, at = (
        [np.median(sizes[places == n]) for n in range(len(groups))],
        np.arange(len(groups)),
    )
    axes.hlines(medians, at - 0.3, at + 0.3, "C1")
    labels = [f"{group}\nscans: {cells.count(group)}" for group in groups]
    axes.set_xticks(at, labels, parse_math=False)
    return inline_svg(axes)


def scatter_cases(names: Iterable[str], x: Any, y: Any, xlabel: str, ylabel: str) -> Any:
    """A point for each case, which links to its overlay."""
    axes = new_axes((480, 360), xlabel=xlabel, ylabel=ylabel)
    axes.scatter(x, y, alpha=0.8).set_urls([f"#{quote(name)}" for name in names])
    return axes
