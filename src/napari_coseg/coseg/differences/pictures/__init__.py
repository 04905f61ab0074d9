"""`differences` for images that are not medical scans."""

from napari_coseg.coseg.differences.pictures.task import Pictures

__all__ = ["Pictures"]
