"""Patient coordinates: DICOM and ITK count towards left and posterior, NIfTI the other way."""

import numpy as np

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
