"""The heads engine's stages for lone slices, whose evidence comes from `slice_features`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_coseg._base.cache import Cache
from napari_coseg.coseg.comparison import Comparison
from napari_coseg.coseg.differences import notes
from napari_coseg.coseg.differences.heads.by_evidence import brain_energy
from napari_coseg.coseg.differences.heads.evidence import SURE
from napari_coseg.coseg.differences.heads.parameters import PARAMETERS as P
from napari_coseg.coseg.differences.heads.preparation import signature
from napari_coseg.coseg.differences.heads.slice_features import SliceChannel
from napari_coseg.coseg.histograms import display_histograms
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import Reference, StandardSubject
from napari_coseg.coseg.task import Outcome, Problem
from napari_coseg.cut import GridGraph
from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.edges import even_edges
from napari_coseg.image.filters import maximum_filter
from napari_coseg.image.kind import Recognition
from napari_coseg.image.masks.ct import is_ct, wide_window
from napari_coseg.image.masks.tissue import on_dark_air
from napari_coseg.image.sampling import Box
from napari_coseg.pair.solution import PairSolution

_SAME_LEVEL = 8.0  # millimetres, at most, between two slices that can be compared
_T1_DOUBT = 4.0  # log odds; veins and dura enhance too
_SIGNS = {"any": 0, "brighter": 1, "darker": -1}
_references = Cache(128)


@dataclass(frozen=True, eq=False)
class SliceEvidence:
    """Each channel of a slice with its log odds, on a lattice over `box` of the image."""

    name: str
    signature: bytes
    contrasts: tuple[str | None, ...]
    box: Box
    mask: np.ndarray
    channels: Sequence[SliceChannel]

    @classmethod
    def of(cls, name: str, subject: StandardSubject, seen: Recognition) -> SliceEvidence | None:
        """None unless it is a head. A user's mask adds to what is analysed, within the head."""
        if (head := seen.head_slice) is None:
            return None
        mask = seen.tissue | seen.mask & (head.on_image(head.outline.zones > 1) > 0)
        values = [wide_window(c) if is_ct(c) else on_dark_air(c)[0] for c in subject.values]
        box, channels = SliceChannel.all_of(head, np.array(values), mask)
        return cls(name, signature(subject), seen.contrasts, box, mask[box], channels)

    @property
    def first(self) -> SliceChannel:
        return self.channels[0]

    def odds(self, look_for: str = "any") -> np.ndarray:
        """At each cell, the highest of any channel. Beside FLAIR or T2, a T1 counts for less."""
        t1 = np.array([each.contrasts.get("t1", 0) for each in self.channels])
        doubts = _T1_DOUBT * (t1 - t1.min())
        odds = (np.where(_SIGNS[look_for] * c.level < 0, -SURE, c.odds) for c in self.channels)
        return np.max([each - doubt for each, doubt in zip(odds, doubts)], axis=0)

    def indices_in(self, other: SliceEvidence) -> np.ndarray:
        """The cells' indices in `other`'s lattice, `(3, *shape)`. The third is off its plane."""
        matrix = np.linalg.solve(other.first.atlas.to_atlas, self.first.atlas.to_atlas)
        return AtlasFit(matrix).places(self.first.mask.shape)


