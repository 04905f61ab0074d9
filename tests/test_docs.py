import re
from pathlib import Path

import pytest

import napari_coseg
from scripts.absolute_links import absolute

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def title(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=title)
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in examples(page):
        if "viewer" in code:
            names.setdefault("viewer", request.getfixturevalue("viewer"))
        exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_published_readme_has_no_relative_link():
    text = absolute((ROOT / "README.md").read_text("utf-8"), "owner/name", "v1")
    assert not re.search(r"\]\((?!https://)", text)
    assert "(https://github.com/owner/name/raw/v1/docs/images/lesion.png)" in text


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"^::: napari_coseg\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.M
    )
    assert sorted([*listed, "__version__"]) == sorted(napari_coseg.__all__)
