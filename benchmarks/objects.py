"""The `object` task beside a random forest, OpenCV's GrabCut and Otsu's threshold."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np
from skimage.filters import threshold_otsu
from skimage.metrics import contingency_table
from skimage.transform import resize

from benchmarks import pictures
from benchmarks.common import DATA, dice, print_table, timed
from napari_coseg import cosegment, fit_object


class Photo(NamedTuple):
    image: np.ndarray
    strokes: np.ndarray
    truth: np.ndarray
    scored: np.ndarray

    def wrong(self, found: np.ndarray) -> float:
        """Percent of the scored pixels."""
        return float(100 * np.mean((found != self.truth)[self.scored]))

    def resized(self, shape: tuple[int, int]) -> "Photo":
        image = resize(self.image, shape, anti_aliasing=True, preserve_range=True)
        labels = (resize(array, shape, order=0) for array in self[1:])
        return Photo(np.rint(image).astype(np.uint8), *labels)


Pair = tuple[Photo, Photo]


def read_photos(folder: Path, prefix: str = "") -> list[Photo]:
    photos = []
    for strokes in sorted(folder.glob(f"{prefix}*_strokes.png")):
        stem = strokes.name.removesuffix("_strokes.png")
        image, mask = (iio.imread(next(folder.glob(stem + end))) for end in (".*", "_mask.*"))
        scored = (mask != 128) | (folder.name != "grabcut")
        photos.append(Photo(image[..., :3], iio.imread(strokes), mask > 0, scored))
    return photos


def pairs_of(name: str) -> list[Pair]:
    """Of "stone", "banana" or "icoseg"; for "dsb2018", every ordered pair within each group."""
    if name in ("stone", "banana"):
        return list(itertools.pairwise(read_photos(DATA / "grabcut", name)))
    groups = map(read_photos, sorted((DATA / name).iterdir()))
    choose = itertools.permutations if name == "dsb2018" else itertools.combinations
    return [pair for group in groups for pair in choose(group, 2)]


def segment(pair: Pair, stroked: int = 2, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """Our foregrounds, with strokes on the first `stroked` images."""
    seeds = [photo.strokes if index < stroked else None for index, photo in enumerate(pair)]
    images = [photo.image for photo in pair]
    return cosegment(*images, "object", seeds=seeds, channel_axis=-1, **options).foreground


def grabcut(pair: Pair) -> list[np.ndarray]:
    """Five rounds on each image, from the same strokes."""
    import cv2

    found = []
    for photo in pair:
        cv2.setRNGSeed(0)
        labels = np.uint8([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD])[photo.strokes]
        image = np.ascontiguousarray(photo.image)
        cv2.grabCut(image, labels, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
        found.append(labels % 2 == 1)
    return found


def otsu(pair: Pair) -> list[np.ndarray]:
    """With whichever polarity scores better."""
    greys = [photo.image.mean(axis=-1) for photo in pair]
    bright = [grey > threshold_otsu(grey) for grey in greys]
    return [max(x, ~x, key=lambda y: dice(y, photo.truth)) for x, photo in zip(bright, pair)]


def forest_of(painted: list[Path], others: list[Path]) -> list[np.ndarray]:
    """What ilastik does: 30 trees on multiscale features."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    @functools.cache
    def features(case: Path) -> np.ndarray:
        axis = -1 if (image := pictures.read(case)).ndim == 3 else None
        return multiscale_basic_features(image, sigma_min=1, sigma_max=8, channel_axis=axis)

    strokes = [pictures.read(case, "strokes") for case in painted]
    trees = RandomForestClassifier(30, random_state=0).fit(
        np.concatenate([features(case)[x > 0] for case, x in zip(painted, strokes)]),
        np.concatenate([x[x > 0] for x in strokes]),
    )
    return [
        trees.predict(each.reshape(-1, each.shape[-1])).reshape(each.shape[:2]) == 1
        for each in map(features, others)
    ]


def forest(painted: Path, other: Path) -> np.ndarray:
    """With a prediction for both pictures, as `cosegment` gives."""
    return forest_of([painted], [painted, other])[1]


def model_of(painted: list[Path], others: list[Path], **options: Any) -> list[np.ndarray]:
    first, *more = ([pictures.read(case, x) for x in ("image", "strokes")] for case in painted)
    model = fit_object(*first, channel_axis=-1 if first[0].ndim == 3 else None, **options)
    for example in more:
        model = model.with_example(*example)
    return [model.apply(pictures.read(case)) for case in others]


def many_examples(name: str, find: Callable = model_of, **options: Any) -> list[float]:
    """Three pictures are painted. The mean Dice on the others, and the CPU seconds in all."""
    cases, start = pictures.cases(name)[:8], time.process_time()
    found, seconds = find(cases[:3], cases[3:], **options), time.process_time() - start
    truths = (pictures.read(case, "mask") > 0 for case in cases[3:])
    return [float(np.mean(list(map(dice, found, truths)))), seconds]


def object_f1(found: np.ndarray, truth: np.ndarray) -> float:
    """Of numbered objects. They match at an IoU over a half, which at most one pair can have."""
    counts = contingency_table(truth, found).toarray()
    union = counts.sum(axis=0) + counts.sum(axis=1, keepdims=True) - counts
    objects = [np.count_nonzero(counts.sum(axis=axis)[1:]) for axis in (0, 1)]
    return 2 * np.count_nonzero((2 * counts > union)[1:, 1:]) / sum(objects)


