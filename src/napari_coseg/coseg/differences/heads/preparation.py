"""Normalising a run's scans and references, and setting aside those that cannot serve as one."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.heads import by_look
from napari_coseg.coseg.differences.heads.by_evidence import NormalBrain
from napari_coseg.coseg.differences.heads.compared_pixels import nominal_spacing, with_compared_mask
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan, normalise
from napari_coseg.coseg.differences.notes import names_of
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import Reference, StandardSubject
from napari_coseg.image.kind import CONTRAST_NAMES, Recognition, could_match
from napari_coseg.image.sampling import thumbnail
from napari_coseg.scan.views import volume_around


@dataclass(frozen=True, eq=False)
class Control:
    """A reference as kept between runs. `normal` is None if it should be a brain but is not.

    `tissue` is the size of the automatic mask, in `unit`s.
    """

    name: str
    contrasts: tuple[str | None, ...]
    signature: bytes
    is_brain: bool
    tissue: float
    unit: str
    normal: NormalBrain | NormalisedScan | None = None
    fluids: tuple[float, ...] = ()

    @classmethod
    def of(cls, name: str, subject: StandardSubject, seen: Recognition) -> Control:
        tissue = float(np.count_nonzero(seen.tissue) * subject.voxel_size)
        is_brain = seen.atlas is not None and seen.tissue.ndim == 3
        return cls(name, seen.contrasts, signature(subject), is_brain, tissue, subject.unit)


@dataclass(frozen=True, eq=False)
class Scans:
    """The subjects, normalised, and the controls that serve the first of them.

    `comparable` says whether two subjects are references for each other. `surplus` is how many
    times more tissue each has than what it is compared with, and at least 1.
    """

    seen: Sequence[Recognition]
    normalised: Sequence[NormalisedScan]
    controls: Sequence[Any]
    comparable: bool
    surplus: Sequence[float]
    notes: tuple[str, ...]

    @property
    def spacings(self) -> list[tuple[float, ...]]:
        return [each.spacing for each in self.normalised]


_controls = Cache(128)
_volumes = Cache(4)


def prepared_scans(comparison: Comparison, seen: Sequence[Recognition]) -> Scans:
    """With the atlas if the first subject has one."""
    subjects, options, progress = comparison.subjects, comparison.options, comparison.progress
    volumes = comparison.on_each(lambda i: _whole_volume(subjects[i], seen[i], comparison))
    placed = [
        each.atlas is not None and (volume is not None or volume_around(subject.scan) is None)
        for subject, each, volume in zip(subjects, seen, volumes)
    ]
    brains = placed[0]
    if not brains and len(subjects) == 1 and not comparison.references:
        raise _second_image_needed(subjects[0], seen[0])
    given = list(map(Control.of, names_of(subjects), subjects, seen))
    seen = [
        each if brains and fits else _without_atlas(each, subject, subjects)
        for subject, each, fits in zip(subjects, seen, placed)
    ]
    unmasked = [each for subject, each in zip(subjects, seen) if subject.mask is None]
    seen = [with_compared_mask(subject, each, unmasked) for subject, each in zip(subjects, seen)]
    progress.report(0.4, "Comparing with normal tissue")
    normalised = comparison.on_each(
        lambda i: normalise(subjects[i], seen[i], options, progress, volumes[i] if brains else None)
    )
    first, rivals = replace(given[0], fluids=normalised[0].fluids), given[1:]
    notes = []
    if len(subjects) == 2:
        usable = normalised[1] if placed[1] or not brains else None
        second = replace(given[1], normal=usable, fluids=normalised[1].fluids)
        if reason := _unsuitable(second, first):
            notes.append(f"{reason}, so {_CONSEQUENCES[brains]}.")
        if not brains:
            order = slice(None, None, -1 if first.signature > second.signature else 1)
            normalised = list(by_look.on_one_scale(normalised[order], options.same_exposure))[order]
    comparable = len(subjects) == 2 and not notes

    controls: list[Any] = []
    for number, reference in enumerate(comparison.references):
        progress.report(0.6 + 0.4 * number / len(comparison.references), "Preparing the references")
        control = _control(reference, brains, comparison)
        if reason := _unsuitable(control, first):
            notes.append(f"{reason}, so it was not used as a reference.")
        elif isinstance(control.normal, NormalisedScan):
            rivals.append(control)
            controls.append(by_look.matched(control.normal, normalised[-1], options.same_exposure))
        else:
            controls.append(control.normal)
    if not brains and len(subjects) == 1 and not controls:
        raise InputError(f"{' '.join(notes)} Give a normal image like {subjects[0].name}.")
    surplus = [
        1.0 if brains or subject.mask is not None else _surplus(own, others)
        for subject, own, others in zip(subjects, given, (rivals, [first]))
    ]
    return Scans(seen, normalised, controls, comparable, surplus, tuple(notes))


def _surplus(own: Control, others: Sequence[Control]) -> float:
    sizes = [each.tissue for each in others if each.unit == own.unit and each.tissue]
    return max(own.tissue / max(sizes, default=own.tissue), 1.0)


_CONSEQUENCES = {
    True: "it was set aside as a reference, and each scan was judged on its own",
    False: "the comparison means little. Choose a normal image of the same kind",
}


def _second_image_needed(subject: StandardSubject, seen: Recognition) -> InputError:
    return InputError(
        f"{subject.name} was taken for: {seen.description}. One scan is enough only for a brain "
        "that the atlas fits, so a second image is needed: give a normal one of the same kind."
    )


def _unsuitable(control: Control, subject: Control) -> str:
    """Why `control` cannot stand for normal, if it cannot."""
    if control.signature == subject.signature:
        return f"{control.name} is the same image as {subject.name}"
    for theirs, ours in zip(control.contrasts, subject.contrasts):
        if theirs and ours and not could_match(theirs, ours):
            return (
                f"{control.name} has another contrast ({CONTRAST_NAMES[theirs]}) "
                f"than {subject.name} ({CONTRAST_NAMES[ours]})"
            )
    if any(theirs * ours < 0 for theirs, ours in zip(control.fluids, subject.fluids)):
        return f"{control.name} has another contrast than {subject.name} (fluid is bright in one)"
    if control.is_brain and not subject.is_brain:
        return f"{control.name} is a human brain but none was found in {subject.name}"
    if control.normal is None:
        return f"{subject.name} is a brain but no brain was found in {control.name}"
    return ""


def signature(subject: StandardSubject) -> bytes:
    """Unlike for any two scans, and the same after a change of intensity scale."""
    planes = [*subject.values, *(() if subject.features is None else subject.features)]
    checksums = [zlib.crc32(np.packbits(p.ravel()[1:] > p.ravel()[:-1]).data) for p in planes]
    extremes = [int(thumbnail(plane).argmax()) for plane in planes]
    return np.array([*subject.shape, *checksums, *extremes]).tobytes()


def _without_atlas(
    seen: Recognition, subject: StandardSubject, pair: Sequence[StandardSubject]
) -> Recognition:
    return replace(seen, atlas=None, spacing=nominal_spacing(subject, pair))


def _control(reference: Reference, brains: bool, comparison: Comparison) -> Control:
    options, progress = comparison.options, comparison.progress

    def prepare() -> Control:
        subject = reference.load()
        seen = recognition_of(subject, progress, options.anatomy, options.contrast)
        control = Control.of(reference.name, subject, seen)
        if not brains:
            found = normalise(subject, _without_atlas(seen, subject, [subject]), options, progress)
            return replace(control, normal=replace(found, channels=()))
        if not seen.atlas:
            return control
        found = _whole_volume(subject, seen, comparison) or normalise(
            subject, seen, options, progress
        )
        return replace(control, normal=NormalBrain.of(found, progress), fluids=found.fluids)

    key = reference.key, brains, *_settings(comparison)
    return replace(_controls.get("control", key, prepare), name=reference.name)


def _whole_volume(
    subject: StandardSubject, seen: Recognition, comparison: Comparison
) -> NormalisedScan | None:
    """The normalised brain which `subject` is a slice or box of, if it has the same channels."""
    volume, options = volume_around(subject.scan), comparison.options
    if volume is None or seen.atlas is None or subject.features is not None:
        return None
    if len(volume.channels) != len(subject.values):
        return None

    def prepare() -> NormalisedScan:
        whole = StandardSubject.of(volume)
        found = recognition_of(whole, comparison.progress, options.anatomy, options.contrast)
        return replace(normalise(whole, found, options, comparison.progress), channels=())

    key = np.asarray(volume.channels), volume.grid.to_world, *_settings(comparison)
    return _volumes.get("volume", key, prepare)


def _settings(comparison: Comparison) -> tuple[Hashable, ...]:
    options = comparison.options
    return options.anatomy, options.contrast, options.gradient, options.texture
