"""Find what two scans share and what only one has, by graph-cut cosegmentation."""

import lazy_loader

# The names in __init__.pyi load on first use, so that plugin discovery and `--help` stay quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
