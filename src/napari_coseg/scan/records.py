"""Grids and views as JSON. The fields are those of run.json, in all its versions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from napari_coseg.scan.grid import Grid, Header, Uneven, View
from napari_coseg.scan.scan import Scan
from napari_coseg.scan.views import view_scan

_Pick = int | tuple[int | None, int | None, int | None]
"""An integer, or the start, stop and step of a slice."""


class ViewRecord(BaseModel):
    """The arguments of `view_scan`."""

    axes: tuple[int, ...]
    index: tuple[_Pick, ...]
    channel: _Pick | None = None

    @classmethod
    def describe(cls, grid: Grid, channel: int | slice | None = None) -> ViewRecord:
        """How `grid` was taken from its parent. Give a scan's `origin.channel` too."""
        assert isinstance(grid.way, View)
        index = tuple(map(_spell, grid.way.index))
        return cls(axes=grid.way.axes, index=index, channel=_spell(channel))

    def of_scan(self, parent: Scan) -> Scan:
        return view_scan(parent, tuple(map(_pick, self.index)), self.axes, _pick(self.channel))

    def of_grid(self, parent: Grid) -> Grid:
        return parent.view(tuple(map(_pick, self.index)), self.axes)


class HeaderRecord(BaseModel):
    """What it takes to write a mask like the file."""

    nifti: dict[str, Any] | None = None
    columns_first: bool = False
    unplaced: bool = False
    oriented: bool = False
    uneven: tuple[list[Any], list[Any], list[float]] | None = None


class GridRecord(BaseModel):
    """A grid and its lineage: either a `view` `of` its parent, or a source with a `shape`."""

    spacing: tuple[float, ...]
    unit: str
    view: ViewRecord | None = None
    of: GridRecord | None = None
    shape: tuple[int, ...] = ()
    affine: list[list[float]] | None = None
    world: list[list[float]] | None = None
    header: HeaderRecord = HeaderRecord()

    @classmethod
    def describe(cls, grid: Grid) -> GridRecord:
        fields: dict[str, Any]
        if grid.way is not None:
            fields = {"view": ViewRecord.describe(grid), "of": cls.describe(grid.way.parent)}
        else:
            uneven = grid.uneven and [each.tolist() for each in grid.uneven]
            fields = {"shape": grid.shape, "header": {**vars(grid.header), "uneven": uneven}}
            fields["world" if grid.affine is None else "affine"] = grid.to_world.tolist()
        return cls(spacing=grid.spacing, unit=grid.unit, **fields)

    def build(self) -> Grid:
        if self.view and self.of:
            return self.view.of_grid(self.of.build()).respaced(self.spacing, self.unit)
        affine, world = (np.array(each) if each else None for each in (self.affine, self.world))
        header = Header(**self.header.model_dump(exclude={"uneven"}))
        grid = Grid(self.shape, self.spacing, affine, self.unit, world=world, header=header)
        uneven = self.header.uneven
        return replace(grid, uneven=Uneven(*map(np.array, uneven))) if uneven else grid


def _spell(item: Any) -> Any:
    if isinstance(item, slice):
        return _spell(item.start), _spell(item.stop), _spell(item.step)
    return None if item is None else int(item)


def _pick(item: Any) -> Any:
    return slice(*item) if isinstance(item, tuple) else item
