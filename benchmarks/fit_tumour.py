"""Fit the models of a tumour's parts on BraTS, and score them with each case left out."""

import numpy as np
from scipy import special

from benchmarks.common import DATA, dice, print_table
from benchmarks.fit import Examples, fit_leaving_out, store
from napari_coseg import cosegment, read_scan, with_edits
from napari_coseg.results.tumour import tumour_of

CONTRASTS = "flair", "t1", "t1ce", "t2"


def cases():
    """Each tumour as we outline it and as BraTS does, with its true labels."""
    for folder in (path.parent for path in sorted(DATA.glob("brats2018/*/t1ce.nii.gz"))):
        result = cosegment([folder / f"{name}.nii.gz" for name in CONTRASTS])
        truth = read_scan(folder / "mask.nii.gz").data
        subject, ours = tumour_of(result)
        theirs = tumour_of(with_edits(result, findings=(truth > 0, None)))[1]
        yield folder.name, (ours, theirs, subject.take(truth))


def examples(features, truth, where):
    """Each case weighs the same, and its rarer class more, as Dice has it."""
    truth = truth[where]
    weights = np.where(truth, truth.mean(), 1 - truth.mean()) ** -0.5
    return [Examples({k: x[where] for k, x in features.items()}, truth, weights / weights.sum())]


def scores(tumour, truth, models):
    parts = np.zeros_like(truth)
    parts[tumour.box] = tumour.parts(models)
    return dice(parts == 3, truth == 4), dice(np.isin(parts, (1, 3)), np.isin(truth, (1, 4)))


def main(data=None) -> None:
    data = data or dict(cases())
    sets = {
        name: examples(t.enhancing_features(), truth[t.box] == 4, t.inside)
        for name, (_, t, truth) in data.items()
    }
    first = fit_leaving_out(sets, steps=400)
    for name, (_, t, truth) in data.items():
        enhancing = special.expit(first[name].log_odds(t.enhancing_features()))
        labels = truth[t.box]
        sets[name] = examples(t.core_features(enhancing), labels == 1, t.inside & (labels != 4))
    second = fit_leaving_out(sets, steps=400)
    store("enhancing", first[None])
    store("dead_core", second[None])
    rows = [[name] for name in data]
    for row, (name, (ours, theirs, truth)) in zip(rows, data.items()):
        for tumour, key in (ours, None), (ours, name), (theirs, name):
            row += scores(tumour, truth, (first[key], second[key]))
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    header = ["case", "enhancing", "core", "left out", "", "left out, in the true outline", ""]
    print_table("Dice of a tumour's parts", header, rows)


if __name__ == "__main__":
    main()
