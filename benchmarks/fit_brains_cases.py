"""The brains that `fit_brains` learns from: real cases, and lesions and artefacts put into them."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.differences import contrast, files
from napari_coseg import CosegOptions, brain_phantom_pair, read_scan
from napari_coseg._base.progress import Progress
from napari_coseg.coseg.case import Case
from napari_coseg.coseg.differences.heads.normalised import NormalisedScan, normalise
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject
from napari_coseg.image.filters import blur
from napari_coseg.image.kind import Recognition
from napari_coseg.image.sampling import Lattice
from napari_coseg.image.shapes import bounding_box, depth

#: Each set has its own hospitals and scanners, and is left out as a whole.
SETS = {
    "glioma_cbica": ["brats2018/CBICA*/flair.*"],
    "glioma_tcia": ["brats2018/TCIA*/flair.*"],
    "glioma_2013": ["brats2018/2013*/flair.*"],
    "ms_mni": ["ms_mni/*/flair.*"],
    "ms_mslesseg": ["ms_mslesseg/*visit1/flair.*"],
    "ms_isbi2015": ["ms_isbi2015/*/flair.*"],
    "ms_thick": ["ms_thick/*/flair.*"],
    "stroke": ["stroke_dwi/case*/dwi.*"],
    "other_brains": ["other_brains/*/[ft]*"],
    "healthy_kirby": ["healthy_flair/*.nii.gz", "healthy/kirby113/*.nii.gz"],
    "healthy_others": ["healthy/head*/t1.*", "ibsr18/*/t1.*", "stroke_dwi/normal*/dwi.*"],
    "healthy_ct": ["formats/dicom/ct_head*"],
}
_FURTHER = {"flair": ("t1", "t1ce", "t2"), "dwi": ("adc",)}
_FAINTEST = 2.0  # the mean level to which a real lesion is faded
_CONTRAST = {"t1ce": "t1", "t1c": "t1"}
# A lesion's level in each contrast, as a range of multiples of fluid's distance from the tissue.
_LESIONS = {
    "oedema": {
        "flair": (0.25, 1.1),
        "t2": (0.3, 0.8),
        "t1": (-0.6, -0.3),
        "ct": (-0.6, -0.35),
        "dwi": (0.6, 2.5),
        "adc": (-0.3, -0.15),
    },
    "cavity": {
        "flair": (-1, -0.7),
        "t2": (0.9, 1.1),
        "t1": (-1, -0.7),
        "ct": (-1, -0.8),
        "dwi": (-1, -0.6),
        "adc": (0.8, 1),
    },
    "enhancing": {
        "flair": (0.3, 1),
        "t2": (-0.4, -0.25),
        "t1": (0.4, 1.8),
        "ct": (1, 3.2),
        "dwi": (0.6, 2),
        "adc": (-0.3, -0.2),
    },
}


@dataclass(frozen=True)
class Head:
    """A scan cropped to its brain. `lesion` is its truth; `core` that of T1 without others."""

    name: str
    contrasts: tuple[str, ...]
    subject: StandardSubject
    seen: Recognition
    lesion: np.ndarray
    core: np.ndarray

    @property
    def truth(self):
        return self.core if {"t1", "t1ce"} >= set(self.contrasts) else self.lesion

    def normalised(self) -> NormalisedScan:
        return normalise(self.subject, self.seen, CosegOptions(), Progress())

    def with_values(self, values, **changes):
        subject = replace(self.subject, values=np.asarray(values, np.float32))
        return replace(self, subject=subject, **changes)

    def only(self, *contrasts):
        kept = [self.contrasts.index(each) for each in contrasts]
        seen = replace(self.seen, contrasts=tuple(self.seen.contrasts[k] for k in kept))
        return self.with_values(self.subject.values[kept], seen=seen, contrasts=contrasts)


def read(path) -> Head:
    """With all the contrasts that the case has."""
    first = "ct" if path.is_dir() else contrast(path)
    more = [n for n in _FURTHER.get(first, ()) if path.with_name(f"{n}.nii.gz").exists()]
    scan = Case.read([path, *(path.with_name(f"{n}.nii.gz") for n in more)]).scans[0]
    mask = path.with_name("mask.nii.gz")
    labels = read_scan(mask).data if mask.exists() else np.zeros(scan.shape)
    return _head(path.parent.name, scan, (first, *more), labels)


def _head(name, scan, contrasts, labels) -> Head:
    subject = StandardSubject.of(scan)
    seen, labels = recognition_of(subject, Progress()), subject.take(labels)
    box, shift = bounding_box(seen.mask, 2), np.eye(4)
    shift[:3, 3] = [side.start for side in box]
    known = tuple(_CONTRAST.get(each, each) for each in contrasts)
    seen = replace(seen, mask=seen.mask[box], atlas=seen.atlas.on(shift), contrasts=known)
    subject = replace(subject, scan=None, values=subject.values[:, *box].copy())
    lesion = labels[box] > 0
    core = lesion & (labels[box] != 2)  # BraTS's oedema
    return Head(name, contrasts, subject, replace(seen, tissue=None), lesion, core)


def variants(head: Head) -> Iterator[tuple[str, Head]]:
    """The case in each contrast and in all. Only those that are called "real" are unchanged."""
    rng = np.random.default_rng(zlib.crc32((head.name + head.contrasts[0]).encode()))
    is_tumour = (head.core != head.lesion).any()
    is_clear = head.lesion.sum() * np.prod(head.seen.spacing) < 8000
    ways = [head.only(each) for each in head.contrasts if each != "adc"]
    if not is_tumour and head.lesion.any():  # MS hardly shows in T1
        ways = [each for each in ways if each.contrasts != ("t1",)]
    for way in [*ways, head] if len(head.contrasts) > 1 else ways:
        yield "real", way
        if len(way.contrasts) > 2:
            way = way.only("flair", str(rng.choice(["t2", "t2", "t1"])))
        if is_tumour:
            copies = int(way.contrasts != ("t1",))
        else:
            copies = 4 if way.contrasts[0] == "flair" else 1 + (way.contrasts[0] == "dwi")
        for copy in range(copies):
            changed = _resampled(way, rng)
            if copy:
                changed = _with_other_contrast(changed, rng)
            if is_tumour and rng.random() < 0.6:
                changed = _with_cyst(changed, rng)
            yield "damaged", _damaged(changed, rng)
        for _ in range(
            4 + 6 * (way.contrasts == ("ct",))
            if not head.lesion.any()
            else int(is_clear or way.contrasts == ("t1ce",))
        ):
            yield "simulated", _damaged(_with_lesions(_resampled(way, rng), rng), rng, 0.25)


def _resampled(head: Head, rng) -> Head:
    """With coarser pixels or thicker slices, if the scan's own are fine."""
    spacing, shape = np.array(head.seen.spacing), head.lesion.shape
    wanted = [(2, 2, 2), (5, 1, 1), (3, 1, 1), (4, 2, 2), (1, 1, 1), (1, 5, 1)][rng.integers(6)]
    factors = np.maximum(np.round(wanted / spacing), 1)
    if spacing.max() > 2.5:
        factors = np.maximum(np.round(rng.choice([1, 1, 1.8]) / spacing), 1)
    grid = Lattice(shape, 1 / factors, 1)
    share = grid.shrink(head.seen.mask)
    values = [
        grid.shrink(v * head.seen.mask) / np.maximum(share, 1e-6) for v in head.subject.values
    ]
    steps = tuple((spacing * grid.factors).tolist())
    seen = replace(
        head.seen, mask=share > 0.5, atlas=head.seen.atlas.on(grid.matrix), spacing=steps
    )
    lesion, core = (grid.shrink(each) > 0.45 for each in (head.lesion, head.core))
    return head.with_values(values, seen=seen, lesion=lesion, core=core)


