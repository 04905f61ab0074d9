import numpy as np
from gui_tools import add_phantoms, is_shown, phantoms, run, settle

from napari_coseg import read_scan, suggestions
from napari_coseg.scan.inputs import as_labels


def test_a_layer_is_reviewed_by_taking_suggestions_and_then_exported(widget, viewer, tmp_path):
    image, _ = add_phantoms(viewer)
    widget.inputs[1].image.value = None
    theirs = np.zeros(image.data.shape, np.uint8)
    theirs[18:21, 36:39, 18:21] = 1
    widget.inputs[0].outline.value = viewer.add_labels(theirs, scale=image.scale)
    run(widget)
    tab = widget.tab
    assert tab.document().revision.result.residual[0].sum() == 27
    assert {each.action for each in tab.suggestions.table.rows} == {"add", "remove"}
    tab.buttons["Next suggestion"].click()
    for _ in range(len(tab.suggestions.table.rows)):
        tab.buttons["Take it"].click()
        settle(widget)
    result = tab.document().revision.result
    assert not is_shown(tab.suggestions) and not suggestions(result)
    assert result.scans[0].grid.put_back(result.residual[0])[phantoms().lesion].mean() > 0.5
    tab.export(tmp_path, "seg-nrrd")
    settle(widget)
    saved = as_labels(read_scan(tmp_path / "1_findings.seg.nrrd"), result.scans[0], "It")
    assert np.array_equal(saved, result.residual[0])
