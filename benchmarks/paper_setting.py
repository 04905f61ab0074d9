"""The paper's setting: the stone and banana pairs at 128x128, 32 bins a channel, lambda 0.01."""

import numpy as np

from benchmarks.common import print_table, timed
from benchmarks.objects import Pair, pairs_of
from napari_coseg import PairEnergy, Progress, solve
from napari_coseg.coseg.object.paper.terms import EDGE_WEIGHT, joint_bins, rbf_costs
from napari_coseg.image.edges import contrast_edges

NAMES = ("stone", "banana")
SHAPE = (128, 128)


def small_photos(name: str) -> Pair:
    first, second = pairs_of(name)[0]
    return first.resized(SHAPE), second.resized(SHAPE)


def paper_energy(name: str) -> PairEnergy:
    """The energy of "stone" or "banana", with joint colour bins."""
    photos = small_photos(name)
    colours = [np.moveaxis(photo.image, -1, 0) / np.float32(256) for photo in photos]
    strokes = [photo.strokes for photo in photos]
    return PairEnergy.from_arrays(
        rbf_costs(colours, [s == 1 for s in strokes], [s == 2 for s in strokes], Progress()),
        [[edges.forward for edges in contrast_edges(c, (1, 1), EDGE_WEIGHT)] for c in colours],
        joint_bins(colours, 32, Progress())[0],
        0.01,
        fixed=strokes,
    )


def main() -> None:
    def row(name: str) -> list[object]:
        energy = paper_energy(name)
        solve(energy)
        seconds, solution = timed(lambda: solve(energy))
        return [
            name,
            sum(map(np.count_nonzero, solution.inconsistent)),
            100 * solution.gap,
            seconds,
        ]

    header = ["pair", "open pixels", "gap, %", "seconds"]
    print_table("The default solver in the paper's setting", header, map(row, NAMES))
