"""A cohort's page: the overlays, which cases to check first, and agreement with the truth."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.summary import SUMMARY_FILE
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import OVERLAY_FILE, REGIONS_FILE
from napari_coseg.results.pages import render
from napari_coseg.results.record import PRIVATE_OPTIONS

SHEET_FILE = "index.html"

_LIMITS_FROM = 3  # cases


@dataclass(frozen=True)
class Axis:
    """Round `ticks` that span the values."""

    title: str
    ticks: list[float]

    @classmethod
    def around(cls, title: str, values: Iterable[float]) -> Axis:
        low, *_, high = sorted([0.0, *values])
        rough = (high - low) / 5 or 1.0
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls(title, [number * step for number in range(first, last + 1)])

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Plot:
    """A point for each case, and lines from the left edge to the right: (from, to, dashed)."""

    x: Axis
    y: Axis
    points: list[tuple[CohortCase, float, float]]
    lines: list[tuple[float, float, bool]]


@dataclass(frozen=True)
class VolumeAgreement:
    """Found against true sizes, and their Bland-Altman plot. `limits` hold 95% of differences."""

    image: int
    unit: str
    count: int
    dice: float
    bias: float
    limits: tuple[float, ...]
    plots: tuple[Plot, Plot]


def by_doubt(cases: list[CohortCase]) -> list[CohortCase]:
    """The most doubtful first, and those without a result last."""
    return sorted(cases, key=lambda case: (case.status != "done", -case.measures.get("doubt", 0)))


def contact_sheet(cases: list[CohortCase], options: CosegOptions, notes: Iterable[str]) -> bytes:
    counts: Counter[str] = Counter(case.status for case in cases)
    counts.update(case.review for case in cases if case.review != "unreviewed")
    chosen = options.model_dump(exclude_defaults=True, exclude=PRIVATE_OPTIONS)
    waiting = [case for case in cases if case.review == "unreviewed" and case.measures.get("doubt")]
    return render(
        __package__,
        "sheet.html",
        cases=cases,
        counts=counts,
        notes=notes,
        doubtful=by_doubt(waiting)[:5],
        agreements=list(volume_agreements(cases)),
        options={"task": options.task, **chosen},
        files={"summary": SUMMARY_FILE, "overlay": OVERLAY_FILE, "regions": REGIONS_FILE},
    )


def volume_agreements(cases: list[CohortCase]) -> Iterator[VolumeAgreement]:
    """One for each image and unit that has a truth. Excluded cases do not count."""
    groups: dict[tuple[int, str], list[CohortCase]] = {}
    for case in cases:
        for image in 1, 2:
            if f"dice{image}" in case.measures and case.review != "excluded":
                groups.setdefault((image, case.measures[f"unit{image}"]), []).append(case)
    for (image, unit), members in sorted(groups.items()):
        yield _volume_agreement(image, unit, members)


def _volume_agreement(image: int, unit: str, cases: list[CohortCase]) -> VolumeAgreement:
    unit, per_unit = ("ml", 1000) if unit == "mm3" else (unit, 1)
    found, true = (
        [case.measures[f"{name}{image}"] / per_unit for case in cases]
        for name in ("size", "truth_size")
    )
    differences = [one - other for one, other in zip(found, true)]
    means = [(one + other) / 2 for one, other in zip(found, true)]
    bias = statistics.fmean(differences)
    signs = (-1, 1) if len(cases) >= _LIMITS_FROM else ()
    limits = tuple(bias + sign * 1.96 * statistics.stdev(differences) for sign in signs)
    x, y = (Axis.around(f"{name} ({unit})", found + true) for name in ("Truth", "Found"))
    scatter = Plot(x, y, list(zip(cases, true, found)), [(0, x.ticks[-1], False)])
    bland_altman = Plot(
        Axis.around(f"Mean of the two ({unit})", means),
        Axis.around(f"Found less truth ({unit})", [*differences, *limits]),
        list(zip(cases, means, differences)),
        [(bias, bias, False), *((limit, limit, True) for limit in limits)],
    )
    dice = statistics.fmean(case.measures[f"dice{image}"] for case in cases)
    return VolumeAgreement(image, unit, len(cases), dice, bias, limits, (scatter, bland_altman))
