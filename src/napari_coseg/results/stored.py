"""JSON files: each is a pydantic model, stamped with its format and software versions."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator, ValidationError

from napari_coseg._base.errors import InputError
from napari_coseg._base.version import __version__

FORMAT_VERSION = 2


def _numbers(values: Any) -> np.ndarray:
    try:
        return np.array(values, float)
    except TypeError as error:  # pydantic reports only a ValueError as bad data
        raise ValueError(error) from None


Numbers = Annotated[np.ndarray, PlainValidator(_numbers), PlainSerializer(np.ndarray.tolist)]


class OtherVersionWarning(UserWarning):
    """Stored results meet a version of napari-coseg that computes differently."""


def computes_differently(version: str) -> bool:
    """Patch releases keep their results; others need not."""
    return version.split(".")[:2] != __version__.split(".")[:2]


class Stored(BaseModel):
    format_version: int = FORMAT_VERSION
    software_version: str = __version__

    @classmethod
    def read(cls, path: Path, upgrade: Callable[[dict], dict] = dict) -> Self:
        """`upgrade` turns the content of a version 1 file into today's."""
        try:
            content = json.loads(path.read_bytes())
            is_old = _format_version(content, path) == 1
            return cls.model_validate(upgrade(content) if is_old else content)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            fault = f"is not valid JSON ({error})"
        except ValidationError as error:
            first = error.errors()[0]
            fault = f"is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})"
        except KeyError as error:
            fault = f"lacks the entry {error}"
        except (TypeError, AttributeError) as error:
            fault = f"is damaged ({error})"
        raise InputError(f"{path} {fault}. Restore it, or save it again.")

    def encode(self) -> bytes:
        return encode_json(self.model_dump() | {"format_version": FORMAT_VERSION})


def encode_json(content: dict[str, Any]) -> bytes:
    """A record that has no model, with the same stamp."""
    stamped = Stored().model_dump() | content
    return json.dumps(stamped, indent=1, default=lambda value: value.tolist()).encode() + b"\n"


def _format_version(content: Any, path: Path) -> int:
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} has no format_version, so napari-coseg did not write it.")
    if content["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {content['format_version']!r}, but this napari-coseg "
            f"reads up to version {FORMAT_VERSION}. Upgrade napari-coseg."
        )
    return content["format_version"]
