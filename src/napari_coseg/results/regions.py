"""The findings as numbered regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.object.model.parting import part
from napari_coseg.coseg.result import CosegResult
from napari_coseg.image.shapes import bounding_box, numbered_regions
from napari_coseg.pair.solution import Pair
from napari_coseg.results.numbering import lasting_numbers
from napari_coseg.results.parts import follow_links
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import size_unit

_NECK = 0.1  # a split needs a waist this much narrower than the smaller part


@dataclass(frozen=True)
class Region:
    """One connected region.

    Attributes
    ----------
    image, number
        Image 1 or 2, and the region's label there, from 1 for the largest that was found.
    size, unit
        Its volume or area, and that unit ("mm³").
    centre
        (x, y, z) of its centre of mass: RAS millimetres for a medical scan, else along columns,
        rows and slices in the image's units. A 2D picture has no z.
    index
        Its pixel nearest to that centre, on the scan's grid: where a click should go.
    means
        Its mean intensity in each channel.
    """

    image: int
    number: int
    pixels: int
    size: float
    unit: str
    centre: tuple[float, ...]
    index: tuple[int, ...]
    means: tuple[float, ...]

    @property
    def mean_intensity(self) -> float:
        return float(np.mean(self.means))


@dataclass(frozen=True, eq=False)
class Regions:
    """Both images' regions: `labels` holds each one's number, on its scan's grid.

    `automatic` holds the labels before any edit, and `measured` the table's rows made so far.
    """

    labels: Pair[np.ndarray]
    rows: tuple[Region, ...]
    split: bool = False
    automatic: Pair[np.ndarray] | None = field(default=None, repr=False)
    measured: dict[Region, dict[str, Any]] = field(default_factory=dict, repr=False)

    def __iter__(self) -> Iterator[Region]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def findings(self) -> Pair[np.ndarray]:
        return self.labels[0] > 0, self.labels[1] > 0

    def without(self, rejected: Iterable[Region]) -> Regions:
        """Less the rejected regions. The others keep their numbers."""
        gone = {(region.image, region.number) for region in rejected}
        first, second = (
            labels * ~np.isin(labels, [number for at, number in gone if at == image])
            for image, labels in enumerate(self.labels, 1)
        )
        rows = tuple(row for row in self.rows if (row.image, row.number) not in gone)
        return replace(self, labels=(first, second), rows=rows)


def find_regions(
    result: CosegResult, split: bool = False, earlier: Regions | None = None
) -> Regions:
    """The connected regions of `result.findings`, largest first. `region_columns` measures them.

    Regions keep their numbers through edits, and new ones come after the last that was found.

    Parameters
    ----------
    result
        From `cosegment`, `load_result` or `with_edits`.
    split
        Part touching regions where they are narrowest.
    earlier
        Those of the same run before the latest edit, so that drawn regions keep their numbers too.

    Returns
    -------
    Regions
        Iterate over it for each `Region`; its `labels` are a pair of numbered images.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> largest, *_ = find_regions(cosegment(*brain_phantom_pair((96, 112))[:2]))
    >>> largest.image, largest.number, largest.unit
    (1, 1, 'mm²')
    """
    earlier = earlier if earlier is not None and earlier.split == split else None
    automatic, before = (None, None) if earlier is None else (earlier.automatic, earlier.labels)
    if automatic is None and result.edited:
        automatic = find_regions(result.automatic, split).labels
    known = [each for each in (automatic, before) if each and result.edited]
    (first, rows), (second, more) = (
        label_regions(
            found, scan, n + 1, split, getattr(changes, "links", None), [k[n] for k in known], size
        )
        for n, (found, scan, changes, size) in enumerate(
            zip(result.findings, result.scans, result.corrections, result.object_size)
        )
    )
    labels, measured = (first, second), {} if earlier is None else earlier.measured
    return Regions(labels, (*rows, *more), split, automatic or labels, measured)


def label_regions(
    mask: np.ndarray,
    scan: Scan,
    image: int = 1,
    split: bool = False,
    links: np.ndarray | None = None,
    earlier: Sequence[np.ndarray] = (),
    diameter: float | None = None,
) -> tuple[np.ndarray, list[Region]]:
    """One mask's regions, largest first. Pixels that touch at a corner are connected.

    They take their numbers from the `earlier` label images, of which the first is the automatic.
    Touching objects are parted if their usual `diameter` is known.
    """
    if not mask.any():
        return np.zeros(scan.shape, np.uint16), []
    box = bounding_box(mask)
    count = int((parts := part(mask[box], scan.spacing, diameter)).max())
    if split:
        parts, count = _split_again(parts, earlier[0] if earlier else None, box, scan.spacing)
    if links is not None:
        parts, count = follow_links(parts, links[box], scan.spacing)
    local = np.nonzero(parts)
    owner = parts[local] - 1
    points = np.array(local) + [[side.start] for side in box]
    pixels = np.bincount(owner, minlength=count)
    weights = scan.pixel_sizes(tuple(points))
    sizes = np.bincount(owner, weights)
    middles = np.array([np.bincount(owner, axis * weights) for axis in points]) / sizes
    centres = _coordinates(middles, scan)
    if scan.uneven is not None:
        shifts = np.broadcast_to(scan.uneven.shifts, scan.shape)[*points]
        centres += np.outer(scan.uneven.step, np.bincount(owner, shifts * weights) / sizes)
    distance = (((points - middles[:, owner]).T * scan.spacing) ** 2).sum(axis=1)
    nearest = points[:, np.lexsort((distance, owner))[np.cumsum(pixels) - pixels]]
    means = np.array([_means(owner, channel[tuple(points)]) for channel in scan.channels])

    order = np.lexsort((*centres.round(3), -sizes))  # by place, so the file's axes do not matter
    numbers = np.argsort(order) + 1
    if earlier:
        numbers = lasting_numbers(numbers[owner], tuple(points), earlier)[numbers]
    labels = np.zeros(scan.shape, np.promote_types(np.uint16, np.min_scalar_type(numbers.max())))
    labels[tuple(points)] = numbers[owner]
    unit = size_unit(scan.unit, scan.ndim)
    values = numbers, pixels, sizes, centres, nearest, means
    return labels, [
        Region(image, number, count, size, unit, tuple(centre), tuple(index), tuple(mean))
        for number, count, size, centre, index, mean in zip(
            *(v[..., order].T.tolist() for v in values)
        )
    ]


def _means(owner: np.ndarray, values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)  # an edit may cover pixels that the run left out
    with np.errstate(invalid="ignore"):
        return np.bincount(owner, np.where(finite, values, 0)) / np.bincount(owner, finite)


def _coordinates(indices: np.ndarray, scan: Scan) -> np.ndarray:
    world = scan.grid.to_world
    points = world[:3, : scan.ndim] @ indices + world[:3, 3:]
    return points if scan.affine is not None else points[: scan.grid.source.ndim][::-1]


def _split_again(
    parts: np.ndarray, found: np.ndarray | None, box: tuple[slice, ...], spacing: tuple[float, ...]
) -> tuple[np.ndarray, int]:
    """`_split`, but a region that consists of whole pieces that were `found` keeps those."""
    if found is None:
        return _split(parts, spacing)
    from skimage.segmentation import relabel_sequential

    sizes, old = np.bincount(found.ravel()), found[box] * (parts > 0)
    changed = np.bincount(old.ravel(), minlength=len(sizes)) != sizes
    changed[0] = True
    anew = np.isin(parts, parts[changed[old] & (parts > 0)], kind="table")
    pieces, _ = _split(numbered_regions(anew)[0], spacing)
    pieces = relabel_sequential(np.where(anew, pieces + len(sizes), old))[0]
    return pieces, int(pieces.max())


def _split(parts: np.ndarray, spacing: tuple[float, ...]) -> tuple[np.ndarray, int]:
    """A watershed of each region's depth, from the peaks that stand clear of their neighbours."""
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    if parts.ndim == 3 and 1 in parts.shape:  # one slice has no depth across itself
        thin = parts.shape.index(1)
        pieces, count = _split(parts.squeeze(thin), spacing[:thin] + spacing[thin + 1 :])
        return pieces.reshape(parts.shape), count
    pieces, count = np.zeros_like(parts), 0
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        if max(parts[box].shape) <= 2:  # specks have no neck, and come by the thousand
            count += 1
            pieces[box][parts[box] == number] = count
            continue
        inside = np.pad(parts[box] == number, 1)
        depth = ndimage.distance_transform_edt(inside, sampling=spacing)
        lowered = np.minimum(depth * (1 - _NECK), depth - 0.7 * min(spacing))
        peaks = local_maxima(reconstruction(lowered, depth)) & inside
        markers, found = numbered_regions(peaks)
        basins = watershed(-depth, markers, inside.ndim, mask=inside) if found > 1 else inside
        basins = basins[(slice(1, -1),) * parts.ndim]
        pieces[box] += np.where(basins, basins + count, 0).astype(pieces.dtype)
        count += max(found, 1)
    return pieces, count
