"""Setting each subject against the normal images, or against the rest of its group."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from skimage import feature

from napari_coseg._base.cache import Cache
from napari_coseg._base.errors import InputError
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences.heads.preparation import signature
from napari_coseg.coseg.differences.notes import SAME_IMAGE
from napari_coseg.coseg.differences.pictures.features import FeatureExtractor, PictureFeatures
from napari_coseg.coseg.differences.pictures.normal import NormalModel, Novelty
from napari_coseg.coseg.differences.pictures.parameters import P
from napari_coseg.coseg.differences.pictures.texture import Resized
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.coseg.standardise import check_comparable

PREPARED_BY = ("compare_by", "model_folder", "same_exposure", "gradient", "texture", "group")
OTHER_KIND = "is unlike the other images throughout. It may be of another kind."

_groups = Cache(2)


@dataclass(frozen=True, eq=False)
class Prepared:
    """Each sequence has an entry for each subject. They are solved in `order`.

    `surplus` is how many times more tissue an organ has than its normal one; None for pictures.
    """

    order: Sequence[int]
    pictures: Sequence[PictureFeatures]
    novelties: Sequence[Novelty]
    surplus: Sequence[float | None]
    notes: tuple[str, ...] = ()

    @property
    def spacings(self) -> list[tuple[float, ...]]:
        """With a finest step of 1."""
        return [each.view.spacing for each in self.pictures]


def against_normals(comparison: Comparison) -> Prepared:
    """What the other subject or any reference has is normal."""
    subjects, references, progress = comparison.subjects, comparison.references, comparison.progress
    signatures = [signature(each) for each in subjects]
    notes = [SAME_IMAGE] * (len(subjects) - len(set(signatures)))
    order = list(range(len(subjects)))
    if not references:  # so that swapping the two changes nothing
        order.sort(key=signatures.__getitem__)

    def loaded() -> Iterator[StandardSubject]:
        for number, reference in enumerate(references):
            progress.report(0.8 * number / len(references), "Describing the references")
            if signature(subject := reference.load()) != signatures[0]:
                yield subject
            else:
                notes.append(
                    f"{reference.name} is the same image as {subjects[0].name}, so it was not "
                    "used as a reference."
                )

    normals = loaded()
    template = subjects[order[1]] if len(subjects) == 2 else next(normals, None)
    if template is None:
        raise InputError(
            f"{' '.join(notes)} No head was found in {subjects[0].name}, so a second image is "
            "needed: give a normal one of the same kind.".strip()
        )
    pair = (*subjects, template)[:2]
    extract = FeatureExtractor(template, subjects[order[0]], comparison.options)
    pictures = progress.in_threads(lambda each: extract(each, progress), pair)
    summaries = [pictures[index].summary for index in (*order, 1)[:2]]
    summaries += [extract(each, progress).summary for each in normals]
    progress.report(0.8, "Looking for each place in the other images")
    model, novelties = NormalModel(summaries, False, progress), []
    for own, picture in zip(order, pictures):
        others = [index for index in range(len(summaries)) if index != own]
        if notes[:1] == [SAME_IMAGE] and len(others) > 1:  # a repeat must hide nothing
            others = others[1:]
        novelties.append(model.novelty(picture, others, progress))
        if _is_crop(picture.resized, pictures[1 - pictures.index(picture)].resized):
            novelties[-1].values.fill(0)
    if notes[:1] == [SAME_IMAGE] and len(summaries) > 2:
        notes[0] = f"{pair[1].name} is the same image as {pair[0].name}, so it was set aside."
    sizes = [np.count_nonzero(each.resized.mask) for each in pictures]
    surplus = [
        None if not extract.is_scan else 1.0 if each.mask is not None else max(size / min(sizes), 1)
        for each, size in zip(subjects, sizes)
    ]
    notes += _gain_note(pair, pictures)
    return Prepared(order, pictures[: len(order)], novelties, surplus, tuple(notes))


def in_group(comparison: Comparison) -> Prepared:
    """What at least half of the references have is normal. The subject's repeats do not count."""
    options, progress, peers = comparison.options, comparison.progress, comparison.references

    def fit() -> tuple[FeatureExtractor, NormalModel, list[bytes]]:
        template = peers[0].load()
        extract, summaries = FeatureExtractor(template, template, options), {}
        for number, peer in enumerate(peers):
            stage = progress.span(0.8 * number / len(peers), 0.8 * (number + 1) / len(peers))
            stage.report(0.0, "Learning what the images share")
            subject = peer.load()
            summaries[signature(subject)] = extract(subject, stage).summary
        return extract, NormalModel(list(summaries.values()), True, progress), list(summaries)

    subject, settings = comparison.subjects[0], [getattr(options, name) for name in PREPARED_BY]
    extract, model, signatures = _groups.get("", ([each.key for each in peers], settings), fit)
    check_comparable(subject, extract.template)
    own = signature(subject)
    if not (others := [index for index, each in enumerate(signatures) if each != own]):
        raise InputError(f"{subject.name} has only its own repeats to be compared with.")
    picture = extract(subject, progress.span(0.8, 1.0))
    novelty = model.novelty(picture, others, progress)
    said = f"{subject.name} {OTHER_KIND}"
    return Prepared([0], [picture], [novelty], [None], (said,) * (novelty.usual > P.other_kind))


def _is_crop(part: Resized, whole: Resized) -> bool:
    """A crop's features differ near its sides, and its tokens everywhere, though nothing is new."""
    if part.mask.shape == whole.mask.shape or any(np.greater(part.mask.shape, whole.mask.shape)):
        return False
    planes = (each.values.mean(axis=0, dtype=np.float64) for each in (whole, part))
    return bool(feature.match_template(*planes).max() > 1 - 1e-4)


def _gain_note(pair: Sequence[StandardSubject], pictures: Sequence[PictureFeatures]) -> list[str]:
    first, second = (np.mean([math.log(f.gain) for f in each.exposure]) for each in pictures)
    if (gain := math.exp(abs(first - second))) < P.notable_ratio:
        return []
    brighter, darker = pair if first < second else pair[::-1]
    return [
        f"{brighter.name} has {gain:.2g} times the contrast of {darker.name}. That gain was "
        "removed before comparing. If both were taken with the same settings, so that the "
        "difference is real, turn on Same exposure."
    ]
