import numpy as np
import pytest
from cohort_tools import contents, hold_open
from file_samples import random_affine, result_of, save_nifti, save_phantoms

from napari_coseg import (
    CosegOptions,
    InputError,
    cosegment,
    load_result,
    load_run,
    read_scan,
    save_result,
    with_edits,
    write_image,
)
from napari_coseg.cli import main
from napari_coseg.scan.views import upright


@pytest.mark.parametrize("seed", range(4))
def test_edits_here_and_in_other_programs_follow_a_simple_model(tmp_path, seed):
    rng, out = np.random.default_rng(seed), tmp_path / "out"
    path = save_nifti(tmp_path / "a.nii", rng.random((5, 6, 7)), random_affine(rng))
    scan, task = upright(read_scan(path)), ("differences", "object")[seed % 2]
    result = result_of(scan, scan, options=CosegOptions(task=task))
    own, other = ("foreground", "residual") if task == "object" else ("residual", "foreground")
    automatic = model = result.findings[0]
    save_result(result, out)
    for step in rng.permutation(["paint", "revert", own, other] * 2):
        model = automatic if step == "revert" else model ^ (rng.random(scan.shape) < 0.1)
        if step in (own, other):
            mask = model if step == own else ~model
            write_image(out / f"1_{step}.nii.gz", mask, scan, overwrite=True)
            result = load_result(out)
        else:
            result = with_edits(result, findings=(model, None))
            result = result.automatic if step == "revert" else result
        save_result(result, out, overwrite=True)
        result = load_result(out)
        assert np.array_equal(result.findings[0], model)
        assert np.array_equal(result.foreground[0], ~result.residual[0])
        assert np.array_equal(result.automatic.findings[0], automatic)
        assert result.edited == (step != "revert")


def test_a_lone_scan_reopens_with_all_that_was_known_and_reruns_corrected(tmp_path):
    patient, _, _ = save_phantoms(tmp_path)
    result = cosegment(patient, model_folder=str(tmp_path / "Zelda"))
    cleaned = result.residual[0] & (np.arange(27) % 2 == 0)
    save_result(with_edits(result, residual=(cleaned, None)), tmp_path / "out")
    assert not list(tmp_path.glob("out/2_*"))
    assert "Zelda" not in (tmp_path / "out/run.json").read_text()
    back = load_result(tmp_path / "out")
    assert (back.taken_for, back.options) == (result.taken_for, result.options)
    assert np.array_equal(back.to_atlas[0], result.to_atlas[0])
    np.testing.assert_allclose(back.score[0], result.score[0], rtol=2**-8)
    again = cosegment(**load_run(tmp_path / "out").arguments)
    assert np.array_equal(again.residual[0], cleaned)
    assert again.automatic.residual[0].sum() == result.residual[0].sum() > cleaned.sum()


def test_a_reference_is_needed_to_repeat_a_run_but_not_to_open_it(tmp_path):
    patient, healthy, _ = save_phantoms(tmp_path, (64, 72))
    scan = read_scan(healthy)
    control = write_image(tmp_path / "controls/c.nii", scan.data * 2, scan)
    save_result(cosegment(patient, healthy, references=control.parent), tmp_path / "out")
    assert load_run(tmp_path / "out").case.references == (control,)
    write_image(control, scan.data * 3, scan, overwrite=True)
    with pytest.raises(InputError, match=r"c\.nii has changed"):
        load_run(tmp_path / "out")
    control.unlink()
    assert load_result(tmp_path / "out").residual[0].any()


@pytest.mark.parametrize("name", ["1_regions.tif", "1_residual.tif", "regions.csv", "run.json"])
def test_a_locked_file_leaves_the_earlier_result_whole(tmp_path, monkeypatch, name):
    save_result(result_of(np.eye(5), np.eye(5)), tmp_path, split=True)
    before = contents(tmp_path)
    hold_open(monkeypatch, name)
    other = result_of(np.eye(6), np.eye(6), lambda_curve=((0.1, 1), (1, 2)))
    with pytest.raises(InputError, match=f"{name} cannot be replaced"):
        save_result(other, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_result_never_replaces_its_own_input(tmp_path, capsys):
    patient, healthy, _ = save_phantoms(tmp_path, (64, 72))
    out = tmp_path / "out"
    save_result(cosegment(patient, healthy), out)
    before = contents(out)
    (link := tmp_path / "link.nii.gz").symlink_to(out / "1_score.nii.gz")
    with pytest.raises(InputError, match="is an input"):
        save_result(result_of(link, healthy), out, overwrite=True)
    words = "run", patient, healthy, "--mask1", out / "1_foreground.nii.gz", "-o", out
    assert main([*map(str, words), "--overwrite"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert contents(out) == before
