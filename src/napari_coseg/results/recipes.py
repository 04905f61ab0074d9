"""How to get a run's scans back: by naming their files or, where that cannot do, from copies."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.read import checksum, read_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage, time_points, view_scan, volume_around, with_spacing

Recipe = dict[str, Any]

INPUTS = "run_inputs"
_GEOMETRY = ("nifti", "columns_first", "unplaced", "oriented", "uneven")


def describe(scan: Scan, name: str, folder: Path, copies: dict[str, bytes]) -> Recipe:
    """A JSON recipe for `rebuild`. Any copy that it needs joins `copies`, by relative path."""
    if is_on_file(scan):
        return _by_file(scan, folder)
    if volume_around(scan) and _has_parents_values(scan):  # its mask comes from the volume
        whole = describe(scan.metadata["view"].parent, name, folder, copies)
        return {"view": _view(scan), "of": whole, **_settings(scan)}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, data=scan.data)
    copies[f"{INPUTS}/{name}.npz"] = buffer.getvalue()
    return {"copy": f"{INPUTS}/{name}.npz", "channel_axis": scan.channel_axis, **_grid(scan)}


def is_on_file(scan: Scan) -> bool:
    """Whether files still give these very values, at a path that does not name the patient."""
    if "channels" in scan.metadata:
        return all(map(is_on_file, scan.metadata["channels"]))
    if len(lineage(scan)) > 1:
        return is_on_file(scan.metadata["view"].parent) and _has_parents_values(scan)
    file = scan.metadata.get("file")
    if file is None or scan.path is None or scan.metadata.get("path_names_patient"):
        return False
    return isinstance(scan.data, np.ndarray) and file["checksum"] == checksum(scan.data)


def _has_parents_values(scan: Scan) -> bool:
    view = scan.metadata["view"]
    expected = view_scan(view.parent, view.index, view.axes, view.channel).channels
    return np.array_equal(expected, scan.channels, equal_nan=expected.dtype.kind == "f")


def _by_file(scan: Scan, folder: Path) -> Recipe:
    if "channels" in scan.metadata:
        source: Recipe = {
            "channels": [_by_file(part, folder) for part in scan.metadata["channels"]]
        }
    elif len(lineage(scan)) > 1:
        source = {"view": _view(scan), "of": _by_file(scan.metadata["view"].parent, folder)}
    else:
        assert scan.path is not None
        source = {"path": str(scan.path), **scan.metadata["file"]}
        if scan.path.anchor == folder.absolute().anchor:
            relative = os.path.relpath(
                scan.path.parent.resolve() / scan.path.name, folder.resolve()
            )
            source["relative_path"] = Path(relative).as_posix()
    return {**source, **_settings(scan)}


def _grid(scan: Scan) -> Recipe:
    """The geometry alone, back to the source's grid, on which the masks are saved."""
    if len(lineage(scan)) > 1:
        view = {**_view(scan), "channel": None}
        return {"view": view, "of": _grid(scan.metadata["view"].parent), **_settings(scan)}
    matrices = {"affine": scan.affine, "world": scan.metadata.get("world")}
    return {
        "shape": scan.shape,
        **{key: None if value is None else value.tolist() for key, value in matrices.items()},
        "header": {key: scan.metadata[key] for key in _GEOMETRY if key in scan.metadata},
        **_settings(scan),
    }


def _settings(scan: Scan) -> Recipe:
    rgb = bool(scan.metadata.get("rgb"))
    return {
        "spacing": scan.spacing,
        "unit": scan.unit,
        "rgb": rgb,
        "time_points": time_points(scan),
    }


def _view(scan: Scan) -> Recipe:
    view = scan.metadata["view"]
    return {"axes": view.axes, "index": [*map(_spell, view.index)], "channel": _spell(view.channel)}


def _spell(item: Any) -> Any:
    if isinstance(item, slice):
        return [_spell(item.start), _spell(item.stop), _spell(item.step)]
    return None if item is None else int(item)


def _unspell(item: Any) -> Any:
    return slice(*item) if isinstance(item, list) else item


def rebuild(recipe: Recipe, name: str, folder: Path) -> Scan:
    """The scan that `describe` described, for a run saved in `folder`."""
    if "channels" in recipe:
        scan = as_scan([rebuild(part, name, folder) for part in recipe["channels"]])
    elif "view" in recipe:
        view = recipe["view"]
        index, channel = tuple(map(_unspell, view["index"])), _unspell(view["channel"])
        scan = view_scan(rebuild(recipe["of"], name, folder), index, view["axes"], channel)
    elif "path" in recipe:
        scan = _read_unchanged(recipe, folder)
    else:
        scan = _empty_grid(recipe, name)
    scan = with_spacing(scan, recipe["spacing"], recipe["unit"])
    scan = replace(scan, metadata=scan.metadata | {k: recipe[k] for k in ("rgb", "time_points")})
    if "copy" not in recipe:
        return scan
    with np.load(saved_input(folder, recipe["copy"])) as copy:
        return replace(scan, data=copy["data"], channel_axis=recipe["channel_axis"])


def saved_input(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise InputError(f"The run needs {name} beside its run.json. Copy the whole result folder.")
    return folder / name


def _empty_grid(recipe: Recipe, name: str) -> Scan:
    metadata = recipe["header"] | ({"world": np.array(recipe["world"])} if recipe["world"] else {})
    affine = np.array(recipe["affine"]) if recipe["affine"] else None
    data = np.broadcast_to(np.uint8(0), recipe["shape"])
    return Scan(data, tuple(recipe["spacing"]), None, affine, recipe["unit"], name, None, metadata)


def _read_unchanged(recipe: Recipe, folder: Path) -> Scan:
    """From its old place, or from beside the result if both have moved."""
    places = [
        folder.resolve() / str(recipe.get("relative_path", recipe["path"])),
        Path(recipe["path"]),
    ]
    found = [place for place in places if place.exists()]
    for place in found:
        scan = read_scan(place, recipe["series"])
        if scan.metadata["file"]["checksum"] == recipe["checksum"]:
            return scan
    problem = "has changed since the run" if found else "is no longer there"
    raise InputError(
        f"{recipe['path']} {problem}. Put it back, or choose the images yourself and take only "
        "the options from run.json."
    )
