"""`napari-coseg export`: saved results in other programs' formats."""

from __future__ import annotations

from argparse import Namespace

from napari_coseg.cohort import open_cohort
from napari_coseg.results import exports
from napari_coseg.results.folder import COHORT_FILE, load_regions, load_result
from napari_coseg.results.record import RunRecord
from napari_coseg.results.runfile import run_path


def export(arguments: Namespace) -> None:
    """A batch's failed and excluded cases are left out."""
    source, output = arguments.result, arguments.output
    names = [""]
    if (source / COHORT_FILE).exists():
        names = [x.name for x in open_cohort(source).cases if x.counts]
    for name in names:
        path = run_path(source / name)
        result = load_result(path)
        regions = load_regions(path.parent, result, RunRecord.load(path).split)
        folder = output / name if output else path.parent
        settings = {"regions": regions, "overwrite": arguments.overwrite}
        print(*exports.export(result, folder, *arguments.formats, **settings), sep="\n")
