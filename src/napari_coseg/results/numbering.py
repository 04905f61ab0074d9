"""Numbers that stay with their regions through edits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def lasting_numbers(
    labels: np.ndarray, pixels: tuple[np.ndarray, ...], earlier: Sequence[np.ndarray]
) -> np.ndarray:
    """A table from the `labels` that these `pixels` have to numbers from `earlier` label images.

    A number goes to the region that holds most of its pixels, and a region takes the one that it
    holds most of, in the first image that has any. The others get
    numbers that no earlier image has.
    """
    numbers, taken = np.zeros(labels.max() + 1, int), {0}
    beyond = 1 + max(int(each.max()) for each in earlier)
    for before in earlier:
        codes = labels.astype(np.int64) * beyond + before[pixels]
        pairs, overlaps = np.unique(codes, return_counts=True)
        for pair in pairs[np.argsort(-overlaps, kind="stable")].tolist():
            label, number = divmod(pair, beyond)
            if not numbers[label] and number not in taken:
                numbers[label] = number
                taken.add(number)
    new = np.flatnonzero(numbers == 0)[1:]
    numbers[new] = beyond + np.arange(len(new))
    return numbers
