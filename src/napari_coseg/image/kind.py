"""The one place that guesses what an image is: its anatomy, its contrast and its tissue."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.atlas.coarse import BODY_FROM, Channel
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.registered import RegisteredVolume, Tissues
from napari_coseg.image.atlas.search import USUAL_ZOOM, place_atlas
from napari_coseg.image.head_slice import HeadSlice, brain_in_slab, shows_skull
from napari_coseg.image.masks import brain, ct
from napari_coseg.image.masks.tissue import lone_object, on_dark_air, without_padding
from napari_coseg.image.shapes import Spacing
from napari_coseg.scan.units import factor

CONTRAST_NAMES = {"t1": "T1", "t2": "T2", "flair": "FLAIR", "dwi": "DWI", "adc": "ADC", "ct": "CT"}
_MEDICAL_UNITS = ("mm", "cm", "m", "px")
_FEWEST_SLICES = 6
_SURE, _LIKELY = 1.0, 0.8  # of `_brain_score`
_STACK_HEIGHTS = (0.8, 0.62, 1.05)  # of a head's length, which thick slices usually cover
_SURE_CONTRAST = 0.8
_POOR_OVERLAP = 0.7  # Jaccard index
_ECHO_PLANAR = 1.7  # millimetres; diffusion scans have pixels at least this wide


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
    head_slice
        The head in a lone slice. Its fit is far less sure than a volume's, and so is no `atlas`.
    """

    mask: np.ndarray
    tissue: np.ndarray
    atlas: AtlasFit | None
    contrasts: tuple[str | None, ...]
    description: str
    spacing: Spacing
    head_slice: HeadSlice | None = None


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
    """Find what an image shows, and which pixels are its tissue.

    `values` are finite, and shaped `(channels, *shape)`; pixels where `finite` is False are left
    out. `anatomy` and `contrast` overrule the guesses. Raises `InputError` for what seems a head
    but gives no plausible mask, unless the user's `mask` is there to use.
    """
    medical = unit in _MEDICAL_UNITS and min(values.shape[1:]) > 1
    given: list[str | None] = ["ct" if medical and ct.is_ct(each) else None for each in values]
    if contrast != "auto":
        given[0] = contrast
    image = _Image(name, values, spacing, unit, affine, mask, given, progress or Progress())
    fitted = None if anatomy == "other" else _brain_in(image, anatomy == "brain")
    may_be_slice = values.ndim == 3 and medical and anatomy != "other"
    head = HeadSlice.of(image.picture, spacing, image.progress) if may_be_slice else None
    if head and (anatomy == "brain" or head.odds("head") > 0):
        found = _as_slice(image, head)
    else:
        found = _as_brain(image, fitted) if fitted else _as_other(image, medical, anatomy)
    tissue = found.tissue if finite is None else found.tissue & finite
    return replace(found, tissue=tissue, mask=tissue if mask is None else mask)


def could_match(first: str | None, second: str | None) -> bool:
    """Whether two contrasts order the tissues alike, so that either may have been mistaken."""
    pair = {first, second}
    return None in pair or len(pair) == 1 or pair in ({"flair", "dwi"}, {"t2", "adc"})


def size_by_header(given: Spacing, unit: str, recognised: Spacing) -> float:
    """A brain's width by the `given` spacing, as a multiple of an adult's; 1 if it has no unit."""
    if unit == "px":
        return 1.0
    return factor(unit, "mm") * float(np.median(np.divide(given, recognised)))


@dataclass(frozen=True, eq=False)
class _Image:
    name: str
    values: np.ndarray
    spacing: Spacing
    unit: str
    affine: np.ndarray | None
    mask: np.ndarray | None
    contrasts: list[str | None]  # those that need no atlas to be known
    progress: Progress

    def channel(self, index: int, mask: np.ndarray | None = None) -> Channel | None:
        image = self.values[index]
        image, air = ct.brain_window(image) if self.in_hounsfield(index) else on_dark_air(image)
        return Channel.of(image if mask is None else np.where(mask, image, np.float32(air)), air)

    @functools.cached_property
    def first(self) -> Channel | None:
        return self.channel(0)

    @functools.cached_property
    def picture(self) -> np.ndarray:
        """One image as a viewer would show it."""
        if self.in_hounsfield():
            return ct.wide_window(self.values[0])
        return np.mean([on_dark_air(each)[0] / (each.std() or 1) for each in self.values], axis=0)

    @functools.cached_property
    def brain_in_slices(self) -> np.ndarray | None:
        is_slab = self.values.ndim == 4 and min(self.values.shape[1:]) < _FEWEST_SLICES
        return brain_in_slab(self.picture, self.spacing, self.progress) if is_slab else None

    def in_hounsfield(self, index: int = 0) -> bool:
        return self.contrasts[index] == "ct" and ct.is_ct(self.values[index])


