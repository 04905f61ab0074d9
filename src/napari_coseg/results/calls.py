"""A run as the Python that repeats it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from napari_coseg.coseg.result import CosegResult
from napari_coseg.results.recipes import is_on_file
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage


def python_call(result: CosegResult, layers: Mapping[str, str] | None = None) -> str:
    """The import and the `cosegment` call that give `result`.

    Images are named by path where files suffice, and else as `viewer.layers[...]`. `layers` gives
    the layer names of "mask1", "mask2", "seeds1" and "seeds2". Whatever was given as an array
    appears as a variable of such a name.
    """
    given, named = result.case.arguments, layers or {}
    painted = any(each is not None for each in (*given["masks"], *given["seeds"]))

    def image(scan: Scan, variable: str) -> str:
        return _expression(scan, variable, keep_grid=painted)

    def images(scans: tuple[Scan, ...], variable: str) -> str:
        return f"[{', '.join(image(s, f'{variable}[{n}]') for n, s in enumerate(scans))}]"

    def labels(name: str, values: Any) -> str:
        return "None" if values is None else _layer(named[name]) if name in named else name

    arguments = [image(scan, f"image{n}") for n, scan in enumerate(result.scans, 1)]
    for keyword, kind, pair in (
        ("masks", "mask", given["masks"]),
        ("seeds", "seeds", given["seeds"]),
    ):
        if any(each is not None for each in pair):
            first, second = (labels(f"{kind}{n}", each) for n, each in enumerate(pair, 1))
            arguments.append(f"{keyword}=({first}, {second})")
    if any(given["features"]):
        first, second = (
            images(each, f"features{n}") for n, each in enumerate(given["features"], 1)
        )
        arguments.append(f"features=({first}, {second})")
    if given["references"]:
        arguments.append(
            f"references={images(tuple(map(as_scan, given['references'])), 'references')}"
        )
    changes = result.options.model_dump(exclude_defaults=True)
    arguments += [f"{name}={value!r}" for name, value in changes.items()]
    body = "".join(f"    {argument},\n" for argument in arguments)
    used = [name for name in ("as_scan", "read_scan", "view_scan") if f"{name}(" in body]
    imports = ", ".join(sorted(["cosegment", *used]))
    return f"from napari_coseg import {imports}\n\nresult = cosegment(\n{body})\n"


def _layer(name: str) -> str:
    return f"viewer.layers[{name!r}]"


def _expression(scan: Scan, variable: str, keep_grid: bool) -> str:
    """`keep_grid` keeps a layer's orientation, which its masks and seeds share."""
    metadata = scan.metadata
    settings: dict[str, Any] = {"spacing": scan.spacing} if metadata.get("respaced") else {}
    if "channels" in metadata:
        parts = enumerate(metadata["channels"])
        text = f"[{', '.join(_expression(p, f'{variable}[{n}]', keep_grid) for n, p in parts)}]"
    elif "layer" in metadata and (keep_grid or not _is_whole_file(scan) or not is_on_file(scan)):
        text, settings = _layer(metadata["layer"][0]), settings | metadata["layer"][1]
    elif len(lineage(scan)) > 1:
        text, more = _view_expression(scan, variable, keep_grid)
        settings |= more
    elif "file" in metadata and is_on_file(scan):
        text, series = repr(str(scan.path)), metadata["file"]["series"]
        text = text if series is None else f"read_scan({text}, series={series})"
        if scan.channel_axis is not None and metadata.get("time_as_channels"):
            settings["channel_axis"] = scan.channel_axis
    else:
        text = variable if "file" in metadata or scan.path is None else repr(str(scan.path))
        settings |= {} if scan.channel_axis is None else {"channel_axis": scan.channel_axis}
    listed = "".join(f", {name}={value!r}" for name, value in settings.items())
    return f"as_scan({text}{listed})" if settings else text


def _is_whole_file(scan: Scan) -> bool:
    return scan.data.size == lineage(scan)[-1].data.size and scan.channel_axis is None


def _view_expression(scan: Scan, variable: str, keep_grid: bool) -> tuple[str, dict[str, Any]]:
    view = scan.metadata["view"]
    # Indices refer to the parent's own axes, so a crop needs that very grid.
    cropped = sorted(scan.shape) != sorted(view.parent.shape)
    parent = _expression(view.parent, variable, keep_grid or cropped)
    moved = view.axes != tuple(range(len(view.axes))) or set(map(repr, view.index)) != {
        repr(slice(None))
    }
    if "time" in scan.metadata:
        return parent, {"time": scan.metadata["time"]}
    if view.channel is None or scan.metadata.get("rgb"):
        if not moved or not (keep_grid or cropped):
            return parent, {}
        channel = ""
    else:
        channel = f", channel={view.channel!r}"
    return f"view_scan({_as_scan(parent)}, {view.index!r}, {view.axes!r}{channel})", {}


def _as_scan(expression: str) -> str:
    if expression.startswith(("as_scan(", "read_scan(", "view_scan(")):
        return expression
    is_path = expression.startswith(("'", '"'))
    return f"{'read_scan' if is_path else 'as_scan'}({expression})"
