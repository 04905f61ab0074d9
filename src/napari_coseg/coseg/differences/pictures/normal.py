"""What is normal in some pictures, and how new each pixel of one is to the others.

Novelty is 0 where a pixel is ordinary, and 1 at the limit of what is normal.
"""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.differences.pictures.features import PictureFeatures, Summary
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Resized, mostly_inside
from napari_coseg.image.codebook import Codebook
from napari_coseg.image.features import smooth
from napari_coseg.image.filters import blur, maximum_filter
from napari_coseg.image.tokens import at_pixels

_NEIGHBOURS = 12


class Novelty(NamedTuple):
    """Each pixel's novelty and bin, and each bin's normal share m.

    `usual` is the median relative distance, which is large in a picture of another kind.
    """

    values: np.ndarray
    bins: np.ndarray
    normal: np.ndarray
    usual: float


class NormalModel:
    """One codebook for some pictures, with each code's share of each and its distance from each.

    The distance is that to the code's nearest pixels there, less their own to theirs, as in the
    local outlier factor: plain background lies close together and detail far apart.
    """

    def __init__(self, pictures: Sequence[Summary], group: bool, progress: Progress) -> None:
        self._pictures, self._group = pictures, group
        pool = np.hstack([each.vectors[:, :: len(pictures) // 4 | 1] for each in pictures])
        self._centres = np.median(pool, axis=1, keepdims=True)
        spreads = np.abs(pool - self._centres).mean(axis=1, keepdims=True)
        self._spreads = P.linear * (spreads + (P.least_spread * spreads.max() or 1.0))
        self._weights = np.full_like(spreads, P.linear)
        self._weights[: pictures[0].planes] *= P.background_weight
        self._codebook = Codebook.fit(self._scaled(pool), P.codes)
        count, (bins, errors) = len(self._codebook), self._coded(pool, progress)
        members = np.maximum(np.bincount(bins, minlength=count), 1)
        self._radii = np.sqrt(np.bincount(bins, errors**2, count) / members)
        rows = []
        for picture in pictures:
            scaled = self._scaled(picture.vectors)
            counts = np.bincount(self._codebook.entries(scaled, progress), minlength=count)
            tree = KDTree(scaled.T, balanced_tree=False)
            ranks = range(1, min(_NEIGHBOURS, tree.n) + 1)
            distances, nearest = tree.query(self._codebook.colours, ranks, eps=2)
            isolation = tree.query(tree.data[nearest[:, len(ranks) // 2]], ranks, eps=2)[0].mean(1)
            rows.append([counts / tree.n, distances.mean(1) - isolation, isolation + P.isolation])
        self._shares, self._distances, self._units = np.stack(rows, axis=1)
        # A rare code is far even from its own picture, so one that has as much of it is near.
        self._distances *= 1 - self._shares / (self._shares.max(axis=0) + 1e-9)
        # Codes are alike within about half of their distance from the ordinary.
        lengths = np.sum(self._codebook.colours**2, axis=1, keepdims=True)
        self._alike = (self._codebook.squared_distances() < 0.3 * lengths).astype("f4")
        everyone = np.arange(len(pictures))
        novel = [
            self._relative(everyone[everyone != own])[0] > _limit(len(everyone)) for own in everyone
        ]
        self._novel_shares = (self._shares * novel).astype("f4") @ self._alike.T

    def novelty(
        self, picture: PictureFeatures, others: Sequence[int], progress: Progress
    ) -> Novelty:
        """What any of the `others` has is normal; in a group, what at least half of them have."""
        quorum = self._quorum(others)

        def lowest(values: Any) -> np.ndarray:
            return np.partition(values, quorum - 1, axis=0)[quorum - 1]

        resized, regions, rows = picture.resized, picture.summary.regions, list(others)
        bins, errors = self._coded(picture.vectors.reshape(-1, resized.mask.size), progress)
        relative, units = self._relative(rows)
        # The codebook may never have seen this picture, whose pixels can lie far from any code.
        beyond = np.maximum(errors - 2 * (self._radii + units - P.isolation)[bins], 0)
        distances = relative[bins] + beyond / units[bins]
        if len(rows) > 2:
            # A rare part that all have, such as the optic disc, is a little new in each of them.
            novel = bins[(distances > _limit(len(rows))) & resized.mask.ravel()]
            own = np.bincount(novel, minlength=len(units)) / np.count_nonzero(resized.mask)
            own = self._alike @ own.astype("f4") + 1e-9
            theirs = np.quantile(self._novel_shares[rows], 0.25, axis=0)
            distances *= np.maximum(1 - 2 * theirs / own, 0)[bins]
        distances = smooth(distances.reshape(resized.mask.shape), resized.in_pixels(P.blur))
        usual = float(np.median(distances[resized.mask]))
        # More noise raises all distances. The cap lets a picture be unusual throughout.
        raised = np.clip(usual, 0, 1)
        limit = _limit(len(rows)) * (1 + raised / (2 * P.texture_limit))
        found = _without_halo((distances - raised) / np.float32(limit), resized)
        if picture.tokens is not None:
            banks = (self._pictures[row].tokens for row in rows)
            gaps = lowest([_cosine_distances(picture.tokens, bank, progress) for bank in banks])
            middle = np.median(gaps[mostly_inside(resized.mask, gaps.shape)])
            limit = (P.token_limit + P.token_limit_rise * middle) * (1 + 0.6 / len(rows))
            learned = (gaps - middle) / limit
            found += (1 - P.texture_share) * (at_pixels(learned, found.shape) - found)
        contrasts = [-regions.contrasts_in(self._pictures[row].regions) for row in rows]
        found = np.maximum(found, regions.novelty(-lowest(contrasts)))
        return Novelty(found, bins.reshape(found.shape), -lowest(-self._shares[rows]), usual)

    def _quorum(self, others: Sized) -> int:
        return (len(others) + 1) // 2 if self._group else 1

    def _relative(self, others: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each code's relative distance from the nearest quorum of the `others`, and its unit."""
        units = self._units[others]
        relative = self._distances[others] / units
        deciding = np.argsort(relative, axis=0)[self._quorum(others) - 1], np.arange(units.shape[1])
        return relative[deciding], units[deciding]

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        """In mean absolute deviations, compressed so that strong features may differ more."""
        return self._weights * np.arcsinh((vectors - self._centres) / self._spreads)

    def _coded(self, vectors: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """Each of `(features, n)`'s code, and its distance from that."""
        scaled, centres = self._scaled(vectors), self._codebook.colours.T.astype(np.float32)
        bins = self._codebook.entries(scaled, progress)
        return bins, np.sqrt(sum((x - centre[bins]) ** 2 for x, centre in zip(scaled, centres)))


def _limit(others: int) -> float:
    """The relative distance that is still normal. Few pictures show little of what is."""
    return P.texture_limit * (1 + 2 / others)


def _without_halo(found: np.ndarray, resized: Resized) -> np.ndarray:
    """Features reach beyond what is new, and at the rim they are partly made up."""
    widths = resized.in_pixels(max(P.widths))
    peaks = maximum_filter(found, [int(width) + (width >= 1) for width in widths])
    covered = blur(resized.mask, [*[0] * (found.ndim - 2), *widths[-2:]])
    trust = np.clip(2 * covered / covered.max() - 1, 0, 1)
    return trust * found / np.maximum(P.halo * peaks, 1)


def _cosine_distances(tokens: np.ndarray, bank: Any, progress: Progress) -> np.ndarray:
    """From each of a grid of unit vectors to the nearest of the `bank`, as in PatchCore."""
    progress.check()
    planes = tokens.reshape(-1, tokens.shape[-3] * tokens.shape[-2], tokens.shape[-1])
    return 1 - np.array([(x @ bank.T).max(axis=1) for x in planes]).reshape(tokens.shape[:-1])
