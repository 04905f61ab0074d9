"""The `differences` task on each kind of scan, beside independent cuts and a plain threshold."""

import time

import numpy as np

from benchmarks.common import DATA, dice, print_table
from napari_coseg import CosegOptions, Session, cosegment, read_scan
from napari_coseg.image.intensity import main_peak

NORMAL = {
    "flair": DATA / "healthy_flair/kirby113_flair.nii.gz",
    "t1": DATA / "healthy/kirby113/t1.nii.gz",
    "t1c": DATA / "healthy/kirby113/t1.nii.gz",
    "t2": DATA / "healthy/kirby113/t2.nii.gz",
    "dwi": DATA / "stroke_dwi/normal_b13/dwi.nii.gz",
    "adc": DATA / "stroke_dwi/normal_b13/adc.nii.gz",
}
KINDS = {
    "Glioma, FLAIR": ["brats2018/*/flair.nii.gz"],
    "Glioma, T2": ["brats2018/*/t2.nii.gz"],
    "MS, 1 mm FLAIR": ["ms_mni/*/flair.nii.gz", "ms_mslesseg/*_visit1/flair.nii.gz"],
    "MS, 4.4 mm FLAIR, skull on": ["ms_isbi2015/*/flair.nii.gz"],
    "MS, 7 mm FLAIR, skull on": ["ms_thick/*/flair.nii.gz"],
    "Stroke, DWI and ADC": ["stroke_dwi/case*/dwi.nii.gz"],
    "Old stroke (T2), tumour (T1c)": ["other_brains/*/t2.nii.gz", "other_brains/*/t1c.nii.gz"],
}
HEALTHY = "healthy*/*.nii.gz", "healthy/*/*.nii.gz", "ibsr18/*/t1.nii.gz", "stroke_dwi/nor*/dwi.*"
THRESHOLDS = np.arange(1, 10, 0.25)


def files(*patterns):
    return [path for pattern in patterns for path in sorted(DATA.glob(pattern))]


def truth(path):
    return read_scan(path.with_name("mask.nii.gz")).data > 0


def contrast(path):
    return path.name.split(".")[0].split("_")[-1]


def scans(path):
    """A patient's channels, and a healthy person's."""
    names = ["dwi", "adc"] if contrast(path) == "dwi" else [contrast(path)]
    patient = [path, *(path.with_name(f"{name}.nii.gz") for name in names[1:])]
    return [read_scan(each) for each in patient], [NORMAL[name] for name in names]


def threshold_dice(scan, brain, lesion):
    """Of each threshold, in widths of the brain's main peak."""
    values = scan.data[brain].astype(np.float32)
    centre, width = main_peak(values[::16])
    levels, inside = (values - centre) / width, lesion[brain]
    found, right = (
        len(each) - np.searchsorted(np.sort(each), THRESHOLDS) for each in (levels, levels[inside])
    )
    return 2 * right / (found + lesion.sum())


def lesion_rows(checks):
    for kind, patterns in KINDS.items():
        scores, thresholds = [], []
        for path in files(*patterns):
            (patient, normal), lesion = scans(path), truth(path)
            session = Session(patient, normal)
            result = session.run()
            if kind == "Glioma, FLAIR":
                checks.append(check(session, result, lesion))
            others = cosegment(patient), session.run(CosegOptions(method="independent"))
            scores.append([dice(each.residual[0], lesion) for each in (result, *others)])
            thresholds.append(threshold_dice(patient[0], result.masks[0], lesion))
        means = np.mean(scores, axis=0)
        worst = min(each[0] for each in scores)
        yield kind, len(scores), means[0], worst, *means[1:], np.mean(thresholds, axis=0).max()


def check(session, result, lesion):
    """How well `inconsistent` points at the errors, and what one dab on an error costs."""
    wrong, unsure = result.residual[0] ^ lesion, result.inconsistent[0]
    seeds, (x, y, z) = np.zeros(wrong.shape, np.uint8), np.argwhere(wrong)[wrong.sum() // 2]
    seeds[x - 2 : x + 3, y - 2 : y + 3, z] = 1 + lesion[x, y, z]
    start = time.process_time()
    session.run(seeds=(seeds, None))
    shares = unsure.sum() / result.masks[0].sum(), unsure[wrong].mean(), result.gap
    return *(100 * share for share in shares), time.process_time() - start


def healthy_rows():
    paths = files(*HEALTHY)
    paired = [(path, NORMAL[contrast(path)]) for path in paths if path != NORMAL[contrast(path)]]
    for name, cases in ("a healthy scan", paired), ("nothing", [(path,) for path in paths]):
        found = [cosegment(*case).residual_volume[0] / 1000 for case in cases]
        yield name, len(found), float(np.median(found)), float(max(found))


def main() -> None:
    checks = []
    columns = ["defaults", "worst", "one scan", "independent cuts", "best threshold"]
    print_table("Differences: mean Dice", ["data", "cases", *columns], lesion_rows(checks))
    columns = ["inconsistent, % of brain", "% of errors in it", "gap, %", "a stroke, CPU s"]
    print_table("Differences: means on the FLAIR gliomas", columns, [np.mean(checks, axis=0)])
    columns = ["reference", "cases", "median ml", "most ml"]
    print_table("Differences: found in healthy scans", columns, healthy_rows())
