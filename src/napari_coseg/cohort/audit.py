"""Keeping a case's record true when its files were edited elsewhere, or damaged."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.cohort import cases as stored
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.summary import read_rows
from napari_coseg.results.folder import (
    OVERLAY_FILE,
    REGIONS_FILE,
    encode_measured,
    load_regions,
    read_result,
)
from napari_coseg.results.images import is_blank
from napari_coseg.results.record import RUN_FILE

DAMAGED = "Its files are damaged or missing. Restore them, or resume the batch to compute it again."


def audited(folder: Path, case: CohortCase, thorough: bool = False) -> CohortCase:
    """The case as its files now are, measured and recorded again if they have changed.

    Versions up to 0.2 kept no digest of the files besides the masks. `thorough` reads those.
    """
    if case.status != "done" and case.message != DAMAGED:
        return case
    now = stored.as_on_disk(folder, case)
    rows = read_rows(folder / REGIONS_FILE, "region")
    listed = len(rows) == sum(case.measures.get(f"regions{n}", 0) for n in "12")
    agrees = now.masks == case.masks and listed and case.status == "done"
    if agrees and (case.others == now.others or (case.others is None and not thorough)):
        return case
    try:
        result = read_result(folder / RUN_FILE)
        truths = stored.read_truth(folder, result.case.scans)
    except InputError:
        stored.write_case(folder, case := replace(case, status="failed", message=DAMAGED), {})
        return case
    regions = load_regions(folder, result, stored.is_split(folder))
    remeasured = stored.measured(case, result, regions, truths)
    if case.computed is None and case.edited:  # version 1 kept the digest from before the edit
        sizes = [[each.measures.get(f"size{n}", 0) for n in "12"] for each in (case, remeasured)]
        agrees = listed and case.status == "done" and np.allclose(sizes[0], sizes[1])
    if agrees and case.others is None and (folder / OVERLAY_FILE).exists():
        return case
    files = encode_measured(result, regions)
    if any(map(is_blank, result.case.scans)):
        del files[OVERLAY_FILE]
    if now.masks != case.masks:
        case = remeasured.with_other_masks()
    elif listed:
        del files[REGIONS_FILE]  # the user may have added a column
    if case.status != "done":
        case = replace(case, status="done", message="")
    stored.write_case(folder, case, files)
    stored.write_case(folder, case := stored.as_on_disk(folder, case), {})
    return case
