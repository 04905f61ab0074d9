import ast
import doctest
import graphlib
import inspect
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import napari_coseg

SOURCE = Path(napari_coseg.__file__).parent
LAYERS = ["_base", "scan", "cut", "multilabel", "pair", "image", "samples", "coseg", "tools"]
LAYERS += ["results", "follow", "cohort", "cli", "gui"]
PUBLIC = [name for name in napari_coseg.__all__ if name != "__version__"]


def modules_after(statement):
    script = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def import_graph():
    """Each module's imports from the package, including those in functions and for typing."""
    paths = {}
    for path in SOURCE.rglob("*.py"):
        parts = path.relative_to(SOURCE.parent).with_suffix("").parts
        paths[".".join(parts).removesuffix(".__init__")] = path
    return {
        module: {
            whole if (whole := f"{node.module}.{name.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom) and node.module in paths
            for name in node.names
        }
        for module, path in paths.items()
    }


def test_importing_the_package_loads_nothing_heavy():
    assert not modules_after("import napari_coseg") & {"numpy", "numba", "scipy", "pydantic"}


def test_the_core_runs_without_napari_qt_or_pymaxflow():
    loaded = modules_after("from napari_coseg.tools.warmup import warm_up; warm_up()")
    assert "numba" in loaded and not loaded & {"napari", "qtpy", "magicgui", "maxflow"}


def test_imports_point_down():
    def height(module):
        folder = [*module.split("."), ""][1]
        return LAYERS.index(folder) if folder in LAYERS else len(LAYERS)

    upwards = [
        (module, imported)
        for module, imports in import_graph().items()
        for imported in imports
        if height(imported) > height(module)
    ]
    assert upwards == [("napari_coseg.cli.demo", "napari_coseg.gui.demo")]


def test_imports_form_no_circle():
    graph = import_graph()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_no_qt_binding_is_a_base_dependency():
    base = [line for line in metadata.requires("napari-coseg") if "extra ==" not in line]
    assert "napari>=0.10" in base and not re.search("pyqt|pyside", " ".join(base), re.I)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_and_their_examples_run(name, request, tmp_path, monkeypatch):
    if name == "add_result":
        request.getfixturevalue("viewer")
    monkeypatch.chdir(tmp_path)
    thing = getattr(napari_coseg, name)
    assert thing.__doc__
    if inspect.isfunction(thing):
        assert {"Parameters", "Returns", "Examples"} <= set(thing.__doc__.split())
    for test in doctest.DocTestFinder().find(thing, name):
        assert not doctest.DocTestRunner().run(test).failed


def test_help_lists_every_option():
    text = " ".join(napari_coseg.cosegment.__doc__.split())
    for name, field in napari_coseg.CosegOptions.model_fields.items():
        assert f"{name} : " in text and field.description[:30] in text
