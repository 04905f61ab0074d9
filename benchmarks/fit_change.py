"""Fit the two models of `change`, on real pairs and on changes simulated in real scans."""

from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import ndimage

from benchmarks.change import CHANGE, labels, scores, visits
from benchmarks.common import DATA, print_table
from benchmarks.fit import Examples, fit_leaving_out, store
from benchmarks.simulated_visits import simulated_visits
from napari_coseg import Progress, Scan, read_scan
from napari_coseg._base.cache import Cache
from napari_coseg.coseg.change.features import candidates, local_maximum
from napari_coseg.coseg.change.pairing import aligned_pair
from napari_coseg.coseg.change.subtraction import Subtraction
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.session import cosegment
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.logistic import Model
from napari_coseg.image.resampling import resample
from napari_coseg.image.shapes import numbered_regions

FEATURES = {
    "change": (
        *("z", "contrast", "abnormality", "unusual sign"),
        *("white", "fluid", "inside"),
    ),
    "change_outline": ("of strong", "unblurred", "z", "fluid"),
}
RADII = (2.0, 2.0, 2.0, 2.5, 2.5, 2.5, 3.0, 3.0, 3.0, 4.0, 4.0, 5.0, 8.0)
SIMULATED = {  # a real brain, its lesions' contrast, and the second visit's slices in mm
    "simulated in FLAIR": (
        ("ms_mslesseg/P18_visit1/flair", 0.25, 2),
        ("ms_isbi2015/training01/flair", 0.25, 0),
        ("ms_thick/104252/flair", 0.4, 0),
    ),
    "simulated in T1 and T2": (("ibsr18/IBSR_07/t1", -0.3, 3), ("ms_mni/patient07/t2", 0.5, 4)),
}


class Pair(NamedTuple):
    """`changed` and `unsure` are on the second visit's grid."""

    before: Scan
    after: Scan
    changed: np.ndarray
    unsure: np.ndarray
    weight: float


def pairs() -> Iterator[tuple[str, Pair]]:
    """Pairs whose changes were outlined on the subtraction image count most."""
    for patient in "patient01", "patient03":
        changed = labels(patient, "change_mask")
        scans = visits(DATA / "ms_longitudinal" / patient)
        yield patient, Pair(*scans, changed, np.zeros_like(changed), 1.0)
    folders = [DATA / f"ms_mslesseg/P14_visit{number}" for number in (1, 2)]
    before, after = (read_scan(each / "mask.nii.gz").data > 0 for each in folders)
    scans = [read_scan(each / "flair.nii.gz") for each in folders]
    yield "P14", Pair(*scans, before ^ after, before & after, 0.5)
    for name, brains in SIMULATED.items():
        for seed, (brain, contrast, slices) in enumerate(brains, 10):
            scan = read_scan(DATA / f"{brain}.nii.gz")
            made = simulated_visits(scan, contrast, seed, slices, radii=RADII)
            yield name, Pair(*made, np.zeros_like(made.gained), 0.5)


def examples(pair: Pair) -> dict[str, Examples]:
    """For detection the local maxima of z, and for outlines the pixels at true changes.

    Small changes weigh nearly as much as large ones.
    """
    subjects, progress = tuple(map(StandardSubject.of, pair[:2])), Progress()
    both = aligned_pair(Comparison(subjects, (None, None), (), CHANGE, Cache(), progress), progress)
    found = candidates(both, Subtraction(both, 0, progress), both.contrasts[0], progress)

    def on_fixed(mask: np.ndarray) -> np.ndarray:
        mask, to_second = subjects[1].take(mask)[both.boxes[1]], np.linalg.inv(both.to_fixed)
        return (
            mask if both.fixed else resample(mask, to_second, both.context.shape, 0, progress) > 0.5
        )

    regions = numbered_regions(on_fixed(pair.changed))[0]
    lesion, sure = regions[found.points], ~on_fixed(pair.unsure)[found.points]
    sizes = np.bincount(regions.ravel())[lesion] * (lesion > 0)
    z = np.zeros(regions.shape)
    z[found.points] = found.features["z"] + 1e-3 * found.features["unblurred"]
    peaks = sure & (z == ndimage.maximum_filter(z, 3))[found.points] & (z[found.points] > 0.4)
    peaks &= (lesion > 0) | (local_maximum(sizes, found.points, both, 1.5) == 0)
    shared = np.where(lesion[peaks] > 0, np.bincount(lesion[peaks])[lesion[peaks]], 1)
    near = local_maximum(sizes, found.points, both, 3.0) * sure
    chosen = {
        "change": (peaks, shared**-0.75),
        "change_outline": (near > 0, near[near > 0] ** -0.5 / np.sum(near[near > 0] ** -0.5)),
    }
    return {
        name: Examples(
            {key: found.features[key][where] for key in FEATURES[name]},
            lesion[where] > 0,
            pair.weight * weights,
        )
        for name, (where, weights) in chosen.items()
    }


def measured(pair: Pair, models: dict[str, Model]) -> tuple[float, float]:
    stored = Model.named
    with mock.patch.object(Model, "named", lambda name: models.get(name) or stored(name)):
        vanished, new = cosegment(pair.before, pair.after, "change").residual
    found = new | vanished if vanished.shape == new.shape else new
    return scores(found & ~pair.unsure, pair.changed, pair.after.voxel_size)


def main() -> None:
    cases = [(name, pair, examples(pair)) for name, pair in pairs()]
    fits = {}
    for model in FEATURES:
        sets = {name: [e[model] for own, _, e in cases if own == name] for name, _, _ in cases}
        fits[model] = fit_leaving_out(sets, steps=5000)
        store(model, fits[model][None])
    rows = (
        (
            name,
            *(x for key in (None, name) for x in measured(pair, {m: fits[m][key] for m in fits})),
        )
        for name, pair, _ in cases
    )
    print_table("Change", ["Set", "Dice", "Lesion F1", "Left out: Dice", "Lesion F1"], rows)


if __name__ == "__main__":
    main()