def _brain_in(image: _Image, told: bool) -> RegisteredVolume | None:
    """The first sure fit, deformed; failing that the best, if the user says it is a brain."""
    best, score = None, -1.0
    for fitted in _fits(image):
        if _brain_score(fitted) > score:
            best, score = fitted, _brain_score(fitted)
        if score >= _SURE:
            break
    if best and (
        score >= _SURE or (told and (image.mask is not None or not brain.has_scalp(best)))
    ):
        return best.deformed(image.progress)
    if image.values.ndim != 4:
        return None
    is_head = told or (
        image.unit == "mm"
        and "ct" not in image.contrasts
        and shows_skull(image.picture, image.spacing)
    )
    if best and is_head and score >= _LIKELY:
        return best.deformed(image.progress)
    if is_head and image.mask is None and image.brain_in_slices is None:
        raise _no_brain(image.name)
    return None


def _no_brain(name: str) -> InputError:
    return InputError(
        f"No brain could be outlined with confidence in {name}. Give a mask of the brain, or set "
        'anatomy to "other" if it shows something else.'
    )


def _fits(image: _Image) -> Iterator[RegisteredVolume]:
    if image.values.ndim != 4 or min(image.values.shape[1:]) < _FEWEST_SLICES:
        return
    for channel, spacing in _hypotheses(image):
        unit = image.unit if spacing == image.spacing else "px"
        placed = channel and place_atlas(channel, spacing, unit, image.affine, image.progress)
        if placed and np.count_nonzero((fitted := RegisteredVolume(*placed)).inner) > 100:
            yield fitted


def _hypotheses(image: _Image) -> Iterator[tuple[Channel | None, Spacing]]:
    """Ways to look for a brain, the likeliest first."""
    first = image.first
    yield first, image.spacing
    if image.unit not in _MEDICAL_UNITS:
        return
    if image.mask is not None:
        yield image.channel(0, image.mask), image.spacing
    if len(image.values) > 1:
        yield image.channel(1), image.spacing
    # An array of a few thick slices often comes without their thickness, or with a wrong one.
    shape = image.values.shape[1:]
    stacked = int(np.argmin(shape))
    if first is not None and shape[stacked] < 0.5 * np.median(shape):
        small = shapes.bounding_box(first.image > first.above(2 * BODY_FROM))
        lengths = [(side.stop - side.start) * step for side, step in zip(small, image.spacing)]
        height = lengths.pop(stacked)
        for share in _STACK_HEIGHTS:
            spacing = list(image.spacing)
            spacing[stacked] *= share * max(lengths) / height
            yield first, tuple(spacing)


def _brain_score(fitted: RegisteredVolume) -> float:
    """1 or more for a brain. Its inside can show that alone, or together with its outline."""
    if fitted.filled < 0.8 or fitted.covered < 0.12 or fitted.stretch > 1.5:
        return 0.0
    outline = fitted.outline if fitted.covered > 0.5 else 0.0
    return max(fitted.correlation / 0.35, (fitted.correlation + outline) / 0.85)


def _as_brain(image: _Image, fitted: RegisteredVolume) -> Recognition:
    unpadded = without_padding(image.values)
    if unpadded is None and len(image.values) > 1:
        unpadded = without_padding(fitted.view.channel.image[None])
    if unpadded is not None and brain.is_own_edge(unpadded, fitted):
        mask, words = unpadded, ["skull removed"]
    else:
        image.progress.check()
        if image.in_hounsfield():
            mask = brain.cranial_cavity(ct.soft_tissue(image.values[0]), fitted)
        else:
            mask = brain.mask_within_skull(fitted)
        if image.mask is None and not brain.is_plausible(mask, fitted):
            raise _no_brain(image.name)
        words = ["skull on" if brain.has_scalp(fitted) else "skull removed"]

    spacing = _true_spacing(fitted)
    if not 0.7 < (size := size_by_header(image.spacing, image.unit, spacing)) < 1.4:
        words.append(f"{size:.2g}× an adult's size by its header")
    coarse = min(spacing) >= _ECHO_PLANAR
    contrasts = _contrasts(image, fitted, coarse)
    names = [CONTRAST_NAMES[each] if each else "contrast unknown" for each in contrasts]
    if coarse and contrasts == ("flair",) and image.contrasts == [None]:
        names = ["FLAIR or DWI"]
    return Recognition(mask, mask, fitted.fit, contrasts, _described(names, words), spacing)


