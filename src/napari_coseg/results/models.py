"""The painted model that a result was made with, as a file beside it."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_coseg._base.errors import InputError
from napari_coseg.results.images import INPUTS

MODEL_FILES = f"{INPUTS}/private_model_*.coseg"


def model_name(model: Any) -> str:
    """Private, since it holds the painted pictures. Its content decides the name."""
    return MODEL_FILES.replace("*", model.digest[:16])


def model_files(model: Any, folder: Path) -> dict[str, bytes]:
    """For a result's `folder`. The cases of a batch share the file of the folder above."""
    name = model_name(model)
    is_case = (folder.parent / "cohort.json").is_file() and (folder.parent / name).is_file()
    return {} if is_case else {name: model.to_bytes()}


def read_model(name: str, folder: Path, model_folder: str, required: bool = True) -> Any:
    """The model that `model_files` wrote under `name`, or None if it has gone."""
    for place in (folder, folder.absolute().parent):
        if (path := place / INPUTS / Path(name).name).is_file():
            return _load(path.absolute(), model_folder)
    if required:
        raise InputError(f"The run's model, {name}, is missing. Put it back, or give the model.")
    return None


@lru_cache(maxsize=1)
def _load(path: Path, model_folder: str) -> Any:
    from napari_coseg.coseg.object.model.model import load_model

    return load_model(path, model_folder)
