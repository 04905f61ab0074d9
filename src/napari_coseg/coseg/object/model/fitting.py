"""The functions that start a painted model from its first example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from napari_coseg._base.progress import Progress
from napari_coseg.coseg.object.model.examples import read_example
from napari_coseg.coseg.object.model.model import MOST_CLASSES, ObjectModel, fit_examples
from napari_coseg.coseg.options import CosegOptions
from napari_coseg.scan.inputs import as_labels, as_scan


def fit_object(
    example: Any,
    labels: Any,
    *,
    full_mask: bool | None = None,
    mask: Any = None,
    spacing: Any = None,
    channel_axis: int | None = None,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> ObjectModel:
    """Learn what an object looks like from a painted image.

    Parameters
    ----------
    example
        A 2D or 3D image: an array, a Scan, a path or a napari layer.
    labels
        On its grid: strokes (1 object, 2 background, 0 unpainted), or a mask of all the object.
        Object strokes alone may have any value, such as 255.
    full_mask
        True if `labels` is such a mask, in which 0 is background. By default it is taken for one
        if it holds booleans or three or more numbers, or marks a tenth of the image or nearly all
        that has its colour.
    mask
        The pixels to learn from, if not all.
    spacing, channel_axis, options, progress, **option_changes
        As for `cosegment`, such as `compare_by="learned"` or `smoothness=2`.

    Returns
    -------
    ObjectModel
        Add further images with `with_example`, and find the object with `apply` or `objects`.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_coseg import cell_pair
    >>> cells = cell_pair((96, 96))
    >>> found = fit_object(cells.control, cells.strokes).apply(cells.treated)
    >>> bool(np.mean(found == cells.nuclei[1]) > 0.95)
    True
    """
    scan = as_scan(example, spacing=spacing, channel_axis=channel_axis, name="the example")
    first = read_example(scan, labels, mask, full_mask, (), True)
    return fit_examples(
        [first], (), (options or CosegOptions()).updated(**option_changes), progress
    )


def fit_classes(
    example: Any,
    strokes: Any,
    names: Sequence[str] | None = None,
    *,
    mask: Any = None,
    spacing: Any = None,
    channel_axis: int | None = None,
    options: CosegOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> ObjectModel:
    """Learn several classes, such as tumour, stroma and glass, from a painted image.

    Parameters
    ----------
    strokes
        On its grid: 0 where unpainted, and otherwise the class's number, from 1.
    names
        One for each class, in that order. A class may be painted on a later example only.
    example, mask, spacing, channel_axis, options, progress, **option_changes
        As for `fit_object`.

    Returns
    -------
    ObjectModel
        Its `apply` gives class numbers.

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.repeat([[10, 50, 90]], 30, axis=0).repeat(20, axis=1)
    >>> strokes = np.zeros(stripes.shape, int)
    >>> strokes[:, [10, 30, 50]] = 1, 2, 3
    >>> fit_classes(stripes, strokes, ["a", "b", "c"]).apply(stripes[:, ::-1])[0, 10::20].tolist()
    [3, 2, 1]
    """
    scan = as_scan(example, spacing=spacing, channel_axis=channel_axis, name="the example")
    if names is None:
        strokes = as_labels(strokes, scan, "The example's strokes")
        names = [f"class {n}" for n in range(1, min(int(strokes.max()), MOST_CLASSES) + 1)]
    first = read_example(scan, strokes, mask, None, names, True)
    return fit_examples(
        [first], names, (options or CosegOptions()).updated(**option_changes), progress
    )
