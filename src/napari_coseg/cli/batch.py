"""`napari-coseg batch`: a cohort."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from inspect import signature

from napari_coseg.cli.console import print_notes, progress_bar
from napari_coseg.cli.run import given_model, task_options
from napari_coseg.cohort import run_cohort
from napari_coseg.cohort.report import SHEET_FILE, SUMMARY_FILE
from napari_coseg.results.stored import OtherVersionWarning


def batch(arguments: Namespace) -> int:
    given = {k: v for k, v in vars(arguments).items() if k in signature(run_cohort).parameters}
    model = given["model"] = given_model(arguments)
    printed_below = warnings.catch_warnings(action="ignore", category=OtherVersionWarning)
    with printed_below, progress_bar(arguments.quiet, first_step=0.0) as progress:
        cohort = run_cohort(**given, options=task_options(arguments, model), progress=progress)
    for case in cohort.failed:
        print(f"{case.id} failed: {cohort.error(case)}", file=sys.stderr)
    print_notes(cohort.notes)
    done = sum(case.status == "done" for case in cohort.cases)
    reports = " and ".join(str(arguments.output / name) for name in (SUMMARY_FILE, SHEET_FILE))
    print(f"{done} of {len(cohort)} cases are done. See {reports}.")
    return int(any(case.review != "excluded" for case in cohort.failed))
