"""A synthetic pair of FLAIR-like brains, for the demo, the sample menu and tests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_coseg.image.atlas import maps
from napari_coseg.scan.scan import Scan

_FIELD_OF_VIEW = np.array([160.0, 192.0, 144.0])  # mm, along R, A, S
_MIDDLE = (0.0, -17.0, 5.0)  # where its centre lies in the atlas
_ZOOM = 1.15
_CSF, _WHITE, _GREY, _OEDEMA = 0.25, 1.0, 1.17, 1.85


class PhantomPair(NamedTuple):
    """Two different brains, and the true mask of the lesion that only `patient` has."""

    patient: Scan
    healthy: Scan
    lesion: np.ndarray


def brain_phantom_pair(shape: Sequence[int] = (107, 128, 96), seed: int = 0) -> PhantomPair:
    """Two skull-stripped brains from different "scanners", one with a bright lesion.

    Parameters
    ----------
    shape
        Voxels along right, anterior and superior, over a fixed 160×192×144 mm. Two numbers give
        the axial slice through the lesion.
    seed
        Chooses the anatomies and the noise.

    Returns
    -------
    PhantomPair
        `patient` and `healthy`, which look like FLAIR scans, and the patient's `lesion`.

    Examples
    --------
    >>> patient, healthy, lesion = brain_phantom_pair((40, 48))
    >>> patient.shape, lesion.shape
    ((40, 48), (40, 48))
    """
    rng = np.random.default_rng(seed)
    patient, lesion = _brain(tuple(shape), rng, "Synthetic patient", gain=420, with_lesion=True)
    healthy, _ = _brain(tuple(shape), rng, "Synthetic healthy", gain=150, with_lesion=False)
    return PhantomPair(patient, healthy, lesion)


def _brain(
    shape: tuple[int, ...], rng: np.random.Generator, name: str, gain: float, with_lesion: bool
) -> tuple[Scan, np.ndarray]:
    affine = np.eye(4)
    affine[2, 3] = 14.0
    axes = [np.array([14.0])] * 3
    for axis, length in enumerate(shape):
        step = _FIELD_OF_VIEW[axis] / length
        axes[axis] = (np.arange(length) - (length - 1) / 2) * step
        affine[axis, [axis, 3]] = step, axes[axis][0]

    def field(wavelength: float) -> np.ndarray:
        return _random_field(axes, wavelength, rng)

    x, y, z = np.ix_(*(np.float32(axis) for axis in axes))
    # Each person is the atlas at another size, bent in another way.
    zooms = _ZOOM * rng.uniform(0.97, 1.04, 3)
    places = np.array(
        [
            zoom * (line + field(70)) + middle
            for zoom, line, middle in zip(zooms, (x, y, z), _MIDDLE)
        ],
        np.float32,
    )
    depth, grey, fluid = (
        maps.look_up(name, places.reshape(3, -1)).reshape(places.shape[1:])
        for name in ("depth", "grey", "fluid")
    )
    # The atlas is an average of many, so its borders are vaguer than anyone's.
    tissue = _WHITE + (_GREY - _WHITE) * _step(grey + fluid - 0.5, 0.12)
    tissue += (_CSF - tissue) * _step(fluid - 0.42, 0.09)
    lesion = np.zeros(tissue.shape, bool)
    if with_lesion:
        inside = (
            16 + 1.8 * field(28) - np.sqrt((x - 33) ** 2 + ((y - 16) / 1.25) ** 2 + (z - 14) ** 2)
        )
        tissue += (_OEDEMA + 0.09 * field(16) - tissue) * _step(inside, 0.6)
        lesion = (inside > 0) & (depth > 0)
    tissue *= 1 + 0.012 * field(200)
    tissue += 0.04 * rng.standard_normal(tissue.shape, np.float32)
    data = np.where(depth > 0, np.maximum(tissue * gain, 1), 0).astype(np.int16).reshape(shape)
    spacing = tuple(np.diag(affine)[: len(shape)])
    return Scan(data, spacing, affine=affine, unit="mm", name=name), lesion.reshape(shape)


def _step(distance: np.ndarray, width: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(distance / (2 * width))


def _random_field(
    axes: list[np.ndarray], wavelength: float, rng: np.random.Generator
) -> np.ndarray:
    """A sum of plane waves with unit variance: the same in millimetres at any resolution."""
    count = 32
    waves = rng.standard_normal((3, count))
    waves *= 2 * np.pi / wavelength / np.linalg.norm(waves, axis=0)
    x, y, z = (np.exp(1j * np.outer(axis, wave)) for axis, wave in zip(axes, waves))
    plane = x[:, None] * y * np.exp(2j * np.pi * rng.random(count)) * np.sqrt(2 / count)
    left, right = np.dstack([plane.real, -plane.imag]), np.vstack([z.real.T, z.imag.T])
    return left.astype(np.float32) @ right.astype(np.float32)
