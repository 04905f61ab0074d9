"""Writes that change every file or none, and never an input."""

from __future__ import annotations

import itertools
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from napari_coseg._base.errors import InputError


class OutputExistsError(InputError, FileExistsError):
    """Saving would replace something, and that was not asked for."""


class FileInUseError(InputError, PermissionError):
    """A file cannot be replaced, as on Windows while another program has it open."""


def refuse_existing(paths: Iterable[Path]) -> None:
    if taken := [path for path in paths if os.path.lexists(path)]:
        more = f" and {len(taken) - 1} more" if len(taken) > 1 else ""
        raise OutputExistsError(
            f"{taken[0].parent} already holds {taken[0].name}{more}. Choose another place, or ask "
            "for replacement (--overwrite, or overwrite=True)."
        )


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Refuse outputs (files or folders) that are an input, or hold one, under any name."""
    existing = {identity: path for path in outputs if (identity := _identity(path))}
    for given in filter(None, inputs if existing else ()):
        path = Path(given).expanduser().absolute()
        if _identity(path) is None:
            continue
        for place in (path, *Path(os.path.normpath(path)).parents, *path.resolve().parents):
            if output := existing.get(_identity(place) or (0, 0)):
                relation = "is an input" if place is path else f"holds the input {path.name}"
                raise InputError(
                    f"{output} {relation}, and inputs are never moved or replaced. Choose "
                    "another place for the output."
                )


def _identity(path: Path) -> tuple[int, int | str] | None:
    """Equal for links, and for spellings that the file system takes as one."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino or os.path.normcase(path.resolve())


def require_writable(folder: Path) -> None:
    """Refuse, without making anything, a folder that could not be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, but a folder is needed. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} cannot be written to. Choose another place.")


def earlier_name(path: Path) -> Path:
    """A free name to keep it under: p01.earlier1, summary.earlier2.csv."""
    names = (path.with_name(f"{path.stem}.earlier{n}{path.suffix}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def write_files(
    contents: Mapping[Path, bytes], overwrite: bool = False, remove: Iterable[Path] = ()
) -> None:
    """Write these files, named in the order given, and remove those; or else change nothing."""
    if not overwrite:
        refuse_existing(contents)
    drafts: dict[Path, Path | None] = {path: None for path in remove if path not in contents}
    drafts |= {path: _spare_name(path) for path in contents}
    try:
        for path, draft in drafts.items():
            if draft is not None:
                _write(draft, contents[path])
        _commit(drafts)
    finally:
        _discard(drafts.values())


def _spare_name(path: Path) -> Path:
    """It ends as the file's own does, so that what a crash leaves of a private file says so."""
    return path.with_name(f".{uuid.uuid4().hex[:12]}{path.name[-40:]}.partial")


def _write(path: Path, content: bytes) -> None:
    require_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _commit(drafts: Mapping[Path, Path | None]) -> None:
    """Earlier contents are copied, not moved, so that no name is ever without a file."""
    undoable = list(drafts)[:-1]  # nothing can fail after the last
    backups = {path: _spare_name(path) for path in undoable if os.path.lexists(path)}
    changed: list[Path] = []
    try:
        for path, backup in backups.items():
            shutil.copy2(path, backup, follow_symlinks=False)
        for path, draft in drafts.items():
            if draft is None:
                path.unlink(missing_ok=True)
            else:
                draft.replace(path)
            changed.append(path)
    except BaseException as error:
        for done in changed if len(changed) < len(drafts) else ():
            if done in backups:
                backups[done].replace(done)
            else:
                done.unlink(missing_ok=True)
        _discard(backups.values())
        if isinstance(error, PermissionError):
            raise FileInUseError(
                f"{path.name} cannot be replaced, so nothing was saved. Close it in any other "
                "program, such as Excel, and try again."
            ) from error
        raise
    _discard(backups.values())


def _discard(paths: Iterable[Path | None]) -> None:
    for path in filter(None, paths):
        with suppress(OSError):
            path.unlink()
