import gzip
import re

import numpy as np
import pytest
from cohort_tools import contents, hold_open, summary, table
from file_samples import save_series

from napari_coseg import InputError, load_run, open_cohort, read_scan, run_cohort

NAMES = "mueller|müller|m.u00fcller|hans|acc99|21.03.1957|quibble|zelda|774411|19570321"


def test_no_shared_file_of_a_dicom_batch_names_anyone(tmp_path, rows, computed):
    root, out = tmp_path / "ACC99", tmp_path / "out"

    def dicom(name, image, shift=0):
        plane = np.rint(read_scan(rows[0][image]).data.clip(0) + shift).astype(np.uint16)
        return save_series(root / name, plane[None], PatientName="Anonymous")

    healthy = dicom("Quibble_Zelda", "image2")
    dicom("Mueller_Hans_21.03.1957", "image1")
    dicom("Hans Müller", "image2")  # nothing is found, which a note says
    (dicom("Mueller_B", "image1", 1) / "IM0").rename(cut := root / "Mueller_B/Hans.dcm")
    cut.write_bytes(cut.read_bytes()[:900])
    pairs = [{"image1": path} for path in (*sorted(root.glob("[HM]*")), root / "Hans_gone")]
    cohort = run_cohort(pairs, out, reference=healthy)
    assert [case.status for case in cohort.cases] == ["done", "failed", "done", "failed"]
    ids = [case.id for case in cohort.cases]
    cohort.accept(ids[0])
    cohort.save_edit(ids[2], cohort.load(ids[2]))
    expected = cohort.load(ids[2])
    assert [line["image1"] for line in summary(out, "private_key.csv")] == [
        str(pair["image1"]) for pair in pairs
    ]
    other = run_cohort(pairs[2:3], tmp_path / "other", reference=healthy)
    assert other.cases[0].id == ids[2]

    for path in list(out.rglob("*private*")):
        path.unlink()
    for path, data in contents(out).items():
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="ignore")
        text = f"{path.relative_to(out)} {'' if path.suffix == '.png' else text}"
        assert not re.search(f"{NAMES}|{re.escape(tmp_path.name)}", text, re.IGNORECASE), path
    shared = open_cohort(out)
    assert np.array_equal(shared.load(ids[2]).residual, expected.residual)
    assert shared.load(ids[2]).residual_volume == expected.residual_volume
    assert shared.accept(ids[2]).review == "accepted"
    for needs_scans in load_run, lambda _: shared.save_edit(ids[2], shared.load(ids[2])):
        with pytest.raises(InputError, match=r"private_inputs\.json"):
            needs_scans(out / ids[2])
    again = run_cohort(pairs[::-1], out, reference=healthy)
    assert np.array_equal(again.load(ids[2]).scans[0].data, expected.scans[0].data)
    assert [(case.id, case.review) for case in again.cases][1::2] == [
        (ids[2], "accepted"),
        (ids[0], "accepted"),
    ]


def test_dicom_gets_a_neutral_id_whatever_its_suffix_and_partner(tmp_path, rows, computed):
    save_series(tmp_path / "Mueller", np.ones((1, 4, 4), np.uint16))
    (tmp_path / "Mueller/IM0").rename(file := tmp_path / "Mueller.img")
    pairs = [
        {"image1": file, "image2": tmp_path / "Hans_1.nii"},
        {"image1": file, "image2": tmp_path / "Hans_2.nii"},
        {"image1": "Zelda", "image2": file, "source": "Zelda"},
    ]
    run_cohort(pairs, tmp_path / "out")
    assert not re.search(NAMES, (tmp_path / "out/summary.csv").read_text("utf-8"), re.IGNORECASE)


def test_a_message_blames_no_wrong_column(tmp_path, rows, computed):
    (namesake := tmp_path / "patient.nii.gz").write_bytes(b"cut")
    pairs = [rows[0] | {"image2": namesake}, rows[1] | {"time1": 3}]
    first, second = run_cohort(pairs, tmp_path / "out", references=rows[0]["image1"]).failed
    assert first.message.startswith("image1 or image2 cannot be read")
    assert "reference" not in second.message


def test_cells_that_leave_the_table_leave_the_summary(tmp_path, rows, computed, monkeypatch):
    out = tmp_path / "out"
    run_cohort([rows[0] | {"name": "Hans", "age": "410", "rater": ""}], out)
    table(out / "summary.csv", [summary(out)[0] | {"rater": "A", "seen": "yes"}])
    mended = [rows[0] | {"private_name": "Hans", "age": "", "rater": ""}]
    with monkeypatch.context() as excel:
        hold_open(excel, "summary.csv")
        with pytest.raises(InputError, match=r"summary\.csv cannot be replaced"):
            run_cohort(mended, out)
    run_cohort(mended, out)
    (line,) = summary(out)
    assert [line.get(title) for title in ("name", "age", "rater", "seen")] == [None, "", "A", "yes"]
    assert [path.name for path, data in contents(out).items() if b"Hans" in data] == [
        "private_key.csv"
    ]
