"""Roof duality by sweeps: ordinary cuts that never build the pairs of pixels in a bin.

While some pixels are open, each d_b lies between two extremes. A pixel that a cut makes foreground
when its bins are priced at the extreme least favourable to that is foreground in every optimum, and
likewise for background. Settling pixels narrows the extremes, which settles more.
"""

from __future__ import annotations

import numpy as np

from napari_coseg._base.progress import Progress
from napari_coseg.cut import OPEN, Cutter
from napari_coseg.pair.energy import PairEnergy

THREADS_FROM = 20_000  # nodes in the smaller image

_SHRINK_BELOW = 0.4  # share of nodes still open
_LARGE = (
    20_000  # open pixels; beyond this, sweeps that gain almost nothing are not worth their time
)
_LEAST_GAIN = 0.02


class OpenProblem:
    """The pixels that are not settled yet, and the labels of those that are.

    Attributes
    ----------
    energy
        That of the open pixels, and of those settled since the last `shrink`.
    states
        For each node of `energy`: `OPEN`, 0 or 1.
    """

    def __init__(self, energy: PairEnergy, engine: str, progress: Progress) -> None:
        self.engine, self.progress = engine, progress
        self._shapes = [image.graph.shape for image in energy.images]
        self._whole = [image.initial_state() for image in energy.images]
        self._pixels: list[np.ndarray] | None = None
        self._adopt(energy, self._whole)

    def _adopt(self, energy: PairEnergy, states: list[np.ndarray]) -> None:
        self.energy, self.states = energy, states
        self._cutters = [Cutter(image.graph, self.engine, self.progress) for image in energy.images]

    @property
    def open_count(self) -> int:
        return sum(int(np.count_nonzero(state == OPEN)) for state in self.states)

    @property
    def size(self) -> int:
        return sum(state.size for state in self.states)

    @property
    def error_bound(self) -> float:
        return sum(cutter.error_bound for cutter in self._cutters)

    def cut(
        self,
        prices: list[np.ndarray],
        largest: bool = False,
        safe: bool = False,
        states: list[np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Each image's flat minimum cut, when foreground in each bin costs its price more.

        `states` fixes other pixels than the settled ones, for this cut only.
        """

        def cut_image(index: int) -> np.ndarray:
            priced = self.energy.images[index].priced(prices[index], (states or self.states)[index])
            return self._cutters[index].solve(priced, largest, safe).ravel()

        worthwhile = min(state.size for state in self.states) >= THREADS_FROM
        return self.progress.in_threads(cut_image, range(2), worthwhile)

    def shrink(self) -> None:
        """Fold the settled pixels into their neighbours."""
        self._cutters = []  # their memory is better spent on the smaller graphs
        energy, nodes = self.energy.restrict(self.states)
        if self._pixels is not None:
            for whole, pixels, state in zip(self._whole, self._pixels, self.states):
                whole[pixels] = state
            nodes = [pixels[kept] for pixels, kept in zip(self._pixels, nodes)]
        self._pixels = nodes
        self._adopt(energy, [np.full(kept.size, OPEN, np.int8) for kept in nodes])

    def gather(self, flat_images: list[np.ndarray]) -> list[np.ndarray]:
        """After `shrink`: the values at the open pixels."""
        assert self._pixels is not None
        return [flat[pixels] for flat, pixels in zip(flat_images, self._pixels)]

    def scatter(self, labels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """After `shrink`: whole images of the settled labels, and `labels` at the open pixels."""
        assert self._pixels is not None
        first, second = (whole == 1 for whole in self._whole)
        first[self._pixels[0]], second[self._pixels[1]] = labels
        return first.reshape(self._shapes[0]), second.reshape(self._shapes[1])

    def open_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """After `shrink`: whole images that are True at the open pixels."""
        first, second = ((w == OPEN).reshape(s) for w, s in zip(self._whole, self._shapes))
        return first, second


def sweep(problem: OpenProblem, label: bool) -> None:
    """Settle `label` and its opposite in turn until nothing more is gained, then shrink."""
    remaining = [problem.open_count]
    while remaining[-1] and not _stalled(remaining):
        _settle(problem, label)
        label = not label
        remaining.append(problem.open_count)
        if remaining[-1] < _SHRINK_BELOW * problem.size:
            problem.shrink()
    problem.shrink()


def _stalled(remaining: list[int]) -> bool:
    if len(remaining) < 3:
        return False
    gain = remaining[-3] - remaining[-1]
    return gain <= (_LEAST_GAIN * remaining[-1] if remaining[-1] > _LARGE else 0)


def _settle(problem: OpenProblem, label: bool) -> None:
    energy = problem.energy
    least = energy.counts([state == 1 for state in problem.states])
    most = energy.counts([state != 0 for state in problem.states])
    # Foreground is least attractive when its own image has the most and the other the least.
    own, other = (most, least) if label else (least, most)
    extremes = energy.difference([own[0], other[1]]), energy.difference([other[0], own[1]])
    # The pixel's own share of the extreme is taken out again: it is not paired with itself.
    prices = [
        energy.bin_weights * (2 * a * d + (-1 if label else 1) * a * a)
        for a, d in zip(energy.signed_scales, extremes)
    ]
    for state, labels in zip(problem.states, problem.cut(prices, largest=not label, safe=True)):
        np.putmask(state, labels == label, label)
