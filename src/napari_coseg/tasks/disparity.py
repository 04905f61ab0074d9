"""Depth from a rectified stereo pair."""

from __future__ import annotations

from typing import Any

from napari_coseg.model.label_options import DisparityOptions
from napari_coseg.model.label_results import DisparityResult
from napari_coseg.model.progress import Progress


def disparity(
    left: Any,
    right: Any,
    max_disparity: int | None = None,
    mask: Any = None,
    *,
    channel_axis: int | None = None,
    options: DisparityOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> DisparityResult:
    raise NotImplementedError
