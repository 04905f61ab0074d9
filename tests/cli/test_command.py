import csv
import json
import signal
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from file_samples import save_dicom, save_nifti, save_phantoms
from PIL import Image

from benchmarks.common import dice
from napari_coseg import CosegOptions, cell_pair, load_result, read_scan, write_image
from napari_coseg.cli import main
from napari_coseg.scan.inputs import as_labels


def command(*words):
    try:
        return main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    return save_phantoms(tmp_path_factory.mktemp("phantoms"), (54, 64, 48))


def test_run_finds_the_lesion_and_repeats_from_its_run_json(phantoms, tmp_path, capsys):
    patient, healthy, lesion = phantoms
    seeds = np.zeros(lesion.shape, np.float32)
    seeds[15:17, 30:32, 24] = 2
    strokes = write_image(tmp_path / "seeds.nii", seeds, read_scan(patient))
    flags = "--seeds1", strokes, "--mask2", healthy, "--look-for", "brighter"
    assert command("run", patient, healthy, "-o", tmp_path / "a", *flags) == 0
    assert "100%" in capsys.readouterr().err
    residual = np.asarray(nib.load(tmp_path / "a/1_residual.nii.gz").dataobj) > 0
    assert dice(residual, lesion) > 0.7
    assert residual[seeds == 2].all()
    strokes.unlink()
    assert command("run", "--from", tmp_path / "a/run.json", "-o", tmp_path / "b", "-q") == 0
    assert not capsys.readouterr().err
    for name in "1_residual.nii.gz", "regions.csv", "run.json":
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert command("run", tmp_path / "a/run.json", "-o", tmp_path / "c", "--smoothness", 2) == 0
    assert load_result(tmp_path / "c").options == CosegOptions(look_for="brighter", smoothness=2)


