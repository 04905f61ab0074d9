"""Follow each tutorial in a real window, on synthetic data, and save its picture in docs/images.

On Linux without a display: xvfb-run -s "-screen 0 1400x900x24" python scripts/screenshots.py
"""

import contextlib
import re
import tempfile
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

from napari_coseg import cell_pair
from napari_coseg.gui import unsaved

DOCS = Path(__file__).resolve().parents[1] / "docs"


def settle(widget):
    QTest.qWait(300)
    while widget.runner.busy or widget.background.busy or widget.status.text() != "Ready":
        QTest.qWait(100)
    QTest.qWait(500)


def run(widget):
    settle(widget)
    widget.run_button.click()
    settle(widget)


def lesion(viewer, widget):
    _, healthy = viewer.open_sample("napari-coseg", "brain_phantom")
    viewer.layers.remove(healthy)
    run(widget)


def slice(viewer, widget):
    viewer.open("slice.png")
    run(widget)


def follow_up(viewer, widget):
    viewer.open(["visit1.nii.gz", "visit2.nii.gz"], plugin="napari-coseg")
    tab = widget.follow_up
    widget.tabs.setCurrentWidget(tab.native)
    run(widget)
    table = tab.lesions.table
    table.selectRow([row.status for row in table.rows].index("new"))


def paint_once(viewer, widget):
    viewer.open_sample("napari-coseg", "cells")
    widget.options.controls["task"].value = "object"
    cells = cell_pair()
    painted = next(each for each in widget.inputs if each.image.value.name == cells.control.name)
    widget.brushes.layer_for(painted).data = cells.strokes
    run(widget)


def cohort(viewer, widget):
    widget.tabs.setCurrentWidget(widget.new_batch.native)
    widget.new_batch.scans.value = Path("scans").absolute()
    run(widget)


def photograph(steps):
    name = steps.__name__.replace("_", "-")
    page = (DOCS / "tutorials" / f"{name}.md").read_text("utf-8")
    for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(code, {})
    viewer = napari.Viewer()
    viewer.window.resize(1360, 820)
    _, widget = viewer.window.add_plugin_dock_widget("napari-coseg", "Cosegment two scans")
    settle(widget)  # so that the canvas has its final size
    steps(viewer, widget)
    settle(widget)
    widget.say("")  # it may name the scratch folder
    picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(DOCS / "images" / f"{name}.png")
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "practice").mkdir()
        unsaved.unsaved_folder = lambda: Path(scratch) / "unsaved"  # not the user's own
        with contextlib.chdir(folder):
            for steps in lesion, slice, follow_up, paint_once, cohort:
                photograph(steps)
