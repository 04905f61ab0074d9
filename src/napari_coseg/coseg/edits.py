"""From masks that a user has edited to corrections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_coseg.coseg.corrections import Corrections
from napari_coseg.coseg.result import CosegResult
from napari_coseg.scan.inputs import as_labels


def with_edits(
    result: CosegResult,
    *,
    foreground: Sequence[Any] = (None, None),
    residual: Sequence[Any] = (None, None),
    findings: Sequence[Any] = (None, None),
) -> CosegResult:
    """The result with the user's masks, kept as corrections beside the automatic ones.

    What is taken out of the foreground joins the residual and the other way round, so the two
    never overlap. Giving the same masks twice changes nothing more.

    Parameters
    ----------
    result
        From `cosegment`, `load_result` or an earlier edit.
    foreground, residual
        For each image, the whole mask as it should be (an array, layer or path), or None.
    findings
        The same for whichever of the two the task looks for. It has the last word.

    Returns
    -------
    CosegResult
        With `corrections` set. Its `automatic` is the result without them.

    Examples
    --------
    >>> from napari_coseg import brain_phantom_pair, cosegment
    >>> patient, healthy, lesion = brain_phantom_pair((54, 64, 48))
    >>> edited = with_edits(cosegment(patient, healthy), residual=(lesion, None))
    >>> bool((edited.residual[0] == lesion).all())
    True
    """
    own, other = (foreground, residual) if result.task.finds_foreground else (residual, foreground)
    corrections = [
        _corrections(result, index, own[index], other[index], findings[index])
        for index in range(len(result.case.subjects))
    ]
    edited = result.corrected(corrections)
    before, after = ((*each.foreground, *each.residual) for each in (result, edited))
    return result if all(map(np.array_equal, before, after)) else edited


def _corrections(
    result: CosegResult, index: int, own: Any, other: Any, last_word: Any
) -> Corrections | None:
    """`own` is the edited mask of the findings, and `other` that of the rest."""

    def read(edit: Any) -> np.ndarray:
        return as_labels(edit, result.scans[index], f"The edited mask of image {index + 1}") != 0

    if own is None and other is None and last_word is None:
        return result.corrections[index]
    found, mask = result.automatic.findings[index], result.automatic.masks[index]
    earlier, wanted = result.corrections[index], result.findings[index]
    rest = None if other is None else read(other)
    if rest is not None:
        wanted = (mask | wanted) & ~rest
    if own is not None:
        # Each mask speaks where it departs from the automatic one, so a stale twin undoes nothing.
        edit = read(own)
        wanted = edit if rest is None else np.where(mask & (edit == found), wanted, edit)
    if last_word is not None:
        wanted = read(last_word)
    changes = Corrections.between(found, wanted, earlier)
    if rest is None:
        return changes
    return replace(changes, removed=np.where(mask, changes.removed, rest))
