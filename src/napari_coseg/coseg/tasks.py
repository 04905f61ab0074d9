"""The table of tasks. A new task is a folder, a line here and one in `CosegOptions`."""

from __future__ import annotations

from typing import Any

from napari_coseg.coseg.change.task import ChangeTask
from napari_coseg.coseg.differences.task import DifferencesTask
from napari_coseg.coseg.object.task import ObjectTask
from napari_coseg.coseg.task import Task

_ALL: tuple[Task[Any, Any], ...] = (DifferencesTask(), ChangeTask(), ObjectTask())
TASKS = {task.name: task for task in _ALL}
