"""`python -m napari_coseg` is the `napari-coseg` command."""

from napari_coseg.cli import command

if __name__ == "__main__":
    command()
