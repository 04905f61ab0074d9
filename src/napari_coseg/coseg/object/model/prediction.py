"""A model's answer for one image, from which masks at any threshold are cut quickly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.final_labels import small_regions
from napari_coseg.coseg.object.model.parting import part
from napari_coseg.coseg.object.terms import ObjectTerms
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.standard import StandardSubject


@dataclass(frozen=True, eq=False)
class Prediction:
    """What `ObjectModel.predict` gives. Arrays are on the image's grid.

    With named classes, the object is the first class.
    """

    _subject: StandardSubject
    _terms: ObjectTerms
    _options: CosegOptions
    _progress: Progress

    @property
    def doubt(self) -> float:
        """From 0 for an image like some example, to 1 for one unlike all of them, or empty."""
        return self._terms.doubt

    @property
    def probability(self) -> np.ndarray:
        """Of each pixel's being the object, before the outline is smoothed."""
        return self._on_grid(expit(-self._terms.costs) * self._terms.view.mask)

    def mask(self, threshold: float | None = None) -> np.ndarray:
        """Booleans. `threshold` is a probability, and by default the model's option."""
        options = self._options
        options = options if threshold is None else options.updated(threshold=threshold)
        terms = self._terms.at_threshold(options.threshold)
        found = terms.alone(options.engine, self._progress)
        if (pixels := options.min_size / self._subject.voxel_size) > 1:
            found ^= small_regions(found, pixels, None if terms.seeds is None else terms.seeds == 1)
        return self._on_grid(found)

    def classes(self) -> np.ndarray:
        """Each pixel's class, numbered from 1 as the strokes were; 0 where it is left out."""
        classes = self._terms.classes
        return self.mask().astype(np.uint8) if classes is None else self._on_grid(classes)

    def objects(self, threshold: float | None = None) -> np.ndarray:
        """The mask's objects, numbered from 1, with touching ones parted."""
        size = self._terms.diameter and self._terms.diameter * min(self._subject.spacing)
        return part(self.mask(threshold), self._subject.scan.spacing, size)

    def _on_grid(self, values: np.ndarray) -> np.ndarray:
        return self._subject.put_back(self._terms.view.uncropped(values, self._subject.shape))
