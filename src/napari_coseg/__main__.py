"""`python -m napari_coseg` is the `napari-coseg` command."""

import sys

from napari_coseg.cli import main

if __name__ == "__main__":
    sys.exit(main())
