"""Compiling the kernels, or loading them from the disk cache, before a user has to wait for it."""

from __future__ import annotations

from typing import get_args

import numpy as np

from napari_coseg.io.phantom import brain_phantom_pair
from napari_coseg.model.options import Task
from napari_coseg.tasks.classify import classify
from napari_coseg.tasks.cosegment import cosegment
from napari_coseg.tasks.denoise import denoise
from napari_coseg.tasks.disparity import disparity


def warm_up() -> None:
    """Run every tool once on a tiny phantom."""
    patient, healthy, _ = brain_phantom_pair((64, 72))
    for task in get_args(Task):
        cosegment(patient, healthy, task, align="never")
    classify(patient)
    denoise(patient)
    disparity(patient.data, np.roll(patient.data, -1, axis=1), max_disparity=3)
