from pathlib import Path

import numpy as np
import pytest
from file_samples import save_series

from napari_coseg import InputError
from napari_coseg.cohort.cases import folder_name
from napari_coseg.cohort.ids import with_ids
from napari_coseg.cohort.pairs import PairSpec, read_pairs


def ids_of(source, *more):
    pairs = read_pairs(source, *more)
    return [pair.id for pair in with_ids(pairs, Path("no output yet"), lambda _: [])]


@pytest.mark.parametrize(
    "text",
    [
        "id,image1,image2,mask1\nZoë,a/x.nii,b.nii,\n",
        "\ufeffID;Image1;IMAGE2;Age\r\n;;;\r\nZoë;a\\x.nii;b.nii;41,5\r\n\r\n",
        'sep=;\nMy study\n\n Image 2 ;image_1;Id\n"b.nii"; a/x.nii ;Zoë\n',
        'id\timage1\timage2\t\t\rZoë\t"""a/x.nii"""\tb.nii\r# exported today\r',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    cells = {"image1": str(tmp_path / "a/x.nii"), "image2": str(tmp_path / "b.nii")}
    (pair,) = read_pairs(tmp_path / "pairs.csv")
    assert (pair.id, pair.cells) == ("Zoë", cells)
    assert pair.own in ({}, {"Age": "41,5"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.nii,b.nii\n", "no header"),
        (b"image1,image2\n", "no pairs"),
        (b"id,image1,image2\n1,a,b\n1,c,d\n", "'1' is on several rows"),
        (b"image1,image2\na,b\nDoe, J.nii,c\n", "Line 3 .* more cells"),
        (b"image1,image2,mask\na,b,c\n", "mask1 or mask2"),
        (b"image1,Truth\na,b.nii\n", "truth1 or truth2"),
        (b"image1,healthy\na,b.nii\n", "no image2.*'healthy' holds paths"),
        (b'image1,image2\n"a,b\nc,d\n', "quote"),
        ("image1,image2\né,b\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, content, cause):
    (tmp_path / "pairs.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        ids_of(tmp_path / "pairs.csv")


def test_default_ids_tell_the_rows_apart():
    def ids(*rows):
        return ids_of([{"image1": a, "image2": b} for a, b in rows])

    assert ids(("s/a.nii.gz", "r"), ("s/b.tif", "r")) == ["a", "b"]
    assert ids(("p1/flair.nii", "r"), ("p2/flair.nii", "r")) == ["p1_flair", "p2_flair"]
    assert ids(("a.nii", "r.nii"), ("a.nii", "s.nii")) == ["a_vs_r", "a_vs_s"]
    assert len(set(ids(("a", "r"), ("a", "r")))) == 2


def test_a_folder_gives_its_scans_but_not_the_reference_or_results(tmp_path):
    for name in (
        "a.NII",
        "b.hdr",
        "b.img",
        "ref.nii",
        "._a.nii",
        "notes.txt",
        "out/a/1_residual.nii",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    save_series(tmp_path / "ct", np.zeros((2, 3, 3), np.uint16))
    reference = tmp_path / "ref.nii"
    assert [name[:5] for name in ids_of(tmp_path, reference)] == ["a", "b", "case-"]
    assert ids_of(tmp_path, reference, "**/*.[nN]*", tmp_path / "out") == ["a"]
    assert [list(pair.cells) for pair in read_pairs(tmp_path)] == [["image1"]] * 4


@pytest.mark.parametrize(
    "text", ["2 0.5 0.5", "2x0,5x0,5", "(2, 0.5, 0.5)", "2,0.5,0.5", "2; 0,5; 0,5", "2 × .5 × .5"]
)
def test_spacings_as_people_type_them(text):
    assert PairSpec("", {"spacing1": text}).spacing("spacing1") == [2, 0.5, 0.5]


@pytest.mark.parametrize("text", ["1,5", "0.5 µm", "fine"])
def test_unclear_spacings_are_refused(text):
    with pytest.raises(InputError, match="spacing1 is"):
        PairSpec("", {"spacing1": text}).spacing("spacing1")


def test_ids_become_distinct_plain_folder_names(tmp_path):
    ids = [
        "../x",
        "/x",
        "..",
        "a/b",
        "a\\b",
        "a_b",
        "C:x",
        "NUL",
        "summary.csv",
        "é" * 300,
        "=1",
        "脳",
    ]
    names = [folder_name(each) for each in ids]
    assert len(set(names)) == len(ids)
    assert not {"NUL", "summary.csv"} & set(names)
    for name in names:
        (tmp_path / name).mkdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
