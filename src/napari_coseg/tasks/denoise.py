"""Exact edge-preserving denoising."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from napari_coseg.model.label_options import DenoiseOptions
from napari_coseg.model.label_results import DenoiseResult
from napari_coseg.model.progress import Progress


def denoise(
    image: Any,
    strength: float | None = None,
    mask: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    options: DenoiseOptions | None = None,
    progress: Progress | None = None,
    **option_changes: Any,
) -> DenoiseResult:
    raise NotImplementedError
