"""Random reviews of a batch on the real widget, against a model of what the user meant.

COSEG_REVIEW_SEEDS=100 runs that many.
"""

import csv
import os
import random
import shutil
from copy import deepcopy
from dataclasses import dataclass, field

import nibabel
import numpy as np
import pytest
from gui_tools import batches_here, is_busy, layer_of, phantoms, run, settle, until
from napari.components import ViewerModel
from scipy import ndimage

from napari_coseg import CosegOptions, cosegment, load_result, open_cohort, run_cohort, with_edits
from napari_coseg.coseg.rims import find_rims
from napari_coseg.gui.unsaved import unsaved_work
from napari_coseg.gui.widget import CosegWidget
from napari_coseg.scan.write import write_image

SHAPE = (24, 28, 22)
LESION, NORMAL = 2, 1
SEEDS = range(int(os.environ.get("COSEG_REVIEW_SEEDS", 3)))


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    patient, healthy, _ = phantoms(SHAPE)
    write_image(folder / "healthy.nii.gz", healthy.data, healthy)
    for name, data in ("a", patient.data), ("b", patient.data[:, :, ::-1]):
        write_image(folder / f"{name}.nii.gz", data, patient)
    rows = [f"{name},{name}.nii.gz,healthy.nii.gz" for name in "ab"]
    (folder / "pairs.csv").write_text("\n".join(["id,image1,image2", *rows]))
    with batches_here():
        assert not run_cohort(folder / "pairs.csv", folder / "out").failed
    return folder / "out"


@dataclass
class Model:
    """One case, on its file's grid. A pixel is what the user last said of it, else automatic."""

    automatic: np.ndarray
    analysed: np.ndarray
    strokes: np.ndarray
    as_run: np.ndarray | None  # None once other strokes were saved, since those are not kept
    options: CosegOptions
    said: dict = field(default_factory=dict)  # pixel: (is a finding, the stroke there then)
    earlier: list = field(default_factory=list)
    rims: dict = field(default_factory=dict)  # pixel: the removed pixel that it has grown from
    split: bool = False

    @property
    def standing(self):
        """What was said, less what a newer stroke contradicts."""
        said = {
            pixel: (found, then)
            for pixel, (found, then) in self.said.items()
            if self.strokes[pixel] in (0, then, LESION if found else NORMAL)
        }
        return {pixel: (False, 0) for pixel, source in self.rims.items() if source in said} | said

    @property
    def findings(self):
        findings = self.automatic.copy()
        for pixel, (found, _) in self.standing.items():
            findings[pixel] = found
        return findings

    def say(self, where, found):
        if changed := list(map(tuple, np.argwhere(where & (self.findings != found)))):
            self.earlier.append(dict(self.said))
        for pixel in changed:
            self.said[pixel] = found, self.strokes[pixel]
            if not found and not self.analysed[pixel]:
                del self.said[pixel]

    def stroke(self, where, value):
        """A stroke that is painted over has gone, so the same value later is a new one."""
        for said in (self.said, *self.earlier):
            for pixel, (found, then) in said.items():
                if where[pixel] and then != value:
                    said[pixel] = found, 0
        self.strokes[where] = value

    def reopen(self):
        self.said = {
            pixel: (found, self.strokes[pixel]) for pixel, (found, _) in self.standing.items()
        }
        self.earlier, self.rims = [], {}
        self.as_run = self.as_run if np.array_equal(self.strokes, self.as_run) else None


