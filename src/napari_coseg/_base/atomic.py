"""Writes that leave either the whole file or what was there before."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from napari_coseg._base.errors import InputError


class OutputExistsError(InputError, FileExistsError):
    """Saving would replace something, and that was not asked for."""


def refuse_existing(paths: Iterable[Path]) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        more = f" and {len(taken) - 1} more" if len(taken) > 1 else ""
        raise OutputExistsError(
            f"{taken[0].parent} already holds {taken[0].name}{more}. Choose another place, or ask "
            "for replacement (--overwrite, or overwrite=True)."
        )


def require_writable(folder: Path) -> None:
    """Refuse, without making anything, a folder that could not be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but a folder is needed. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} cannot be written to. Choose another place.")


def write_files(contents: Mapping[Path, bytes], overwrite: bool = False) -> None:
    """Write every file in full, and only then give each its name, in the order given."""
    if not overwrite:
        refuse_existing(contents)
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.partial") for path in contents}
    with _cleaning_up(drafts.values()):
        for path, content in contents.items():
            require_writable(path.parent)
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)


@contextmanager
def _cleaning_up(drafts: Iterable[Path]) -> Iterator[None]:
    try:
        yield
    finally:
        for draft in filter(os.path.exists, drafts):
            draft.unlink()
