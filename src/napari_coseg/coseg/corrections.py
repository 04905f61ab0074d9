"""What a user changed by hand. Corrections are input: they outlive the run they were made on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from napari_coseg.coseg.rims import find_rims

UNMARKED, ADDED, REMOVED, CUT, JOINED = range(5)
"""The values of `Corrections.marks`. CUT and JOINED pixels are added ones too."""


@dataclass(frozen=True, eq=False)
class Corrections:
    """The pixels of one scan that the user has added to the findings, or removed from them.

    Parameters
    ----------
    added, removed
        Booleans on the scan's grid. Where both are set, the pixel is added.
    links
        Lines among the added pixels: 3 splits the regions that it crosses, and 4 merges them.
    kept
        The findings as the user left them. With these, a later run drops the rims by which
        removed regions have grown. Without, only the very pixels stay removed.

    Examples
    --------
    >>> automatic, wanted = np.array([True, True, False]), np.array([True, False, True])
    >>> Corrections.between(automatic, wanted).apply(automatic).tolist()
    [True, False, True]
    """

    added: np.ndarray
    removed: np.ndarray
    links: np.ndarray | None = None
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, marks: np.ndarray) -> Corrections:
        """The inverse of `marks`."""
        links = marks * (marks >= CUT) if marks.max() >= CUT else None
        return cls((marks != UNMARKED) & (marks != REMOVED), marks == REMOVED, links)

    @property
    def marks(self) -> np.ndarray:
        """All of it as one label image."""
        added = np.uint8(ADDED) if self.links is None else np.maximum(self.links, ADDED)
        return np.where(self.added, added, self.removed * np.uint8(REMOVED)).astype(np.uint8)

    @classmethod
    def between(
        cls, automatic: np.ndarray, wanted: np.ndarray, earlier: Corrections | None = None
    ) -> Corrections:
        """What turns `automatic` into `wanted`.

        `earlier` corrections stay wherever `wanted` agrees with them, so a region that was rejected
        does not come back because one run in between happened to miss it.
        """
        added, removed = wanted & ~automatic, automatic & ~wanted
        if earlier is not None:
            added |= earlier.added & wanted
            removed |= earlier.removed & ~wanted
        return cls(added, removed, None if earlier is None else earlier.links, wanted)

    def apply(self, findings: np.ndarray) -> np.ndarray:
        """`findings` as corrected. Applying it twice changes nothing more."""
        return findings & ~self.removed | self.added

    def with_rims(self, findings: np.ndarray, painted: np.ndarray | bool = False) -> Corrections:
        """For a new run's `findings`. Pixels that were `painted` as findings are no rims."""
        if self.kept is None:
            return self
        kept, removed = self.kept | self.added | painted, self.removed.copy()
        removed.flat[find_rims(findings, self.removed, kept)[0]] = True
        return replace(self, removed=removed)

    def __bool__(self) -> bool:
        return bool(self.added.any() or self.removed.any())
