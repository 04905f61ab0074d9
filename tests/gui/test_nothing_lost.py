"""Random work in two windows, on every tab and both docks: all that was painted is found again.

Each dab has a pixel of its own, which is later looked for on disk. COSEG_REVIEW_SEEDS=100 runs
that many seeds.
"""

import itertools
import os
import random

import numpy as np
import pytest
from gui_tools import choose, settle, spots
from napari.components import ViewerModel

from napari_coseg.gui.label_widget import LabelToolsWidget
from napari_coseg.gui.unsaved import load_work, unsaved_work
from napari_coseg.gui.widget import CosegWidget

SEEDS = range(int(os.environ.get("COSEG_REVIEW_SEEDS", 2)))
CELLS = (32, 18), (48, 54)


class Window:
    def __init__(self, qtbot):
        self.viewer = ViewerModel()
        self.widget, self.tools = CosegWidget(self.viewer), LabelToolsWidget(self.viewer)
        for dock in (self.widget, self.tools):
            qtbot.addWidget(dock)
        choose(self.widget, align="never")
        self.widget.workspace.autosaver.timer.setInterval(10**8)
        self.dabs = set()  # those that may not be on disk yet


class User:
    """`dabs` holds (the image, the kind of work, the pixel) of all that was ever painted."""

    def __init__(self, qtbot, folder, seed):
        self.qtbot, self.folder, self.random = qtbot, folder, random.Random(seed)
        self.windows, self.dabs, self.saved = [Window(qtbot), Window(qtbot)], set(), []
        self.count = itertools.count()
        self.pixels = itertools.product(range(1, 24, 3), range(1, 70, 3))
        for _ in self.windows:
            self.open_scans()
            self.switch_window()

    def __getattr__(self, name):
        return getattr(self.windows[0], name)

    def settle(self):
        for dock in (self.widget, self.tools):
            said = settle(dock)
            assert "Unexpected" not in said and "could not be saved" not in said

    def dab(self, layer, kind, value=1):
        overlay = self.widget.workspace.overlays.of(layer)
        pixel = next(each for each in self.pixels if not (layer.data[..., *each] == value).any())
        where = np.zeros(layer.data.shape, bool)
        where[..., *pixel] = True
        layer.data_setitem(np.nonzero(where), value)
        self.windows[0].dabs.add(dab := (name_of(overlay.image.data), kind, pixel))
        self.dabs.add(dab)

    def press_run(self, tab):
        self.widget.tabs.setCurrentIndex(tab)
        self.widget.run_button.click()
        self.settle()

    def overlay(self, kind):
        overlays = map(self.widget.workspace.overlays.of, self.viewer.layers)
        found = [each.layer for each in overlays if each and each.kind == kind]
        return self.random.choice(found) if found else None

    def open_scans(self):
        """Another subject, beside those that are open."""
        images = [self.viewer.add_image(spots(cell, seed=next(self.count))) for cell in CELLS]
        visits = self.widget.follow_up.visits.at_least(2)
        for inputs in (self.widget.inputs, self.tools.inputs[:1], visits):
            for each, image in zip(inputs, images):
                each.image.value = image

    def switch_window(self):
        self.windows.reverse()

    def change_task(self):
        choose(self.widget, task=self.random.choice(("differences", "change", "object")))

    def swap(self):
        self.widget.form.swap.click()

    def run(self):
        self.press_run(self.random.choice((0, 1)))

    def correct(self):
        if not self.widget.workspace.shown:
            self.run()
        if shown := self.widget.workspace.shown:
            self.dab(self.random.choice(shown.findings_layers), f"{shown.task.name} correction")

    def stroke(self):
        layer = self.widget.brushes.layer_for(self.random.choice(self.widget.chosen))
        self.dab(layer, self.widget.brushes.kind, 2)
        layer.data[30:34, 16:20] = 1

    def follow_up(self):
        self.press_run(2)
        self.widget.tabs.setCurrentIndex(0)
        if layer := self.overlay("followed lesions"):
            self.dab(layer, "followed lesions")

    def classify(self):
        self.tools.run()
        self.settle()
        if layer := self.overlay("classes"):
            self.dab(layer, "classes", 9)  # a class that no run gives

    def class_stroke(self):
        layer = self.tools.brushes.layer_for(self.tools.inputs[0])
        self.dab(layer, "class strokes", 2)
        layer.data[30:34, 16:20] = 1

    def all_frames(self):
        film = np.stack([spots(*CELLS[:n], seed=next(self.count)) for n in range(2)])
        movie = self.viewer.add_image(film, axis_labels=("time", "y", "x"))
        choose(self.widget, task="change")
        for each in self.widget.inputs:
            each.image.value = movie
        self.widget.extent.value = "frames"
        self.press_run(0)
        self.dab(self.widget.workspace.overlays.find(movie, "all new regions").layer, "all new")
        self.open_scans()

    def save(self):
        if self.widget.workspace.shown:
            self.saved.append(self.folder / str(next(self.count)))
            self.widget.tab.save(self.saved[-1])

    def pause(self):
        self.settle()
        autosaver = self.widget.workspace.autosaver
        if autosaver.timer.isActive():
            autosaver.timer.timeout.emit()
        autosaver._writer.submit(int).result()
        self.windows[0].dabs.clear()

    def close(self):
        self.viewer.layers.clear()  # as napari does when it closes
        self.windows[0] = Window(self.qtbot)
        self.open_scans()

    def recover(self):
        if folders := unsaved_work():
            folder = self.random.choice(folders)
            dock = self.widget if self.widget.takes(load_work(folder).task) else self.tools
            dock.open_work(folder)
            self.settle()
            if any(each.frames or not each.image.value for each in self.widget.inputs):
                self.open_scans()

    def check(self):
        pending = set.union(*(each.dabs for each in self.windows))
        on_disk = [each for folder in (*unsaved_work(), *self.saved) for each in work_in(folder)]
        for image, kind, pixel in self.dabs - pending:
            holders = {name for name, held, on in on_disk if held.startswith(kind) and on[pixel]}
            assert image in holders, (kind, pixel)


def name_of(data):
    """Each image has noise of its own."""
    return float(np.ravel(data)[0])


def work_in(folder):
    """The image, the kind and the pixels of each piece of work in a folder."""
    work = load_work(folder)
    strokes = "object strokes" if work.task == "object" else "strokes"
    for side, subject in enumerate(work.case.subjects):
        name = name_of(subject.scan.data)
        if subject.seeds is not None:
            yield name, strokes, subject.seeds == 2
        if work.result and (changes := work.result.corrections[side]):
            yield name, f"{work.task} correction", changes.added
    for kind, side, scan, values in work.labels:
        painted = values == 9 if kind.startswith("classes") else values > 0
        name = name_of((scan or work.case.scans[side]).data)
        yield name, kind, painted.reshape(-1, *painted.shape[-2:]).all(axis=0)


ACTIONS = {"correct": 5, "stroke": 4, "run": 3, "change_task": 3, "close": 2, "recover": 3}
ACTIONS |= dict.fromkeys(("follow_up", "classify", "class_stroke", "switch_window", "save"), 2)
ACTIONS |= dict.fromkeys(("all_frames", "open_scans", "swap", "pause"), 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_all_that_was_painted_is_on_disk_with_its_own_image(qtbot, tmp_path, seed):
    user = User(qtbot, tmp_path, seed)
    actions = user.random.choices(list(ACTIONS), list(ACTIONS.values()), k=20)
    for action in (*actions, "close", "switch_window", "close"):
        print(action)
        getattr(user, action)()
        user.settle()
        if action in ("pause", "close", "recover"):
            user.check()