def nuclei_f1() -> list[float]:
    """For each group of DSB 2018: with strokes on one field, the mean F1 on the next."""
    means = []
    for group in sorted((DATA / "dsb2018").iterdir()):
        stems = [str(path).removesuffix("_mask.png") for path in sorted(group.glob("*_mask.png"))]
        scores = [
            object_f1(
                fit_object(f"{one}.png", f"{one}_strokes.png").objects(f"{other}.png"),
                iio.imread(f"{other}_mask.png"),
            )
            for one, other in zip(stems, stems[1:] + stems[:1])
        ]
        means.append(float(np.mean(scores)))
    return means


def wrong_on_both(pair: Pair, found: Any) -> float:
    return (pair[0].wrong(found[0]) + pair[1].wrong(found[1])) / 2


def wrong_on_second(pair: Pair, found: Any) -> float:
    return pair[1].wrong(found[1])


def dice_on_second(pair: Pair, found: Any) -> float:
    return dice(found[1], pair[1].truth)


def scored(pairs: list[Pair], method: Callable, score: Callable) -> list[float]:
    """The mean score, and the mean seconds for a pair."""
    runs = [(pair, *timed(lambda pair=pair: method(pair))) for pair in pairs]
    return np.mean([(score(pair, found), seconds) for pair, seconds, found in runs], 0).tolist()


def _accuracy_rows() -> Iterator[list[Any]]:
    swapped = [pair[::-1] for pair in pairs_of("icoseg")]
    for title, pairs, stroked, score, peer in [
        ("stone, % wrong", pairs_of("stone"), 2, wrong_on_both, grabcut),
        ("banana, % wrong", pairs_of("banana"), 2, wrong_on_both, grabcut),
        ("icoseg, strokes on both, % wrong", pairs_of("icoseg"), 2, wrong_on_both, grabcut),
        (
            "icoseg, on the first, % wrong on the second",
            pairs_of("icoseg"),
            1,
            wrong_on_second,
            None,
        ),
        ("icoseg, on the second, % wrong on the first", swapped, 1, wrong_on_second, None),
        ("icoseg, no strokes, % wrong", pairs_of("icoseg"), 0, wrong_on_both, None),
        ("dsb2018, on the first, Dice on the second", pairs_of("dsb2018"), 1, dice_on_second, otsu),
    ]:
        segment(pairs[0], stroked)  # loads the compiled code
        ours, seconds = scored(pairs, lambda pair, n=stroked: segment(pair, n), score)
        off, _ = scored(pairs, lambda pair, n=stroked: segment(pair, n, histogram_weight=0), score)
        baseline = [peer.__name__, *scored(pairs, peer, score)] if peer else [""] * 3
        yield [title, ours, off, seconds, *baseline]


def _stroke_rows() -> Iterator[list[Any]]:
    """A picture repeated to a megapixel: the fit and the mask after one more stroke."""
    for name in ("monuseg", "em_membranes", "histology_glas"):
        image, strokes = (pictures.read(pictures.cases(name)[0], x) for x in ("image", "strokes"))
        grow = [(0, 1000 - n) for n in strokes.shape]
        image = np.pad(image, [*grow, (0, 0)][: image.ndim], "symmetric")
        strokes = np.pad(strokes, grow)
        model = fit_object(image, strokes, channel_axis=-1 if image.ndim == 3 else None)
        strokes[900:903, 900:930], start = 2, time.process_time()
        model.with_example(image, strokes).apply(image)
        yield [name, time.process_time() - start]


def _many_rows() -> Iterator[list[Any]]:
    for name in pictures.PAINTED:
        if len(pictures.cases(name)) > 3:
            yield [name, *many_examples(name), *many_examples(name, forest_of)]


def _transfer_rows() -> Iterator[list[Any]]:
    for name in ("monuseg", "skin_ph2"):
        pictures.ours(*pictures.cases(name)[:2], compare_by="texture")  # loads the compiled code
    rows = []
    for name in pictures.PAINTED:
        found, seconds = pictures.transfer(name, pictures.ours)
        rows.append([found, seconds, *pictures.transfer(name, forest)])
        yield [name, *rows[-1]]
    yield ["mean", *np.mean(rows, axis=0).tolist()]


def _size_rows() -> Iterator[list[Any]]:
    """One photograph's pair enlarged, and one pair of slides repeated."""
    slides = [
        [pictures.read(case, name) for name in ("image", "strokes")]
        for case in pictures.cases("monuseg")[:2]
    ]

    def enlarged(side: int) -> list[Any]:
        return [photo.resized((side, side))[:2] for photo in pairs_of("banana")[0]]

    def repeated(side: int) -> list[Any]:
        grow = [(0, side - n) for n in slides[0][1].shape]
        return [(np.pad(a, [*grow, (0, 0)], "symmetric"), np.pad(b, grow)) for a, b in slides]

    for name, make in (("one large object", enlarged), ("nuclei", repeated)):
        seconds = []
        for side in (1000, 3162):
            (first, strokes), (second, _) = make(side)
            start = time.process_time()
            cosegment(first, second, "object", seeds=(strokes, None), channel_axis=-1)
            seconds.append(time.process_time() - start)
        yield [name, *seconds, seconds[1] / seconds[0]]


def main() -> None:
    header = ["data", "Dice", "CPU s", "forest", "its CPU s"]
    print_table("Strokes on one picture, Dice on the next", header, _transfer_rows())
    print_table("CPU s by size", ["data", "1 megapixel", "10", "ratio"], _size_rows())
    header = ["data", "ours", "histogram off", "s a pair", "baseline", "its score", "its s a pair"]
    print_table("The object task", header, _accuracy_rows())
    header = ["data", "Dice", "CPU s", "forest", "its CPU s"]
    print_table("Strokes on three pictures, Dice on the others", header, _many_rows())
    print_table("Separate nuclei, F1", ["256x256", "520x696", "H&E"], [nuclei_f1()])
    print_table("One more stroke on a megapixel", ["data", "CPU s"], _stroke_rows())