def test_other_formats_orientations_and_types_give_the_same_regions(phantoms, tmp_path):
    patient, healthy, _ = phantoms
    scan = read_scan(patient)
    nib.load(patient).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "turned.nii")
    sitk.WriteImage(sitk.ReadImage(patient, sitk.sitkFloat64), tmp_path / "floats.nrrd")
    for k, plane in enumerate(scan.data.T):
        position = (scan.affine @ [0, 0, k, 1])[:3] * [-1, -1, 1]
        tags = {
            "ImageOrientationPatient": [-1, 0, 0, 0, -1, 0],
            "PixelSpacing": [f"{s:.8f}" for s in scan.spacing[1::-1]],
        }
        save_dicom(tmp_path / f"dicom/{k}", np.ascontiguousarray(plane), position, **tags)
    found = []
    for n, image in enumerate((patient, "turned.nii", "floats.nrrd", "dicom")):
        assert command("run", tmp_path / image, healthy, "-o", tmp_path / f"out{n}") == 0
        found.append(as_labels(tmp_path / f"out{n}/1_residual.nii.gz", scan, "The residual") > 0)
    assert min(dice(each, found[0]) for each in found) > 0.999


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.nii", "{B}"], "no file or folder"),
        (["cut.nii.gz", "{B}"], "truncated"),
        (["cut.tif", "{B}"], "truncated"),
        (["flat.nii", "{B}"], "flat"),
        (["slice.png", "{B}"], "2D"),
        (["series.nii", "{B}"], "--time1"),
        (["{A}", "{B}", "--mask1", "flat.nii"], "5×6×7"),
        (["{A}", "{B}", "--mask1", "empty.nii"], "empty"),
        (["{A}", "{B}", "--sensitivity", "99"], "sensitivity"),
        (["{A}", "{B}", "--task", "magic"], "invalid choice"),
        (["{A}", "{B}", "-o", "slice.png/out"], "is a file"),
        ([], "Give an image"),
        (["slice.png"], "second image"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(
    phantoms, tmp_path, monkeypatch, capfd, words, cause
):
    monkeypatch.chdir(tmp_path)
    scan = read_scan(phantoms[0])
    (tmp_path / "cut.nii.gz").write_bytes(scan.path.read_bytes()[:3000])
    (tmp_path / "cut.tif").write_bytes(
        write_image("whole.tif", scan.data, scan).read_bytes()[:9000]
    )
    save_nifti("flat.nii", np.ones((5, 6, 7), np.uint8))
    save_nifti("series.nii", np.ones((5, 6, 7, 2), np.uint8))
    write_image("empty.nii", scan.data < 0, scan)
    no_head = np.random.default_rng(0).integers(0, 999, (64, 64), np.uint16)
    Image.fromarray(no_head).save("slice.png")
    assert (
        command("run", "-o", "out", *(w.format(A=phantoms[0], B=phantoms[1]) for w in words)) == 2
    )
    (message,) = capfd.readouterr().err.splitlines()
    assert cause in message
    assert not (tmp_path / "out").exists()


def test_existing_output_is_refused_before_anything_is_read(tmp_path, capsys):
    (tmp_path / "regions.csv").write_text("mine")
    assert command("run", "missing1.nii", "missing2.nii", "-o", tmp_path) == 2
    assert "already holds regions.csv" in capsys.readouterr().err


def test_nan_pixels_are_counted(phantoms, tmp_path, capsys):
    scan = read_scan(phantoms[0])
    data = scan.data.astype(np.float32)
    data[20, 30, 20:23] = np.nan, np.inf, -np.inf
    assert (
        command("run", write_image(tmp_path / "a.nii", data, scan), phantoms[1], "-o", tmp_path)
        == 0
    )
    assert "3 NaN or infinite" in capsys.readouterr().out
    assert json.loads((tmp_path / "run.json").read_text())["non_finite"] == [3, 0]


def test_help_lists_every_option_without_loading_numpy():
    code = "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules)); "
    code += "from napari_coseg.cli import main; main(['run', '--help'])"
    text = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")
    assert all(f"--{name.replace('_', '-')}" in text for name in CosegOptions.model_fields)
    assert text.split()[-1] == "False"


def test_ctrl_c_stops_without_output(phantoms, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tqdm.tqdm.update", lambda *_: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert command("run", *phantoms[:2], "-o", tmp_path / "out") == 130
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "stopped" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_demo_without_a_display_writes_files_each_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    (tmp_path / "napari-coseg-demo").mkdir()
    assert command("demo") == 0
    assert 15_000 < load_result(tmp_path / "napari-coseg-demo-2").residual_volume[0] < 35_000


def test_classify_one_scan_and_two(tmp_path):
    truth = np.repeat(np.arange(1, 4), 12)[:, None] * np.ones(30, int)
    noisy = 50 * truth + np.random.default_rng(0).normal(0, 4, truth.shape)
    image = save_nifti(tmp_path / "a.nii", noisy, np.diag([2, 2, 1, 1]))
    mask = save_nifti(tmp_path / "m.nii", np.ones(truth.shape), np.diag([2, 2, 1, 1]))
    assert command("classify", image, "--mask", mask, "-o", tmp_path / "one") == 0
    assert np.array_equal(read_scan(tmp_path / "one/labels.nii.gz").data, truth)
    with (tmp_path / "one/classes.csv").open() as file:
        assert [row["volume"] for row in csv.DictReader(file)] == ["1440"] * 3
    assert command("classify", image, "-o", tmp_path / "one") == 2
    assert command("classify", image, image, "--mask", mask, "--mask2", mask, "-o", tmp_path) == 0
    assert np.array_equal(read_scan(tmp_path / "2_labels.nii.gz").data, truth)


def test_denoise_and_disparity(tmp_path):
    rng = np.random.default_rng(0)
    clean = np.kron(rng.integers(60, 200, (3, 4, 3)), np.ones((16, 16, 1)))
    noisy = (clean + rng.normal(0, 10, clean.shape)).astype(np.uint8)
    Image.fromarray(noisy).save(tmp_path / "left.png")
    Image.fromarray(np.roll(noisy, -3, axis=1)).save(tmp_path / "right.png")
    assert command("denoise", tmp_path / "left.png", "-o", tmp_path / "clean.png") == 0
    assert np.std(read_scan(tmp_path / "clean.png").data - clean) < 5
    views = tmp_path / "left.png", tmp_path / "right.png"
    assert command("disparity", *views, "--max-disparity", 6, "-o", tmp_path / "out") == 0
    assert np.mean(tifffile.imread(tmp_path / "out/disparity.tif") == 3) > 0.9


def test_one_brain_is_enough(phantoms, tmp_path, capsys):
    patient, _, lesion = phantoms
    assert command("run", patient, "-o", tmp_path, "-q") == 0
    assert "FLAIR" in capsys.readouterr().out and not list(tmp_path.glob("2_*"))
    assert dice(read_scan(tmp_path / "1_residual.nii.gz").data > 0, lesion) > 0.7
    assert command("run", patient, "-o", tmp_path / "b", "--mask2", patient) == 2
    assert "no second image" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("1_foreground", "run {own} {healthy} -o {folder}"),
        ("1_residual", "run {patient} {healthy} --mask1 {own} -o {folder}"),
        ("2_residual", "run {patient} --references {healthy} {own} -o {folder}"),
        ("labels", "classify {own} -o {folder}"),
        ("mask", "classify {patient} --mask {own} -o {own}"),
        ("scan", "denoise {own} -o {folder}/../{folder.name}/scan.nii.gz"),
    ],
)
def test_no_command_overwrites_its_input(name, words, phantoms, tmp_path, capsys):
    patient, healthy, _ = phantoms
    own = tmp_path / f"{name}.nii.gz"
    own.write_bytes(patient.read_bytes())
    paths = {"own": own, "patient": patient, "healthy": healthy, "folder": tmp_path}
    assert command(*(word.format(**paths) for word in words.split()), "--overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert own.read_bytes() == patient.read_bytes()


def test_tiles_writes_the_object_as_ome_zarr(tmp_path):
    cells = cell_pair((96, 96))
    images = cells.control.data, cells.strokes, cells.treated.data
    paths = [tmp_path / f"{name}.tif" for name in ("example", "strokes", "image")]
    for path, image in zip(paths, images):
        tifffile.imwrite(path, image)
    assert command("tiles", *paths, "-o", tmp_path / "out.ome.zarr", "-q") == 0
    assert dice(zarr.open(tmp_path / "out.ome.zarr")["0"][:] > 0, cells.nuclei[1]) > 0.85
