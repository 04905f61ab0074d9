"""What the GUI tests share."""

import os
import time
from functools import cache
from unittest.mock import patch

import numpy as np
from qtpy.QtCore import QCoreApplication, QEvent, QEventLoop, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent

from napari_coseg.cohort.job import run_job
from napari_coseg.gui.hooks import layer_data
from napari_coseg.samples.phantom import brain_phantom_pair

SHAPE = (40, 48, 36)
PATIENCE = float(os.environ.get("COSEG_PATIENCE", 600))  # seconds; the first test compiles kernels


@cache
def phantoms(shape=SHAPE):
    return brain_phantom_pair(shape)


def add_phantoms(viewer, shape=SHAPE):
    """As the reader shows them."""
    shown = (layer_data(scan)[0] for scan in phantoms(shape)[:2])
    return [viewer.add_image(data.copy(), **settings) for data, settings, _ in shown]


def add_arrays(viewer, shape=SHAPE, prepare=np.copy, **settings):
    """As another reader shows them."""
    return [viewer.add_image(prepare(scan.data), **settings) for scan in phantoms(shape)[:2]]


def spots(*centres, shape=(64, 72), seed=0):
    """A noisy field with a steady grid of dim cells, and a bright one at each centre."""
    y, x = np.indices(shape)
    field = 60 + 25 * (np.hypot(y % 16 - 8, x % 18 - 9) < 4)
    for row, column in centres:
        field[np.hypot(y - row, x - column) < 6] = 220
    return (field + np.random.default_rng(seed).normal(0, 3, shape)).astype(np.float32)


def batches_here():
    """Cases run in this process, since starting another takes longer than they do."""
    return patch(
        "napari_coseg.cohort.batch.run_locally",
        lambda jobs, *_: ((job, run_job(job)) for job in jobs),
    )


def choose(widget, **options):
    for name, value in options.items():
        widget.options.controls[name].value = value


def is_shown(control):
    return not getattr(control, "native", control).isHidden()


def turn(milliseconds=10):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        turn()


def is_busy(widget):
    return widget.runner.busy or widget.background.busy


def settle(widget):
    """Wait for the widget's jobs, and give its message."""
    turn(30)
    until(lambda: not is_busy(widget))
    return widget.message.text()


def run(widget):
    widget.run_button.click()
    message = settle(widget)
    assert not widget.message.styleSheet(), message
    return message


def layer_of(widget, side, kind):
    return widget.workspace.overlays.find(widget.inputs[side].image.value, kind).layer


def dice(found, truth):
    return 2 * np.sum((found > 0) & truth) / (np.sum(found > 0) + np.sum(truth))


def panels(viewer):
    """The names of the visible layers in each panel, from left to right."""
    boxes = viewer.canvas.grid.iter_viewboxes(viewer.layers)
    return [[viewer.layers[index].name for index in indices] for _, indices in boxes]


def drag(viewer, points):
    """Press, move and release the real mouse button at these (x, y) of the canvas."""
    canvas = viewer.window._qt_viewer.canvas.native
    kinds = QEvent.Type
    left, none = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
    steps = [(kinds.MouseButtonPress, points[0], left, left)]
    steps += [(kinds.MouseMove, point, none, left) for point in points[1:]]
    steps += [(kinds.MouseButtonRelease, points[-1], left, none)]
    for kind, point, button, held in steps:
        at = QPointF(*point)
        event = QMouseEvent(kind, at, at, button, held, Qt.KeyboardModifier.NoModifier)
        QCoreApplication.sendEvent(canvas, event)
        turn(30)
