import itertools
import os
import shutil
import stat

import pytest

from napari_coseg import InputError
from napari_coseg._base import atomic
from napari_coseg._base.atomic import OutputFolder, replacing

PATTERNS = "*.mask", "in/*.mask", "run.json"
OLD = dict.fromkeys(["a.mask", "in/gone.mask", "run.json"], b"old")
NEW = dict.fromkeys(["a.mask", "in/b.mask", "run.json"], b"new")
MINE = {"notes.txt": b"mine", "in/scan.nii": b"mine"}


def held(folder):
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    return {name: (folder / name).read_bytes() for name in names if not name.startswith(".")}


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_SWAP_SECONDS", 0)
    OutputFolder(tmp_path / "real").write(OLD | MINE)
    return OutputFolder(tmp_path / "real", PATTERNS)


def test_a_kill_at_any_moment_mixes_nothing_and_loses_nothing(output, tmp_path, monkeypatch):
    moments, replace = [], os.replace

    def watched(source, target):
        replace(source, target)
        moments.append(shutil.copytree(output.path, tmp_path / str(len(moments))))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched)
        output.write(NEW, overwrite=True)
    assert len(moments) == 7
    for moment in moments:
        assert not {b"old", b"new"} <= set(held(moment).values())
        assert "run.json" not in held(moment) or held(moment) in (OLD | MINE, NEW | MINE)
        OutputFolder(moment, PATTERNS).files()
        assert held(moment) == NEW | MINE
        assert not list(moment.glob(".*"))


@pytest.mark.parametrize("failing", range(7))
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_rename_leaves_the_earlier_save(output, monkeypatch, failing, error):
    calls, replace = itertools.count(), os.replace

    def faulty(source, target):
        if next(calls) == failing:
            raise error
        replace(source, target)

    monkeypatch.setattr(os, "replace", faulty)
    with pytest.raises(error):
        output.write(NEW, overwrite=True)
    assert held(output.path) == OLD | MINE
    assert not list(output.path.glob(".*"))


@pytest.mark.skipif(os.name == "nt", reason="links and modes are POSIX")
def test_links_stay_and_private_files_are_the_owners(output, tmp_path):
    (link := tmp_path / "link").symlink_to(output.path)
    OutputFolder(link, PATTERNS).write(NEW | {"private_key.csv": b"x"}, overwrite=True)
    assert stat.S_IMODE((output.path / "private_key.csv").stat().st_mode) == 0o600
    with replacing(link) as draft:
        OutputFolder(draft).write(OLD)
    assert link.is_symlink()
    assert held(output.path) == OLD


def test_neither_an_input_nor_a_folder_is_replaced(output):
    with pytest.raises(InputError, match="is an input"):
        output.write(NEW, overwrite=True, inputs=[output.path / "a.mask"])
    with pytest.raises(InputError, match="is a folder"):
        output.write({"in": b""}, overwrite=True)
    assert held(output.path) == OLD | MINE
