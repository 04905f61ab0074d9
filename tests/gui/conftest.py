"""Most tests drive the widgets on a viewer model, which needs no display. `window` needs one."""

import pytest
from npe2 import PluginManager


def pytest_collect_file(parent):
    if parent.config.no_napari:
        pytest.skip(parent.config.no_napari)


@pytest.fixture(autouse=True)
def _no_warm_up(monkeypatch):
    monkeypatch.setattr("napari_coseg.gui.dock.Dock.warmed_up", True)


@pytest.fixture(autouse=True)
def unsaved(monkeypatch, tmp_path_factory):
    """Where work is rescued to, in place of the user's own folder."""
    folder = tmp_path_factory.mktemp("unsaved")
    monkeypatch.setattr("napari_coseg.gui.unsaved.unsaved_folder", lambda: folder)
    yield folder
    from napari_coseg.gui.workspace import _WORKSPACES

    for workspace in list(_WORKSPACES.values()):  # or they would save into a later test's folder
        workspace.documents.clear()


@pytest.fixture
def window(no_window, request):
    if no_window:
        pytest.skip(f"needs a window. {no_window}; on Linux, install Xvfb")
    PluginManager.instance().discover()
    made = request.getfixturevalue("make_napari_viewer")(show=True)
    made.window.resize(1200, 700)
    return made


@pytest.fixture
def widget(viewer, qtbot):
    from napari_coseg.gui.widget import CosegWidget

    made = CosegWidget(viewer)
    qtbot.addWidget(made)
    return made


@pytest.fixture
def ran(widget, viewer):
    """The widget after a run on the phantoms."""
    from gui_tools import add_phantoms, run

    add_phantoms(viewer)
    run(widget)
    return widget
