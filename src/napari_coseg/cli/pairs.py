"""The commands that cosegment: run, demo and batch."""

from __future__ import annotations

import importlib.util
import itertools
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.cli.console import chosen_options, print_notes, progress_bar, read_image
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import OVERLAY_FILE, check_output, save_result
from napari_coseg.results.regions import find_regions
from napari_coseg.results.runfile import load_options, load_run
from napari_coseg.results.tables import size_text
from napari_coseg.scan.inputs import as_scan
from napari_coseg.scan.write import default_suffix, write_image

_DEMO_FOLDER = "napari-coseg-demo"
_OPEN_QT = "from qtpy.QtWidgets import QApplication; QApplication([])"


def run(arguments: Namespace) -> None:
    check_output(arguments.output, arguments.overwrite)
    if arguments.image2 is not None:
        options, split = _options(arguments), arguments.split
        inputs = {"options": options, **_given_images(arguments)}
    elif saved_path := _saved_run(arguments):
        saved = load_run(saved_path)
        inputs = saved.arguments | {"options": chosen_options(arguments, saved.options)}
        split = arguments.split or saved.split
    else:
        raise InputError("Give two images, or --from with a run.json. See napari-coseg run --help.")
    for key, flag in ("masks", "mask"), ("seeds", "seeds"), ("features", "features"):
        pair = enumerate(inputs.get(key, (None, None)), 1)
        inputs[key] = tuple(getattr(arguments, f"{flag}{n}") or before for n, before in pair)
    if arguments.references:
        axis = arguments.channel_axis
        inputs["references"] = [as_scan(path, channel_axis=axis) for path in arguments.references]
    _cosegment(inputs, arguments, arguments.output, split)


def _options(arguments: Namespace) -> CosegOptions:
    base = load_options(arguments.saved) if arguments.saved else CosegOptions()
    return chosen_options(arguments, base)


def _given_images(arguments: Namespace) -> dict[str, Any]:
    return {f"image{n}": read_image(arguments, getattr(arguments, f"image{n}"), n) for n in "12"}


def _saved_run(arguments: Namespace) -> str | None:
    """`--from F`, or a lone run.json where the images would be."""
    if arguments.image1 is None:
        saved = arguments.saved
    else:
        saved = arguments.image1 if arguments.image1.lower().endswith(".json") else None
    flags = [f"{flag}{n}" for flag in ("channels", "series", "time", "spacing") for n in "12"]
    used = [flag for flag in (*flags, "channel_axis") if getattr(arguments, flag) is not None]
    if saved and used:
        flag = used[0].replace("_", "-")
        raise InputError(f"A saved run names its own images, so --{flag} needs A and B as well.")
    return saved


def _cosegment(inputs: dict[str, Any], arguments: Namespace, folder: Path, split: bool) -> None:
    from napari_coseg.coseg.session import cosegment

    with progress_bar(arguments.quiet) as progress:
        result = cosegment(**inputs, progress=progress.span(0.0, 0.9))
        progress.report(0.9, "Saving")
        regions = find_regions(result, split)
        save_result(result, folder, overwrite=arguments.overwrite, regions=regions)
        progress.report(1.0, "Done")
    found = "object" if result.options.task == "object" else "residual"
    for number, scan in enumerate(result.scans, 1):
        rows = [row for row in regions if row.image == number]
        size = size_text(sum(row.size for row in rows), scan)
        plural = "s" * (len(rows) != 1)
        print(f"Image {number} ({scan.name}): {found} {size} in {len(rows)} region{plural}")
    print(f"Inconsistent: {result.inconsistent_share:.1%}. Gap to the bound: {result.gap:.2%}.")
    print_notes(result.notes)
    print(f"Saved in {folder}; see {OVERLAY_FILE} first.")


def demo(arguments: Namespace) -> None:
    if arguments.output is None:
        if not (obstacle := _why_no_window()):
            from napari_coseg.gui.demo import show_demo

            show_demo()
            return
        print(f"{obstacle}, so the demo writes its result as files.")
    from napari_coseg.io.phantom import brain_phantom_pair

    folder = arguments.output or _demo_folder(arguments.overwrite)
    check_output(folder, arguments.overwrite)
    pair = brain_phantom_pair()
    images = {}
    for number, scan in enumerate((pair.patient, pair.healthy), 1):
        path = folder / (scan.name.lower().replace(" ", "_") + default_suffix(scan))
        images[f"image{number}"] = write_image(path, scan.data, scan, overwrite=arguments.overwrite)
    _cosegment(images, arguments, folder, split=False)


def _why_no_window() -> str:
    if importlib.util.find_spec("napari") is None:
        return "napari is not installed (pip install 'napari-coseg[all]')"
    has_screen = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
    if not has_screen or os.getenv("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return "There is no display"
    # Qt aborts the process that fails to open a display, so let another one try.
    if subprocess.run([sys.executable, "-P", "-c", _OPEN_QT], capture_output=True).returncode:
        return "Qt cannot open a window here"
    return ""


def _demo_folder(overwrite: bool) -> Path:
    names = itertools.chain([_DEMO_FOLDER], (f"{_DEMO_FOLDER}-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if overwrite or not os.path.lexists(name)))


def batch(arguments: Namespace) -> int:
    from napari_coseg.cohort import run_cohort
    from napari_coseg.cohort.report import SHEET_FILE, SUMMARY_FILE

    names = ("reference", "pattern", "channel_axis", "split", "workers", "scheduler", "overwrite")
    with progress_bar(arguments.quiet, first_step=0.0) as progress:
        cohort = run_cohort(
            arguments.pairs,
            arguments.output,
            **{name: getattr(arguments, name) for name in names},
            references=arguments.references or (),
            options=_options(arguments),
            progress=progress,
        )
    for case in cohort.failed:
        print(f"{case.id} failed: {case.message}", file=sys.stderr)
    done = sum(case.status == "done" for case in cohort.cases)
    reports = " and ".join(str(arguments.output / name) for name in (SUMMARY_FILE, SHEET_FILE))
    print(f"{done} of {len(cohort)} pairs are done. See {reports}.")
    return int(any(case.review != "excluded" for case in cohort.failed))
