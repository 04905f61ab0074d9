"""Putting masks and further channels on the grid of a scan."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.scan.formats.patient import itk_default
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import with_affine

_SAME_PLACE = 0.1  # pixels; headers round their numbers
_LEAST_COVERED = 0.05


def on_grid_of(image: Scan, scan: Scan, what: str, labels: bool = False) -> np.ndarray:
    """The channels of `image`, as `(channels, *scan.shape)`. They must cover the same pixels.

    Two affines decide how the axes correspond. Without them the shapes must be equal: a file
    follows the axes of `scan`'s file, and an array or layer those of `scan` itself. `labels` may
    also be cropped, padded, or at the full resolution of a pyramid.
    """
    for values, grid in _candidates(image, scan, labels):
        if _long_axes(values.shape[1:]) == _long_axes(grid.shape):
            return scan.grid.take(values.reshape(-1, *grid.shape), grid)
    alike = any(sorted(image.shape) == sorted(grid.shape) for grid in scan.grid.lineage)
    if alike and image.grid.is_placed and scan.grid.is_placed:
        raise InputError(
            f"{what} has the shape of {scan.name}, but its header puts it at another place or "
            "gives it another voxel size. Choose the one made for this scan, or resample it."
        )
    raise InputError(
        f"{what}: its shape is {shape_text(image.shape)}, but {scan.name} is "
        f"{shape_text(scan.shape)}. Choose one that was made on this image's grid."
    )


def channels_on(image: Scan, scan: Scan) -> tuple[np.ndarray, tuple[str, ...]]:
    """A further contrast on the grid of `scan`, and a note if their headers made it be resampled.

    The interpolation is linear, with zero where `image` does not reach.
    """
    try:
        return on_grid_of(image, scan, f"Channel {image.name}"), ()
    except InputError as error:
        if not all(each.ndim == 3 and each.grid.is_placed for each in (image, scan)):
            raise
        from scipy.ndimage import affine_transform  # slow to import, and seldom needed

        source, target = image.grid.standard(), scan.grid.standard()
        matrix, shape = np.linalg.solve(source.to_world, target.to_world), target.shape
        if source.ndim != 3 or target.ndim != 3:
            raise
        values = np.stack(
            [
                affine_transform(each, matrix, 0, shape, np.float32, order=1)
                for each in source.take(image.channels).astype(np.float32)
            ]
        )
        if np.mean(values != 0) < _LEAST_COVERED * np.mean(scan.channels != 0):
            raise InputError(
                f"Channel {image.name} covers next to nothing of {scan.name}, by their headers. "
                "Give contrasts from one sitting, or register them first."
            ) from error
        return target.put_back(values), (f"{image.name} was resampled to this scan's grid.",)


def coarsened(channels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Labels on a coarser level of their pyramid."""
    for axis, (fine, coarse) in enumerate(zip(channels.shape[1:], shape), 1):
        nearest = ((np.arange(coarse) + 0.5) * fine / coarse).astype(int)
        channels = channels[(slice(None),) * axis + (nearest,)]
    return channels


def _candidates(image: Scan, scan: Scan, labels: bool) -> Iterator[tuple[np.ndarray, Grid]]:
    """Channels, and the grid in `scan`'s lineage that they may lie on; the surest first."""
    grids, source, file = scan.grid.lineage, scan.grid.source, image.grid.source
    placed = image.grid.is_placed and scan.grid.is_placed
    if image.affine is not None:
        for grid in grids:
            yield from _placed(image.channels, image.affine, grid, with_affine(grid).to_world)
    if not placed and image.path is None:
        yield from ((image.channels, grid) for grid in grids)
    values = image.grid.put_back(image.channels)  # it may be a slice or box of another layer
    if not placed and image.path is not None:
        # NIfTI counts columns first, and every other format counts them last.
        orders = [values]
        if bool(file.header.nifti) != bool(source.header.nifti):
            usual = file.header.columns_first or (file.header.nifti and scan.path is not None)
            orders.insert(0 if usual else 1, np.moveaxis(values.T, -1, 0))
        if source.header.turned is not None:  # drawn in a viewer that ignores EXIF
            orders.append(np.flip(values.swapaxes(1, 2), np.add(source.header.turned, 1).tolist()))
        yield from ((each, grid) for grid in reversed(grids) for each in orders)
    if labels and file.shape == source.header.full_shape:
        yield coarsened(values, source.shape), source
    if file.affine is None or (file.header.unplaced and file.header.nifti):
        return
    for partly in (False, True)[: 1 + labels]:
        for own in (file.affine, *file.header.aliases):
            for other in _affines(source):
                yield from _placed(values, own, source, other, partly)


def _affines(source: Grid) -> list[np.ndarray]:
    """Wherever the program that made a mask may have taken the scan to lie."""
    header = source.header
    if source.affine is None or (header.unplaced and header.nifti):
        return [itk_default(source.spacing, columns_first=not header.nifti)]
    return [source.affine, *header.aliases]


def _placed(
    channels: np.ndarray, affine: np.ndarray, grid: Grid, target: np.ndarray, partly: bool = False
) -> Iterator[tuple[np.ndarray, Grid]]:
    """`channels` on `grid`, if the two affines put them on its very pixels."""
    mapping = np.linalg.solve(target, affine)[:3]
    channels = channels if channels.ndim == 4 else channels[..., np.newaxis]
    axes = np.abs(mapping[:, :3]).argmax(axis=1)
    if sorted(axes) != [0, 1, 2]:
        return
    steps, corner = np.sign(mapping[range(3), axes]).astype(int), mapping[:, 3].round()
    exact = np.c_[np.eye(3)[axes] * steps[:, np.newaxis], corner]
    if (np.abs(mapping - exact) @ [*np.subtract(channels.shape[1:], 1), 1]).max() > _SAME_PLACE:
        return
    turned = np.flip(channels.transpose(0, *axes + 1), tuple(np.flatnonzero(steps < 0) + 1))
    own, shape = np.array(turned.shape[1:]), np.array((*grid.shape, 1)[:3])
    start = corner.astype(int) - (own - 1) * (steps < 0)
    if (own == shape).all():
        yield from [] if start.any() else [(turned, grid)]
        return
    low, high = np.maximum(start, 0), np.minimum(start + own, shape)
    # Headers that were left at their default agree by chance, whatever the images are.
    if not partly or (low >= high).any() or not (affine[:3, 3].any() or target[:3, 3].any()):
        return
    shared = turned[:, *map(slice, low - start, high - start)]
    if (high - low == shape).all() or np.count_nonzero(shared) == np.count_nonzero(turned):
        yield np.pad(shared, [(0, 0), *zip(low, shape - high)]), grid


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
