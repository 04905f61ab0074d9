"""What brushes and saved work need of either dock: its runners, and the scans chosen in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtWidgets import QWidget

from napari_coseg.gui.document import Document
from napari_coseg.gui.inputs.scan_inputs import ScanInputs, check_different
from napari_coseg.gui.layers.placement import Placement
from napari_coseg.gui.running.runner import Job, Runner
from napari_coseg.gui.unsaved import SavedWork
from napari_coseg.gui.view.navigation import show_side_by_side
from napari_coseg.gui.workspace import Workspace


class DockBase(QWidget):
    """Each dock gives the methods that are left open here.

    Attributes
    ----------
    runner, background
        For jobs that the user waits for, and for those that only bring a view up to date.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer, self.workspace = viewer, Workspace.of(viewer)
        self.runner, self.background = Runner(self), Runner(self)
        self.inputs = tuple(ScanInputs(self.workspace, self, f"Scan {n}") for n in (1, 2))

    @property
    def chosen(self) -> Sequence[ScanInputs]:
        """The inputs that a run would take."""
        return self.inputs[:1] if self.inputs[1].image.value is None else self.inputs

    @property
    def settings(self) -> tuple[str, dict[str, Any]]:
        """The name of the chosen task or tool, and its options."""
        raise NotImplementedError

    def takes(self, task: str) -> bool:
        """Whether work of this task or tool is this dock's, and not the other's."""
        raise NotImplementedError

    def take_up(self, work: SavedWork) -> Sequence[ScanInputs]:
        """Set the controls for saved work, and give the inputs that its scans go into."""
        raise NotImplementedError

    def took_up(self, work: SavedWork) -> None:
        """Set the controls that choosing the work's scans has cleared."""

    def begin_run(self) -> Job:
        raise NotImplementedError

    def prepare_view(self) -> None:
        """Put the chosen scans side by side, unless the user has switched that off."""
        workspace, images = self.workspace, [each.image.value for each in self.chosen]
        if workspace.compare.wanted and not workspace.compare.shows(images):
            check_different(self.chosen)
            wholes = [each.whole() for each in self.chosen]
            show_side_by_side(workspace, list(map(Placement, images, wholes, wholes)))

    def keep(self, layers: Sequence[Layer | None]) -> None:
        """Autosave what the user paints on these overlays of the chosen scans."""
        sources = [each.canvas_source() for each in self.chosen]
        self.workspace.keep(Document.on(sources, *self.settings), layers)
