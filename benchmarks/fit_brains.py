"""Fit the models of the evidence in brain volumes: `python -m benchmarks.fit_brains`.

The steps (cells, two rounds of context, pixels) are fitted in turn, each on what the one before
gives. For a left-out figure, every step is fitted again without that set's examples.
"""

import pickle
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import special

from benchmarks.common import print_table
from benchmarks.fit import Examples, fit_leaving_out, store
from benchmarks.fit_brains_cases import cases
from napari_coseg import CosegOptions
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.heads import evidence, outline
from napari_coseg.coseg.differences.heads.by_evidence import (
    Evidence,
    brain_energy,
    smoothness_graph,
)
from napari_coseg.coseg.differences.heads.features import cell_features
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.solver import solve_with_options
from napari_coseg.image.filters import joined_to
from napari_coseg.image.logistic import Model
from napari_coseg.image.shapes import numbered_regions
from napari_coseg.results.agreement import lesion_f1

SETTINGS = {
    "cells": {"hidden": (16,), "decay": 5e-4, "steps": 1800},
    "flair_bright": {"hidden": (24,), "decay": 1e-4, "steps": 7000},  # it has most examples
    "context": {"hidden": (24,), "decay": 3e-4, "steps": 4000},
    "pixel": {"hidden": (8,), "decay": 1e-4, "steps": 1500},
}
_DRAWN = 8000  # examples from one image
_LESION_SHARE = 0.35  # from which a cell is lesion: the smallest ones fill no cell
_MISSED = 1.6  # Dice is highest where a missed pixel costs more than a false one
_WEIGHTS = {"real": 1.0, "damaged": 0.3, "simulated": 0.3}


@dataclass
class Sample:
    """One variant of a case. Its scan waits in `file`; its log odds are kept as made."""

    set: str
    made: str
    name: str
    contrasts: tuple
    file: Path
    size: int  # of the truth, in pixels, also beyond the automatic mask
    maps: dict = field(default_factory=dict)

    def load(self):
        """The normalised scan, its truth, and all that is abnormal in it."""
        return pickle.loads(self.file.read_bytes())[-3:]


def samples_in(folder: Path) -> list[Sample]:
    samples = []
    for number, (name, made, head) in enumerate(cases()):
        scan, file = head.normalised(), folder / str(number)
        file.write_bytes(pickle.dumps((scan, head.truth[scan.box], head.lesion[scan.box])))
        samples.append(Sample(name, made, head.name, head.contrasts, file, head.truth.sum()))
    return samples


def drawn(sample, features, truth, interest, pixel_size, rng) -> Examples:
    """An importance sample, with weights that undo it. `truth` is each lesion pixel's own weight.

    As in Dice, a pixel counts more in a case with little disease.
    """
    interest = interest / max(interest.sum(), 1e-9)
    if truth.any():
        interest = 0.65 * interest + 0.35 * truth / truth.sum()
    chances = np.minimum(_DRAWN * interest, 1)
    kept = np.flatnonzero(rng.random(truth.size) < chances)
    weight = (
        _WEIGHTS[sample.made] * pixel_size / (np.count_nonzero(truth) * pixel_size + 3000) ** 0.6
    )
    weight *= 1 + (len(sample.contrasts) > 2) + sample.set.startswith("healthy")  # both are scarce
    weight *= 1.6 if sample.set.startswith("glioma") else 1  # MS has more copies
    weights = weight * np.maximum(truth[kept], 1) / chances[kept]
    return Examples({k: v[kept] for k, v in features.items()}, truth[kept] > 0, weights)


def weighed(truth, pixel_size):
    """The weight of each lesion pixel: more than a normal one's, and most in a small lesion."""
    labels, _ = numbered_regions(truth)
    sizes = np.bincount(labels[truth], minlength=1) * pixel_size
    return np.append(0, _MISSED * (1000 / sizes[1:].clip(30, 1000)) ** 0.5).astype("f")[labels]


def on_lattice(scan, truth):
    return weighed(scan.priors.lattice.shrink(truth) > _LESION_SHARE, scan.priors.cell_size)


def using(models, left_out):
    """The package with the models that have not seen the set `left_out`."""
    chosen = {name: each.get(left_out, each[None]) for name, each in models.items()}
    return mock.patch.object(Model, "named", chosen.__getitem__)


def cell_examples(samples, rng):
    sets = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if len(sample.contrasts) > 1 and "adc" not in sample.contrasts:
            continue  # each of its channels is a sample too
        scan, truth, lesion = sample.load()
        truth, lesion = on_lattice(scan, truth), on_lattice(scan, lesion)
        for kind in evidence.kinds_of(scan.brain):
            cells, features = cell_features(scan.brain, kind)
            (contrast,) = scan.scales[kind.channel].contrasts
            # Oedema is dark in T1, though it is not what T1 alone is asked for.
            wanted = (lesion if kind.sign < 0 else truth).take(cells)
            interest = np.minimum(features["level"], 4) ** 2 + 4 * np.maximum(features["eroded"], 0)
            if sample.set.startswith("glioma") and contrast != "t1" and kind.sign > 0:
                # These masks leave out the white matter lesions of age, which others include.
                far = scan.priors.lattice.blur(lesion > 0, 5).take(cells) < 0.01
                interest[far & (features["white_matter"] > 0.6) & (features["eroded"] < 2)] = 0
            examples = drawn(sample, features, wanted, interest, scan.priors.cell_size, rng)
            sets[evidence.model_name(contrast, kind.sign)][sample.set].append(examples)
    return sets


