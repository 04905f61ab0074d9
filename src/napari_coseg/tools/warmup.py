"""Compiling the kernels, or loading them from the disk cache, before a user has to wait for it."""

from __future__ import annotations

from typing import get_args

import numpy as np

from napari_coseg.coseg.options import TaskName
from napari_coseg.coseg.session import cosegment
from napari_coseg.samples.phantom import brain_phantom_pair
from napari_coseg.tools.classify.classify import classify
from napari_coseg.tools.denoising.denoise import denoise
from napari_coseg.tools.stereo.disparity import disparity


def warm_up() -> None:
    """Run every tool once on a tiny phantom."""
    cosegment(brain_phantom_pair((27, 32, 24)).patient)  # first, as the likeliest first run
    patient, healthy, _ = brain_phantom_pair((64, 72))
    for task in get_args(TaskName):
        cosegment(patient, healthy, task, align="never")
    classify(patient)
    denoise(patient)
    disparity(patient.data, np.roll(patient.data, -1, axis=1), max_disparity=3)
