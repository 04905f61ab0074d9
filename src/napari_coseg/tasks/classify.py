"""Splitting images into classes of similar values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from napari_coseg.model.label_options import ClassifyOptions
from napari_coseg.model.label_results import ClassifyResult
from napari_coseg.model.progress import Progress
from napari_coseg.model.results import CosegResult, Pair


def classify(
    image: Any,
    classes: int | None = None,
    mask: Any = None,
    *,
    seeds: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> ClassifyResult:
    """`image` may be a list of channels. `seeds`: 0 unpainted, else the class's number."""
    raise NotImplementedError


def classify_pair(
    image1: Any,
    image2: Any,
    classes: int | None = None,
    masks: Pair[Any] = (None, None),
    *,
    seeds: Pair[Any] = (None, None),
    spacing: Pair[Sequence[float] | None] = (None, None),
    channel_axis: int | None = None,
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Pair[ClassifyResult]:
    """Two scans, one shared set of classes. One of the masks may be empty."""
    raise NotImplementedError


def classify_parts(
    result: CosegResult,
    part: Literal["residual", "foreground"] = "residual",
    classes: int | None = None,
    *,
    seeds: Pair[Any] = (None, None),
    options: ClassifyOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> Pair[ClassifyResult]:
    """`classify_pair` within a cosegmentation's residuals or foregrounds."""
    raise NotImplementedError
