# Pushing a tag such as v0.1.0 publishes to PyPI, from where the napari hub lists the plugin.
# PyPI must know this workflow as a trusted publisher, with the environment "pypi".
name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    needs: test
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install build twine
      - run: python scripts/absolute_links.py "$GITHUB_REPOSITORY" "$GITHUB_SHA"
      - run: python -m build
      - run: python -m twine check --strict dist/*
      - name: Check that the tag is the package's version
        run: test -f "dist/napari_coseg-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
