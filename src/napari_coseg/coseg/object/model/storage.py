"""The model's file: a zip of `model.json` and the `.npy` arrays that it names. No code is run."""

from __future__ import annotations

import io
import json
import pickle
import zipfile
from typing import Any

import numpy as np

from napari_coseg._base.errors import InputError
from napari_coseg.coseg.object.model import classifier as parts
from napari_coseg.coseg.object.model.specimen import Contrast
from napari_coseg.coseg.object.model.threshold import LocalThreshold
from napari_coseg.image.features import Norms, Weights
from napari_coseg.image.intensity import LinearMap

_FORMAT, _VERSION = "napari-coseg model", 1
_RECORDS: dict[str, Any] = {
    each.__name__: each
    for each in (
        parts.PixelClassifier,
        parts.Reference,
        parts.Normalisation,
        parts.TokenClassifier,
        Contrast,
        LocalThreshold,
        Norms,
        Weights,
        LinearMap,
    )
}
# What a pickle of version 0.2.0 may name. Nothing of that name is imported.
_OLD_OBJECTS = {"ObjectModel", "Look", "Conditions", "Tone", "CosegOptions", "Subject", "Scan"}
_OLD_OBJECTS |= {"Origin", "Grid", "Header"}
_OLD_TUPLES = {"Weights", "Norms", "Learned"}
_ARRAY_MODULES = {"numpy", "numpy._core.multiarray", "numpy._core.numeric"}
_ARRAY_PARTS = {"ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"}


def encode(content: dict[str, Any]) -> bytes:
    """Equal content gives equal bytes."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            member = zipfile.ZipInfo(name := f"{len(archive.namelist())}.npy")
            np.save(array := io.BytesIO(), value, allow_pickle=False)
            archive.writestr(member, array.getvalue(), zipfile.ZIP_DEFLATED, 1)
            return {"array": name}
        if hasattr(value, "_asdict"):
            return {"record": type(value).__name__, **plain(value._asdict())}
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, tuple | list):
            return [plain(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        record = {"format": _FORMAT, "version": _VERSION, **plain(content)}
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(record, indent=1))
    return buffer.getvalue()


def decode(data: bytes) -> dict[str, Any]:
    """The inverse of `encode`, which also reads the pickles of version 0.2.0."""

    def restored(value: dict[str, Any]) -> Any:
        if "array" in value:
            return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
        value = {k: tuple(each) if isinstance(each, list) else each for k, each in value.items()}
        return _RECORDS[value.pop("record")](**value) if "record" in value else value

    if data.startswith(pickle.PROTO):
        return _converted(_OldUnpickler(io.BytesIO(data)).load())
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if json.loads(text := archive.read("model.json"))["version"] > _VERSION:
            raise InputError("The model was saved by a newer napari-coseg. Upgrade to open it.")
        return json.loads(text, object_hook=restored)


class _OldObject:
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state.get("__dict__", state))


class _OldTuple(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> _OldTuple:
        return super().__new__(cls, fields)


class _OldUnpickler(pickle.Unpickler):
    """Gives inert stand-ins for the old classes, and refuses all else but arrays."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("napari_coseg.") and name in _OLD_OBJECTS | _OLD_TUPLES:
            return _OldObject if name in _OLD_OBJECTS else _OldTuple
        if module in _ARRAY_MODULES and name in _ARRAY_PARTS:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is no part of a model")


def _converted(old: Any) -> dict[str, Any]:
    look, example = old.look, old.look.example
    threshold = example.tone and LocalThreshold._make([*vars(example.tone).values(), 0.45, 0.0])
    line = LinearMap(1.0, example.shift)
    normalisation = parts.Normalisation(Norms(*example.norms), line, threshold=threshold)
    # The example's contrast was not kept. Its widest departures in brightness stand in.
    centres, spreads = example.norms
    step, noise = float(spreads[2, 0]), float(np.abs(centres[0, -3] + centres[0, -2]))
    contrast = Contrast(10 * step, noise or float(spreads[0, -3]), float(centres[0, 0]), step)
    tokens = None
    if look.learned:
        weights, bias, *rest = look.learned
        tokens = parts.TokenClassifier(weights[:, np.newaxis], np.array([bias]), *rest)
    classifier = parts.PixelClassifier(
        example.gains,
        (Weights._make([*look.weights, look.bias]),),
        (parts.Reference(normalisation, contrast, look.background),),
        tokens,
        modes=look.split,
        thickness=look.thickness,
        diameter=2 * look.thickness if threshold and not look.single else None,
        single=look.single,
        pixel=look.pixel,
    )
    kept = [old.example] if old.example else []
    examples = [{**vars(each.scan), "strokes": each.seeds, "mask": None} for each in kept]
    return {"classifier": classifier, "options": vars(old.options), "examples": examples}