def _smooth_noise(shape, spacing, width, rng):
    grid = Lattice(shape, spacing, width)
    return grid.expand(rng.standard_normal(grid.shape, np.float32))


def _painted(head: Head, scales, share, look, rng, channels=None) -> Head:
    """`share` of each pixel takes a lesion's `look`, with texture and noise of its own."""
    values, box = head.subject.values.copy(), bounding_box(share > 0)
    for number in range(len(values)) if channels is None else channels:
        scale, own = scales[number], values[number][box]
        level = rng.uniform(*_LESIONS[look][head.seen.contrasts[number]]) * abs(scale.fluid)
        level = np.copysign(max(abs(level), 3), level)
        texture = _smooth_noise(own.shape, head.seen.spacing, rng.uniform(2, 8), rng)
        level = level * (1 + rng.uniform(0, 0.05 if look == "cavity" else 0.25) * texture)
        level += rng.normal(0, 0.6, own.shape)
        own += share[box] * (scale.offset.mean() + scale.unit * level - own)
    return head.with_values(values)


def _soft(mask, head, width):
    return blur(mask, [width / step for step in head.seen.spacing])


def _with_other_contrast(head: Head, rng) -> Head:
    """As from another sequence: lesions fainter or brighter, and so is grey matter."""
    scan, values = head.normalised(), head.subject.values.copy()
    lesion = np.minimum(2 * _soft(head.lesion, head, 1.5), 1)[scan.box]
    for own, scale in zip(values[:, *scan.box], scan.scales):
        excess = np.maximum(own - scan.priors.lattice.expand(scale.offset), 0) * scan.mask
        level = np.sum(lesion * excess) / max(lesion.sum(), 1) / scale.unit
        gain = rng.uniform(min(_FAINTEST / max(level, 1), 0.75), 1 if level > 5 else 1.2)
        grey = np.minimum(excess, 3 * scale.unit) * (1 - lesion)
        own += (gain - 1) * lesion * excess + rng.uniform(-0.3, 0.3) * grey
    return head.with_values(values)


