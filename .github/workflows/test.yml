name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.qt }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13"]
        qt: [pyqt6]
        include:
          - { os: ubuntu-latest, python: "3.13", qt: pyside6 }
          - { os: ubuntu-latest, python: "3.14", qt: pyqt6 }
    env:
      TOXENV: ${{ matrix.qt == 'pyside6' && 'py-pyside6' || 'py' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Test with Xvfb
        if: runner.os == 'Linux'
        run: bash .ci/run
      - name: Install software OpenGL
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4
      - name: Test
        if: runner.os != 'Linux'
        run: |
          python -m pip install tox tox-uv
          python -m tox
