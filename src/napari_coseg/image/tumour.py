"""A tumour's parts, from T1 before and after contrast, and its diameters by RANO."""

from __future__ import annotations

import numpy as np
from scipy import special

from napari_coseg.image.atlas.fit import AtlasFit
from napari_coseg.image.filters import blur, masked_mean
from napari_coseg.image.logistic import Model
from napari_coseg.image.sampling import sample
from napari_coseg.image.shapes import Spacing, bounding_box, closed, depth
from napari_coseg.multilabel.minimize import minimize_labels

DEAD_CORE, OEDEMA, ENHANCING = 1, 2, 3

_LEAST_GAIN = 0.1  # of white matter's signal, which the most enhancing hundredth must gain
_NEARBY = 5.0  # mm: the width of local means, and the radius of the gaps in a ring that are closed


def t1_pair(channels: np.ndarray, normal: np.ndarray, fit: AtlasFit) -> tuple[int, int] | None:
    """Which channels are T1 before and after contrast, judged in `normal` brain.

    White matter is brighter than grey only in T1, and contrast gives a tail of bright vessels.
    """
    white, grey = (normal & (fit.sample(name, normal.shape) > 0.5) for name in ("white", "grey"))
    if len(channels) < 2 or not (white.any() and grey.any()):
        return None
    whites = np.median(channels[:, white], axis=1)
    contrasts = (whites - np.median(channels[:, grey], axis=1)) / channels[:, normal].std(axis=1)
    one, other = np.argsort(contrasts)[-2:].tolist()
    difference = channels[other][normal] / whites[other] - channels[one][normal] / whites[one]
    low, middle, high = np.quantile(difference, [0.002, 0.5, 0.998])
    pair = (one, other) if high - middle > middle - low else (other, one)
    return pair if contrasts[one] > 0 else None


class Tumour:
    """The features of a `tumour`'s parts, in a `box` around it. `spacing` is in millimetres.

    Enhancement is the gain of signal, after - before, on the scale of `normal` white matter.
    """

    def __init__(
        self, pair: np.ndarray, tumour: np.ndarray, normal: np.ndarray, spacing: Spacing
    ) -> None:
        self.box, self._spacing = bounding_box(tumour, margin=1), spacing
        self.inside = inside = tumour[self.box]
        usual = sample(pair, normal).astype(np.float32)
        whites = np.quantile(usual, 0.75, axis=1).astype(np.float32)
        before, self._after = (
            masked_mean(np.nan_to_num(each[self.box] / white), inside, 0.5 / np.array(spacing))
            for each, white in zip(pair, whites)
        )
        self._gain = self._after - before - np.median(usual[1] / whites[1] - usual[0] / whites[0])
        self.most = float(np.quantile(self._gain[inside], 0.99))

    def enhancing_features(self) -> dict[str, np.ndarray]:
        most = max(self.most, _LEAST_GAIN)
        return {
            "gain": np.clip(self._gain / most, 0, 1),
            "brightness": np.clip(self._after, 0.5, 1.3),  # beside white matter
        }

    def core_features(self, enhancing: np.ndarray) -> dict[str, np.ndarray]:
        """For what does not enhance, given the probability of `enhancing`."""
        inside, spacing = self.inside, self._spacing
        widths = _NEARBY / np.array(spacing)
        return {
            "enclosed": closed(inside & (enhancing > 0.5), spacing, _NEARBY).astype(np.float32),
            "near enhancement": np.sqrt(blur(enhancing * inside, widths)),
            "darkness": np.clip(1 - masked_mean(self._after, inside, widths / 2), 0, 1),
            "depth": np.minimum(depth(inside, spacing, 2 * _NEARBY), 2 * _NEARBY),
        }

    def parts(self, models: tuple[Model, Model] | None = None) -> np.ndarray:
        """`DEAD_CORE`, `OEDEMA` or `ENHANCING` in the box, by alpha expansion of a Potts energy."""
        if self.most < _LEAST_GAIN:
            return self.inside * np.uint8(OEDEMA)
        first, second = models or (Model.named("enhancing"), Model.named("dead_core"))
        enhances = first.log_odds(self.enhancing_features())
        dead = second.log_odds(self.core_features(special.expit(enhances)))
        costs = np.stack([np.logaddexp(0, -dead), np.logaddexp(0, dead), -enhances], axis=-1)
        cut = minimize_labels(costs, "potts", 0.25, mask=self.inside, spacing=self._spacing)
        return (cut.labels + 1).astype(np.uint8)


def rano_diameters(lesion: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The longest diameter in any axial plane, and the longest at right angles to it there.

    `steps` takes an index to RAS millimetres. A chord may cross a bay of the outline.
    """
    axis = int(np.argmax(np.abs(steps[2]) / np.linalg.norm(steps, axis=0)))
    in_plane, best = np.delete(steps, axis, axis=1), (0.0, 0.0)
    pixel = float(np.linalg.norm(in_plane, axis=0).max())
    angles = np.linspace(0, np.pi, 180, endpoint=False)
    ways = np.array([np.cos(angles), np.sin(angles)])
    for plane in (each for each in np.moveaxis(lesion, axis, 0) if each.any()):
        along = np.argwhere(plane) @ np.linalg.qr(in_plane).R.T @ ways
        longest = int(np.ptp(along, axis=0).argmax())
        rows, across = np.rint(along[:, longest] / pixel), along[:, longest - len(angles) // 2]
        chord = max(np.ptp(across[rows == row]) for row in np.unique(rows))
        best = max(best, (float(np.ptp(along[:, longest])) + pixel, float(chord) + pixel))
    return best
