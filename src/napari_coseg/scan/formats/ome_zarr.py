"""OME-Zarr up to version 0.5 and plain Zarr arrays, lazily, through zarr and Dask."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from napari_coseg._base.errors import InputError
from napari_coseg.scan.formats import Request
from napari_coseg.scan.formats.layout import Layout, without_flat_axes
from napari_coseg.scan.formats.series import Series, choose_series
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.units import factor, unit_symbol

_LETTERS = {"time": "T", "t": "T", "channel": "C", "c": "C"}


def list_series(path: Path) -> list[Series]:
    return [Series(number, node.path or path.name) for number, node in enumerate(_images(path), 1)]


def read(path: Path, request: Request) -> list[Scan]:
    node = _images(path)[choose_series(list_series(path), request.series, path)]
    if isinstance(node, zarr.Array):
        return [Scan(da.from_zarr(node))]
    pyramid = _multiscales(node)[0]
    if "coordinateSystems" in pyramid:
        raise NotImplementedError("OME-Zarr newer than 0.5")
    return [_level(node, pyramid, dataset) for dataset in pyramid["datasets"]]


def _images(path: Path) -> list[Any]:
    root = zarr.open(path, mode="r")
    if not (images := [root] if isinstance(root, zarr.Array) else list(_pyramids(root))):
        raise InputError(f"{path.name} is Zarr without an OME image. Choose an array inside it.")
    return images


def _pyramids(group: Any) -> Iterator[Any]:
    """A plate, or a conversion of a file with several series, holds them in groups of groups."""
    if _multiscales(group):
        yield group
        return
    for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        yield from _pyramids(child)


def ome_attributes(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _multiscales(group: Any) -> list[dict[str, Any]]:
    return ome_attributes(group).get("multiscales", [])


def axis_letters(pyramid: dict[str, Any], ndim: int) -> tuple[list[dict[str, Any]], list[str]]:
    """The axes, and OME's letter for each by its type. Other spatial names go by their order."""
    named = pyramid.get("axes") or "tczyx"[-ndim:]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in named]
    names = [axis["name"].lower() for axis in axes]
    kinds = [axis.get("type") or _LETTERS.get(name, "space") for axis, name in zip(axes, names)]
    spatial = [name for name, kind in zip(names, kinds) if kind == "space"]
    own = "".join(spatial).upper() if {*spatial} <= {*"xyz"} else "ZZZYX"[-len(spatial) :]
    letters = iter(own)
    return axes, [next(letters) if k == "space" else _LETTERS.get(k.lower(), "C") for k in kinds]


def _level(group: Any, pyramid: dict[str, Any], dataset: dict[str, Any]) -> Scan:
    data = da.from_zarr(group[dataset["path"]])
    axes, letters = axis_letters(pyramid, data.ndim)
    units = [unit_symbol(axis.get("unit", "px")) for axis in axes]
    key, start = "coordinateTransformations", np.zeros(data.ndim)
    scale = np.ones(data.ndim)
    if key not in dataset:  # before version 0.4
        scale = np.divide(group[pyramid["datasets"][0]["path"]].shape, data.shape)
    for step in (*dataset.get(key, ()), *pyramid.get(key, ())):
        scale = scale * step.get("scale", 1)
        start = start * step.get("scale", 1) + step.get("translation", 0)
    kept, data = without_flat_axes("".join(letters), data)
    sizes = dict(zip(letters, zip(np.abs(scale).tolist(), units)))
    channels = ome_attributes(group).get("omero", {}).get("channels", ())
    names = [channel.get("label", "") for channel in channels]
    scan = Layout.of(kept, data.shape, sizes).scan(data, names=names)
    world = scan.grid.to_world
    spatial = [letters.index(letter) for letter in kept if letter not in "TC"][-3:]
    world[: len(spatial), 3] = [start[axis] * factor(units[axis], scan.unit) for axis in spatial]
    # Coordinates run z, y, x, in whichever order the array has its axes.
    world[: len(spatial)] = world[np.argsort([letters[axis] for axis in spatial])[::-1]]
    metadata = {**scan.metadata, "labels": "image-label" in ome_attributes(group)}
    return replace(scan, grid=replace(scan.grid, world=world), metadata=metadata)
