"""DINOv2 (Oquab et al. 2024): fetching its weights, and running it in numpy.

The model is a plain vision transformer, so its forward pass needs no deep-learning library.
"""

from __future__ import annotations

import functools
import io
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from napari_coseg._base.errors import InputError
from napari_coseg._base.progress import Progress

MODEL = "facebook/dinov2-small"
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"  # so that results do not change with the hub
_FILES = ("config.json", "model.safetensors")

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's, as in training
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class Encoder:
    """A DINOv2 model's `weights`, named as in its safetensors file, and its attention `heads`."""

    weights: Mapping[str, np.ndarray]
    heads: int

    @property
    def depth(self) -> int:
        return sum(name.endswith("norm1.weight") for name in self.weights)

    @property
    def patch(self) -> int:
        return self.weights["embeddings.patch_embeddings.projection.weight"].shape[-1]

    @property
    def width(self) -> int:
        return len(self.weights["layernorm.weight"])

    def encode(self, rgb: np.ndarray, progress: Progress) -> np.ndarray:
        """`(rows, columns, width)`, from `(3, rows * patch, columns * patch)` values in 0..1."""
        rows, columns = (n // self.patch for n in rgb.shape[1:])
        tokens = self._embed(rgb, rows, columns)
        for block in range(self.depth):
            name = f"encoder.layer.{block}."
            attended = self._attend(self._norm(tokens, name + "norm1"), name, progress)
            tokens += attended * self.weights[name + "layer_scale1.lambda1"]
            progress.check()
            hidden = _gelu(self._linear(self._norm(tokens, name + "norm2"), name + "mlp.fc1"))
            update = self._linear(hidden, name + "mlp.fc2")
            tokens += update * self.weights[name + "layer_scale2.lambda1"]
        return self._norm(tokens[1:], "layernorm").reshape(rows, columns, -1)

    def _embed(self, rgb: np.ndarray, rows: int, columns: int) -> np.ndarray:
        pixels = (rgb - _MEAN[:, None, None]) / _DEVIATION[:, None, None]
        patches = pixels.reshape(3, rows, self.patch, columns, self.patch).transpose(1, 3, 0, 2, 4)
        tokens = self._linear(
            patches.reshape(rows * columns, -1), "embeddings.patch_embeddings.projection"
        )
        (positions,) = self.weights["embeddings.position_embeddings"]
        side = math.isqrt(len(positions) - 1)
        table = positions[1:].reshape(side, side, -1)
        table = np.tensordot(cubic(side, rows).toarray(), cubic(side, columns).toarray() @ table, 1)
        first = self.weights["embeddings.cls_token"][0] + positions[:1]
        return np.concatenate([first, tokens + table.reshape(tokens.shape)], dtype=np.float32)

    def _attend(self, tokens: np.ndarray, block: str, progress: Progress) -> np.ndarray:
        queries, keys, values = (
            np.split(self._linear(tokens, f"{block}attention.attention.{part}"), self.heads, 1)
            for part in ("query", "key", "value")
        )
        heads = []
        for query, key, value in zip(queries, keys, values):
            progress.check()
            odds = (query / math.sqrt(query.shape[1])) @ key.T
            odds -= odds.max(axis=1, keepdims=True)
            # Clipped because results near underflow are many times slower.
            np.exp(np.maximum(odds, -30, out=odds), out=odds)
            heads.append(odds @ value / odds.sum(axis=1, keepdims=True))
        return self._linear(np.concatenate(heads, axis=1), block + "attention.output.dense")

    def _linear(self, rows: np.ndarray, name: str) -> np.ndarray:
        matrix = self.weights[name + ".weight"]
        return rows @ matrix.reshape(len(matrix), -1).T + self.weights[name + ".bias"]

    def _norm(self, rows: np.ndarray, name: str) -> np.ndarray:
        centred = rows - rows.mean(axis=1, keepdims=True)
        centred /= np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + _EPSILON)
        return centred * self.weights[name + ".weight"] + self.weights[name + ".bias"]


def _gelu(x: np.ndarray) -> np.ndarray:
    """By the tanh formula, which is within 0.001 of the exact one and several times faster."""
    return 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))


def cubic(before: int, after: int) -> sparse.csr_array:
    """The `(after, before)` matrix of Keys' cubic resampling with a = -0.75, as in training."""
    places = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(places)[:, None] + np.arange(-1, 3)
    d = np.abs(places[:, None] - taps)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    entries = np.arange(after).repeat(4), taps.clip(0, before - 1).astype(int).ravel()
    return sparse.csr_array((weights.astype(np.float32).ravel(), entries), (after, before))


def load_encoder(folder: str, progress: Progress) -> Encoder:
    """The model in `folder` or, if that is empty, the hub's, which is downloaded once."""
    if not folder:
        return _read(*(_from_hub(name, progress) for name in _FILES))
    paths = [Path(folder).expanduser() / name for name in _FILES]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(
            f"The model folder {folder} has no {' or '.join(missing)}. Put {' and '.join(_FILES)} "
            f"from https://huggingface.co/{MODEL} in it, or leave the model folder empty."
        )
    return _read(*paths)


def _from_hub(name: str, progress: Progress) -> Path:
    import huggingface_hub
    from tqdm import tqdm

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, **settings: Any) -> None:
            super().__init__(**{**settings, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            share = min(self.n / self.total, 1.0) if self.total else 0.0
            progress.report(share, f"Downloading {MODEL}: {self.n / 1e6:.0f} MB")

    kept = huggingface_hub.try_to_load_from_cache(MODEL, name, revision=_REVISION)
    if isinstance(kept, str):
        return Path(kept)
    progress.report(0.0, f"Downloading {MODEL}")
    try:
        return Path(
            huggingface_hub.hf_hub_download(
                MODEL, name, revision=_REVISION, token=False, tqdm_class=Reporter
            )
        )
    except Exception as error:  # each of the client's transports has errors of its own
        progress.check()
        raise InputError(
            f"Learned features need the model {MODEL} (88 MB), which could not be downloaded "
            f"({type(error).__name__}). Connect to the internet once, or copy "
            f"{' and '.join(_FILES)} from https://huggingface.co/{MODEL} into a folder and name "
            'it as the model folder. Comparing by "texture" needs no download.'
        ) from error


@functools.lru_cache(1)
def _read(config: Path, weights: Path) -> Encoder:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        settings = json.loads(config.read_bytes())
        if settings["model_type"] != "dinov2" or settings.get("use_swiglu_ffn"):
            raise ValueError("it is another kind of model")
        arrays = {name: np.asarray(each, np.float32) for name, each in load_file(weights).items()}
        return Encoder(arrays, settings["num_attention_heads"])
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{config.parent} does not hold a readable DINOv2 model ({error}). "
            f"Fetch its files again from https://huggingface.co/{MODEL}."
        ) from error
