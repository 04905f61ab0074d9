"""Whether a batch's doubt puts its worst cases first, and what reviewing a case costs."""

import tempfile
import time

from scipy.stats import spearmanr

from benchmarks.common import DATA, print_table
from napari_coseg import run_cohort

SCANS = (
    "brats2018/*/flair.nii.gz",
    "ms_mni/*/flair.nii.gz",
    "ms_mslesseg/*/flair.nii.gz",
    "ms_isbi2015/*/flair.nii.gz",
    "ms_thick/*/flair.nii.gz",
    "stroke_dwi/case*/dwi.nii.gz",
    "other_brains/*/t[12]*.nii.gz",
)


def main() -> None:
    paths = (path for pattern in SCANS for path in sorted(DATA.glob(pattern)))
    rows = [
        {"id": path.parent.name, "image1": path, "truth1": truth}
        for path in paths
        if (truth := path.with_name("mask.nii.gz")).exists()
    ]
    with tempfile.TemporaryDirectory() as folder:
        cohort = run_cohort(rows, folder)
        done = [case for case in cohort.by_doubt() if case.status == "done"]
        columns = ("doubt", "inconsistent_share", "size1", "dice1")
        figures = [[case.measures[name] for name in columns] for case in done]
        print_table(
            "Cases by doubt", ("case", *columns), ([c.id, *f] for c, f in zip(done, figures))
        )
        print_table(
            f"Rank correlation with Dice, {len(done)} cases",
            columns[:-1],
            [spearmanr(figures).statistic[-1, :-1].tolist()],
        )
        start = time.process_time()
        result = cohort.load(cohort.cases[0])
        loaded = time.process_time()
        cohort.save_edit(cohort.cases[0], result)
        seconds = loaded - start, time.process_time() - loaded
        print_table("CPU seconds to review a glioma", ("load", "save"), [seconds])
