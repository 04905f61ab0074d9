"""The private napari names that we lean on, and what happens without them."""

import ast
from pathlib import Path
from types import SimpleNamespace

import napari
import numpy as np
import pytest
from qtpy.QtGui import QOpenGLContext

from napari_coseg.gui import _napari_compat as compat
from napari_coseg.gui.label_widget import LabelToolsWidget
from napari_coseg.gui.widget import CosegWidget


def test_no_other_file_uses_anothers_private_names():
    """A name with an underscore must be one that our own GUI defines."""
    texts = (path.read_text("utf-8") for path in Path(compat.__file__).parent.rglob("*.py"))
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    defined |= {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}
    assert not {node.attr for node in attributes if node.attr[0] == "_" != node.attr[1:2]} - defined
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert not [name for name in modules if name.startswith("napari.") and "._" in name]


def test_this_napari_has_them(window):
    layer = window.add_labels(np.zeros((4, 5, 6), np.uint8))
    assert hasattr(compat.QtViewer, "_bind_shortcuts")
    assert compat.canvas_widget(window).isVisible()
    assert compat.slice_number_box(window, 0).text() == str(window.dims.current_step[0])
    assert compat.group_grid_by(window.canvas.grid, None)
    compat.drop_brush_box(window)
    assert not window.canvas.overlays["_brush_circle"].box
    compat.show_drawing_tools(layer, "paint")
    assert not layer._overlays["polygon"].visible

    layer.paint((1, 2, 3), 1)
    compat.forget_history(layer)
    layer.undo()
    assert layer.data.any()
    before = layer.extent
    compat.forget_extent(layer)
    assert layer.extent is not before


def test_a_napari_without_them_raises_nothing():
    bare = SimpleNamespace()
    assert compat.canvas_widget(bare) is compat.slice_number_box(bare, 0) is None
    for nicety in (compat.drop_brush_box, compat.forget_extent, compat.forget_history):
        nicety(bare)
    compat.show_drawing_tools(bare, "paint")
    assert not compat.group_grid_by(bare, id)
    assert not vars(bare)


@pytest.mark.parametrize("kind", [CosegWidget, LabelToolsWidget])
@pytest.mark.parametrize("version", ["0.6.6", "0.9.0rc1"])
def test_an_old_napari_gets_a_sentence(kind, version, monkeypatch, qtbot):
    monkeypatch.setattr(napari, "__version__", version)
    notice = kind(napari_viewer=None)
    qtbot.addWidget(notice)
    assert f"needs napari 0.10 or later, but this is napari {version}" in notice.text()


@pytest.mark.parametrize("width", [1, 3])
def test_quick_contours_lie_inside_each_region_along_its_edge(width):
    labels = np.zeros((30, 40), np.uint8)
    labels[5:20, 5:20], labels[5:20, 20:35] = 1, 2
    layer = compat.QuickContours(labels)
    layer.contour = width
    expected = labels.copy()
    for left in (5, 20):
        expected[5 + width : 20 - width, left + width : left + 15 - width] = 0
    np.testing.assert_array_equal(layer._slice.image.view, expected)
    part = np.s_[3:12, 18:38]
    np.testing.assert_array_equal(layer._calculate_contour(labels, part), expected[part])


def test_a_layer_is_removed_in_the_canvas_own_gl_context(window):
    canvas, current = compat.canvas_widget(window), []
    window.add_image(np.eye(8))
    compat.remove_in_own_context(window, canvas)
    window.layers.events.removed.connect(lambda: current.append(QOpenGLContext.currentContext()))
    canvas.doneCurrent()
    window.layers.pop()
    assert current == [canvas.context()]
