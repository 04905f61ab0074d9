"""The `differences` task on gliomas, MS and healthy pairs, beside the best single threshold."""

import itertools

import numpy as np

from benchmarks.common import DATA, dice, print_table
from napari_coseg import cosegment, read_scan
from napari_coseg.image.intensity import main_peak

REFERENCES = {
    "patient07": DATA / "ms_mni/patient07/flair.nii.gz",
    "healthy FLAIR": DATA / "healthy_flair/kirby113_flair.nii.gz",
}
HEALTHY_PAIRS = {
    "patient07 and the healthy FLAIR": tuple(REFERENCES.values()),
    **{
        f"IBSR {one} and {other}": [DATA / f"ibsr18/IBSR_{n}/t1.nii.gz" for n in (one, other)]
        for one, other in itertools.combinations(("01", "03", "07"), 2)
    },
}
THRESHOLDS = np.arange(1, 5, 0.25)
WITH_AND_WITHOUT = {}, {"histogram_weight": 0}


def gliomas():
    return sorted((DATA / "brats2018").iterdir())


def truth(folder):
    return read_scan(folder / "mask.nii.gz").data > 0


def lesion_dice(folder, reference, **options):
    found = cosegment(folder / "flair.nii.gz", reference, **options).residual[0]
    return dice(found, truth(folder))


def ms_dice(contrasts, **options):
    folders = DATA / "ms_mni/patient19", DATA / "ms_mni/patient07"
    images = ([folder / f"{name}.nii.gz" for name in contrasts] for folder in folders)
    return dice(cosegment(*images, **options).residual[0], truth(folders[0]))


def residual_percent(first, second, **options):
    """The larger of the two residuals, as a share of its brain."""
    result = cosegment(first, second, **options)
    return max(100 * float(r.sum() / m.sum()) for r, m in zip(result.residual, result.masks))


def peak_widths(path):
    image = read_scan(path).data
    values = image[image != 0].astype(np.float32)
    centre, width = main_peak(values)
    return (values - centre) / width, image != 0


def threshold_dice(folder):
    values, brain = peak_widths(folder / "flair.nii.gz")
    lesion = truth(folder)[brain]
    return [dice(values > threshold, lesion) for threshold in THRESHOLDS]


def rows():
    by_threshold = np.array([threshold_dice(folder) for folder in gliomas()])
    best = by_threshold.mean(axis=0).argmax()
    for name, path in REFERENCES.items():
        normal = read_scan(path)
        scores = [[lesion_dice(f, normal, **o) for f in gliomas()] for o in WITH_AND_WITHOUT]
        scores.append(by_threshold[:, best])
        yield f"10 gliomas against {name}, mean Dice", *np.mean(scores, axis=1)
        yield "The worst of them", *np.min(scores, axis=1)
    baseline = max(threshold_dice(DATA / "ms_mni/patient19"))
    for contrasts in (["flair"], ["flair", "t1", "t2"]):
        scores = (ms_dice(contrasts, **options) for options in WITH_AND_WITHOUT)
        yield (
            f"MS, patient19 against patient07, {'+'.join(contrasts).upper()}, Dice",
            *scores,
            baseline,
        )
    for name, pair in HEALTHY_PAIRS.items():
        above = max(100 * np.mean(peak_widths(path)[0] > THRESHOLDS[best]) for path in pair)
        shares = (residual_percent(*pair, **options) for options in WITH_AND_WITHOUT)
        yield f"{name}, % residual", *shares, above


def main() -> None:
    header = ["data", "defaults", "histogram term off", "best single threshold"]
    print_table("Differences", header, rows())
