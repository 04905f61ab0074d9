"""Reading and writing a batch's tables, and files that another program holds."""

import csv
import os
from pathlib import Path


def summary(folder, name="summary.csv"):
    with (folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def table(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return str(path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def hold_open(monkeypatch, name):
    """As Excel does on Windows: the file can be read, but not replaced, moved or deleted."""

    def guarded(operation):
        def refuse(*paths, **settings):
            if any(Path(path).name == name and Path(path).exists() for path in paths):
                raise PermissionError(13, "The file is in use")
            return operation(*paths, **settings)

        return refuse

    for operation in "replace", "rename", "unlink":
        monkeypatch.setattr(os, operation, guarded(getattr(os, operation)))