class Reviewer:
    def __init__(self, folder, qtbot, seed):
        self.folder, self.qtbot, self.random = folder, qtbot, random.Random(seed)
        self.models, self.accepted, self.their_pixels = {}, {}, []
        for name in "ab":
            result = load_result(folder / name)
            blank = np.zeros(SHAPE, np.uint8)
            self.models[name] = Model(
                result.findings[0], result.masks[0], blank, blank.copy(), result.options
            )
        self.saved = deepcopy(self.models)
        self.start()

    def start(self):
        self.viewer = ViewerModel()
        self.widget = CosegWidget(self.viewer)
        self.qtbot.addWidget(self.widget)
        self.widget.workspace.autosaver.timer.setInterval(10**8)
        self.widget.batch.open(self.folder)
        settle(self.widget)

    @property
    def name(self):
        return self.widget.batch.case.id

    @property
    def model(self):
        return self.models[self.name]

    def on_file_grid(self, layer):
        return self.widget.inputs[0].whole().grid.put_back(layer.data)

    def paint_on(self, layer, value):
        """A dab near a finding or a correction, since that is where they interfere."""
        near = np.argwhere(self.model.automatic).tolist()[:40] + list(self.model.said)
        place = np.array(self.random.choice(near or [np.array(SHAPE) // 2]))
        place = np.clip(place + self.random.choices(range(-1, 2), k=3), 1, np.subtract(SHAPE, 2))
        where = np.zeros(SHAPE, bool)
        where[*(slice(index - 1, index + 2) for index in place)] = True
        with layer.block_history():
            layer.data_setitem(np.nonzero(self.widget.inputs[0].whole().grid.take(where)), value)
        return where

    def press(self, name):
        self.widget.tab.buttons[name].click()
        settle(self.widget)

    def paint(self):
        self.model.say(self.paint_on(layer_of(self.widget, 0, "residual"), 1), True)

    def erase(self):
        self.model.say(self.paint_on(layer_of(self.widget, 0, "residual"), 0), False)

    def reject(self):
        self.renumber()
        table = self.widget.review.table
        if rows := [n for n, region in enumerate(table.rows) if region.image == 1]:
            table.selectRow(row := self.random.choice(rows))
            numbers = self.on_file_grid(layer_of(self.widget, 0, "residual"))
            region = numbers == table.rows[row].number
            pieces = ndimage.label(self.model.findings, np.ones((3, 3, 3)))[0]
            assert self.model.split or np.array_equal(region, pieces == pieces[region][0])
            self.model.say(region, False)
            self.press("Reject")
            self.renumber()
            now = self.on_file_grid(layer_of(self.widget, 0, "residual"))
            np.testing.assert_array_equal(now, numbers * ~region)  # the others keep their numbers

    def undo(self):
        if self.model.earlier:
            self.model.said = self.model.earlier.pop()
        if self.random.random() < 0.5:
            self.press("Undo")
        else:
            layer_of(self.widget, 0, "residual").undo()

    def revert(self):
        if self.model.said:
            self.model.earlier.append(self.model.said)
            self.model.said = {}
        self.press("Revert to automatic")

    def stroke(self):
        layer = self.widget.brushes.layer_for(self.widget.inputs[0])
        value = self.random.choice((LESION, NORMAL))
        self.model.stroke(self.paint_on(layer, value), value)
        settle(self.widget)

    def run(self):
        self.widget.options.controls["sensitivity"].value = self.random.choice((0.5, 1, 2))
        run(self.widget)
        self.take_result(self.widget.options.value)

    def take_result(self, options):
        files = (self.folder.parent / f"{name}.nii.gz" for name in (self.name, "healthy"))
        result = cosegment(*files, seeds=(self.model.strokes, None), options=options)
        model, grid = self.model, self.widget.inputs[0].whole().grid
        kept, model.rims = model.findings | (model.strokes == LESION), {}
        model.automatic, model.analysed = result.findings[0], result.masks[0]
        model.as_run, model.options = model.strokes.copy(), options
        removed, places = np.zeros(SHAPE, bool), grid.take(np.indices(SHAPE)).reshape(3, -1).T
        for pixel, (found, _) in model.standing.items():
            removed[pixel] = not found
        rim, source = find_rims(*map(grid.take, (model.automatic, removed, kept)))
        model.rims = dict(zip(map(tuple, places[rim]), map(tuple, places[source])))

    def live(self):
        self.widget.live.setChecked(True)
        until(lambda: settle(self.widget) or True)
        self.check_screen()
        self.widget.live.setChecked(False)
        settle(self.widget)

    def save(self):
        self.saved[self.name] = deepcopy(self.model)
        self.press("Save edits")
        self.check_saved_table()

    def check_saved_table(self):
        self.renumber()
        listed = {(each.image, each.number, each.pixels) for each in self.widget.review.table.rows}
        rows = rows_of(self.folder / self.name / "regions.csv")
        assert listed == {
            tuple(int(row[key]) for key in ("image", "region", "pixels")) for row in rows
        }

    def leave(self, button):
        name = self.name
        self.saved[name] = deepcopy(self.model)
        self.press(button)
        if self.name != name:
            self.models[name].reopen()

    def accept(self):
        if not np.array_equal(self.model.strokes, self.model.as_run):
            self.take_result(self.model.options)
        self.accepted[self.name] = self.model.findings
        self.leave("Accept")

    def split(self):
        self.model.split = self.widget.review.split.value = not self.model.split

    def other_task(self):
        """Its result never replaces the case's."""
        task = self.widget.options.controls["task"]
        task.value = "change"
        run(self.widget)
        task.value = "differences"
        self.reenter(self.model)

    def other_window(self):
        """Another reviewer draws and accepts first. This window must not undo that."""
        self.save()
        name, theirs = self.name, deepcopy(self.model)
        cohort, where = open_cohort(self.folder), np.zeros(SHAPE, bool)
        where[0, 0, len(self.their_pixels)] = True
        self.their_pixels.append(where)
        theirs.reopen()
        theirs.say(where, True)
        cohort.save_edit(name, with_edits(cohort.load(name), findings=(theirs.findings, None)))
        cohort.accept(name)
        self.accepted[name] = theirs.findings
        layer_of(self.widget, 0, "residual").data[-1, -1, -1] = 1
        before = unsaved_work()
        self.press(self.random.choice(("Save edits", "Next", "Previous")))
        assert "changed by another" in self.widget.message.text()
        (kept,) = set(unsaved_work()) - set(before)
        assert load_result(kept).findings[0].sum() == self.model.findings.sum() + 1
        theirs.reopen()
        self.models[name], self.saved[name] = theirs, deepcopy(theirs)

    def reenter(self, model):
        self.saved[self.name] = deepcopy(model)
        model.reopen()
        self.widget.batch.step(0)
        settle(self.widget)

    def next(self):
        self.leave("Next")

    def previous(self):
        self.leave("Previous")

    def reopen(self):
        self.saved[self.name] = deepcopy(self.model)
        self.model.reopen()
        self.viewer.layers.clear()  # as napari does when it closes
        self.start()
        self.check_saved_table()

    def renumber(self):
        settle(self.widget)
        until(lambda: not self.widget.review.stale.isActive() and not is_busy(self.widget))

    def check_screen(self):
        findings = self.model.findings
        shown = self.on_file_grid(layer_of(self.widget, 0, "residual")) > 0
        np.testing.assert_array_equal(shown, findings)
        rest = self.on_file_grid(layer_of(self.widget, 0, "foreground")) > 0
        np.testing.assert_array_equal(rest[self.model.analysed], ~findings[self.model.analysed])

    def check_table(self):
        self.renumber()
        listed = [each.pixels for each in self.widget.review.table.rows if each.image == 1]
        assert self.widget.review.split.value == self.model.split
        assert_counts(listed, self.model)
        assert list(layer_of(self.widget, 0, "residual").features["pixels"]) == listed

    def check_disk(self):
        summary = {row["id"]: row for row in rows_of(self.folder / "summary.csv")}
        for name, model in self.saved.items():
            image = nibabel.load(self.folder / name / "1_residual.nii.gz")
            np.testing.assert_array_equal(np.asarray(image.dataobj), model.findings)
            table = [
                row for row in rows_of(self.folder / name / "regions.csv") if row["image"] == "1"
            ]
            assert_counts([int(row["pixels"]) for row in table], model)
            volume = model.findings.sum() * np.prod(image.header.get_zooms())
            assert float(summary[name]["size1"]) == pytest.approx(volume, rel=1e-4)
            assert int(summary[name]["regions1"]) == len(table)
            if summary[name]["accepted"] == "yes":
                np.testing.assert_array_equal(model.findings, self.accepted[name])
            if model.standing:
                assert summary[name]["review"] == "edited"


def rows_of(path):
    with path.open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def assert_counts(listed, model):
    pieces = ndimage.label(model.findings, np.ones((3, 3, 3)))[0]
    sizes = sorted(np.bincount(pieces.ravel())[1:].tolist(), reverse=True)
    assert (
        (sum(listed) == sum(sizes) and len(listed) >= len(sizes))
        if model.split
        else listed == sizes
    )


ACTIONS = {"paint": 4, "erase": 3, "reject": 3, "undo": 3, "revert": 1, "stroke": 4, "run": 2}
ACTIONS |= dict.fromkeys(("live", "save", "accept", "next", "previous", "reopen"), 1)
ACTIONS |= dict.fromkeys(("split", "other_task", "other_window"), 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_screen_and_disk_agree_with_the_model(computed, qtbot, tmp_path, seed):
    shutil.copytree(computed.parent, tmp_path / "study")
    reviewer = Reviewer(tmp_path / "study" / "out", qtbot, seed)
    actions = reviewer.random.choices(list(ACTIONS), list(ACTIONS.values()), k=16)
    for action in (*actions, "reopen"):
        print(action)
        getattr(reviewer, action)()
        reviewer.check_screen()
        reviewer.check_disk()
        if reviewer.random.random() < 0.3:
            reviewer.check_table()
