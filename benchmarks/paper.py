"""Table 1 of Mukherjee, Singh and Dyer (2009), on the stone and banana pairs at 128x128."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.common import print_table, timed
from benchmarks.objects import Pair, wrong_on_both
from benchmarks.paper_setting import NAMES, paper_energy, small_photos
from napari_coseg import CosegResult, PairEnergy, cosegment, solve, solve_l1

# % wrong for its own method, independent cuts and the L1 model; its rounding over the LP value.
PUBLISHED = {"stone": (1.56, 3.57, 1.92, 1.04), "banana": (3.02, 7.75, 3.33, 1.02)}
L1_WEIGHTS = (0.01, 0.03, 0.1, 0.3, 1.0)


def with_weight(energy: PairEnergy, weight: float) -> PairEnergy:
    return replace(energy, bin_weights=np.full_like(energy.bin_weights, weight))


def paper_constant(energy: PairEnergy) -> float:
    """What the paper's energy has more than ours: each pixel's two costs add up to 1."""
    return float(sum(np.sum(1 - np.abs(image.unary)) / 2 for image in energy.images))


def _table_rows(name: str) -> Iterator[list[Any]]:
    photos, energy = small_photos(name), paper_energy(name)
    error, independent, l1, approximation = PUBLISHED[name]
    solve(energy, exact_roof=True)  # loads the compiled code
    seconds, paper = timed(lambda: solve(energy, "independent", exact_roof=True))
    assert paper.roof_bound is not None
    constant, value = paper_constant(energy), paper.roof_bound
    halves = float(100 * np.mean(paper.inconsistent))
    for title, (time, found), published in (
        ("roof dual, its rounding", (seconds, paper), (error, approximation)),
        ("roof dual, tight rounding", timed(lambda: solve(energy)), ("", "")),
    ):
        ratio = (found.energy + constant) / (value + constant)
        wrong = wrong_on_both(photos, found.labels)
        yield [name, title, wrong, published[0], halves, ratio, published[1], time]
    seconds, alone = timed(lambda: solve(with_weight(energy, 0)))
    wrong = wrong_on_both(photos, alone.labels)
    yield [name, "independent cuts (histogram off)", wrong, independent, "", "", "", seconds]
    # The paper, too, reports the best of several weights.
    runs = {w: timed(lambda w=w: solve_l1(with_weight(energy, w))) for w in L1_WEIGHTS}
    wrong, best = min((wrong_on_both(photos, run[1].labels), w) for w, run in runs.items())
    yield [name, f"L1, best weight ({best:g})", wrong, l1, "", "", "", runs[best][0]]


def _preset(photos: Pair, **options: Any) -> CosegResult:
    images, seeds = [p.image for p in photos], [p.strokes for p in photos]
    return cosegment(*images, "object", seeds=seeds, channel_axis=-1, preset="paper", **options)


def _preset_rows(name: str) -> Iterator[list[Any]]:
    small = small_photos(name)
    smaller = small[0].resized((48, 48)), small[1].resized((48, 48))
    for title, photos, options in (
        ("roof", small, {}),
        ("roof, histogram off", small, {"histogram_weight": 0}),
        ("l1", small, {"method": "l1"}),
        ("roof, 48x48", smaller, {}),
        ("tolerance 5, 48x48", smaller, {"method": "tolerance", "tolerance": 5}),
    ):
        seconds, result = timed(lambda p=photos, o=options: _preset(p, **o))
        wrong = wrong_on_both(photos, result.foreground)
        yield [name, title, wrong, 100 * result.inconsistent_share, 100 * result.gap, seconds]


def _curve_row(name: str) -> list[Any]:
    curve = _preset(small_photos(name), auto_lambda=True).lambda_curve
    return [name, *(information for _, information in curve)]


def main() -> None:
    print_table(
        "Table 1, with colour bins",
        ["pair", "method", "% wrong", "published", "% at 1/2", "over LP", "published", "seconds"],
        (row for name in NAMES for row in _table_rows(name)),
    )
    print_table(
        "The paper preset, with colour and gradient bins",
        ["pair", "method", "% wrong", "% at 1/2", "gap, %", "seconds"],
        (row for name in NAMES for row in _preset_rows(name)),
    )
    header = ["pair", "0.0001", "0.001", "0.01", "0.1", "1"]
    print_table("Mutual information by lambda", header, map(_curve_row, NAMES))
