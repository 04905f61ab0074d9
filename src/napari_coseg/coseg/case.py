"""Everything that a run is given. The function, widget, command and batch all build it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.corrections import Corrections
from napari_coseg.scan.inputs import as_labels, as_scan
from napari_coseg.scan.layers import is_layer
from napari_coseg.scan.read import scans_in
from napari_coseg.scan.scan import Scan

FOREGROUND_SEED, BACKGROUND_SEED = 1, 2


@dataclass(frozen=True, eq=False)
class Subject:
    """One scan, and what the user has put on its grid.

    Attributes
    ----------
    mask
        Booleans: the pixels to analyse. None asks for an automatic mask.
    seeds
        uint8 strokes: 1 foreground, 2 background, 0 free. None if nothing is painted.
    features
        Further images, compared like channels.
    corrections
        The user's changes to the findings, if any.
    notes
        What the user should know about how the mask and strokes were read.
    outline
        Booleans: another tool's findings, to start from in place of ours.
    """

    scan: Scan
    mask: np.ndarray | None = field(default=None, repr=False)
    seeds: np.ndarray | None = field(default=None, repr=False)
    features: tuple[Scan, ...] = field(default=(), repr=False)
    corrections: Corrections | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    outline: np.ndarray | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Case:
    """One or two subjects, and any further normal scans. `Case.read` builds and checks one.

    A reference that is a path is read only when a task needs it, so a folder of controls is never
    in memory at once. `model` is an `ObjectModel`, for the `object` task.
    """

    subjects: tuple[Subject, ...]
    references: tuple[Scan | Path, ...] = ()
    model: Any = None

    @classmethod
    def read(
        cls,
        image1: Any,
        image2: Any = None,
        masks: Sequence[Any] | None = None,
        seeds: Sequence[Any] | None = None,
        spacing: Sequence[Any] | None = None,
        channel_axis: int | None = None,
        *,
        features: Sequence[Any] | None = None,
        references: Any = (),
        corrections: Sequence[Corrections | None] | None = None,
        outlines: Sequence[Any] | None = None,
        model: Any = None,
        progress: Progress | None = None,
    ) -> Case:
        """Read and check inputs of any kind.

        Parameters
        ----------
        image1, image2, masks, seeds, spacing, channel_axis, features, references, corrections
            As for `cosegment`.
        outlines, model
            Likewise.

        Returns
        -------
        Case
            For `Session`, or for `cosegment(**case.arguments)`.

        Examples
        --------
        >>> len(Case.read(np.eye(8), np.eye(9)).subjects)
        2
        """
        if image1 is image2 and is_layer(image1):
            raise InputError(f"The layer {image1.name} is picked twice. Pick two different images.")
        if model is not None and not hasattr(model, "axis_for"):
            raise InputError("`model` must come from `fit_object`, `fit_classes` or `load_model`.")
        images = [image1] if image2 is None else [image1, image2]
        masks = _for_each(masks, "masks", len(images))
        spacing = _for_each(spacing, "spacing", len(images))
        features = _for_each(features, "features", len(images))
        outlines = _for_each(outlines, "outlines", len(images))

        def read(index: int) -> Subject:
            name = f"image {index + 1}"
            axis = model.axis_for(images[index], channel_axis) if model else channel_axis
            scan = as_scan(images[index], spacing=spacing[index], channel_axis=axis, name=name)
            notes: list[str] = []
            mask, outline = (
                None if given is None else as_labels(given, scan, what, notes, soft) != 0
                for given, what, soft in (
                    (masks[index], f"The mask of {name}", False),
                    (outlines[index], f"The outline of {name}", True),
                )
            )
            return Subject(
                scan,
                mask,
                outline=outline,
                notes=tuple(notes),
                features=tuple(
                    as_scan(each, name=f"feature of {name}") for each in _as_list(features[index])
                ),
            )

        def reference(number: int, image: Any) -> Scan | Path:
            if _is_path(image) and spacing[-1] is None and channel_axis is None:
                return Path(image).expanduser().absolute()
            name = f"reference {number}"
            return as_scan(image, spacing=spacing[-1], channel_axis=channel_axis, name=name)

        subjects = (progress or Progress()).in_threads(
            read, range(len(images)), all(map(_is_path, images))
        )
        listed = (
            each
            for given in _as_list(references)
            for each in (scans_in(given) if _is_path(given) else [given])
        )
        case = cls(tuple(subjects), tuple(reference(*each) for each in enumerate(listed, 1)))
        return replace(case, model=model).with_seeds(seeds).with_corrections(corrections)

    @property
    def scans(self) -> tuple[Scan, ...]:
        return tuple(subject.scan for subject in self.subjects)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords with which `cosegment` runs this case."""
        subjects = self.subjects
        return {
            **{f"image{number}": scan for number, scan in enumerate(self.scans, 1)},
            "masks": tuple(subject.mask for subject in subjects),
            "seeds": tuple(subject.seeds for subject in subjects),
            "features": tuple(list(subject.features) for subject in subjects),
            "corrections": tuple(subject.corrections for subject in subjects),
            "outlines": tuple(subject.outline for subject in subjects),
            "references": list(self.references),
            **({"model": self.model} if self.model else {}),
        }

    def with_seeds(self, seeds: Sequence[Any] | None) -> Case:
        """The case with these strokes (arrays, layers or paths) in place of its own."""
        given = zip(self.subjects, _for_each(seeds, "seeds", len(self.subjects)))
        subjects = tuple(
            _with_seeds(subject, strokes, number)
            for number, (subject, strokes) in enumerate(given, 1)
        )
        return replace(self, subjects=subjects)

    def with_corrections(self, corrections: Sequence[Corrections | None] | None) -> Case:
        """The case with these corrections in place of its own."""
        given = zip(self.subjects, _for_each(corrections, "corrections", len(self.subjects)))
        subjects = tuple(
            replace(subject, corrections=_checked_corrections(changes, subject.scan, number))
            for number, (subject, changes) in enumerate(given, 1)
        )
        return replace(self, subjects=subjects)