def _with_cyst(head: Head, rng) -> Head:
    inside = np.minimum(
        depth(head.core if rng.random() < 0.3 else head.lesion, head.seen.spacing, 14), 14
    )
    cyst = inside > max(rng.uniform(0.25, 0.6) * inside.max(), 2.5)
    head = replace(head, core=head.core | cyst)
    return _painted(head, head.normalised().scales, _soft(cyst, head, 1), "cavity", rng)


def _blob(head: Head, centre, radius, rng):
    """A lumpy ellipsoid."""
    spacing, shape = head.seen.spacing, head.lesion.shape
    box = tuple(
        slice(max(c - int(1.7 * radius / s), 0), c + int(1.7 * radius / s) + 1)
        for c, s in zip(centre, spacing)
    )
    blob = np.zeros(shape, bool)
    axes = np.ix_(*((np.arange(n)[b] - c) * s for n, b, c, s in zip(shape, box, centre, spacing)))
    distance = np.sqrt(sum((axis / (radius * rng.uniform(0.75, 1.3))) ** 2 for axis in axes))
    lumps = _smooth_noise(distance.shape, spacing, radius / 1.5, rng)
    blob[box] = distance + rng.uniform(0, 0.25) * lumps < 1
    return blob & head.seen.mask


def _with_lesions(head: Head, rng) -> Head:
    """A mass or two, or a dozen small lesions in white matter, or both."""
    scan, shape = head.normalised(), head.lesion.shape
    white, below = (head.seen.atlas.sample(name, shape) for name in ("white", "depth"))
    is_t1 = set(head.seen.contrasts) <= {"t1", "ct"}  # in CT, what "enhances" is a bleed
    clear = head.seen.mask & ~head.lesion
    added = []
    for _ in range(rng.choice([0, 1, 1, 2, 2])):
        centre = rng.choice(np.argwhere(clear & (below > 4) & (white > 0.05)))
        radius = rng.uniform(7, 24)
        look = rng.choice(list(_LESIONS), p=[0.2, 0.15, 0.65] if is_t1 else [0.55, 0.25, 0.2])
        added.append((_blob(head, centre, radius, rng), look, rng.uniform(0.4, 1.5)))
        if look != "cavity" and radius > 12 and rng.random() < 0.35:
            added.append((_blob(head, centre, 0.55 * radius, rng) & added[-1][0], "cavity", 0.7))
    if head.contrasts == ("ct",) and rng.random() < 0.6:  # under the skull
        shell = depth(head.seen.mask, head.seen.spacing, 20) < rng.uniform(5, 14)
        added.append(
            (_blob(head, rng.choice(np.argwhere(shell & clear)), 35, rng) & shell, "enhancing", 0.6)
        )
    if not added or rng.random() < 0.4:
        places = np.argwhere(clear & (white > 0.7))
        for _ in range(3):
            centres = rng.choice(places, 2 if is_t1 else 5)
            spots = np.any([_blob(head, c, 1.8 * 3 ** rng.random(), rng) for c in centres], axis=0)
            added.append((spots, "enhancing" if is_t1 else "oedema", 0.6))
    channels = [rng.integers(len(scan.scales))] if rng.random() < 0.15 else None
    for mask, look, width in added:
        if mask.any():
            head = _painted(head, scan.scales, _soft(mask, head, width), look, rng, channels)
            head = replace(head, lesion=head.lesion | mask, core=head.core | mask)
    return head


