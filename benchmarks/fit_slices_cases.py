"""Lone slices of heads with known lesions: real ones, and ones cut from volumes in three planes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data as samples
from skimage.morphology import convex_hull_image

from napari_coseg import Progress, brain_phantom_pair, read_scan
from napari_coseg.coseg.recognition import recognition_of
from napari_coseg.coseg.standard import StandardSubject

# The set that a volume's slices belong to, its files, and the labels that are lesion.
VOLUMES = [
    ("cut_flair", "brats2018/*/flair.nii.gz", (1, 2, 4)),
    ("cut_t2", "brats2018/*/t2.nii.gz", (1, 2, 4)),
    ("cut_t2", "other_brains/chronic_stroke/t2.nii.gz", None),
    ("cut_t1c", "brats2018/*/t1ce.nii.gz", (1, 4)),
    ("cut_t1c", "other_brains/tumour1/t1c.nii.gz", None),
    ("cut_ms", "ms_isbi2015/*/flair.nii.gz", None),
    ("cut_ms", "ms_thick/*/flair.nii.gz", None),
    ("cut_ms", "ms_mni/*/flair.nii.gz", None),
    ("cut_stroke", "stroke_dwi/case*/dwi.nii.gz", None),
    ("cut_healthy", "healthy*/**/*.nii.gz", ()),
    ("cut_healthy", "ibsr18/IBSR_01/t1.nii.gz", ()),
    ("cut_healthy", "ms_mni/patient07/t2.nii.gz", ()),
    ("cut_healthy", "stroke_dwi/normal_b13/dwi.nii.gz", ()),
    ("cut_healthy", "formats/dicom/mr_t1_studyforrest", ()),
    ("cut_healthy", "formats/dicom/ct_head_ge_tilt_uneven", ()),
]
_COUNTS = {"head_and_neck": 7, "tumour1": 6, "chronic_stroke": 4, "ct_head_ge_tilt_uneven": 12}


class Slice(NamedTuple):
    """`brain`, `places` (MNI millimetres) and `contrast` are known for those cut from volumes."""

    group: str
    patient: str
    name: str
    image: np.ndarray
    lesion: np.ndarray
    contrast: str | None = None
    skull: bool = True
    brain: np.ndarray | None = None
    places: np.ndarray | None = None


def real_slices(data: Path) -> Iterator[Slice]:
    contrasts = {"lgg": "flair", "brisc": "t1", "ct_bleeds": "ct"}
    for path in sorted(data.glob("slices/*/*/image.png")):
        image, mask = np.array(Image.open(path)), path.with_name("mask.png")
        lesion = np.array(Image.open(mask)) > 0 if mask.exists() else np.zeros(image.shape, bool)
        group, name = path.parts[-3:-1]
        patient = name[:3] if name.isdigit() else name
        contrast = "flair" if name == "normal_ax_02741" else contrasts[group]
        yield Slice(group, patient, name, image, lesion, contrast)


def cut_slices(data: Path) -> Iterator[Slice]:
    """As 8-bit pictures with square pixels. Thick slices are only taken in their own plane."""
    rng = np.random.default_rng(0)
    for group, pattern, labels in VOLUMES:
        for path in sorted(data.glob(pattern)):
            subject = StandardSubject.of(read_scan(path))
            seen, volume = recognition_of(subject, Progress()), subject.values[0]
            lesion = np.zeros(subject.shape, bool)
            if labels != ():
                marks = subject.take(read_scan(path.with_name("mask.nii.gz")).data)
                lesion = marks > 0 if labels is None else np.isin(marks, labels)
            places, contrast = seen.atlas.places(subject.shape), seen.contrasts[0]
            for axis in range(3):
                steps = np.delete(subject.spacing, axis)
                if steps.max() > 2.6 or (steps * np.delete(subject.shape, axis)).min() < 60:
                    continue
                others = tuple(set(range(3)) - {axis})
                areas, sizes = seen.mask.sum(axis=others), lesion.sum(axis=others)
                chances = sizes**2.0 if sizes.any() else 1.0 * (areas > 0.3 * areas.max())
                count = _COUNTS.get(path.parts[-2], 1 if "brats" in pattern else 2)
                count = _COUNTS.get(path.name, count * (1 + (group == "cut_ms" and axis == 0)))
                count = min(count, np.count_nonzero(chances))
                for index in rng.choice(len(areas), count, False, chances / chances.sum()):

                    def cut(array, order=0, axis=axis, index=index, steps=steps):
                        plane = np.take(array, index, axis)[::-1]
                        return ndimage.zoom(plane, steps / 0.9, order=order)

                    image = cut(volume, 1)
                    window = 0, np.quantile(image, 0.998)
                    if contrast == "ct":
                        window = [(0, 80), (-20, 180), (-5, 100)][index % 3]
                    patient = path.parent.name if path.is_file() else path.name
                    yield Slice(
                        group,
                        patient,
                        f"{patient} {'ACS'[axis]}{index}",
                        np.interp(image, window, (0, 255)).astype(np.uint8),
                        cut(lesion),
                        path.name[:2] if path.name[:2] in ("t1", "t2") else contrast or "flair",
                        "skull on" in seen.description,
                        cut(seen.mask),
                        np.array([cut(each, 1) for each in places]),
                    )


def varied(case: Slice, rng: np.random.Generator) -> Slice:
    """As another source might have it: turned, resized, and in another window."""
    image, inside = case.image.astype(np.float32), case.image[case.image > 0.1 * case.image.max()]
    if case.contrast == "ct" and (brain := np.median(inside[inside < 200])) < 80:
        # From a wide window to a narrower one, up to the usual one for brains.
        image = (image - brain * rng.uniform(0, 0.3)) * rng.uniform(60, 130) / brain
    elif case.contrast != "ct":
        image = 255 * (image / np.quantile(inside, rng.uniform(0.97, 1))) ** rng.uniform(0.8, 1.2)
    zoom, angle = rng.uniform(190, 330) / max(image.shape), rng.uniform(0, 360)

    def moved(array: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(np.float32(array[:, ::-1]))
        size = [round(zoom * n) for n in picture.size]
        return np.array(picture.resize(size, Image.BILINEAR).rotate(angle, Image.BILINEAR, True))

    image = moved(image.clip(0, 255)).round().astype(np.uint8)
    lesion = moved(case.lesion) > 0.5
    return case._replace(name=f"{case.name}~", image=image, lesion=lesion, brain=None, places=None)


def with_skull(case: Slice, rng: np.random.Generator) -> Slice:
    """A stripped brain inside drawn layers of fluid, bone, marrow, muscle and fat."""
    image, lesion = np.pad(np.float32(case.image), 25), np.pad(case.lesion, 25)
    brain = ndimage.binary_fill_holes(image > 0)
    away = ndimage.distance_transform_edt(~convex_hull_image(brain))
    ripple = ndimage.gaussian_filter(rng.normal(size=image.shape), 12)
    away *= 1 + 0.15 * ripple / ripple.std()
    widths = rng.uniform([0.5, 1.5, 1, 1.5, 0.5, 3], [2.5, 3, 4, 3, 3, 7])
    fluid = 2.0 if case.contrast == "t2" else 0.3
    levels = [fluid, 0.1, rng.uniform(0.2, 1.4), 0.1, 0.6, rng.uniform(1, 2.6), 0]
    layers = ndimage.gaussian_filter(np.take(levels, np.digitize(away, widths.cumsum())), 0.8)
    around = abs(layers + rng.normal(0, 0.04, image.shape)) * np.median(image[brain])
    image = np.where(brain, image, around)
    image = np.uint8(255 * image / image.max())
    return case._replace(image=image, lesion=lesion, skull=True, brain=None, places=None)


def phantoms() -> Iterator[Slice]:
    """The package's own sample, which users will try first."""
    for seed, shape in enumerate([(160, 192), (107, 128), (64, 77), (200, 240)]):
        pair = brain_phantom_pair(shape, seed)
        for scan, lesion in (pair.patient, pair.lesion), (pair.healthy, pair.lesion < 0):
            image = np.pad(np.uint8(scan.data * (255 / scan.data.max())), 10)
            yield Slice("phantom", f"{seed}", scan.name, image, np.pad(lesion, 10), "flair", False)