def context_examples(samples, models, rng):
    """For the next round of context that `models` lack."""
    sets = defaultdict(list)
    for sample in samples:
        scan, truth, _ = sample.load()
        if not sample.maps:
            # Context must know the errors that new scans bring, so it learns from some (stacking).
            # With more than a third of those of one contrast, it stops trusting small lesions.
            share = 1 / 3 if len(sample.contrasts) == 1 else 1
            as_new = (sample.made != "real" or not sample.size) and rng.random() < share
            with using(models, sample.set if as_new else None):
                maps = evidence.evidence_maps(scan.brain, Progress())
            sample.maps = {kind: each.astype(np.float16) for kind, each in maps.items()}
        blend = _blend(sample, scan)
        cells, features = blend.context_features(blend.chance)
        for name in filter(models.__contains__, evidence.CONTEXT_MODELS):
            odds = evidence.on_cells(
                blend.level.shape, cells, models[name][None].log_odds(features)
            )
            cells, features = blend.context_features(special.expit(odds))
        wanted = on_lattice(scan, truth).take(cells)
        interest = (
            0.02 + features["chance"] + features["local_density"] ** 2 + features["enclosed"] / 4
        )
        sets[sample.set].append(
            drawn(sample, features, wanted, interest, scan.priors.cell_size, rng)
        )
    return sets


def _blend(sample, scan):
    return evidence.Blend.of(scan.brain, {k: v.astype(np.float32) for k, v in sample.maps.items()})


def pixel_examples(samples, models, rng):
    sets = defaultdict(list)
    for sample in samples[::3] + [each for each in samples if each.made == "real" and each.size]:
        scan, truth, _ = sample.load()
        blend = _blend(sample, scan)
        with using(models, None):
            odds = blend.odds_in_context()
        # This step only places the edge, so it learns from lesions that were rightly detected.
        right = (odds > 0) & (scan.priors.lattice.shrink(truth) > _LESION_SHARE)
        if (suspects := joined_to(odds > P.faintest, right)).any():
            found = Evidence.of(scan, blend, odds, suspects & False)
            box, _, near, features = outline.pixel_features(scan, found, suspects)
            interest = features["chance"] + features["peak_chance"] / 4
            size = np.prod(scan.spacing)
            sets[sample.set].append(
                drawn(sample, features, weighed(truth[box], size)[near], interest, size, rng)
            )
    return sets


def scores(sample, models, left_out):
    """Dice, lesion F1 and millilitres of a run with the defaults."""
    (scan, truth, _), options, progress = sample.load(), CosegOptions(), Progress()
    with using(models, left_out):
        blend = evidence.Blend.of(scan.brain, evidence.evidence_maps(scan.brain, progress))
        odds = blend.odds_in_context()
        labels = solve_with_options(
            brain_energy([smoothness_graph(scan, P.detection_smoothness)], [odds], options),
            options,
            progress,
        ).labels
        given = Evidence.of(scan, blend, odds, odds < -np.inf)
        found = outline.trace_outlines(
            scan, scan.priors.mask & ~labels[0], given, options, progress
        )
    size = np.prod(scan.spacing)
    found &= ~small_regions(found, P.smallest / size, None)
    dice = 2 * np.count_nonzero(found & truth) / max(found.sum() + sample.size, 1)
    return dice, lesion_f1(found, truth, P.smallest / size), found.sum() * size / 1000


def rows(samples, models):
    groups = defaultdict(list)
    for sample in samples:
        if sample.made == "real":
            kind = sample.set.split("_")[0] if sample.set.startswith(("gli", "hea")) else sample.set
            both = [scores(sample, models, left_out) for left_out in (None, sample.set)]
            groups[
                kind, "" if kind in ("healthy", "other_brains") else "+".join(sample.contrasts)
            ].append(both)
    for (kind, contrasts), each in groups.items():
        dice, f1, ml = np.transpose(each)
        figures = (*dice.mean(axis=1), *dice.min(axis=1), *f1.mean(axis=1), *ml.max(axis=1))
        yield kind, contrasts, len(each), *map(float, figures)


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        samples = samples_in(Path(folder))
        models = {
            name: fit_leaving_out(sets, **SETTINGS.get(name, SETTINGS["cells"]))
            for name, sets in cell_examples(samples, rng).items()
        }
        for name in evidence.CONTEXT_MODELS:
            examples = context_examples(samples, models, rng)
            models[name] = fit_leaving_out(examples, **SETTINGS["context"])
        models["pixel"] = fit_leaving_out(pixel_examples(samples, models, rng), **SETTINGS["pixel"])
        for name, each in models.items():
            store(name, each[None])
        figures = ("Dice", "worst", "lesion F1", "most ml")
        columns = [text for figure in figures for text in (figure, "left out")]
        print_table(
            "Brains, one scan", ["data", "contrasts", "cases", *columns], rows(samples, models)
        )


if __name__ == "__main__":
    main()
