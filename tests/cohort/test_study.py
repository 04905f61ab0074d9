import json
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from cohort_tools import summary, table
from scipy.spatial.transform import Rotation

from napari_coseg import (
    InputError,
    Scan,
    brain_phantom_pair,
    cosegment,
    open_cohort,
    read_scan,
    run_cohort,
    standard_space,
    with_edits,
    write_image,
)
from napari_coseg.cohort.pairs import read_pairs
from napari_coseg.results.standard import standard_files


def dataset(root, names, **tables):
    for name in names:
        entities = [part for part in name.split("_") if part[:4] in ("sub-", "ses-")]
        folder = root.joinpath(*entities, "dwi" if name.endswith(("dwi", "adc")) else "anat")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.nii.gz").touch()
    (root / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')
    for name, text in tables.items():
        (root / name).write_text(text, encoding="utf-8")
    return root


def test_sessions_contrasts_and_columns_of_a_dataset(tmp_path):
    pytest.importorskip("bids")
    a = ["ses-10_T1w", "ses-2_run-2_FLAIR", "ses-2_run-10_FLAIR", "ses-2_ce-gad_T1w", "ses-2_T1w"]
    a += ["ses-2_part-phase_T2w", "ses-pre_T2w"]
    names = [f"sub-a_{name}" for name in a] + ["sub-b_ses-x_T1w", "sub-b_ses-y_T1w"]
    tables = {
        "participants.tsv": "\ufeffparticipant_id\tage\tmask1\r\nsub-a\t41\tno\r\nb\tn/a\tyes\r\n",
        "sub-b/sub-b_sessions.tsv": "session_id\tacq_time\nses-x\t2021-01-01\nses-y\t2020-01-01\n",
    }
    dataset(tmp_path / "derivatives/other", ["sub-d_FLAIR"])
    rows = read_pairs(dataset(tmp_path, [*names, "sub-c_adc", "sub-c_dwi"], **tables))
    order = ["a_ses-pre", "a_ses-2", "a_ses-10", "b_ses-y", "b_ses-x", "c"]
    assert [row.id for row in rows] == [f"sub-{name}" for name in order]
    taken = [[p.name.split("_", 1)[1] for p in r.paths("image1", "channels1")] for r in rows]
    assert taken[1] == [f"ses-2_{end}.nii.gz" for end in ("run-10_FLAIR", "T1w", "ce-gad_T1w")]
    assert taken[5] == ["dwi.nii.gz", "adc.nii.gz"]
    assert rows[3].own == {
        "participant_id": "sub-b",
        "session_id": "ses-y",
        "age": "n/a",
        "mask1_own": "yes",
        "contrasts": "T1w",
    }


def test_sessions_without_a_usable_scan_are_named(tmp_path):
    pytest.importorskip("bids")
    names = ["sub-a_ses-1_T1w", "sub-a_ses-2_angio", "sub-b_angio", "sub-c_T1w"]
    notes = run_cohort(dataset(tmp_path / "study", names), tmp_path / "out").notes
    assert [note.split(": ")[1] for note in notes if "Left out" in note] == ["sub-a_ses-2, sub-b."]


def test_a_dataset_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    pytest.importorskip("bids")
    with pytest.raises(InputError, match="has no sub-"):
        read_pairs(dataset(tmp_path, ["sub-a_angio"]))
    with pytest.raises(InputError, match=r"participants\.tsv has no header with .*participant_id"):
        read_pairs(dataset(tmp_path, ["sub-a_T1w"], **{"participants.tsv": "who\nsub-a\n"}))
    (tmp_path / "participants.tsv").unlink()
    (tmp_path / "dataset_description.json").write_text("{")
    with pytest.raises(InputError, match="json is not valid JSON"):
        read_pairs(tmp_path)
    dataset(tmp_path, [])
    monkeypatch.setitem(sys.modules, "bids", None)
    with pytest.raises(InputError, match=r"\[bids\]"):
        read_pairs(tmp_path)
    (tmp_path / "dataset_description.json").unlink()
    with pytest.raises(InputError, match=r"has no dataset_description\.json"):
        read_pairs(tmp_path)


def test_itk_applies_the_transform_and_the_scans_pose_does_not_matter(tmp_path):
    patient, _, lesion = brain_phantom_pair((54, 64, 48))
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix(), (9, -20, 7)
    turned = patient.affine[:, [2, 0, 1, 3]] @ np.diag([1, -1, 1, 1])
    centres = []
    for n, (affine, lay) in enumerate(
        [(patient.affine, np.array), (motion @ turned, lambda v: v.transpose(2, 0, 1)[:, ::-1])]
    ):
        scan = Scan(lay(patient.data), np.linalg.norm(affine[:3, :3], axis=0), None, affine, "mm")
        result = with_edits(cosegment(scan), residual=(lay(lesion), None))
        for name, content in standard_files(result).items():
            (tmp_path / name).write_bytes(content)
        own = sitk.ReadImage(write_image(tmp_path / f"{n}.nii", result.residual[0], scan))
        ours, transform = sitk.ReadImage(tmp_path / "1_mni.nii.gz"), tmp_path / "1_mni.tfm"
        theirs = sitk.Resample(own, ours, sitk.ReadTransform(transform), sitk.sitkNearestNeighbor)
        found = standard_space(result)
        assert sitk.GetArrayFromImage(ours != theirs).sum() < 0.002 * found.data.sum()
        centres.append(found.affine[:3] @ [*np.argwhere(found.data).mean(axis=0), 1])
    assert np.linalg.norm(centres[0] - centres[1]) < 2
    side = patient.affine[0] @ [*np.argwhere(lesion).mean(axis=0), 1]
    assert np.sign(centres[0][0]) == np.sign(side)
    with pytest.raises(InputError, match="no place in MNI"):
        standard_space(cosegment(*brain_phantom_pair((48, 56))[:2]))


def test_a_scan_in_mni_space_stays_there_however_its_header_is_moved(data):
    scan = read_scan(data / "ms_mni/patient19/flair.nii.gz")
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix(), (9, -20, 7)
    result = cosegment(Scan(scan.data, affine=motion @ scan.affine, unit="mm"))
    found = standard_space(result)
    assert np.array_equal(found.affine, scan.affine)
    assert np.array_equal(found.data, result.residual[0])


def test_the_map_the_table_of_change_and_the_export_follow_the_review(tmp_path, computed):
    patient, _, lesion = brain_phantom_pair((54, 64, 48))
    later = patient.data * (1 + 0.6 * lesion[::-1, ::-1])
    rows = [
        {"id": name, "participant_id": name[0], "session_id": name[1], "arm": f"<{name[0]}$^$>"}
        | {"image1": write_image(tmp_path / f"{name}.nii", values, patient), "outline1": "n/a"}
        for name, values in (("a1", patient.data), ("a2", later), ("b1", patient.data))
    ]
    rows[2]["outline1"] = write_image(tmp_path / "theirs.nrrd", lesion[::-1], patient)
    pairs, out = table(tmp_path / "cases.tsv", rows, delimiter="\t"), tmp_path / "out"
    cohort = run_cohort(pairs, out, standard_space=True, by="arm")
    assert computed == ["a1", "a2", "b1", "a"]
    assert [(e["session_id"], e["new"]) for e in summary(out, "change.csv")] == [
        ("1", "0"),
        ("2", "1"),
    ]
    line = summary(out)[2]
    assert float(line["size1"]) == pytest.approx(lesion.sum() * patient.voxel_size)
    places = [float(cell) for title, cell in line.items() if title.endswith("_ml1")]
    assert (len(places), sum(places)) == (4, pytest.approx(float(line["size1"]) / 1000))
    assert cohort.accept("b1").review == "accepted"

    def assert_map_is(**shares):
        expected = sum(share * standard_space(cohort.load(n)).data for n, share in shares.items())
        assert np.allclose(read_scan(out / "frequency.nii.gz").data, expected)

    assert_map_is(a1=0.25, a2=0.25, b1=0.5)
    page = (out / "index.html").read_text("utf-8")
    assert 'src="frequency.png"' in page
    assert "&lt;a$^$&gt;" in page

    cohort.exclude("b1")
    cohort.save_edit("a2", with_edits(cohort.load("a2"), residual=(lesion, None)))
    assert_map_is(a1=0.5, a2=0.5)
    assert {line["status"] for line in summary(out, "change.csv")} == {"pending"}
    cohort = run_cohort(pairs, out, derivatives=(export := tmp_path / "export"))
    assert computed[4:] == ["a"]
    assert [line["new"] for line in summary(out, "change.csv")] == ["0", "0"]
    stem = export / "sub-a/ses-2/anat/sub-a_ses-2_label-L_mask"
    assert np.array_equal(read_scan(f"{stem}.nii.gz").data, lesion)
    assert json.loads(stem.with_suffix(".json").read_text())["Review"] == "edited"
    cohort.exclude("a1")
    cohort.export_derivatives(export)
    assert {path.name[:11] for path in export.rglob("*.nii.gz")} == {"sub-a_ses-2"}
    assert summary(out, "change.csv") == []
    with pytest.raises(InputError, match="holds other things"):
        open_cohort(out).export_derivatives(tmp_path)


def ome_image(group, values, axes):
    for level in 0, 1:
        group.create_array(str(level), data=values[..., :: level + 1, :: level + 1])
    lead = [1.0] * (values.ndim - 2)
    scales = [[{"type": "scale", "scale": [*lead, size, size]}] for size in (0.5, 1.0)]
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    datasets = [{"path": str(n), "coordinateTransformations": s} for n, s in enumerate(scales)]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes + space, "datasets": datasets}]


