"""A run as the Python that repeats it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_coseg.coseg.result import CosegResult, as_pair
from napari_coseg.results.images import is_on_file
from napari_coseg.scan.grid import View
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import lineage

_READERS = ("as_scan", "read_scan", "view_scan")


def python_call(result: CosegResult, layers: Mapping[str, str] | None = None) -> str:
    """The import and the `cosegment` call that give the automatic masks of `result`.

    Parameters
    ----------
    result
        Its images are named by path where files suffice, and else as `viewer.layers[...]`.
        Whatever was given as an array appears as a variable, such as `image1` or `mask2`.
    layers
        The layer names of "mask1", "mask2", "seeds1" and "seeds2".

    Returns
    -------
    str
        Code that sets `result`.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> result = cosegment(*brain_phantom_pair((48, 56))[:2], smoothness=2)
    >>> python_call(result).split()[-4:]
    ['image1,', 'image2,', 'smoothness=2.0,', ')']
    """
    case, given, named = result.case, result.case.arguments, layers or {}
    painted = any(
        each is not None for each in (*given["masks"], *given["seeds"], *given["outlines"])
    )

    def labels(name: str) -> str:
        return _layer(named[name]) if name in named else name

    def pair(entries: list[str]) -> str:
        return f"({', '.join(as_pair(entries, 'None'))})"

    arguments = [_image(scan, f"image{n}", painted) for n, scan in enumerate(case.scans, 1)]
    for keyword, kind in ("masks", "mask"), ("seeds", "seeds"), ("outlines", "outline"):
        if any(each is not None for each in given[keyword]):
            numbered = enumerate(given[keyword], 1)
            names = ["None" if each is None else labels(f"{kind}{n}") for n, each in numbered]
            arguments.append(f"{keyword}={pair(names)}")
    if any(given["features"]):
        lists = [
            _list(each, f"features{n}", painted) for n, each in enumerate(given["features"], 1)
        ]
        arguments.append(f"features={pair(lists)}")
    if case.references:
        arguments.append(f"references={_list(case.references, 'references', painted)}")
    if case.model is not None:
        arguments.append(f"model={'model' if layers is None else 'coseg_result.case.model'}")
    changes = result.options.model_dump(exclude_defaults=True)
    arguments += [f"{name}={value!r}" for name, value in changes.items()]
    body = "".join(f"    {argument},\n" for argument in arguments)
    imports = ", ".join(sorted(["cosegment", *(name for name in _READERS if f"{name}(" in body)]))
    return f"from napari_coseg import {imports}\n\nresult = cosegment(\n{body})\n"


def _layer(name: str) -> str:
    return f"viewer.layers[{name!r}]"


def _call(function: str, first: str, settings: Mapping[str, Any]) -> str:
    listed = "".join(f", {name}={value!r}" for name, value in settings.items() if value is not None)
    return f"{function}({first}{listed})" if listed else first


def _list(images: Sequence[Scan | Path], variable: str, keep_grid: bool) -> str:
    listed = (_image(image, f"{variable}[{n}]", keep_grid) for n, image in enumerate(images))
    return f"[{', '.join(listed)}]"


def _image(scan: Scan | Path, variable: str, keep_grid: bool) -> str:
    """`keep_grid` keeps a layer's orientation, which its masks and seeds share."""
    if isinstance(scan, Path):
        return repr(str(scan))
    origin, source = scan.origin, lineage(scan)[-1]
    settings: dict[str, Any] = {"spacing": scan.spacing if origin.respaced else None}
    whole_file = scan.data.size == source.data.size and scan.channel_axis is None
    if origin.parts:
        text = _list(origin.parts, variable, keep_grid)
    elif origin.layer and (keep_grid or not whole_file or not is_on_file(scan)):
        text, settings = _layer(origin.layer.name), settings | origin.layer.choices
    elif scan is not source:
        text, settings["time"] = _view(scan, variable, keep_grid), origin.time
    elif origin.file and is_on_file(scan):
        picks = {"series": origin.file.series, "level": origin.file.level}
        text = _call("read_scan", repr(str(scan.path)), picks)
        settings["channel_axis"] = scan.channel_axis if origin.time_as_channels else None
    else:
        text = variable if origin.file or scan.path is None else repr(str(scan.path))
        settings["channel_axis"] = scan.channel_axis
    return _call("as_scan", text, settings)


def _view(scan: Scan, variable: str, keep_grid: bool) -> str:
    way, origin = scan.grid.way, scan.origin
    assert origin.parent and isinstance(way, View)
    # Indices refer to the parent's own axes, so a crop needs that very grid.
    keep_grid = keep_grid or sorted(scan.shape) != sorted(origin.parent.shape)
    parent = _image(origin.parent, variable, keep_grid)
    moved = way.axes != tuple(sorted(way.axes)) or any(each != slice(None) for each in way.index)
    channel = None if scan.rgb else origin.channel
    if origin.time is not None or (channel is None and not (moved and keep_grid)):
        return parent
    if not parent.startswith(tuple(f"{name}(" for name in _READERS)):
        is_path = parent.startswith(("'", '"'))
        parent = f"{'read_scan' if is_path else 'as_scan'}({parent})"
    return _call("view_scan", parent, {"index": way.index, "axes": way.axes, "channel": channel})
