"""Each lesion's location in the brain."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from napari_coseg._base.cache import Cache, as_stored
from napari_coseg.image.atlas.location import Zones
from napari_coseg.results.images import is_blank
from napari_coseg.scan.scan import Scan

_recent = Cache(2)


def locations(
    labels: np.ndarray,
    scan: Scan,
    to_atlas: np.ndarray | None,
    brain: np.ndarray,
    lesions: np.ndarray | None = None,
) -> dict[int, str]:
    """The location of each numbered lesion; of none, if the atlas does not fit the scan.

    `lesions` are left out of the anatomy. They are `labels`, unless those are being edited.
    """
    if to_atlas is None or is_blank(scan) or not brain.any():
        return {}
    given = scan.channels[0], brain, labels > 0 if lesions is None else lesions, to_atlas
    zones = _recent.get("zones", [*map(as_stored, given)], lambda: Zones(*given))
    return {
        number: zones.location(np.argwhere(labels[box] == number) + [side.start for side in box])
        for number, box in enumerate(ndimage.find_objects(labels), 1)
        if box
    }
