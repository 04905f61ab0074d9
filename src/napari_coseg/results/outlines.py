"""Regions as polygons: GeoJSON for QuPath, and ROIs for ImageJ.

Both count pixels of the image's file at full resolution, from the corner of its first pixel. A
polygon runs between the pixels inside and outside (marching squares), so filling it gives the
region back.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.regions import Regions
from napari_coseg.scan.grid import Grid

_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # the steps of an ImageJ shape


class Outline(NamedTuple):
    """A region on one slice. A polygon is its closed outer ring of (x, y), then any holes."""

    number: int
    kind: str
    plane: int
    polygons: list[list[np.ndarray]]


def trace(labels: np.ndarray, grid: Grid, kind: str) -> Iterator[Outline]:
    """The outlines of the numbered regions on `grid`, in the planes that viewers show its file."""
    source, matrix = grid.source, grid.to_source
    full = np.divide(source.header.full_shape or source.shape, source.shape)
    xyz = list(range(source.ndim))[:: 1 if source.header.nifti else -1]
    linear = (matrix[: source.ndim, :3] * full[:, np.newaxis])[xyz]
    start = ((matrix[: source.ndim, 3] + 0.5) * full)[xyz]
    labels = labels.reshape((*labels.shape, 1)[:3])
    x, y = np.abs(linear[:2]).argmax(axis=1)
    axes = [3 - x - y, y, x]
    labels, linear = labels.transpose(axes), linear[:, axes]
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        for z in range(box[0].start, box[0].stop) if box else ():
            corner = start + linear @ [z, box[1].start, box[2].start]
            found = polygons(labels[z, *box[1:]] == number, corner[:2], linear[[0, 1], [2, 1]])
            if found:
                yield Outline(number, kind, int(corner[2:].sum()), found)


def polygons(mask: np.ndarray, first: np.ndarray, step: np.ndarray) -> list[list[np.ndarray]]:
    """Those of a 2D mask whose first pixel's centre is at (x, y) = `first`."""
    from contourpy import contour_generator

    tracer: Any = contour_generator(z=np.pad(mask, 1), fill_type="OuterOffset")
    points, ends = tracer.filled(0.5, 2)
    return [np.split((p - 1) * step + first, e[1:-1]) for p, e in zip(points, ends)]


def encode_geojson(outlines: Iterable[Outline], are_objects: bool) -> bytes:
    """QuPath shows objects as detections, of which it can hold millions; others as annotations."""
    features = (
        {
            "type": "Feature",
            "geometry": {
                "type": "MultiPolygon",
                "coordinates": [[ring.tolist() for ring in rings] for rings in each.polygons],
                "plane": {"c": -1, "z": each.plane, "t": 0},
            },
            "properties": {
                "objectType": "detection" if are_objects else "annotation",
                "name": str(each.number),
                "classification": {"name": each.kind},
            },
        }
        for each in outlines
    )
    listed = ",\n".join(json.dumps(each, separators=(",", ":")) for each in features)
    return f'{{"type":"FeatureCollection","features":[\n{listed}\n]}}\n'.encode()


def encode_imagej(outlines: Iterable[Outline], is_stack: bool) -> bytes:
    """A zip for the ROI Manager. A region with holes or several parts is a composite shape."""
    from roifile import ROI_TYPE, ImagejRoi

    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for count, each in enumerate(outlines, 1):
            rings = [ring[:-1] for polygon in each.polygons for ring in polygon]
            name, position = f"{each.kind} {each.number}", each.plane if is_stack else None
            roi = ImagejRoi.frompoints(np.concatenate(rings), name=name, position=position)
            roi.roitype = ROI_TYPE.POLYGON if len(rings) == 1 else ROI_TYPE.RECT
            if len(rings) > 1:
                steps = [np.insert(ring, 0, _LINE_TO, axis=1).ravel()[1:] for ring in rings]
                path = np.concatenate([[_MOVE_TO, *own, _CLOSE] for own in steps])
                roi.multi_coordinates, roi.shape_roi_size = path.astype(np.float32), path.size
                roi.n_coordinates = 0
            archive.writestr(f"{count:05}.roi", roi.tobytes())
    return buffer.getvalue()


def geojson_files(result: CosegResult, regions: Regions) -> dict[str, bytes]:
    parted = result.task.finds_foreground
    return _files(result, regions, "outlines.geojson", lambda own, _: encode_geojson(own, parted))


def imagej_files(result: CosegResult, regions: Regions) -> dict[str, bytes]:
    return _files(result, regions, "RoiSet.zip", lambda own, n: encode_imagej(own, n == 3))


def _files(
    result: CosegResult, regions: Regions, name: str, encode: Callable[[list[Outline], int], bytes]
) -> dict[str, bytes]:
    files = {}
    for index, scan in enumerate(result.case.scans):
        outlines = list(trace(regions.labels[index], scan.grid, result.words.findings[index]))
        files[f"{index + 1}_{name}"] = encode(outlines, scan.grid.source.ndim)
    return files
