"""Writing labels as an OME-Zarr pyramid, a tile at a time.

Labels that go in an image's own `labels` folder take that image's version, axes and levels, and
are listed there, as the format asks. Any others are a pyramid of their own, in version 0.4.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from napari_coseg._base.atomic import refuse_existing, refuse_inputs, replacing
from napari_coseg._base.errors import InputError, shape_text
from napari_coseg.image.sampling import Box
from napari_coseg.scan.formats.ome_zarr import axis_letters, ome_attributes
from napari_coseg.scan.scan import Scan

_UNITS = {"m": "meter", "cm": "centimeter", "mm": "millimeter", "µm": "micrometer"}
_UNITS |= {"nm": "nanometer", "Å": "angstrom", "pm": "picometer"}
_SMALLEST_LEVEL, _SMALLEST_CHUNK = 1024, 64  # pixels along a side


class _Pyramid(NamedTuple):
    """One entry of OME's "multiscales", and the shape of each of its levels."""

    description: dict[str, Any]
    shapes: list[list[int]]
    zarr_format: Any = 2


class LabelStore:
    """Boxes and arrays leave out the axes of length one. Each tile is one chunk of level 0."""

    def __init__(self, path: Path, pyramid: _Pyramid, tile: int, about: dict[str, Any]) -> None:
        self.path, self._full = path, pyramid.shapes[0]
        group = zarr.open_group(path, mode="w", zarr_format=pyramid.zarr_format)
        about = {"multiscales": [pyramid.description], "image-label": about}
        group.attrs.update(_versioned(about, pyramid.zarr_format))
        names = [axis["name"] for axis in pyramid.description["axes"]]
        keys: Any = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
        self._levels = [
            group.create_array(
                dataset["path"],
                shape=shape,
                chunks=tuple(
                    min(n, tile if n == full else max(tile * n // full, _SMALLEST_CHUNK))
                    for n, full in zip(shape, self._full)
                ),
                dtype="uint32",
                fill_value=0,
                **(keys if pyramid.zarr_format == 2 else {"dimension_names": names}),
            )
            for dataset, shape in zip(pyramid.description["datasets"], pyramid.shapes)
        ]

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self._levels[0][self._index(box)])

    def write(self, box: Box, labels: np.ndarray) -> None:
        """To level 0 only. Threads may write different tiles at once."""
        self._levels[0][self._index(box)] = labels

    def write_coarser(self, box: Box, labels: np.ndarray) -> None:
        """To the other levels, as the nearest pixels. Tiles share chunks, so one at a time."""
        for level in self._levels[1:]:
            picked, spans = labels, []
            lengths = [(n, full) for n, full in zip(level.shape, self._full) if full > 1]
            for axis, (span, (n, full)) in enumerate(zip(box, lengths)):
                step = round(full / n) if abs(full / round(full / n) - n) < 1 else full / n
                sources = (np.arange(n) * step).astype(int)
                spans.append(slice(*sources.searchsorted([span.start, span.stop]).tolist()))
                picked = picked.take(sources[spans[-1]] - span.start, axis)
            if picked.any():
                level[self._index(tuple(spans))] = picked

    def _index(self, box: Box) -> tuple[slice | int, ...]:
        spans = iter(box)
        return tuple(next(spans) if n > 1 else 0 for n in self._full)


@contextmanager
def label_store(
    path: Path, scan: Scan, tile: int, overwrite: bool, names: tuple[str, ...] = ()
) -> Iterator[LabelStore]:
    """`path` appears, or is replaced, only on success. `names` are those of the values 1, 2, ..."""
    refuse_inputs([path], [scan.path])
    if not overwrite:
        refuse_existing([path])
    elif path.exists() and "image-label" not in _attributes(path):
        raise InputError(f"{path} is not a folder of labels, so it stays. Choose another place.")
    listing = path.absolute().parent
    is_listed = listing.name == "labels" and "multiscales" in _attributes(listing.parent)
    pyramid = _pyramid_like(listing.parent, scan) if is_listed else _own_pyramid(scan)
    about: dict[str, Any] = {"source": {"image": "../../"}} if is_listed else {}
    if names:
        about["properties"] = [{"label-value": n, "name": x} for n, x in enumerate(names, 1)]
    with replacing(path) as draft:
        yield LabelStore(draft, pyramid, tile, about)
    if is_listed:
        listed = dict.fromkeys([*_attributes(listing).get("labels", ()), path.name])
        group = zarr.open_group(listing, mode="a", zarr_format=pyramid.zarr_format)
        group.attrs.update(_versioned({"labels": [*listed]}, pyramid.zarr_format))


def _attributes(path: Path) -> dict[str, Any]:
    is_group = any((path / name).is_file() for name in (".zgroup", "zarr.json"))
    return ome_attributes(zarr.open(path, mode="r")) if is_group else {}


def _versioned(attributes: dict[str, Any], zarr_format: int) -> dict[str, Any]:
    """Version 0.5 has one key for all, and 0.4 a version in each part."""
    if zarr_format == 3:
        return {"ome": {"version": "0.5", **attributes}}
    for part in (*attributes.get("multiscales", ()), attributes.get("image-label", {})):
        part["version"] = "0.4"
    return attributes


def _pyramid_like(image: Path, scan: Scan) -> _Pyramid:
    group: Any = zarr.open_group(image, mode="r")
    given = ome_attributes(group)["multiscales"][0]
    shapes = [group[dataset["path"]].shape for dataset in given["datasets"]]
    axes, letters = axis_letters(given, len(shapes[0]))
    shapes = [[1 if x in "TC" else n for x, n in zip(letters, shape)] for shape in shapes]
    if [n for n in shapes[0] if n > 1] != [n for n in scan.shape if n > 1]:
        raise InputError(
            f"{image.name} is {shape_text(shapes[0])}, but these labels are "
            f"{shape_text(scan.shape)}. Write them under their own image, or somewhere else."
        )
    kept = {key: given[key] for key in ("datasets", "coordinateTransformations") if key in given}
    return _Pyramid({"name": "object", "axes": axes, **kept}, shapes, group.metadata.zarr_format)


def _own_pyramid(scan: Scan) -> _Pyramid:
    start = scan.grid.to_world[: scan.ndim, 3].tolist() if scan.affine is None else [0] * scan.ndim
    count = 1 + max(math.ceil(math.log2(max(scan.shape[-2:]) / _SMALLEST_LEVEL)), 0)
    shapes, datasets = [], []
    for level in range(count):
        steps = [*[1] * (scan.ndim - 2), 2**level, 2**level]
        shapes.append([math.ceil(n / each) for n, each in zip(scan.shape, steps)])
        moves = [
            {"type": "scale", "scale": np.multiply(scan.spacing, steps).tolist()},
            {"type": "translation", "translation": start},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": moves})
    unit = {"unit": _UNITS[scan.unit]} if scan.unit in _UNITS else {}
    axes = [{"name": name, "type": "space", **unit} for name in "zyx"[-scan.ndim :]]
    return _Pyramid({"name": "object", "axes": axes, "datasets": datasets}, shapes)
