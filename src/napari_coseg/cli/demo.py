"""`napari-coseg demo`: the synthetic pair and its result, in a window or as files."""

from __future__ import annotations

import importlib.util
import itertools
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from napari_coseg.cli.run import run_and_save
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.results.folder import result_folder
from napari_coseg.scan.write import default_suffix, write_image

_DEMO_FOLDER = "napari-coseg-demo"
_OPEN_QT = "from qtpy.QtWidgets import QApplication; QApplication([])"


def demo(arguments: Namespace) -> None:
    if arguments.output is None:
        if not (obstacle := _why_no_window()):
            from napari_coseg.gui.demo import show_demo

            show_demo()
            return
        print(f"{obstacle}, so the demo writes its result as files.")
    from napari_coseg.samples.phantom import brain_phantom_pair

    folder = arguments.output or _demo_folder(arguments.overwrite)
    result_folder(folder).check(arguments.overwrite)
    pair = brain_phantom_pair()
    paths = []
    for scan in pair.patient, pair.healthy:
        path = folder / (scan.name.lower().replace(" ", "_") + default_suffix(scan))
        paths.append(write_image(path, scan.data, scan, overwrite=arguments.overwrite))
    run_and_save(Case.read(paths[0], paths[1]), CosegOptions(), arguments, folder, split=False)


def _why_no_window() -> str:
    if importlib.util.find_spec("napari") is None:
        return "napari is not installed (in your clone, pip install '.[all]')"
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