def with_mass(case: Slice, brain: np.ndarray, rng: np.random.Generator) -> Slice:
    """With an enhancing tumour or a bleed, which often lies against the skull."""
    depth, image = ndimage.distance_transform_edt(brain), case.image.astype(np.float32)
    size, level = depth.max(), np.median(image[brain])
    near = rng.choice([0.2, 1.0])
    centre = rng.choice(np.argwhere((depth > 0.05 * size) & (depth <= near * size)))
    distance = np.linalg.norm(np.indices(brain.shape).T - centre, axis=-1).T / size

    def noise(width: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=brain.shape), width * size)
        return field / field.std()

    inside = rng.uniform(0.15, 0.42) * (1 + 0.15 * noise(0.12)) - distance
    lesion = (inside > 0) & brain
    if case.contrast == "ct" and near < 1 and rng.random() < 0.5:  # a subdural crescent
        lesion = brain & (depth < size * rng.uniform(0.08, 0.18) * (1 - distance**2))
    mass = level * rng.uniform(1.45, 2.0) * (1 + rng.uniform(0.02, 0.1) * noise(0.025))
    if case.contrast != "ct" and rng.random() < 0.35:  # a dead core
        mass[inside > 0.07 + 0.02 * noise(0.05)] = 0.75 * level
    share = ndimage.gaussian_filter(1.0 * lesion, size / 80)
    image = (image + share * (mass - image)).clip(0, 255).astype(np.uint8)
    return case._replace(group="simulated", image=image, lesion=lesion | case.lesion)


