import ast
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import napari_coseg

SOURCE = Path(napari_coseg.__file__).parent
LAYERS = ["_base", "scan", "io", "cut", "multilabel", "pair", "image", "coseg", "tools"]
LAYERS += ["results", "cohort", "cli", "gui"]


def modules_after(statement):
    script = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_nothing_heavy():
    assert not modules_after("import napari_coseg") & {"numpy", "numba", "scipy", "pydantic"}


def test_the_core_runs_without_napari_or_qt():
    loaded = modules_after("from napari_coseg.tools.warmup import warm_up; warm_up()")
    assert "numba" in loaded and not loaded & {"napari", "qtpy", "magicgui"}


@pytest.mark.parametrize("layer", LAYERS[:-2])
def test_imports_point_down(layer):
    imported = {
        node.module.split(".")[1]
        for path in (SOURCE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("napari_coseg.")
    }
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_qt_binding_is_a_base_dependency():
    base = [line for line in metadata.requires("napari-coseg") if "extra ==" not in line]
    assert base and not [line for line in base if re.search("pyqt|pyside|napari", line, re.I)]


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from napari_coseg._base.jit import kernel

    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2
