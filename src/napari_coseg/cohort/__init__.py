"""Many cases: running them, summarising them and reviewing them."""

from napari_coseg.cohort.batch import run_cohort
from napari_coseg.cohort.cases import CohortCase
from napari_coseg.cohort.folder import ChangedElsewhereError, Cohort, open_cohort

__all__ = ["ChangedElsewhereError", "Cohort", "CohortCase", "open_cohort", "run_cohort"]