def other_pictures(data: Path) -> Iterator[Slice]:
    """No heads: each as it is, and cut to ovals on black, as a specimen or an organ might be."""
    rng = np.random.default_rng(0)
    patterns = "pictures/*/*/image.png", "icoseg/*/*1.jpg", "dsb2018/*/*[0-9a-f].png"
    paths = [path for pattern in patterns for path in sorted(data.glob(pattern))]
    paths += sorted(data.glob("microscopy/xy_*")) + sorted(data.glob("formats/dicom_seg/image/*"))
    paths += [data / f"formats/dicom/single/{name}.dcm" for name in ("CT_small", "RG1_J2KI")]
    names = (
        "camera.png cell.png coins.png moon.png retina.jpg clock_motion.png hubble_deep_field.jpg"
    )
    paths += [Path(samples.__file__).with_name(name) for name in names.split()]
    for path in paths:
        image = StandardSubject.of(read_scan(path)).values.mean(axis=0)
        image = image[:: len(image) // 400 + 1, :: len(image) // 400 + 1]
        image = np.interp(
            image, (max(image.min(), -160), image.max() if image.min() >= 0 else 240), (0, 255)
        )
        y, x = np.ix_(*(np.linspace(-1, 1, n) * n / min(image.shape) for n in image.shape))
        radius = np.hypot(x / rng.uniform(0.65, 0.9), y / 0.9)
        radius = radius + rng.uniform(0, 0.06) * np.sin(rng.integers(2, 6) * np.arctan2(y, x))
        oval = (
            (image + rng.uniform(0, 500))
            * (radius < 1)
            * np.where(radius > 0.87, rng.uniform(0.7, 1.4), 1)
        )
        # A cell with a bright membrane, or a limb in its fat, has a ring as a head has.
        ringed = (image + 60) * np.select([radius < rng.uniform(0.75, 0.93), radius < 1], [1, 2])
        for each in image, oval * 255 / oval.max(), ringed * 255 / ringed.max():
            yield Slice("other", str(path.parent), path.name, each.astype(np.uint8), each < 0, None)


def drawn_organs() -> Iterator[Slice]:
    """No heads either: ovals of noise with a rim and a spot, as in phantoms and tests."""
    rng = np.random.default_rng(0)
    for number in range(60):
        y, x = np.ix_(*[np.linspace(-1, 1, rng.integers(64, 200))] * 2)
        radius = np.hypot(x / min(rng.uniform(0.65, 1.1), 0.9), y / 0.9)
        image = np.where(radius > rng.uniform(0.75, 1), rng.uniform(70, 190), 100)
        spot = np.hypot(x - rng.uniform(-0.4, 0.4), y - rng.uniform(-0.4, 0.4))
        image[spot < rng.uniform(0, 0.3)] = rng.uniform(30, 220)
        grain = ndimage.gaussian_filter(rng.normal(size=image.shape), rng.choice([0, 0, 1, 3]))
        image = (image + rng.uniform(1, 14) * grain / grain.std()).clip(1, 255) * (radius < 1)
        yield Slice("drawn", f"oval {number}", "oval", np.uint8(image), image < 0)
