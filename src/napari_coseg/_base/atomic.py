"""The one writer: a save is drafted as a whole folder, then swapped in. No input is replaced.

The swap is a redo log. Once the draft is whole, a plan is written beside it, the earlier save's
files move out, and only then the new ones move in. So a folder never holds files of two saves,
and `finish_saves` completes a swap that a kill cut short. The folder itself stays where it is,
since it may be a link, a mount point or a working directory, and may hold the user's own files.
"""

from __future__ import annotations

import itertools
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from napari_coseg._base.errors import InputError

Inputs = Iterable[str | os.PathLike[str] | None]

_STAGE, _PLAN = ".saving-", "plan.json"
_SWAP_SECONDS = 3.0  # a swap that moves no file for this long is taken to have been killed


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


def refuse_inputs(outputs: Iterable[Path], inputs: Inputs) -> None:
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


@dataclass(frozen=True)
class OutputFolder:
    """A folder to save in. The glob `patterns` match a save's files; all others are the user's."""

    path: Path
    patterns: Sequence[str] = ()

    def files(self) -> list[Path]:
        """Those of the save that it holds, in the order of `patterns`."""
        finish_saves(self.path)
        return [file for pattern in self.patterns for file in sorted(self.path.glob(pattern))]

    def check(self, overwrite: bool, inputs: Inputs = (), names: Iterable[str] = ()) -> None:
        """Raise what `write` would, so that no work is done in vain."""
        require_writable(self.path)
        replaced = list(dict.fromkeys([*self.files(), *(self.path / name for name in names)]))
        refuse_inputs(replaced, inputs)
        if folder := next(filter(Path.is_dir, replaced), None):
            raise InputError(f"{folder} is a folder, but a file goes there. Choose another place.")
        if not overwrite:
            refuse_existing(replaced)

    def write(
        self, files: Mapping[str, bytes], overwrite: bool = False, inputs: Inputs = ()
    ) -> list[Path]:
        """Replace the earlier save with `files`, by relative name; the last marks it as whole.

        A file with "private" in its name is readable by its owner alone.
        """
        self.check(overwrite, inputs, files)
        earlier = (file.relative_to(self.path).as_posix() for file in self.files())
        with _draft(self.path, [*files], [name for name in earlier if name not in files]) as draft:
            for name, content in files.items():
                (path := draft / name).parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600 if "private" in path.name.casefold() else 0o666)
                with path.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        return [self.path / name for name in files]


def write_file(path: Path, content: bytes, overwrite: bool = False) -> None:
    OutputFolder(path.parent).write({path.name: content}, overwrite)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to build a file or folder too large for memory. On success it replaces `path`."""
    path = path.resolve()  # a link stays, and leads to the new one
    require_writable(path.parent)
    finish_saves(path.parent)
    with _draft(path.parent, [path.name], []) as draft:
        yield draft / path.name


def finish_saves(folder: Path) -> None:
    """Before reading `folder`: wait for a swap that is under way, or complete one that was cut."""
    for plan in folder.glob(f"{_STAGE}*/{_PLAN}"):
        with suppress(FileNotFoundError):  # its writer has finished
            now = time.time()  # which bounds the wait, should the file server's clock be ahead
            while time.time() < min(plan.stat().st_mtime, now + 30) + _SWAP_SECONDS:
                time.sleep(0.02)
            _swap(plan.parent, *json.loads(plan.read_bytes()))


def discard_drafts(folder: Path) -> None:
    """What killed saves left in `folder`. The caller must know that none is under way."""
    finish_saves(folder)
    for stage in folder.glob(f"{_STAGE}*"):
        shutil.rmtree(stage, ignore_errors=True)


@contextmanager
def _draft(folder: Path, names: list[str], stale: list[str]) -> Iterator[Path]:
    stage = folder / f"{_STAGE}{uuid.uuid4().hex[:8]}"
    (draft := stage / "new").mkdir(parents=True)
    try:
        yield draft
        if len(names) == 1 and not stale and draft.joinpath(*names).is_file():
            _move(draft.joinpath(*names), folder.joinpath(*names))
        else:
            (stage / "plan").write_text(json.dumps([names, stale]))
            _move(stage / "plan", stage / _PLAN)
            _swap(stage, names, stale)
    finally:
        if not (stage / _PLAN).exists():  # else undoing failed too, and both saves are in here
            shutil.rmtree(stage, ignore_errors=True)


def _swap(stage: Path, names: list[str], stale: list[str]) -> None:
    """Carry out what is left of a plan. A failure undoes it, unless an earlier try got part way."""
    folder, resumed = stage.parent, (stage / "old").exists()
    waiting = [name for name in names if os.path.lexists(stage / "new" / name)]
    leaving = [name for name in (*waiting[::-1], *stale) if os.path.lexists(folder / name)]
    if any(Path(name).anchor or ".." in Path(name).parts for name in (*names, *stale)):
        raise InputError(f"{stage} is damaged. Move it out of {folder}.")
    moves = [(folder / name, stage / "old" / name) for name in leaving]
    moves += [(stage / "new" / name, folder / name) for name in waiting]
    try:
        for move in moves:
            (stage / _PLAN).touch()
            _move(*move)
    except BaseException:
        if not resumed:  # what has moved is read from the disk, as Ctrl-C can come at any point
            for source, target in reversed(moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    shutil.move(target, source)
            (stage / _PLAN).unlink()
        raise
    (stage / _PLAN).unlink(missing_ok=True)
    shutil.rmtree(stage, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    except PermissionError as error:
        raise FileInUseError(
            f"{target.name} cannot be replaced, so nothing was saved. Close it in any other "
            "program, such as Excel, and try again."
        ) from error
