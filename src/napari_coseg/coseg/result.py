"""What `cosegment` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from napari_coseg.pair.solution import Certificate, Pair
from napari_coseg.scan.scan import Scan

if TYPE_CHECKING:
    from napari_coseg.coseg.options import CosegOptions


@dataclass(frozen=True, eq=False)
class Histograms:
    """Both images' histograms of one quantity, as shares of the analysed pixels.

    `before` counts the whole mask and `after` the foreground; each has shape (2, bins).
    """

    quantity: str
    centres: np.ndarray
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True, eq=False)
class GivenInputs:
    """What the user gave besides the two images, so that the run can be repeated."""

    masks: Pair[np.ndarray | None] = (None, None)
    seeds: Pair[np.ndarray | None] = (None, None)
    features: Pair[tuple[Scan, ...]] = ((), ())
    references: tuple[Scan, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class CosegResult(Certificate):
    """The outcome of `cosegment`. Every array lies on its own input's grid.

    Attributes
    ----------
    foreground, residual
        What the images share, and the rest of `masks`.
    inconsistent
        Pixels that roof duality left open; rounding gave them their label.
    masks
        The pixels that were analysed.
    non_finite
        How many NaN or infinite pixels were left out of each image.
    aligned
        For `change`: the other visit, resampled onto each scan's grid.
    lambda_curve
        With `auto_lambda`: each lambda tried, and its mutual information.
    notes
        Things that the user should be told about this run.
    edited
        Whether the user has changed the masks since; the energies are still the run's.
    """

    foreground: Pair[np.ndarray] = field(repr=False)
    residual: Pair[np.ndarray] = field(repr=False)
    inconsistent: Pair[np.ndarray] = field(repr=False)
    masks: Pair[np.ndarray] = field(repr=False)
    scans: Pair[Scan] = field(repr=False)
    options: CosegOptions = field(repr=False)
    histograms: Histograms = field(repr=False)
    given: GivenInputs = field(default_factory=GivenInputs, repr=False)
    non_finite: Pair[int] = (0, 0)
    aligned: Pair[np.ndarray] | None = field(default=None, repr=False)
    lambda_curve: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()
    edited: bool = False

    @property
    def findings(self) -> Pair[np.ndarray]:
        """What the task looks for: the foreground for `object`, else the residual."""
        return self.foreground if self.options.task == "object" else self.residual

    @property
    def residual_volume(self) -> Pair[float]:
        """Each residual's volume (or area) in its scan's units."""
        first, second = (
            scan.pixel_sizes(residual).sum() for residual, scan in zip(self.residual, self.scans)
        )
        return float(first), float(second)

    @property
    def inconsistent_share(self) -> float:
        """The share of analysed pixels that are inconsistent."""
        analysed = sum(map(np.count_nonzero, self.masks))
        return float(sum(map(np.count_nonzero, self.inconsistent)) / max(analysed, 1))
