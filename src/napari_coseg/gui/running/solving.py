"""Calling the core from a worker thread."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_coseg._base.cache import content_key
from napari_coseg._base.options import Options
from napari_coseg._base.progress import Progress
from napari_coseg._base.workers import call_in_child
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.coseg.result import CosegResult
from napari_coseg.coseg.session import Session, cosegment
from napari_coseg.scan.scan import Scan


def compute(function: Callable[..., Any], options: Options, progress: Progress) -> Any:
    """Call `function` with the options; in a child process if it would stall the window."""
    function = partial(function, options=options)
    return call_in_child(function, progress) if options.holds_gil else function(progress=progress)


class KeptSession:
    """The last `Session`, used again while the case differs in nothing but strokes and model."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Session] = {}  # none or one

    def clear(self) -> None:
        self._kept = {}

    def run(self, case: Case, options: CosegOptions, progress: Progress) -> CosegResult:
        if options.holds_gil:
            return compute(partial(cosegment, **case.arguments), options, progress)
        inputs = [(each.scan, each.mask, each.features, each.outline) for each in case.subjects]
        key = _digest([inputs, case.references])
        # It is taken out, since a cancelled run may go on using it after the next has begun.
        session = self._kept.pop(key, None) or Session(case)
        session.case = replace(session.case, model=case.model)
        self.clear()
        result = session.run(options, [each.seeds for each in case.subjects], progress)
        self._kept = {key: session}
        return result


def _digest(thing: Any) -> Hashable:
    if isinstance(thing, list | tuple):
        return tuple(map(_digest, thing))
    if isinstance(thing, Path):
        return thing, thing.stat().st_mtime_ns
    if isinstance(thing, Scan):
        grid, layer = thing.grid, _layer_choices(thing)
        arrays = _digest([thing.data, grid.to_world, grid.to_source])
        return thing.name, thing.path, thing.unit, thing.channel_axis, layer, arrays
    return content_key(thing)


def _layer_choices(scan: Scan) -> str:
    """The frame and level, which a result records even where they hold the same values."""
    origin = scan.origin
    behind = origin.parts[0] if origin.parts else origin.parent
    return str(origin.layer) if origin.layer or behind is None else _layer_choices(behind)
