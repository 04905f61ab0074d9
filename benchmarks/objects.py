"""The `object` task beside a random forest, OpenCV's GrabCut and Otsu's threshold."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np
from skimage.filters import threshold_otsu
from skimage.transform import resize

from benchmarks import pictures
from benchmarks.common import DATA, dice, print_table, timed
from napari_coseg import CosegOptions, Session, cosegment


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


def forest(painted: Path, other: Path) -> np.ndarray:
    """What ilastik does: 30 trees on multiscale features, and a prediction for both pictures."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    strokes, features = pictures.read(painted, "strokes"), []
    for image in map(pictures.read, (painted, other)):
        axis = -1 if image.ndim == 3 else None
        features.append(
            multiscale_basic_features(image, sigma_min=1, sigma_max=8, channel_axis=axis)
        )
    trees = RandomForestClassifier(30, random_state=0)
    trees.fit(features[0][strokes > 0], strokes[strokes > 0])
    found = [trees.predict(each.reshape(-1, each.shape[-1])) == 1 for each in features]
    return found[1].reshape(features[1].shape[:2])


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


def _live_milliseconds(pair: Pair) -> list[float]:
    first, second = (photo.resized((256, 256)) for photo in pair)
    session = Session(first.image, second.image, channel_axis=-1)
    more = first.strokes.copy()
    more[20:23, 30:60] = 2
    options = CosegOptions(task="object")
    return [
        1000 * timed(lambda seeds=seeds: session.run(options, (seeds, second.strokes)))[0]
        for seeds in (first.strokes, more)
    ]


def _transfer_rows() -> Iterator[list[Any]]:
    for name in ("monuseg", "skin_ph2"):
        pictures.ours(*pictures.cases(name)[:2], compare_by="texture")  # loads the compiled code
    rows = []
    for name in pictures.PAINTED:
        found, seconds = pictures.transfer(name, pictures.ours)
        alone, _ = pictures.transfer(name, pictures.ours, method="independent")
        rows.append([found, alone, seconds, *pictures.transfer(name, forest)])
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
    header = ["data", "Dice", "histogram off", "CPU s", "forest", "its CPU s"]
    print_table("Strokes on one picture, Dice on the next", header, _transfer_rows())
    print_table("CPU s by size", ["data", "1 megapixel", "10", "ratio"], _size_rows())
    header = ["data", "ours", "histogram off", "s a pair", "baseline", "its score", "its s a pair"]
    print_table("The object task", header, _accuracy_rows())
    rows = (
        [name, *np.median([_live_milliseconds(pair) for pair in pairs_of(name)], axis=0).tolist()]
        for name in ("icoseg", "dsb2018")
    )
    print_table("At 256x256, median ms", ["data", "first run", "after one more stroke"], rows)
