"""The one place that guesses what an image is: its anatomy, its contrast and its tissue."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.atlas.bending import bend
from napari_coseg.image.atlas.evidence import Fitted, Tissues
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.overview import overview
from napari_coseg.image.atlas.search import USUAL_ZOOM, search
from napari_coseg.image.masks import brain, ct
from napari_coseg.image.masks.tissue import lone_object, padding_level, without_padding
from napari_coseg.image.shapes import Spacing

CONTRAST_NAMES = {"t1": "T1", "t2": "T2", "flair": "FLAIR", "dwi": "DWI", "adc": "ADC", "ct": "CT"}
_MEDICAL_UNITS = ("mm", "cm", "m", "px")
_FEWEST_SLICES = 6
_CT_WINDOW = (-30.0, 110.0)


@dataclass(frozen=True, eq=False)
class Recognition:
    """What an image was taken for.

    Attributes
    ----------
    mask
        The pixels to analyse: the user's mask, or else `tissue`.
    tissue
        The automatic mask.
    atlas
        Where the atlas lies, if the image is a brain.
    contrasts
        For each channel a key of `CONTRAST_NAMES`, or None when unsure.
    description
        Plain words, such as "brain MRI, FLAIR, skull on".
    spacing
        A pixel's size in millimetres of an adult human brain, which is the header's unless that
        cannot be. Without `atlas` it is the spacing that was given.
    """

    mask: np.ndarray
    tissue: np.ndarray
    atlas: AtlasFit | None
    contrasts: tuple[str | None, ...]
    description: str
    spacing: Spacing


class _Brain(NamedTuple):
    fitted: Fitted
    image: np.ndarray
    air: float


def recognise(
    values: np.ndarray,
    spacing: Spacing,
    unit: str = "px",
    affine: np.ndarray | None = None,
    finite: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    anatomy: str = "auto",
    contrast: str = "auto",
    progress: Progress | None = None,
    name: str = "the image",
) -> Recognition:
    """Find what an image shows, and which pixels are its tissue."""
    progress = progress or Progress()
    medical = unit in _MEDICAL_UNITS and min(values.shape[1:]) > 1
    in_hounsfield = [medical and ct.is_ct(channel) for channel in values]
    found = None
    if anatomy != "other" and values.ndim == 4 and min(values.shape[1:]) >= _FEWEST_SLICES:
        image = np.clip(values[0], *_CT_WINDOW) if in_hounsfield[0] else values[0]
        found = _fit(image, spacing, unit, affine, progress)
    if found and anatomy == "auto" and not _is_brain(found.fitted):
        found = None
    if found:
        view = found.fitted.view
        found = found._replace(fitted=Fitted(view, *bend(view, found.fitted.placing, progress)))
        result = _as_brain(found, values, in_hounsfield, spacing)
    elif anatomy == "brain":
        raise InputError("No brain could be fitted.")
    else:
        result = _as_other(values, in_hounsfield, spacing, unit, medical)
    if contrast != "auto":
        result = replace(result, contrasts=(contrast, *result.contrasts[1:]))
    tissue = result.tissue if finite is None else result.tissue & finite
    return replace(result, tissue=tissue, mask=tissue if mask is None else mask)


def could_match(first: str | None, second: str | None) -> bool:
    """Whether two contrasts order the tissues alike, so that either may have been mistaken."""
    pair = {first, second}
    return None in pair or len(pair) == 1 or pair in ({"flair", "dwi"}, {"t2", "adc"})


def _fit(
    image: np.ndarray, spacing: Spacing, unit: str, affine: np.ndarray | None, progress: Progress
) -> _Brain | None:
    image, air = _on_dark_air(image)
    to_world, shear = None, np.eye(3)
    if affine is not None:
        directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        left, stretches, right = np.linalg.svd(directions)
        to_world, shear = left @ right, right.T * stretches @ right
    view = overview(image, air, spacing, unit, shear)
    if view is None:
        return None
    fitted = Fitted(view, search(view, to_world, view.scale == 1, progress))
    return _Brain(fitted, image, air) if fitted.inner.sum() > 100 else None


def _on_dark_air(image: np.ndarray) -> tuple[np.ndarray, float]:
    small, padding = shapes.sample(image), padding_level(image)
    if padding is not None and (tissue := small[small != padding]).size:
        darkest, dark, middle = np.quantile(tissue, [0.002, 0.1, 0.5])
        if padding - dark > 0.1 * (middle - darkest):  # z-scores, with zero left outside
            air = float(darkest - 0.3 * (middle - darkest))
            return np.where(image == padding, np.float32(air), image), air
        if padding > darkest - (middle - darkest):
            return image, float(padding)
    return image, float(np.quantile(small, 0.1))


def _is_brain(fitted: Fitted) -> bool:
    return (
        fitted.filled > 0.85
        and fitted.covered > 0.15
        and fitted.pattern() + max(fitted.outline(), 0) > 0.38
    )


def _as_brain(
    found: _Brain, values: np.ndarray, in_hounsfield: list[bool], spacing: Spacing
) -> Recognition:
    fitted, view = found.fitted, found.fitted.view
    unpadded = without_padding(values)
    mask = brain.stripped_mask(found.image, found.air, unpadded, fitted)
    skull = "skull on" if mask is None else "skull removed"
    if mask is None:
        mask = brain.mask_within_skull(values.shape[1:], fitted)
    contrasts = tuple(
        "ct" if is_ct else _contrast(fitted.tissues(view.grid.shrink(channel[view.box])))
        for channel, is_ct in zip(values, in_hounsfield)
    )
    scale = view.scale * fitted.placing.zoom / USUAL_ZOOM
    names = " and ".join(CONTRAST_NAMES.get(each or "", "unknown contrast") for each in contrasts)
    description = f"brain MRI, {names}, {skull}"
    return Recognition(
        mask, mask, fitted.fit, contrasts, description, tuple(scale * s for s in spacing)
    )


def _contrast(tissues: Tissues) -> str | None:
    white, grey, fluid = tissues
    between = (grey - white) / (fluid - white or np.nan)
    if fluid > max(white, grey):
        return "t2" if between > 0.08 else "adc"
    if fluid < min(white, grey):
        return (
            "t1" if between > 0.25 and grey < 0.9 * white else "flair" if between < 0.12 else None
        )
    return None


def _as_other(
    values: np.ndarray, in_hounsfield: list[bool], spacing: Spacing, unit: str, medical: bool
) -> Recognition:
    mask = None
    if any(in_hounsfield):
        mask = ct.soft_tissue_mask(values[in_hounsfield.index(True)], spacing, unit)
    if mask is None or not mask.any():
        mask = without_padding(values)
    if mask is None and medical:
        mask = lone_object(values)
    if mask is None:
        mask = np.ones(values.shape[1:], bool)
    contrasts = tuple("ct" if each else None for each in in_hounsfield)
    return Recognition(
        mask, mask, None, contrasts, "picture" if values.ndim == 3 else "volume", spacing
    )