def _with_seeds(subject: Subject, given: Any, number: int) -> Subject:
    if given is None:
        return replace(subject, seeds=None)
    what, notes = f"The seeds of image {number}", list(subject.notes)
    seeds = as_labels(given, subject.scan, what, notes)
    low, high = seeds.min(), seeds.max()
    if low < 0 or high > BACKGROUND_SEED:
        raise InputError(
            f"{what} hold the value {low if low < 0 else high}. "
            "Use 1 for foreground, 2 for background and 0 elsewhere."
        )
    return replace(subject, seeds=seeds.astype(np.uint8) if high else None, notes=tuple(notes))


def _checked_corrections(given: Any, scan: Scan, number: int) -> Corrections | None:
    if given is None:
        return None
    what = f"The corrections of image {number}"
    if not isinstance(given, Corrections):
        raise InputError(f"{what} must be a `Corrections`, as in result.corrections, or None.")
    added, removed = (as_labels(each, scan, what) != 0 for each in (given.added, given.removed))
    links = None if given.links is None else as_labels(given.links, scan, what) * added
    kept = None if given.kept is None else as_labels(given.kept, scan, what) != 0
    return Corrections(added, removed & ~added, links, kept) or None


def _for_each(values: Sequence[Any] | None, name: str, images: int) -> Sequence[Any]:
    """One entry for each image. With one image, the second of a pair must be left empty."""
    if values is None:
        return [None] * images
    if not isinstance(values, list | tuple) or len(values) not in (images, 2):
        raise InputError(f"`{name}` must be a pair: one entry, or None, for each image.")
    if any(_as_list(extra) for extra in values[images:]):
        raise InputError(f"`{name}` has an entry for image 2, but there is no second image.")
    return values[:images]


def _as_list(images: Any) -> list[Any]:
    if images is None:
        return []
    return list(images) if isinstance(images, list | tuple) else [images]


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)
