"""Layers' transforms as plain matrices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.components import Dims
from napari.layers import Image, Layer
from numpy.typing import ArrayLike

from napari_coseg.scan.layers import MOVE_KEY, home_matrix, matrix_of

TRANSFORM_EVENTS = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")


def with_ndim(matrix: np.ndarray, ndim: int) -> np.ndarray:
    """The same transform for more or fewer axes. As in napari, the last axes correspond."""
    resized = np.eye(ndim + 1)
    common = min(ndim + 1, len(matrix))
    resized[-common:, -common:] = matrix[-common:, -common:]
    return resized


def _conversion(units: Sequence[Any] | None, target: Sequence[Any] | None, ndim: int) -> np.ndarray:
    """What turns the last `ndim` coordinates from `units` into `target`, where they convert.

    napari's world is in the smallest unit of any layer, but a layer's transform is in its own.
    """
    factors = np.ones(ndim)
    for axis, unit, wanted in zip(range(ndim), (units or ())[::-1], (target or ())[::-1]):
        if unit != wanted and unit.is_compatible_with(wanted):
            factors[-1 - axis] = (1 * unit).to(wanted).magnitude
    return factors


def move_of(layer: Layer) -> np.ndarray:
    """How far the Compare view has moved the layer."""
    return layer.metadata.get(MOVE_KEY, np.eye(layer.ndim + 1))


def move_with(image: Image, layer: Layer) -> np.ndarray:
    """The image's move, in the units of another layer."""
    factors = np.r_[_conversion(image.units, layer.units, image.ndim), 1]
    return factors[:, None] * move_of(image) / factors


def record_move(layer: Layer, move: np.ndarray) -> None:
    move = with_ndim(move, layer.ndim)
    if np.array_equal(move, np.eye(len(move))):
        layer.metadata.pop(MOVE_KEY, None)
    else:
        layer.metadata[MOVE_KEY] = move


def set_move(layer: Layer, move: np.ndarray) -> None:
    """Show the layer moved by `move` from where it truly lies."""
    move, before = with_ndim(move, layer.ndim), move_of(layer)
    if not np.array_equal(move, before):
        record_move(layer, move)
        layer.affine = move @ np.linalg.solve(before, layer.affine.affine_matrix)


@contextmanager
def sliders_held(dims: Dims) -> Iterator[None]:
    """Whenever a layer comes or moves, napari lays out the sliders anew and slices every layer."""
    with dims.events.blocker_all():
        before = dims.range, dims.point
        yield
        dims.range, dims.point = before


def grid_shape(layer: Layer) -> tuple[int, ...]:
    """The shape of an image or labels layer without its colours, and () for other layers."""
    return tuple(layer.data.shape[: layer.ndim]) if hasattr(layer, "level_shapes") else ()


def shown_index(layer: Layer, position: Sequence[float] | np.ndarray, dims: Dims) -> np.ndarray:
    """The index of the pixel that is drawn at a world position.

    napari draws an oblique layer's nearest whole slice, without its tilt. `world_to_data` keeps
    the tilt, so away from the origin it points into slices that are not on the screen.
    """
    extra = len(position) - layer.ndim
    point = np.asarray(position, float)[extra:] * _conversion(dims.units, layer.units, layer.ndim)
    matrix = matrix_of(layer)
    inverse = np.linalg.inv(matrix)
    shown = [axis - extra for axis in dims.displayed if axis >= extra]
    hidden = [axis for axis in range(layer.ndim) if axis not in shown]
    index = np.empty(layer.ndim)
    index[hidden] = inverse[np.ix_(hidden, hidden)] @ point[hidden] + inverse[hidden, -1]
    index[shown] = np.linalg.solve(matrix[np.ix_(shown, shown)], point[shown] - matrix[shown, -1])
    return index


def shown_position(layer: Layer, index: ArrayLike, dims: Dims) -> np.ndarray:
    """The world position at which a pixel is drawn: the inverse of `shown_index`."""
    position = np.array(dims.point, float)
    own = slice(dims.ndim - layer.ndim, None)
    steps = np.eye(dims.ndim)[own]
    here = shown_index(layer, position, dims)
    slopes = [shown_index(layer, position + step, dims) - here for step in steps]
    position[own] += np.linalg.solve(np.transpose(slopes), np.subtract(index, here))
    return position


def geometry_on(image: Image, ndim: int, offset: np.ndarray, step: np.ndarray) -> dict[str, Any]:
    """Settings for a layer whose index i lies at `offset + step * i` of `image`'s last axes."""
    last = slice(image.ndim - ndim, None)
    shear = np.array(image.shear)
    if shear.ndim == 1:  # the entries above the diagonal
        entries, shear = shear, np.eye(image.ndim)
        shear[np.triu_indices(image.ndim, 1)] = entries
    rotate, shear, scale = image.rotate[last, last], shear[last, last], image.scale[last]
    return {
        "scale": scale * step,
        "translate": image.translate[last] + rotate @ shear @ (scale * offset),
        "rotate": rotate.copy(),
        "shear": shear[np.triu_indices(ndim, 1)] if np.allclose(shear, np.triu(shear)) else shear,
        "affine": with_ndim(image.affine.affine_matrix, ndim),
        "units": image.units[last],
        "axis_labels": image.axis_labels[last],
    }


def same_grid(layer: Layer, image: Image, moved: bool = True) -> bool:
    """Whether the layer has the image's pixels: where they truly are, or (`moved`) are shown."""
    if grid_shape(layer) != grid_shape(image)[-layer.ndim :]:
        return False
    places = [home_matrix(image), *([matrix_of(image)] if moved else [])]
    return any(np.allclose(home_matrix(layer), with_ndim(each, layer.ndim)) for each in places)


def centring_moves(images: Sequence[Image], centres: Sequence[Any]) -> list[np.ndarray]:
    """For each image, the move that takes away its tilt and puts its centre on the first's."""
    moves, target = [], None
    for image, centre in zip(images, centres):
        home, index = home_matrix(image), np.r_[centre, 1]
        shown = _without_tilt(home)
        if target is None:
            target = home @ index
        wanted = home @ index
        common = min(len(target), len(wanted))
        factors = np.r_[_conversion(images[0].units, image.units, common - 1), 1]
        wanted[-common:] = target[-common:] * factors
        shown[:, -1] += wanted - shown @ index
        move = shown @ np.linalg.inv(home)
        moves.append(np.where(np.abs(move - np.eye(len(move))) < 1e-12, np.eye(len(move)), move))
    return moves


def _without_tilt(matrix: np.ndarray) -> np.ndarray:
    """Oblique volumes get their axes along the viewer's, since napari cannot slice them."""
    linear = matrix[:-1, :-1]
    straight = matrix.copy()
    if len(linear) > 2:
        signs = np.where(np.diag(linear) < 0, -1, 1)
        straight[:-1, :-1] = np.diag(signs * np.linalg.norm(linear, axis=0))
    return straight
