"""Checked by mypy, never run: an unused `type: ignore` is an error, so these must stay faults."""

from typing import assert_type

import numpy as np

import napari_coseg
from napari_coseg import CosegResult, cosegment

result = assert_type(cosegment("a.nii", "b.nii"), CosegResult)
assert_type(result.residual[0], np.ndarray)
print(result.no_such_field)  # type: ignore[attr-defined]
print(napari_coseg.no_such_name)  # type: ignore[attr-defined]
cosegment("a.nii", "b.nii", task="no_such_task")  # type: ignore[arg-type]
