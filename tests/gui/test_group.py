"""Compare with each other, in the widget."""

import numpy as np
import pytest
from gui_tools import choose, dice, is_shown, run, settle

from napari_coseg import cell_pair

PAIRS = [cell_pair((120, 120), seed) for seed in range(4)]
IMAGES = [each.treated.data if n == 2 else each.control.data for n, each in enumerate(PAIRS)]


@pytest.mark.parametrize("as_stack", [True, False])
def test_images_are_ranked_and_a_click_shows_one(widget, viewer, as_stack, tmp_path):
    for number, image in enumerate([np.stack(IMAGES)] if as_stack else IMAGES):
        viewer.add_image(image, name=f"well {number}")
    choose(widget, group=True)
    run(widget)
    table = widget.group.table
    assert is_shown(table) and table.rows[0]["image"] == ("Frame 2" if as_stack else "well 2")
    assert dice(widget.result.residual[0].squeeze(), PAIRS[2].arrested) > 0.7
    assert widget.result.unusualness == table.rows[0]["unusualness"]
    table.clicked.emit(table.model().index(3, 0))
    settle(widget)
    shown = IMAGES[int(table.rows[3]["image"][-1])]
    assert np.array_equal(widget.result.scans[0].data.squeeze(), shown)
    widget.group.save_table(tmp_path / "ranking.csv")
    settle(widget)
    assert len((tmp_path / "ranking.csv").read_text().splitlines()) == 5