def test_ome_zarr_is_one_case_a_movie_or_a_plate(tmp_path, rows, computed):
    patient, healthy = (read_scan(rows[0][name]).data for name in ("image1", "image2"))

    def store(name):
        return zarr.open_group(tmp_path / f"{name}.ome.zarr", mode="w", zarr_format=2)

    ome_image(store("image"), patient, [])
    ome_image(store("normal"), healthy, [])
    ome_image(store("movie"), np.stack([healthy, patient]), [{"name": "t", "type": "time"}])
    (plate := store("plate")).attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/03"}]}
    for well in "A/1", "B/03":
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        ome_image(plate[well].create_group("0"), patient, [])
    normal = {"reference": tmp_path / "normal.ome.zarr"}
    for name, settings, ids in (
        ("image", normal, ["image"]),
        ("movie", {"frames": True}, ["movie_t0001"]),
        ("plate", normal, ["A1_0", "B03_0"]),
    ):
        cohort = run_cohort(tmp_path / f"{name}.ome.zarr", tmp_path / name, **settings)
        lines = summary(tmp_path / name)
        assert [(line["id"], line["unit1"]) for line in lines] == [(each, "um2") for each in ids]
        assert np.array_equal(cohort.load(ids[-1]).scans[0].data, patient)
    assert lines[1]["well"] == "B03"