@dataclass(frozen=True, eq=False)
class PreparedSlices:
    """`slices` has None for a second image that is no head. `normal` serve each as references."""

    slices: Sequence[SliceEvidence | None]
    normal: Sequence[Sequence[SliceEvidence]]
    spacings: Sequence[tuple[float, ...]]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Detection(Problem):
    odds: Sequence[np.ndarray]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class HeadSlices:
    """The `Engine` for subjects that were recognised as `seen`, the first as a slice of a head."""

    seen: Sequence[Recognition]

    def prepare(self, comparison: Comparison) -> PreparedSlices:
        subjects, names = comparison.subjects, notes.names_of(comparison.subjects)
        slices = list(map(SliceEvidence.of, names, subjects, self.seen))
        references = comparison.references
        others = [*zip(names[1:], slices[1:]), *(_reference(r, comparison) for r in references)]
        first, usable, said = slices[0], [], []
        assert first is not None
        for name, other in others:
            if reason := _unsuitable(name, other, first):
                said.append(f"{reason}, so it was set aside as a reference.")
            elif other:
                usable.append(other)
        if (head := self.seen[0].head_slice) and head.odds("head") < 0:
            said.append(f"{first.name} may not show a head. Check its mask before the findings.")
        spacings = [s.head_slice.spacing if s.head_slice else s.spacing for s in self.seen]
        normal = usable, [first] * (slices[-1] in usable)
        return PreparedSlices(slices, normal, spacings, tuple(said))

    def energy(self, prepared: PreparedSlices, comparison: Comparison) -> _Detection:
        options, odds, graphs, said = comparison.options, [], [], []
        for own, references in zip(filter(None, prepared.slices), prepared.normal):
            comparison.progress.check()
            alone = own.odds(options.look_for)
            most = np.max([0 * alone, *(_odds_at(own, other) for other in references)], axis=0)
            odds.append(np.maximum(alone - 2 * most, -SURE))
            if np.sum(odds[-1] > 0) < np.sum(alone > P.doubt) / 2:
                said.append(
                    f"What looks like a lesion in {own.name} counts as shared, because a "
                    "reference has the same there. Use a healthy reference, or none."
                )
            cells, weight = own.first, options.smoothness
            edges = even_edges(cells.level[None], cells.lattice.spacing, weight, 1.0, P.edge_floor)
            graphs.append(GridGraph(cells.mask.shape, edges, cells.mask))
        energy = brain_energy(graphs, odds, options)
        return _Detection(energy=energy, odds=odds, notes=tuple(said))

    def refine(
        self,
        prepared: PreparedSlices,
        problem: _Detection,
        solution: PairSolution,
        comparison: Comparison,
    ) -> Outcome:
        parts = []
        for index, (own, seen) in enumerate(zip(prepared.slices, self.seen)):
            if own is None:
                nothing, box = np.zeros_like(seen.mask), tuple(map(slice, (0, 0), seen.mask.shape))
                parts.append(
                    (seen.mask, seen.mask, nothing, nothing - np.float32(SURE), box, nothing)
                )
                continue
            cells, lattice = own.first, own.first.lattice
            detected = np.where(cells.mask, ~solution.labels[index], problem.odds[index] > 0)
            # The cut's labels, with the odds to place the outline between the cells.
            odds = abs(problem.odds[index]).clip(0.1, None) * np.where(detected, 1, -1)
            score = lattice.expand(odds)
            unsure = lattice.expand_mask(solution.inconsistent[index]) & own.mask
            level = lattice.expand(cells.level)
            parts.append((own.mask, own.mask & (score <= 0), unsure, score, own.box, level))
        masks, foreground, inconsistent, scores, boxes, levels = zip(*parts)
        quantity = "Intensity, in peak widths from the main peak"
        return Outcome(
            masks=masks,
            foreground=foreground,
            inconsistent=inconsistent,
            score=scores,
            histograms=display_histograms(quantity, levels, masks, foreground, (-10, 14)),
            boxes=boxes,
            taken_for=[seen.description for seen in self.seen],
            notes=prepared.notes + problem.notes,
        )


def _reference(reference: Reference, comparison: Comparison) -> tuple[str, SliceEvidence | None]:
    progress, settings = (
        comparison.progress,
        (comparison.options.anatomy, comparison.options.contrast),
    )

    def prepare() -> SliceEvidence | None:
        subject = reference.load()
        return SliceEvidence.of(
            reference.name, subject, recognition_of(subject, progress, *settings)
        )

    return reference.name, _references.get("slice", (reference.key, *settings), prepare)


def _unsuitable(name: str, other: SliceEvidence | None, own: SliceEvidence) -> str:
    """Why `other` cannot stand for normal, if it cannot."""
    if other is None:
        return f"{own.name} is a lone slice of a head and {name} is not"
    if other.signature == own.signature:
        return f"{name} is the same image as {own.name}"
    if any(a and b and a != b for a, b in zip(other.contrasts, own.contrasts)):
        return f"{name} has another contrast than {own.name}"
    step = np.linalg.norm(other.first.atlas.to_atlas[:3, 2])
    if step * abs(own.indices_in(other)[2][own.first.mask]).mean() > _SAME_LEVEL:
        return f"{name} shows another plane or level than {own.name}"
    return ""


def _odds_at(own: SliceEvidence, other: SliceEvidence) -> np.ndarray:
    """`other`'s odds at the same place, give or take a cell."""
    return ndimage.map_coordinates(
        maximum_filter(other.odds(), (1, 1)), own.indices_in(other)[:2], order=0
    )
