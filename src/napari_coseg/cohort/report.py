"""A cohort's summary table and contact sheet. Both show ids, and no paths."""

from __future__ import annotations

from collections import Counter
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from napari_coseg._base.version import __version__
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import OVERLAY_FILE, REGIONS_FILE
from napari_coseg.results.tables import amount_text, encode_csv

if TYPE_CHECKING:
    from napari_coseg.cohort.folder import Case

SUMMARY_FILE, SHEET_FILE = "summary.csv", "index.html"

_MEASURES = (
    *(f"{name}{n}" for n in (1, 2) for name in ("regions", "size", "largest", "unit")),
    *("inconsistent_share", "energy", "lower_bound", "gap"),
)


def summary_csv(cases: list[Case]) -> bytes:
    rows = (
        [
            *(case.id, case.status, case.review),
            *(case.measures.get(name, "") for name in _MEASURES),
            *(case.name, case.message),
        ]
        for case in cases
    )
    return encode_csv(["id", "status", "review", *_MEASURES, "folder", "message"], rows)


def contact_sheet(cases: list[Case], options: CosegOptions) -> bytes:
    counts = Counter(case.status for case in cases)
    counts.update(case.review for case in cases if case.review != "unreviewed")  # type: ignore[misc]
    page = _template().render(
        cases=cases,
        counts=counts,
        options={"task": options.task, **options.model_dump(exclude_defaults=True)},
        version=__version__,
        files={"summary": SUMMARY_FILE, "overlay": OVERLAY_FILE, "regions": REGIONS_FILE},
    )
    return page.encode(errors="replace")


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters["amount"] = amount_text
    return environment.get_template("sheet.html")
