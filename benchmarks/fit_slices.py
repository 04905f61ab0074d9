"""Fit the models for lone slices of heads, and print their in-sample and left-out figures.

    python -m benchmarks.fit_slices [CACHE.pickle]

It takes about five minutes, of which a cache of the registrations saves three.
"""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from benchmarks.common import DATA, print_table
from benchmarks.fit import Examples, fit, store
from benchmarks.fit_slices_cases import (
    cut_slices,
    drawn_organs,
    other_pictures,
    phantoms,
    real_slices,
    varied,
    with_mass,
    with_skull,
)
from napari_coseg import Progress
from napari_coseg.coseg.differences.heads.evidence import SURE
from napari_coseg.coseg.differences.heads.slice_features import SliceChannel
from napari_coseg.image.head_slice import HeadSlice
from napari_coseg.image.masks.skull import HeadOutline

FOLDS = 4
REAL = "lgg", "brisc", "ct_bleeds"
COPIES = {"lgg": 1, "brisc": 4, "ct_bleeds": 2}
SET_WEIGHTS = {"lgg": 1.3, "brisc": 1, "ct_bleeds": 1.2, "cut_ms": 0.5, "cut_stroke": 0.5}
NETWORK = {"hidden": (24, 16), "decay": 1e-3, "steps": 3000}
SIZE = 600  # cells: lesions of this size weigh twice their area, smaller ones more


def folds_of(cases):
    """No patient is in two."""
    patients = sorted({case.patient for case in cases})
    return np.array([patients.index(case.patient) % FOLDS for case in cases])


def fit_decision(name, cases, features, truths, **settings):
    """A model of whole slices."""
    examples = [Examples(each, np.array([truth])) for each, truth in zip(features, truths)]
    folds, settings = folds_of(cases), {"steps": 400, "decay": 2e-3, **settings}
    models = [fit([e for e, f in zip(examples, folds) if f != k], **settings) for k in range(FOLDS)]
    store(name, whole := fit(examples, **settings))
    truths = np.array(truths)
    wrong = [
        np.array([model.log_odds(each) > 0 for model, each in zip(chosen, features)]) != truths
        for chosen in ([whole] * len(cases), [models[k] for k in folds])
    ]
    rows = [
        (str(v), int(np.sum(truths == v)), *(w[truths == v].mean() for w in wrong))
        for v in (True, False)
    ]
    print_table(f"{name}: errors", ["truth", "slices", "in sample", "patients left out"], rows)


def registered(rng):
    """The heads, with varied copies and simulated masses, and the other pictures; with fits."""
    cases = [*real_slices(DATA), *cut_slices(DATA), *phantoms()]
    drawn = [
        c
        for c in cases
        if not c.skull and (c.group in ("cut_t2", "cut_t1c", "phantom") or rng.random() < 0.3)
    ]
    copies = [COPIES.get(case.group, case.skull or rng.random() < 0.15) for case in cases]
    cases += [varied(case, rng) for case, count in zip(cases, copies) for _ in range(count)]
    cases += [varied(with_skull(case, rng), rng) for case in drawn]
    outlines = [HeadOutline.of(np.float32(case.image), (1, 1)) for case in cases]
    cases, outlines = zip(*((case, each) for case, each in zip(cases, outlines) if each))
    is_ct = [case.contrast == "ct" for case in cases]
    fit_decision("slice_is_ct", cases, [each.features for each in outlines], is_ct)
    mri = [(case, each) for case, each in zip(cases, outlines) if case.contrast != "ct"]
    features = [each.skull_features for _, each in mri]
    fit_decision("slice_has_skull", [c for c, _ in mri], features, [c.skull for c, _ in mri])

    def placed(cases):
        heads = ((c, HeadSlice.of(np.float32(c.image), (1, 1), Progress())) for c in cases)
        return [(case, head) for case, head in heads if head]

    heads, masses = placed(cases), []
    for case, head in heads:
        brain = head.on_image(head.mask & (head.outline.zones == 3)) > 0.5
        if case.contrast in ("t1", "ct") and case.skull and not case.lesion.any() and brain.any():
            masses.append(with_mass(case, brain if case.brain is None else case.brain, rng))
    return heads + placed(masses[::2]), placed([*other_pictures(DATA), *drawn_organs()])


def fit_kinds(heads, others):
    both = heads + others
    is_head = [case.contrast is not None for case, _ in both]
    fit_decision(
        "slice_is_head", [c for c, _ in both], [h.features for _, h in both], is_head, hidden=(12,)
    )
    for name, among in ("t2", ("t1", "t2", "flair")), ("t1", ("t1", "flair")):
        cases, features = zip(*((c, h.features) for c, h in heads if c.contrast in among))
        fit_decision(
            f"slice_is_{name}", cases, features, [c.contrast == name for c in cases], decay=1e-2
        )


