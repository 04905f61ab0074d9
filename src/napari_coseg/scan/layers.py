"""Scans as napari layers and layers as scans, without importing napari."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.scan.grid import Grid
from napari_coseg.scan.levels import choose_level
from napari_coseg.scan.other_readers import medical_view, tiff_layout
from napari_coseg.scan.scan import LayerOrigin, Scan
from napari_coseg.scan.units import factor, unit_symbol
from napari_coseg.scan.views import (
    RAS_TO_DISPLAY,
    at_time,
    check_time,
    directions,
    upright,
    view_scan,
    with_spacing,
)

SCAN_KEY = "coseg_scan"
"""In `layer.metadata`: a Scan on the layer's grid, which leads back to the file's grid."""

MOVE_KEY = "coseg_move"
"""In `layer.metadata`: the matrix by which the Compare view has moved the layer in the world."""

_ROLES = {"c": "C", "ch": "C", "channel": "C", "channels": "C", "t": "T", "time": "T", "frame": "T"}
_NOT_IMAGES = ("face_color", "edge_color", "tail_length")  # points and shapes, vectors, tracks
_TIME_UNITS = ("second", "minute", "hour", "day")
_CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def is_layer(image: Any) -> bool:
    return hasattr(image, "data") and hasattr(image, "scale") and hasattr(image, "translate")


def display_layers(scan: Scan) -> list[tuple[Any, dict[str, Any]]]:
    """`(data, keyword arguments)` of the image layers that show a scan: one for each channel.

    Medical scans are turned upright (radiological: the patient's left is on the right) by flipping
    and transposing alone. They get a scale and a translation but no rotation, since strokes miss on
    oblique layers; the true affine stays in `metadata[SCAN_KEY]`. Time becomes the first axis.
    """
    if scan.ndim > 3:  # a file that does not name its axes; the widget asks which holds channels
        return [(scan.data, {"name": scan.name})]
    shown = upright(scan)
    width = len(shown.channels) // shown.time_points
    if width == 1 or scan.rgb:
        return [_display_layer(shown)]
    layers = []
    for channel in range(width):
        pick = slice(channel, None, width) if shown.time_points > 1 else channel
        part = replace(view_scan(shown, channel=pick), name=f"{scan.name} [{channel}]")
        data, settings = _display_layer(part)
        colormap = _CHANNEL_COLOURS[channel % len(_CHANNEL_COLOURS)]
        layers.append((data, {**settings, "colormap": colormap, "blending": "additive"}))
    return layers


def _display_layer(shown: Scan) -> tuple[np.ndarray, dict[str, Any]]:
    rgb, times = shown.rgb, shown.time_points
    data = np.moveaxis(shown.channels.reshape(times, -1, *shown.shape), 1, -1)
    data = data if rgb else data[..., 0]
    settings = {"name": shown.name, "rgb": rgb, **layer_geometry(shown)}
    if times == 1:
        return data[0], settings
    for key, first in (
        ("scale", 1.0),
        ("translate", 0.0),
        ("units", "pixel"),
        ("axis_labels", "time"),
    ):
        settings[key] = (first, *settings[key])
    return data, settings


def layer_geometry(shown: Scan) -> dict[str, Any]:
    """The keyword arguments that put any layer on the grid of an `upright` scan."""
    translate = np.zeros(shown.ndim)
    if shown.affine is not None and shown.ndim == 3:
        middle = (np.array(shown.shape) - 1) / 2
        translate = RAS_TO_DISPLAY @ (shown.affine @ [*middle, 1])[:3] - middle * shown.spacing
    return {
        "scale": shown.spacing,
        "translate": tuple(translate.tolist()),
        "units": (shown.unit.replace("px", "pixel"),) * shown.ndim,  # pint's px is 0.26 mm
        "axis_labels": directions(shown) or tuple("zyx"[-shown.ndim :]),
        "metadata": {SCAN_KEY: shown},
    }


def layer_scan(
    layer: Any, channel_axis: int | None = None, time: int | None = None, level: int | None = None
) -> Scan:
    """A layer as a Scan on the layer's own grid. Lazy data stays lazy.

    A pyramid gives by default the finest level that fits in memory.
    """
    count = len(layer.data) if getattr(layer, "multiscale", False) else 1
    levels = [_level_scan(layer, channel_axis, time, number) for number in range(count)]
    return choose_level(levels, level)[1]


def _level_scan(layer: Any, channel_axis: int | None, time: int | None, level: int) -> Scan:
    levels = layer.data if getattr(layer, "multiscale", False) else [layer.data]
    data = levels[level]
    if not hasattr(data, "shape") or any(hasattr(layer, name) for name in _NOT_IMAGES):
        raise InputError(f"{layer.name} holds no pixels. Choose an image or labels layer.")
    scan = _own_layer(layer, data, channel_axis, time) or _medical_layer(layer, data)
    if scan is None:
        scan, spatial, times = _other_layer(layer, data, levels[0].shape, channel_axis, time)
    else:
        rgb = bool(getattr(layer, "rgb", False))
        extra = len(data.shape) - rgb - scan.ndim
        spatial = tuple(range(extra, extra + scan.ndim))
        times = tuple(range(extra)) if scan.channel_axis is None or rgb else ()
    given = {"channel_axis": channel_axis, "time": time, "level": level or None}
    choices = {key: value for key, value in given.items() if value is not None}
    origin = replace(scan.origin, layer=LayerOrigin(layer.name, choices, spatial, times))
    return replace(scan, name=layer.name, origin=origin)


def _own_layer(layer: Any, data: Any, channel_axis: int | None, time: int | None) -> Scan | None:
    """The scan behind a layer that we made, unless the layer's data no longer fits it."""
    stored = getattr(layer, "metadata", {}).get(SCAN_KEY)
    if not isinstance(stored, Scan):
        return None
    rgb, times = bool(getattr(layer, "rgb", False)), stored.time_points
    grid = tuple(data.shape[: len(data.shape) - rgb])
    if grid == stored.shape:
        scan = replace(stored, data=data, channel_axis=-1 if rgb else None, rgb=rgb, metadata={})
    elif grid != (times, *stored.shape):
        return None
    elif channel_axis is not None and time is None and not rgb:
        scan = replace(stored, data=data, channel_axis=0, metadata={})
    else:
        scan = replace(at_time(replace(stored, name=layer.name), time), data=data[time or 0])
    return with_spacing(scan, np.abs(layer.scale[-scan.ndim :]))


def _medical_layer(layer: Any, data: Any) -> Scan | None:
    """Another reader's layer, tied to its file. Its scale counts only if one was set."""
    if (view := medical_view(layer, data)) is None:
        return None
    scale = np.abs(layer.scale)
    return with_spacing(replace(view, data=data), view.spacing if np.all(scale == 1) else scale)


def _other_layer(
    layer: Any, data: Any, full_shape: tuple[int, ...], channel_axis: int | None, time: int | None
) -> tuple[Scan, tuple[int, ...], tuple[int, ...]]:
    """The scan, and the layer's spatial axes and time axes."""
    rgb = bool(getattr(layer, "rgb", False))
    count = len(data.shape) - rgb
    roles = [_ROLES.get(str(label).lower(), "") for label in getattr(layer, "axis_labels", ())]
    roles = roles if len(roles) == count else [""] * count
    units = [unit_symbol(unit) for unit in getattr(layer, "units", None) or ()]
    units = units or ["px"] * count
    roles = [role or "T" * (unit.endswith(_TIME_UNITS)) for role, unit in zip(roles, units)]
    world = home_matrix(layer, count)
    if header := tiff_layout(layer, full_shape):
        roles = [own or header.roles[axis] for axis, own in enumerate(roles)]
        if np.allclose(np.linalg.norm(world[:count, :count], axis=0), 1) and set(units) == {"px"}:
            world[:, :count] *= header.spacing[:count]
            units = [header.unit] * count
    shrink = np.divide(full_shape[:count], data.shape[:count])
    world[:, count] += world[:, :count] @ (shrink - 1) / 2
    world[:, :count] *= shrink

    if channel_axis is not None and not rgb:
        check_channel_axis(layer.name, channel_axis, data.shape)
        roles = ["" if role == "C" else role for role in roles]
        roles[channel_axis] = "C"
    pick, spatial = _pick_axes(layer.name, data.shape[:count], roles, time)
    kept = [axis for axis in range(count) if isinstance(pick[axis], slice)]
    channels = [kept.index(axis) for axis in kept if axis not in spatial]
    world[:count] *= [[factor(unit, units[spatial[-1]])] for unit in units]
    matrix = np.eye(4)
    columns = [*range(len(spatial)), 3]
    matrix[np.ix_(columns, columns)] = world[np.ix_([*spatial, count], [*spatial, count])]
    spacing = np.linalg.norm(world[:count, spatial], axis=0)
    shape = tuple(data.shape[axis] for axis in spatial)
    scan = Scan.on(
        Grid(shape, tuple(spacing.tolist()), unit=units[spatial[-1]], world=matrix),
        data if len(kept) == count else data[pick],
        -1 if rgb else next(iter(channels), None),
        rgb=rgb,
    )
    return scan, tuple(spatial), tuple(axis for axis in range(count) if axis not in kept)


def _pick_axes(
    name: str, shape: tuple[int, ...], roles: list[str], time: int | None
) -> tuple[tuple[int | slice, ...], list[int]]:
    """The index that leaves one time point, and the spatial axes."""
    pick: list[int | slice] = [slice(None)] * len(shape)
    spatial = [axis for axis, role in enumerate(roles) if not role]
    moments = [axis for axis, role in enumerate(roles) if role == "T"]
    while len(spatial) > 3:  # as in napari, the leading axes are the extra ones
        moments.append(next((axis for axis in spatial if shape[axis] == 1), spatial[0]))
        spatial.remove(moments[-1])
    if len(spatial) < 2 or sum(shape[axis] > 1 for axis in moments) > 1:
        raise InputError(
            f"{name} is {shape_text(shape)}: more than a 2D or 3D image with channels and time. "
            "Give its channel axis, or split the layer."
        )
    for axis in moments:
        pick[axis] = 0
        if shape[axis] > 1:
            check_time(name, time, shape[axis])
            pick[axis] = time or 0
    return tuple(pick), spatial


def check_channel_axis(name: str, axis: int, shape: tuple[int, ...]) -> None:
    if not -len(shape) <= axis < len(shape) or len(shape) < 3:
        raise InputError(
            f"{name} is {shape_text(shape)}, so axis {axis} cannot hold its channels. "
            "Leave the channel axis out, or name another."
        )


def matrix_of(layer: Any, count: int | None = None) -> np.ndarray:
    """The whole transform of a layer with `count` axes, from its index to the viewer's world."""
    matrix = np.eye((count := count or layer.ndim) + 1)
    if hasattr(layer, "data_to_world"):
        points = np.array([layer.data_to_world(p) for p in np.eye(count + 1, count)], float)
        matrix[:count] = np.c_[(points[:-1] - points[-1]).T, points[-1]]
    else:
        matrix[:count] = np.c_[np.diag(layer.scale), layer.translate]
    return matrix


def home_matrix(layer: Any, count: int | None = None) -> np.ndarray:
    """`matrix_of` the layer when the Compare view is off."""
    matrix = matrix_of(layer, count)
    move = getattr(layer, "metadata", {}).get(MOVE_KEY)
    return matrix if move is None else np.linalg.solve(move, matrix)