def _damaged(head: Head, rng, chance=0.5) -> Head:
    """Each by `chance`: edge enhancement, noise, ghosts from motion, and a displaced midline."""
    values, mask, spacing = head.subject.values, head.seen.mask, head.seen.spacing
    if rng.random() < chance:  # unsharp masking, which gives fluid a bright rim; or else a blur
        smooth = np.stack([_soft(each, head, 1.5) for each in values])
        values = values + rng.uniform(-0.7, 1.6) * (values - smooth)
    if rng.random() < chance:
        spread = np.array([np.std(each[mask]) for each in values]).reshape(-1, 1, 1, 1)
        values = values + rng.uniform(0.05, 0.3) * spread * rng.standard_normal(values.shape, "f")
    if rng.random() < chance / 2:
        lines = values.shape[2]
        shifts = rng.normal(0, 1.5 / spacing[1], lines) * (rng.random(lines) < 0.2)
        phase = np.exp(-2j * np.pi * np.fft.fftfreq(lines) * shifts)[:, np.newaxis]
        values = np.fft.ifft(np.fft.fft(values, axis=2) * phase, axis=2).real
    if rng.random() < chance:
        middle = np.multiply(mask.shape, rng.uniform(0.4, 0.6, 3))
        axes = np.ix_(*((np.arange(n) - c) * s for n, c, s in zip(mask.shape, middle, spacing)))
        push = rng.uniform(-9, 9) / spacing[2] * np.exp(-sum(a**2 for a in axes) / (2 * 28**2))
        source = np.clip(np.arange(mask.shape[2]) + push, 0, mask.shape[2] - 1.001)
        before, way = source.astype(int), source % 1

        def pushed(image):
            one, two = (np.take_along_axis(image, before + k, 2) for k in (0, 1))
            return (1 - way) * one + way * two

        values = [pushed(each) for each in values]
        seen = replace(head.seen, mask=pushed(mask) > 0.99)
        head = replace(
            head, seen=seen, lesion=pushed(head.lesion) > 0.5, core=pushed(head.core) > 0.5
        )
    return head.with_values(values)


def phantoms() -> Iterator[tuple[str, str, Head]]:
    """Drawn brains, with other seeds than the samples and tests: their folds are no atlas's."""
    for seed, shape in (5, ()), (6, ()), (7, [(64, 77, 58)]):
        patient, healthy, lesion = brain_phantom_pair(*shape, seed=seed)
        for scan, labels in (patient, lesion), (healthy, lesion & False):
            yield "phantoms", "damaged", _head("phantom", scan, ("flair",), labels)


def cases() -> Iterator[tuple[str, str, Head]]:
    """Each variant of each case, after its set and how it was made."""
    for name, patterns in SETS.items():
        for path in files(*patterns):
            for made, head in variants(read(path)):
                yield name, made, head
    yield from phantoms()
