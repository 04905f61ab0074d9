"""A lone 2D image registered to the atlas: whether it is a head, its contrast, and its brain."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from napari_coseg._base.progress import Progress
from napari_coseg.image import shapes
from napari_coseg.image.atlas import maps
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.atlas.planes import place_slice
from napari_coseg.image.filters import masked_mean
from napari_coseg.image.logistic import Model
from napari_coseg.image.masks.skull import HeadOutline
from napari_coseg.image.masks.tissue import without_padding
from napari_coseg.image.resampling import as_4x4, box_matrix
from napari_coseg.image.shapes import Spacing

SELLA = np.array([0, 3, -28])  # MNI millimetres: the pituitary fossa, just below the atlas's brain
# Millimetres
_SELLA_REACH = 20.0
_MISFIT = 8.0  # by which the atlas's surface may miss the brain's
_BAY = 12.0  # a mass at the surface is narrower than twice this
_DURA = 3.0
# Of `HeadOutline.features`: beyond these lie a scene, a limb, and one object among many.
_MOST = {"at the border": 0.7, "area": np.log(8.0), "bright surround": 0.25}


@dataclass(frozen=True, eq=False)
class HeadSlice:
    """`fit` and all arrays are on the outline's grid. `chances` are the channels' `contrasts`."""

    outline: HeadOutline
    fit: AtlasFit
    chances: tuple[dict[str, float], ...] = ()

    @classmethod
    def of(cls, image: np.ndarray, spacing: Spacing, progress: Progress) -> HeadSlice | None:
        """The best fit, be it to a head or not. None if the image shows no one body."""
        outline = HeadOutline.of(image, spacing)
        if outline is None or any(outline.features[name] > most for name, most in _MOST.items()):
            return None
        given = outline.values, outline.zones, outline.grid.spacing, outline.axis
        return cls(outline, place_slice(*given, progress))

    @property
    def atlas(self) -> AtlasFit:
        """The fit for the image's own pixels."""
        return self.fit.on(
            np.linalg.inv(as_4x4(box_matrix(self.outline.box)) @ self.outline.grid.matrix)
        )

    @property
    def spacing(self) -> Spacing:
        """Of the image's pixels, in millimetres of the atlas."""
        return tuple(np.linalg.norm(self.atlas.to_atlas[:3, :2], axis=0).tolist())

    def on_image(self, cells: np.ndarray) -> np.ndarray:
        image = np.zeros(self.outline.shape, np.float32)
        image[self.outline.box] = self.outline.grid.expand(cells)
        return image

    @functools.cached_property
    def mask(self) -> np.ndarray:
        """Where atlas and zones agree on brain, out to the skull, which many lesions touch."""
        outline, steps = self.outline, self.outline.grid.spacing
        if not outline.has_skull:
            return outline.body
        places = self.fit.places(outline.body.shape)
        depth = maps.look_up("depth", places)
        brain = (
            (depth > _DURA)
            | (outline.zones > 1) & (depth > -_MISFIT)
            | (outline.zones > 2) & (depth > -2 * _MISFIT)
        )
        brain |= np.linalg.norm(places.T - SELLA, axis=-1).T < _SELLA_REACH
        brain = shapes.grown(shapes.closed(brain, steps, _BAY), steps, _DURA)
        if outline.is_ct:
            brain = shapes.main_parts(brain & ~outline.bone, 0.02)
        return brain & (outline.below_skin > _DURA)

    def image_mask(self, image: np.ndarray) -> np.ndarray:
        """`mask` at the image's own resolution: up to the bone, or a stripped brain's own edge."""
        mask = self.on_image(self.mask) > 0.5
        if self.outline.is_ct:
            return mask & (image < self.outline.bone_value)
        unpadded = None if self.outline.has_skull else without_padding(image[np.newaxis])
        is_own_edge = unpadded is not None and np.sum(unpadded ^ mask) < 0.15 * mask.sum()
        return unpadded if unpadded is not None and is_own_edge else mask

    @functools.cached_property
    def features(self) -> dict[str, float]:
        """What the models of a whole slice read."""
        outline, shape = self.outline, self.outline.body.shape
        depth, grey, fluid = (self.fit.sample(name, shape) for name in ("depth", "grey", "fluid"))
        inner = (depth > _DURA) & outline.body & ~outline.bone
        inner = inner if inner.sum() > 20 else outline.body

        def band(image: np.ndarray, *widths: float) -> np.ndarray:
            fine, broad = (
                masked_mean(image, inner, np.divide(width, outline.grid.spacing).tolist())
                for width in widths
            )
            return (fine - broad)[inner] / ((fine - broad)[inner].std() + 1e-6)

        values = np.clip(outline.values / max(np.median(outline.values[inner]), 1e-3), 0, 3)
        detail, fine = band(values, 2, 10), band(values, 0.5, 3)
        anatomy = np.stack([band(grey, 2, 10), band(fluid, 2, 10)], axis=1)
        slopes = np.linalg.lstsq(anatomy, detail)[0]
        brain, likely = depth > 0, outline.zones > 1
        return {
            **outline.skull_features,
            "skull": outline.has_skull,
            "ct": outline.is_ct,
            "symmetry": outline.axis.correlation,
            "sagittal": abs(self.fit.to_atlas[0, 2]) / np.linalg.norm(self.fit.to_atlas[:3, 2]),
            "overlap with atlas": np.sum(brain & likely) / (np.sum(brain | likely) + 1),
            "correlation with atlas": np.std(anatomy @ slopes),
            "grey slope": slopes[0],
            "fluid slope": slopes[1],
            "skewness": np.mean(np.tanh(detail / 2) ** 3),
            "fine skewness": np.mean(np.tanh(fine / 2) ** 3),
            "fine with coarse detail": np.mean(fine * detail),
            **{f"brain percentile {q}": np.percentile(values[inner], q) for q in (2, 15, 85, 98)},
        }

    def odds(self, model: str) -> float:
        """The log odds that it is a "head", or an MRI weighted by "t1" or "t2"."""
        return float(Model.named(f"slice_is_{model}").log_odds(self.features))

    @property
    def may_be_head(self) -> bool:
        """A lower bar, for where a head is expected. It is lowest for a skull in free air."""
        is_free = self.outline.has_skull and self.features["at the border"] < 0.1
        return self.odds("head") > (-4.5 if is_free else -1.0)

    def contrasts(self, channel: np.ndarray | None = None) -> dict[str, float]:
        """Each contrast's probability: in the image, or in one `channel` if it has several."""
        outline, head = self.outline, self
        if outline.is_ct:
            return {"ct": 1.0}
        if channel is not None:
            values = outline.grid.shrink(channel[outline.box] - channel.min())
            values /= np.median(values[self.mask]) + 1e-6
            head = replace(self, outline=replace(outline, values=values))
        t1, t2 = special.expit([head.odds("t1"), head.odds("t2")])
        return {"t2": t2, "t1": (1 - t2) * t1, "flair": (1 - t2) * (1 - t1)}


def brain_in_slab(image: np.ndarray, spacing: Spacing, progress: Progress) -> np.ndarray | None:
    """The mask of a few slices, if each shows a head with its skull."""
    axis, masks = int(np.argmin(image.shape)), []
    for plane in np.moveaxis(image, axis, 0):
        head = HeadSlice.of(plane, (*spacing[:axis], *spacing[axis + 1 :]), progress)
        if not (head and head.outline.has_skull and head.odds("head") > 0):
            return None
        masks.append(head.on_image(head.mask) > 0.5)
    return np.stack(masks, axis)


def shows_skull(image: np.ndarray, spacing: Spacing) -> bool:
    """Whether a dark ring encloses the inside in two of a volume's three middle slices."""
    outlines = (
        HeadOutline.of(image.take(n // 2, axis), (*spacing[:axis], *spacing[axis + 1 :]))
        for axis, n in enumerate(image.shape)
    )
    return sum(bool(each and each.has_skull and each.enclosure[1] < 1) for each in outlines) >= 2
