"""What is left of a result without its private files identifies nobody."""

import os
import stat
from unittest.mock import Mock

import numpy as np
import pytest
from cohort_tools import contents
from file_samples import result_of
from PIL import Image

from napari_coseg import Scan, load_result, read_scan, run_cohort, save_result
from napari_coseg.cohort import job
from napari_coseg.scan.formats import itk


def test_shared_files_hold_no_pixel_far_from_what_was_analysed(tmp_path):
    head = np.random.default_rng(0).uniform(100, 200, (40, 40, 9)).astype(np.float32)
    brain = np.zeros(head.shape, bool)
    brain[12:28, 12:28, 2:7] = True
    scan, masks = Scan(head, (2, 2, 2), affine=np.diag([2.0, 2, 2, 1]), unit="mm"), (brain, brain)
    empty = (np.zeros_like(brain),) * 2
    result = result_of(
        scan,
        scan,
        masks=masks,
        foreground=masks,
        residual=empty,
        inconsistent=empty,
        aligned=(head, head),
    )
    save_result(result, tmp_path)
    private = list(tmp_path.rglob("*private*"))
    assert len(private) == len(list(tmp_path.rglob("*.npz"))) == 2
    for path in private:
        assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
        path.unlink()
    aligned = read_scan(tmp_path / "1_aligned.nii.gz").data
    assert np.array_equal(aligned[brain], head[brain])
    assert not aligned[:9].any()
    assert not np.array(Image.open(tmp_path / "overlay.png"))[56:80, 30:450].any()
    assert np.array_equal(load_result(tmp_path).foreground[0], brain)


@pytest.mark.parametrize("source", ["a header's file", "a header's value", "a library"])
def test_no_error_repeats_a_name(tmp_path, rows, computed, monkeypatch, source):
    header = "ObjectType = Image\nNDims = 2\nDimSize = 4 4\nElementType = MET_UCHAR\n"
    path = tmp_path / "scan.mhd"
    path.write_text(f"{header}ElementDataFile = Quibble Zelda.raw\n")
    if source == "a header's value":
        monkeypatch.setattr(itk, "read", Mock(side_effect=ValueError("bad (tag). Quibble (Z). X")))
    elif source == "a library":
        monkeypatch.setattr(job, "_read_case", lambda *_: int("Quibble"))
    cohort = run_cohort([rows[0] | {"image1": path}], tmp_path / "out")
    (case,) = cohort.failed
    naming = [file.name for file, data in contents(tmp_path / "out").items() if b"Quibble" in data]
    assert naming == ["private_error.txt"] * ("Quibble" in cohort.error(case))
    assert naming or source == "a header's file"