class Cells:
    """One slice on its lattice, with its features in the mask."""

    def __init__(self, case, head):
        image, head = np.float32(case.image), replace(head, chances=(head.contrasts(),))
        box, (self.channel,) = SliceChannel.all_of(head, image[None], head.image_mask(image))
        lattice, self.mask, self.case = self.channel.lattice, self.channel.mask, case
        lesion = lattice.shrink(case.lesion[box]) > 0.5
        self.truth = lesion[self.mask]
        self.margin = ndimage.binary_dilation(lesion, iterations=3)[self.mask]
        self.size, self.area = np.divide([case.lesion.sum(), image.size], np.prod(lattice.factors))
        self.features = self.inside(self.channel.features())

    def inside(self, features):
        return {k: np.float16(v[self.mask] if np.ndim(v) else v) for k, v in features.items()}

    def in_context(self, odds):
        whole = np.full(self.mask.shape, -SURE, np.float32)
        whole[self.mask] = odds
        return self.features | self.inside(self.channel.context(whole))

    def examples(self, features, hardness, rng):
        """Importance sampling: hard normal cells are drawn more often, and weigh less."""
        inside, outside = np.flatnonzero(self.truth), np.flatnonzero(~self.truth)
        chances = np.float64(hardness[outside]) / hardness[outside].sum(dtype=float)
        drawn = rng.choice(len(outside), 500, p=chances)
        lesion = rng.permutation(inside)[:200]
        weight = 2 * (SIZE / max(inside.size, SIZE / 10)) ** 0.5 * inside.size / max(lesion.size, 1)
        weights = np.r_[np.full(lesion.size, weight), 1 / (500 * chances[drawn])]
        weights *= SET_WEIGHTS.get(self.case.group, 0.7) * self.channel.lattice.spacing[0]
        cells = np.r_[lesion, outside[drawn]]
        chosen = {name: each[cells] if each.ndim else each for name, each in features.items()}
        return Examples(chosen, self.truth[cells], weights)


def cross_fitted(slices, features, hardness, folds, rng):
    """The model of all slices, and each slice's odds by the model of the other folds."""
    examples = [s.examples(f, h, rng) for s, f, h in zip(slices, features, hardness)]
    models = {
        k: fit([e for e, f in zip(examples, folds) if f != k], **NETWORK) for k in {None, *folds}
    }
    return models[None], [models[k].log_odds(each) for k, each in zip(folds, features)]


def fit_lesions(slices, folds, rng):
    """The second model learns from left-out odds of the first, as it will meet them in use."""
    hardness = [np.maximum(s.features["level"], 0) / 2 + 0.3 + 3 * s.margin for s in slices]
    first, odds = cross_fitted(slices, [s.features for s in slices], hardness, folds, rng)
    features = [s.in_context(each) for s, each in zip(slices, odds)]
    hardness = [0.03 + special.expit(each) ** 0.5 for each in odds]
    return first, *cross_fitted(slices, features, hardness, folds, rng)


def figures(slices, odds):
    """Dice by set, and the share of normal slices with a finding on over 0.5% of the picture."""
    found = {}
    for each, own in zip(slices, odds):
        marked, group = own > 0, each.case.group + " varied" * each.case.name.endswith("~")
        if each.size:
            dice = 2 * np.sum(marked & each.truth) / (marked.sum() + each.size)
            found.setdefault(group, []).append(dice)
        else:
            name = "false, real" if each.case.group in REAL else "false, cut"
            found.setdefault(name, []).append(marked.sum() > 0.005 * each.area)
    return {name: np.mean(each) for name, each in sorted(found.items())}


def main(cache=None):
    rng = np.random.default_rng(0)
    if cache and Path(cache).exists():
        heads, others = pickle.loads(Path(cache).read_bytes())
    else:
        heads, others = registered(rng)
        if cache:
            Path(cache).write_bytes(pickle.dumps((heads, others)))
    fit_kinds(heads, others)
    slices, rng = [Cells(*each) for each in heads], np.random.default_rng(1)
    first, second, by_patient = fit_lesions(slices, folds_of([s.case for s in slices]), rng)
    store("slice", first)
    store("slice_context", second)
    own = [second.log_odds(s.in_context(first.log_odds(s.features))) for s in slices]
    # Simulated masses are left out with the set that they were put into.
    sources = {s.case.patient: s.case.group for s in slices if s.case.group in REAL}
    by_set = fit_lesions(slices, [sources.get(s.case.patient, "cut") for s in slices], rng)[2]
    columns = [figures(slices, each) for each in (own, by_patient, by_set)]
    rows = [(name, *(each[name] for each in columns)) for name in columns[0]]
    print_table("Lesions", ["set", "in sample", "patients left out", "set left out"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
