"""The typed fields of a Scan under their former keys, until nothing reads those."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from napari_coseg.scan.grid import Header, Uneven

_KEYS = ("nifti", "columns_first", "unplaced", "oriented")


class _Bridged(dict):
    pass


def bridged(scan: Any) -> dict[str, Any]:
    given = scan.metadata
    if not isinstance(given, _Bridged):  # results/recipes.py writes these
        object.__setattr__(scan, "rgb", given.get("rgb", scan.rgb))
        if header := {key: given[key] for key in _KEYS if key in given}:  # noqa: SIM102
            if scan.grid.header == Header():
                object.__setattr__(scan, "grid", replace(scan.grid, header=Header(**header)))
        if "uneven" in given and scan.grid.uneven is None:
            uneven = Uneven(*map(np.asarray, given["uneven"]))
            object.__setattr__(scan, "grid", replace(scan.grid, uneven=uneven))
        if "world" in given and scan.grid.world is None:
            object.__setattr__(scan, "grid", replace(scan.grid, world=given["world"]))
    grid, origin = scan.grid, scan.origin
    old = {
        **vars(grid.header),
        "rgb": scan.rgb,
        "notes": scan.notes,
        "uneven": grid.uneven,
        "channels": origin.parts,
        "respaced": origin.respaced,
        "time_as_channels": origin.time_as_channels,
        "path_names_patient": origin.names_patient,
        "file": origin.file and {"series": origin.file.series, "checksum": origin.file.checksum},
    }
    old = {key: value for key, value in old.items() if value}
    if grid.world is not None:
        old["world"] = grid.world
    if origin.time is not None:
        old["time"] = origin.time
    if layer := origin.layer:
        count = max(layer.spatial_axes + layer.time_axes) + 2
        kept = tuple(axis for axis in range(count) if axis not in layer.time_axes)
        old |= {"layer": (layer.name, layer.choices), "layer_axes": (layer.spatial_axes, kept)}
    if (way := grid.way) and origin.parent:
        old["view"] = SimpleNamespace(
            parent=origin.parent,
            axes=way.axes,
            index=way.index,
            channel=origin.channel,
            matrix=way.matrix.copy,
        )
    return _Bridged(old, time_points=given.get("time_points", 1))
