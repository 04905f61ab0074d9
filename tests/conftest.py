import gc
import importlib.util

import pytest

from benchmarks.common import DATA
from napari_coseg.cli.demo import _why_no_window


def _why_no_napari():
    try:
        import qtpy.QtWidgets  # noqa: F401
        from napari.components import ViewerModel

        ViewerModel()
    except (ImportError, OSError, RuntimeError) as error:
        return f"needs napari and Qt's system libraries, which .ci/run installs ({error})"
    return ""


NO_NAPARI = _why_no_napari()
# Where Qt cannot load, these two would stop every test, so pyproject.toml leaves them to us.
pytest_plugins = [] if NO_NAPARI else ["pytestqt.plugin", "napari.utils._testsupport"]


def pytest_configure(config):
    config.no_napari = NO_NAPARI


def pytest_collection_modifyitems(items):
    if importlib.util.find_spec("maxflow") is None:
        for item in items:
            if "pymaxflow" in item.name:
                item.add_marker(pytest.mark.skip(reason="needs PyMaxflow"))


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """napari collects garbage whenever a layer goes. Spare it the compiler's many objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The folder of real scans."""
    if not DATA.is_dir():
        pytest.skip(f"needs the real scans in {DATA} (or COSEG_DATA)")
    return DATA


@pytest.fixture(scope="session")
def no_window():
    return _why_no_window()


@pytest.fixture(scope="session")
def qapp_args(no_window):
    """Without this, Qt aborts pytest where there is no display."""
    return ["pytest", "-platform", "offscreen"] if no_window else ["pytest"]


@pytest.fixture
def viewer(request):
    if NO_NAPARI:
        pytest.skip(NO_NAPARI)
    from napari.components import ViewerModel

    request.getfixturevalue("qapp")
    return ViewerModel()