def _as_slice(image: _Image, head: HeadSlice) -> Recognition:
    mask = head.image_mask(image.picture)
    if image.in_hounsfield():
        mask &= image.values[0] < ct.DENSEST
    chances = tuple(
        {given: 1.0} if given else head.contrasts(channel if len(image.values) > 1 else None)
        for given, channel in zip(image.contrasts, image.values)
    )
    contrasts = tuple(next((k for k, p in c.items() if p > _SURE_CONTRAST), None) for c in chances)
    words = ["skull on" if head.outline.has_skull else "skull removed", "one slice"]
    if head.features["overlap with atlas"] < _POOR_OVERLAP:
        words.append("poor atlas fit, so placed by its own outline and symmetry")
    description = _described(
        [CONTRAST_NAMES.get(c or "", "contrast unknown") for c in contrasts], words
    )
    return Recognition(
        mask, mask, None, contrasts, description, image.spacing, replace(head, chances=chances)
    )


def _described(contrasts: list[str], words: list[str]) -> str:
    names = " + ".join(dict.fromkeys(contrasts))
    return ", ".join(["brain CT" if names == "CT" else f"brain MRI, {names}", *words])


def _true_spacing(fitted: RegisteredVolume) -> Spacing:
    """The header's, give or take a power of ten, if that makes the brain an adult's in size."""
    view, affine = fitted.view, fitted.affine
    scale = view.scale
    if scale != 1 or affine.zoom != USUAL_ZOOM:
        scale *= np.cbrt(abs(np.linalg.det(affine.matrix))) / USUAL_ZOOM
        power = 10.0 ** np.rint(np.log10(scale))
        scale = power if abs(np.log(scale / power)) < 0.12 else scale
    return tuple(
        float(scale * step / cells) for step, cells in zip(view.grid.spacing, view.grid.factors)
    )


def _contrasts(image: _Image, fitted: RegisteredVolume, coarse: bool) -> tuple[str | None, ...]:
    found = list(image.contrasts)
    # Grey and white matter are alike in an ADC map, which is likelier coarse and beside its DWI.
    adc_below = 0.07 if not coarse else 0.2 if len(found) == 2 else 0.13
    for index, given in enumerate(image.contrasts):
        image.progress.check()
        if given is None and (channel := image.channel(index) if index else image.first):
            found[index] = _contrast(fitted.tissues(channel), adc_below)
    if len(found) == 2 and set(found) in ({"flair", "adc"}, {None, "adc"}, {"dwi", "t2"}):
        found = ["adc" if each in ("adc", "t2") else "dwi" for each in found]
    return tuple(given or guess for given, guess in zip(image.contrasts, found))


def _contrast(tissues: Tissues, adc_below: float) -> str | None:
    """From where grey matter lies on the way from white matter to fluid."""
    white, grey, fluid = tissues
    if not abs(fluid - white) > 0.08 * white:
        return None
    way = (grey - white) / (fluid - white)
    if fluid < white:
        # A T1 with hardly any grey-white contrast has little against fluid either.
        flair_below, t1_above = (0.1, 0.18) if fluid < 0.62 * white else (0.0, 0.11)
        return "t1" if t1_above < way < 1 else "flair" if way < flair_below else None
    if fluid > 2.5 * white and way < adc_below + 0.07:
        return "adc" if way < adc_below else None
    return "t2" if 0.1 < way < 1 else None


def _as_other(image: _Image, medical: bool, anatomy: str) -> Recognition:
    values, may_be_head = image.values, medical and anatomy != "other"
    in_hounsfield = image.in_hounsfield()
    kind = "2D image" if values.ndim == 3 else "volume, no brain atlas fitted"
    ways = {
        "part of a head, skull left out": lambda: image.brain_in_slices if may_be_head else None,
        "CT, soft tissue": lambda: (
            ct.body_mask(values[0], image.spacing) if in_hounsfield else None
        ),
        "blank surround left out": lambda: without_padding(values),
        "one object on noise": lambda: lone_object(values) if medical else None,
        "every pixel": lambda: np.ones(values.shape[1:], bool),
    }
    words, mask = next((key, mask) for key, way in ways.items() if (mask := way()) is not None)
    return Recognition(mask, mask, None, tuple(image.contrasts), f"{kind}, {words}", image.spacing)
