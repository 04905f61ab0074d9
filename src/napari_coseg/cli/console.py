"""What the commands share: reading their flags, and the progress bar."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from napari_coseg._base.options import Options
from napari_coseg._base.progress import Progress
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.read import read_scan
from napari_coseg.scan.scan import Scan

Chosen = TypeVar("Chosen", bound=Options)

_INPUTS = ("image", "other", "mask", "seeds", "outline", "channels", "features", "references")


def chosen_options(arguments: Namespace, base: Chosen) -> Chosen:
    given = vars(arguments)
    return base.updated(**{name: given[name] for name in type(base).model_fields if name in given})


def read_image(arguments: Namespace, path: str, suffix: str) -> Scan:
    """An image, as the flags that end in `suffix` qualify it."""
    series, level, time, spacing, channels = (
        getattr(arguments, flag + suffix, None)
        for flag in ("series", "level", "time", "spacing", "channels")
    )
    parts = [read_scan(path, series, level=level), *(channels or ())]
    return as_scan(parts, spacing=spacing, channel_axis=arguments.channel_axis, time=time)


def input_paths(arguments: Namespace) -> list[str]:
    """Every image, mask and stroke file that the flags name. No output may replace one."""
    given = (value for name, value in vars(arguments).items() if name.rstrip("12") in _INPUTS)
    return [path for each in given if each for path in (each if isinstance(each, list) else [each])]


@contextmanager
def progress_bar(quiet: bool, first_step: float = 0.3) -> Iterator[Progress]:
    """A bar on standard error, which leaves nothing beside the message of a run that is refused.

    On a terminal it is erased then. A log cannot be erased, so there the bar starts only past
    `first_step`, when the inputs have been checked.
    """
    live = sys.stderr.isatty()
    bars: list[tqdm] = []

    def update(fraction: float, message: str) -> None:
        if not bars and not quiet and (live or fraction > first_step):
            layout = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
            pause = 0.1 if live else 5.0
            bars.append(
                tqdm(None, message, 1.0, False, bar_format=layout, miniters=0, mininterval=pause)
            )
        for bar in bars:
            bar.set_description_str(message, refresh=False)
            bar.leave = fraction >= 1
            bar.update(max(min(fraction, 1.0) - bar.n, 0))

    try:
        yield Progress(update)
    finally:
        for bar in bars:
            bar.close()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}")
