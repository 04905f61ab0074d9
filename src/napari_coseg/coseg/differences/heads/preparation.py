"""Normalising a run's scans and references, and setting aside those that cannot serve as one."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_coseg._base.cache import Cache, as_stored
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.heads.by_evidence import NormalBrain
from napari_coseg.coseg.differences.heads.features import Brain
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan, normalise
from napari_coseg.coseg.differences.notes import names_of
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import Reference, StandardSubject
from napari_coseg.image import shapes
from napari_coseg.image.kind import CONTRAST_NAMES, Recognition, could_match
from napari_coseg.image.masks.tissue import is_detail, without_padding
from napari_coseg.image.sampling import thumbnail
from napari_coseg.scan.views import volume_around

_BRAIN_MASK = 0.85  # the least Dice with the automatic mask at which a user's is one too
_controls = Cache(128)
_volumes = Cache(4)


@dataclass(frozen=True, eq=False)
class Control:
    """A reference as kept between runs. `fluids` is empty, and `normal` None, for no brain."""

    name: str
    contrasts: tuple[str | None, ...]
    signature: bytes
    fluids: tuple[float, ...]
    normal: NormalBrain | None = None

    @classmethod
    def of(
        cls, name: str, subject: StandardSubject, seen: Recognition, scan: NormalisedScan | None
    ) -> Control:
        return cls(name, seen.contrasts, signature(subject), scan.fluids if scan else ())


@dataclass(frozen=True, eq=False)
class Scans:
    """The subjects that are brains, normalised, and the controls that serve the first of them.

    `comparable` says whether two subjects are references for each other.
    """

    seen: Sequence[Recognition]
    normalised: Sequence[NormalisedScan]
    controls: Sequence[NormalBrain]
    comparable: bool
    notes: tuple[str, ...]

    @property
    def spacings(self) -> list[tuple[float, ...]]:
        return [each.spacing for each in self.seen]


def is_brain(subject: StandardSubject, seen: Recognition) -> bool:
    """Whether the atlas fits. A slice or box is judged by its volume, so needs its channels."""
    volume = volume_around(subject.scan)
    return seen.atlas is not None and (
        volume is None or (subject.features is None and len(volume.channels) == len(subject.values))
    )


def prepared_scans(comparison: Comparison, seen: Sequence[Recognition]) -> Scans:
    """The first subject is a brain."""
    subjects, progress = comparison.subjects, comparison.progress
    progress.report(0.4, "Comparing with normal tissue")
    scans = comparison.on_each(lambda i: _normalised(subjects[i], seen[i], comparison))
    first, *second = map(Control.of, names_of(subjects), subjects, seen, scans)
    notes = [
        f"{reason}, so it was set aside as a reference, and each scan was judged on its own."
        for each in second
        if (reason := _unsuitable(each, first))
    ]
    comparable, controls = bool(second and not notes), []
    for number, reference in enumerate(comparison.references):
        progress.report(0.6 + 0.4 * number / len(comparison.references), "Preparing the references")
        control = _control(reference, comparison)
        if reason := _unsuitable(control, first):
            notes.append(f"{reason}, so it was not used as a reference.")
        elif control.normal:
            controls.append(control.normal)
    return Scans(seen, [each for each in scans if each], controls, comparable, tuple(notes))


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
    if not control.fluids:
        return f"{subject.name} is a brain but no brain was found in {control.name}"
    return ""


def signature(subject: StandardSubject) -> bytes:
    """Unlike for any two scans, and the same after a change of intensity scale."""
    planes = [*subject.values, *(() if subject.features is None else subject.features)]
    checksums = [zlib.crc32(np.packbits(p.ravel()[1:] > p.ravel()[:-1]).data) for p in planes]
    extremes = [int(thumbnail(plane).argmax()) for plane in planes]
    return np.array([*subject.shape, *checksums, *extremes]).tobytes()


def _control(reference: Reference, comparison: Comparison) -> Control:
    options, progress = comparison.options, comparison.progress

    def prepare() -> Control:
        subject = reference.load()
        seen = recognition_of(subject, progress, options.anatomy, options.contrast)
        scan = _normalised(subject, seen, comparison)
        control = Control.of(reference.name, subject, seen, scan)
        return replace(control, normal=NormalBrain.of(scan, progress)) if scan else control

    key = reference.key, *_settings(comparison)
    return replace(_controls.get("control", key, prepare), name=reference.name)


def _normalised(
    subject: StandardSubject, seen: Recognition, comparison: Comparison
) -> NormalisedScan | None:
    if not is_brain(subject, seen):
        return None
    volume, options, progress = volume_around(subject.scan), comparison.options, comparison.progress
    seen = replace(seen, mask=_compared_mask(subject, seen.tissue))
    if volume is None:
        return normalise(subject, seen, options, progress)

    def whole_brain() -> Brain:
        whole = StandardSubject.of(volume)
        found = recognition_of(whole, progress, options.anatomy, options.contrast)
        return normalise(whole, found, options, progress).brain

    key = as_stored(volume.channels), volume.grid.to_world, *_settings(comparison)
    return normalise(subject, seen, options, progress, _volumes.get("volume", key, whole_brain))


def _compared_mask(subject: StandardSubject, brain: np.ndarray) -> np.ndarray:
    """The pixels to judge. A user's mask that is no brain's only limits the answer."""
    if (given := subject.mask) is None:
        return brain
    content = without_padding(subject.values)
    if content is not None and (given & content).any():
        given = given & shapes.filled(content)
    common = np.count_nonzero(given & brain)
    if common and 2 * common < _BRAIN_MASK * (np.count_nonzero(given) + np.count_nonzero(brain)):
        return brain | given if is_detail(given, brain) else brain
    return given


def _settings(comparison: Comparison) -> tuple[Hashable, ...]:
    options = comparison.options
    return options.anatomy, options.contrast, options.gradient, options.texture
